package history

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Report is what a state folder remembers.
type Report struct {
	Schema   int       `json:"schema"`
	Hostname string    `json:"hostname,omitempty"`
	From     time.Time `json:"from,omitzero"`
	To       time.Time `json:"to,omitzero"` // the last probe
	// Findings has each that was seen, with the most recent first.
	Findings []Finding `json:"findings"`
	Episodes []Past    `json:"episodes"` // oldest first
	Events   []Moment  `json:"events"`
	Damaged  int       `json:"damaged,omitempty"` // records that could not be read
}

// A Finding sums up the episodes of one code, in one profile.
type Finding struct {
	Profile string    `json:"profile"`
	Rule    string    `json:"rule"`
	Code    string    `json:"code"`
	Status  string    `json:"status"`
	Owner   string    `json:"owner"`
	Action  string    `json:"action"`
	Times   int       `json:"times"`
	Seconds float64   `json:"seconds"` // in all
	Last    time.Time `json:"last"`
	Ongoing bool      `json:"ongoing"`
}

// A Past is an episode as people and programs are told of it.
type Past struct {
	snapshot.Episode
	Seconds  float64 `json:"seconds"`
	Repaired bool    `json:"repaired,omitempty"`
	// Snapshot is the file that replays its start, and Before are those of the minutes before.
	Snapshot string   `json:"snapshot,omitempty"`
	Before   []string `json:"before,omitempty"`
	Flags    []string `json:"flags,omitempty"` // what check needs beside the profile, to judge them as it did
}

// A Moment is a start, a reboot or a repair.
type Moment struct {
	Kind EventKind `json:"kind"`
	Time time.Time `json:"time"`
	Note string    `json:"note,omitempty"`
}

// Of reports whether p is an episode of f.
func (p Past) Of(f Finding) bool {
	return p.Profile == f.Profile && p.Rule == f.Rule && p.Code == f.Code
}

func existing(dir string) (folder, error) {
	f := folder{dir}
	if f.exists() {
		return f, nil
	}
	return f, fmt.Errorf("%s holds no history; check, serve and run keep one there when they are given --state", dir)
}

// Read returns what a folder remembers of the time since a moment, and writes nothing.
func Read(dir string, since time.Time) (Report, error) {
	f, err := existing(dir)
	if err != nil {
		return Report{}, err
	}
	st, err := f.read()
	r := Report{
		Schema: 1, Hostname: st.machine.Hostname, From: st.present.Time, To: st.present.Time,
		Findings: []Finding{}, Episodes: []Past{}, Events: []Moment{}, Damaged: st.damaged,
	}
	widen := func(t time.Time) {
		if r.From.IsZero() || t.Before(r.From) {
			r.From = t
		}
		if t.After(r.To) {
			r.To = t
		}
	}
	for _, e := range st.events {
		if widen(e.Time); !e.Time.Before(since) {
			r.Events = append(r.Events, Moment{e.Kind, e.Time, e.Note})
		}
	}
	for _, e := range st.episodes {
		if widen(e.Start); e.End.IsZero() || !e.End.Before(since) {
			r.add(f.describe(e, st.present))
		}
	}
	if since.After(r.From) && since.Before(r.To) {
		r.From = since
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return b.Last.Compare(a.Last) })
	return r, err
}

func (f folder) describe(e Episode, now present) Past {
	if e.End.IsZero() {
		e.Ended = now.Clock
	}
	p := Past{Episode: e.Episode, Flags: e.Flags, Seconds: max(e.Ended-e.Began, 0).Seconds(), Repaired: e.Repaired}
	if dir := filepath.Join(keptFolder, filepath.Base(e.Kept)); e.Kept != "" {
		for _, name := range f.list(dir) {
			if p.Snapshot != "" {
				p.Before = append(p.Before, p.Snapshot)
			}
			p.Snapshot = f.path(dir, name)
		}
	}
	return p
}

func (r *Report) add(p Past) {
	r.Episodes = append(r.Episodes, p)
	i := slices.IndexFunc(r.Findings, p.Of)
	if i < 0 {
		i, r.Findings = len(r.Findings), append(r.Findings, Finding{Profile: p.Profile, Rule: p.Rule, Code: p.Code})
	}
	f := &r.Findings[i]
	f.Status, f.Owner, f.Action, f.Last, f.Ongoing = p.Status, p.Owner, p.Action, p.Start, p.End.IsZero()
	f.Times, f.Seconds = f.Times+1, f.Seconds+p.Seconds
}
