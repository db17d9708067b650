package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// watchdog returns the last word of anything that watched a worker stand still, or nil.
func (a *attempt) watchdog() *event {
	for _, e := range slices.Backward(a.open) {
		if e.weight == stalled {
			return e
		}
	}
	if a.ending != nil && a.ending.weight == stalled {
		return a.ending
	}
	return nil
}

// blameHang returns the cause of a hang in which no worker has an error of its own.
func (q *inquiry) blameHang(hung []*attempt) cause {
	if c, ok := q.compareStalls(); ok {
		return c
	}
	shown := cmp.Or(hung[0].watchdog(), hung[0].lead)
	if shown.weight == stalled && shown.entry != nil {
		return cause{shown.finding(), shown}
	}
	kind := triage.Kind{Code: "hang"}
	f := &Finding{
		Finding: kind.Fail("the job stood still, and the logs do not show where",
			"run it under tpuprobe run, which prints each worker's stacks when it hangs"),
		File: shown.File, Line: shown.cited.Line, Time: shown.Time, Text: shown.cited.Text,
	}
	return cause{f, shown}
}

// A stall is libtpu's report that a worker's cores do not move.
type stall struct {
	*event
	id       int
	position string // the operation at which most of them stand, if it says
}

func (q *inquiry) stalls() (stalls []stall) {
	for _, a := range q.all {
		byHost := map[int]stall{}
		for _, e := range a.open {
			if e.code() != catalog.Stall {
				continue
			}
			s := stall{event: e, id: a.id}
			for _, d := range e.entry.Read(e.Message()) {
				if d.Name == "position" {
					s.position = d.Value
				} else if d.Name == "host_id" && a.id == logs.NoWorker { // several hosts may share the log
					_, _ = fmt.Sscan(d.Value, &s.id)
				}
			}
			if s.position != "" || byHost[s.id].event == nil {
				byHost[s.id] = s
			}
		}
		if len(byHost) > 1 {
			delete(byHost, logs.NoWorker)
		}
		for _, id := range slices.Sorted(maps.Keys(byHost)) {
			stalls = append(stalls, byHost[id])
		}
	}
	return stalls
}

// compareStalls suspects the few workers whose cores stand elsewhere than the rest, as libtpu's own
// tool does, or else the few that report no stall, and so have launched nothing.
func (q *inquiry) compareStalls() (cause, bool) {
	stalls := q.stalls()
	if len(stalls) == 0 {
		return cause{}, false
	}
	at, reported := map[string][]int{}, map[int]bool{}
	for _, s := range stalls {
		if reported[s.id] = true; s.position != "" {
			at[s.position] = append(at[s.position], s.id)
		}
	}
	positions := slices.SortedFunc(maps.Keys(at), func(a, b string) int { return cmp.Or(len(at[b])-len(at[a]), strings.Compare(a, b)) })
	shown := stalls[0]
	var odd, quiet []int
	for _, s := range stalls {
		isElsewhere := s.position != "" && s.position != positions[0] && 2*len(at[positions[0]]) > len(stalls)
		if isElsewhere && len(odd) == 0 || shown.position == "" && s.position != "" {
			shown = s
		}
		if isElsewhere {
			odd = append(odd, s.id)
		}
	}
	for id := range q.byID {
		if !reported[id] {
			quiet = append(quiet, id)
		}
	}
	f := shown.finding()
	f.Summary = shown.entry.Meaning
	for _, position := range positions[:min(len(positions), mostNotes)] {
		f.Notes = append(f.Notes, strings.TrimSpace(workersText(at[position])+" at "+position))
	}
	switch {
	case len(odd) > 0:
		f.Subjects.Workers, f.Summary = odd, "libtpu reports a stall, and these cores stand elsewhere than the others'"
	case len(quiet) > 0 && 2*len(quiet) < len(q.byID):
		f.Subjects.Workers, f.Summary = quiet, "libtpu reports a stall on all other workers, so this one has probably launched nothing"
		f.Fix = "look at where its Python code stands, with tpuprobe stacks"
	case len(positions) == 1 && len(stalls) > 1 && !strings.Contains(shown.position, "infeed"):
		f.Notes = append(f.Notes, "all stand at one operation; if it is a collective, suspect the links")
	}
	if strings.Contains(shown.position, "infeed") {
		f.Owner, f.Action, f.Inferred, f.Fix = triage.Job, triage.FixJob, true, "the cores wait for data: check the loader and its storage"
	}
	return cause{f, shown.event}, true
}

// workersText returns ids as "workers 0-1, 3", or "" if none is known.
func workersText(ids []int) string {
	return Finding{Finding: triage.Finding{}.AboutWorkers(ids...)}.Who()
}
