package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/hang"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/logs"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Hang is the code of a job that stood still, with no message that says why.
const Hang = "hang"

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
func (q *inquiry) blameHang(hung []*attempt) *Finding {
	stacks, stalls := q.compareStacks(), q.compareStalls()
	shown := cmp.Or(hung[0].watchdog(), hung[0].lead)
	switch {
	case stacks != nil && (stalls == nil || len(stacks.Subjects.Workers) > 0):
		return stacks
	case stalls != nil:
		return stalls
	case shown.weight == stalled && shown.entry != nil:
		return shown.finding()
	}
	fix := "run tpuprobe stacks on each host while it hangs, or start it with tpuprobe run, which then does"
	if shown.weight == stalled { // that was tried
		fix = "no Python stack could be read: look at what its processes wait for, as with strace or gdb"
	}
	return shown.cite(triage.Kind{Code: Hang}.Fail("the job stood still, and the logs do not show where", fix))
}

// A dump is the last stacks of one worker, or none.
type dump struct {
	*event
	id   int
	name string
}

// dumps returns one for each worker, by id. Several workers may share a log.
func (q *inquiry) dumps() (dumps []dump) {
	for _, a := range q.all {
		last := map[int]*event{}
		for _, p := range a.parts {
			for _, e := range p.events {
				if e.Kind == logs.Dump {
					last[a.idOr(e.Worker)] = e
				} else if e.Kind == logs.Steps && !p.mixed && (p.ending == nil || e.At < p.ending.At) {
					clear(last)
				}
			}
		}
		if len(last) == 0 && a.id != logs.NoWorker {
			last[a.id] = nil
		}
		for id, e := range last {
			dumps = append(dumps, dump{e, id, cmp.Or(a.name, a.parts[0].log.Name)})
		}
	}
	slices.SortFunc(dumps, func(a, b dump) int { return cmp.Or(cmp.Compare(a.id, b.id), strings.Compare(a.name, b.name)) })
	return dumps
}

// compareStacks names the workers whose Python stacks show that they hold up the others.
func (q *inquiry) compareStacks() *Finding {
	dumps := q.dumps()
	stacks := make([]snapshot.Stacks, len(dumps))
	for i, d := range dumps {
		if d.event != nil {
			stacks[i] = *d.Stacks
		}
	}
	c := hang.Compare(stacks)
	if len(c.Unread) == len(dumps) {
		return nil
	}
	who := func(indexes []int) string {
		var ids []int
		for _, i := range indexes {
			ids = append(ids, dumps[i].id)
		}
		switch {
		case !slices.Contains(ids, logs.NoWorker):
			return workersText(ids)
		case len(dumps) == 1:
			return "the job"
		case len(ids) == 1:
			return dumps[indexes[0]].name
		}
		return fmt.Sprintf("%s and %d more", dumps[indexes[0]].name, len(ids)-1)
	}
	shown := dumps[slices.IndexFunc(dumps, func(d dump) bool { return d.event != nil })]
	suspects := c.Suspects
	if len(suspects) > 0 {
		shown = dumps[suspects[0]]
	}
	summary, details := c.Describe(who)
	f := shown.cite(triage.Kind{Code: Hang}.Fail(summary, "look at what the line above waits for", details...))
	switch unread := len(c.Unread); {
	case len(suspects) > 0, unread == 0:
	case c.Activity == hang.Stopped: // it holds up the others, wherever they stand
		for i := range dumps {
			if !slices.Contains(c.Unread, i) {
				suspects = append(suspects, i)
			}
		}
	case 2*unread < len(dumps): // tpuprobe run prints stacks only of a job that shows no work
		suspects, f.Summary = c.Unread, "the others wait for "+who(c.Unread)+", where no stacks were logged"
		f.Fix = "read that log: its job may have died, or be busy alone for longer than the limit"
	}
	for _, i := range suspects {
		f.add(&worker{id: dumps[i].id}, logs.NoWorker)
	}
	mayWaitForPeer := slices.Contains([]hang.Activity{hang.Collective, hang.Device, hang.Native, hang.Unknown}, c.Activity)
	switch {
	case c.Activity == hang.Stopped:
		f.Fix = "let it go on with kill -CONT, and find what stopped it: Ctrl-Z, a debugger or a scheduler"
	case len(c.Suspects) > 0, !mayWaitForPeer && len(c.Unread) == 0:
		f.Owner, f.Action, f.Inferred = triage.Job, triage.FixJob, true
	}
	if c.Where.File != "" {
		f.Where = whereOf(c.Where, shown.log)
	}
	return f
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
func (q *inquiry) compareStalls() *Finding {
	stalls := q.stalls()
	if len(stalls) == 0 {
		return nil
	}
	at, reported := map[string][]int{}, map[int]bool{}
	for _, s := range stalls {
		if reported[s.id] = true; s.position != "" {
			at[s.position] = append(at[s.position], s.id)
		}
	}
	positions := slices.Sorted(maps.Keys(at))
	slices.SortStableFunc(positions, func(a, b string) int { return len(at[b]) - len(at[a]) }) // the most common first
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
		f.Subjects.Workers = quiet
		f.Summary = "libtpu reports a stall on all other workers, so this one has probably launched nothing"
		f.Fix = "look at where its Python code stands, with tpuprobe stacks"
	case len(positions) == 1 && len(stalls) > 1 && !strings.Contains(shown.position, "infeed"):
		f.Notes = append(f.Notes, "all stand at one operation; if it is a collective, suspect the links")
	}
	if strings.Contains(shown.position, "infeed") {
		f.Owner, f.Action, f.Inferred = triage.Job, triage.FixJob, true
		f.Fix = "the cores wait for data: check the loader and its storage"
	}
	return f
}

// workersText returns ids as "workers 0-1, 3", or "" if none is known.
func workersText(ids []int) string {
	return Finding{Finding: triage.Finding{}.AboutWorkers(ids...)}.Who()
}
