package history

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
)

func existing(dir string) (folder, error) {
	f := folder{dir}
	if f.exists() {
		return f, nil
	}
	return f, fmt.Errorf("%s holds no history; check, serve and run keep one there when they are given --state", dir)
}

// Read returns what a folder remembers of the time since a moment, and writes nothing.
func Read(dir string, since time.Time) (reports.History, error) {
	f, err := existing(dir)
	if err != nil {
		return reports.History{}, err
	}
	st, err := f.read()
	jobs, jobsErr := f.readJobs()
	r := reports.History{
		Schema: 1, Hostname: st.machine.Hostname, From: st.present.Time, To: st.present.Time,
		Findings: []reports.Recurrence{}, Episodes: []reports.Past{}, Events: []reports.Moment{}, Jobs: []reports.Attempt{}, Damaged: st.damaged + jobs.damaged,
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
			r.Events = append(r.Events, reports.Moment{Kind: e.Kind, Time: e.Time, Note: e.Note})
		}
	}
	for _, e := range st.episodes {
		if widen(e.Start); e.End.IsZero() || !e.End.Before(since) {
			addEpisode(&r, f.describe(e, st.present))
		}
	}
	weigh(jobs.attempts)
	for _, a := range jobs.attempts {
		end := a.Start.Add(time.Duration(a.Seconds * float64(time.Second)))
		widen(a.Start)
		if widen(end); !end.Before(since) {
			r.Jobs = append(r.Jobs, a)
		}
	}
	r.Lost = lossesOf(r.Jobs)
	if since.After(r.From) && since.Before(r.To) {
		r.From = since
	}
	slices.SortStableFunc(r.Findings, func(a, b reports.Recurrence) int { return b.Last.Compare(a.Last) })
	return r, cmp.Or(err, jobsErr)
}

func (f folder) describe(e Episode, now present) reports.Past {
	if e.End.IsZero() {
		e.Ended = now.Clock
	}
	p := reports.Past{Episode: e.Episode, Flags: e.Flags, Seconds: max(e.Ended-e.Began, 0).Seconds(), Repaired: e.Repaired}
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

func addEpisode(r *reports.History, p reports.Past) {
	r.Episodes = append(r.Episodes, p)
	i := slices.IndexFunc(r.Findings, p.Of)
	if i < 0 {
		i, r.Findings = len(r.Findings), append(r.Findings, reports.Recurrence{Profile: p.Profile, Rule: p.Rule, Code: p.Code})
	}
	f := &r.Findings[i]
	f.Status, f.Owner, f.Action, f.Last, f.Ongoing = p.Status, p.Owner, p.Action, p.Start, p.End.IsZero()
	f.Times, f.Seconds = f.Times+1, f.Seconds+p.Seconds
}
