package engine

import (
	"path"
	"slices"
	"strings"
	"time"
)

// At returns the plan with only those silences that are in force on a host at a
// time. With no host's name, they are the ones for all hosts.
func (p Plan[T]) At(hostname string, when time.Time) Plan[T] {
	hostname = strings.ToLower(hostname)
	short, _, _ := strings.Cut(hostname, ".")
	names := func(pattern string) bool {
		whole, _ := path.Match(strings.ToLower(pattern), hostname) // a config with a bad pattern is refused
		first, _ := path.Match(strings.ToLower(pattern), short)
		return hostname != "" && (whole || first)
	}
	p.Silences = slices.DeleteFunc(slices.Clone(p.Silences), func(s Silence) bool {
		return !s.Until.IsZero() && !when.Before(s.Until) || len(s.Hosts) > 0 && !slices.ContainsFunc(s.Hosts, names)
	})
	return p
}

// silence lets the gravest part of f that no silence covers lead, so that a
// silence for one code hides no other. If all are covered, it returns the
// silence of the gravest.
func (s Settings) silence(rule string, f Finding) (Finding, *Silence) {
	if len(s.Silences) == 0 || f.Status == Pass || f.Status == Skip {
		return f, nil
	}
	var open Findings
	var notes []string
	var first *Silence
	for _, part := range f.Parts() {
		i := slices.IndexFunc(s.Silences, func(s Silence) bool {
			return (s.Rule == "" || s.Rule == rule) && (s.Code == "" || s.Code == part.Code)
		})
		if i < 0 {
			open.Add(part)
			continue
		}
		if notes = append(notes, "silenced: "+part.Summary); first == nil {
			first = new(s.Silences[i])
		}
	}
	if len(open) == 0 {
		return f, first
	}
	f = open.Or(f)
	f.Evidence = slices.Concat(f.Evidence, notes)
	return f, nil
}
