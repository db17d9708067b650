package health

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func stalledAgo(age time.Duration) edit {
	return func(s *snap) {
		s.StallFiles = known([]snapshot.StallFile{{Path: "/tmp/tpu_stall_summary_host0.pb", Modified: taken.Add(-age)}})
	}
}

// coresAt has one program queued, and the cores at that duty cycle and place.
func coresAt(duty float64, pc int64) edit {
	return all(values(snapshot.MetricDuty, duty, duty, duty, duty), func(s *snap) {
		s.Cores = known(snapshot.CoreStates{Cores: []snapshot.Core{{
			LaunchID: 7, Sequencers: []snapshot.Sequencer{{PC: pc}}, Queued: []snapshot.Program{{}},
		}}})
	})
}

var standsStill = coresAt(0, 64)

// seenBefore gives a host a past in which it was as an edit makes it.
func seenBefore(age time.Duration, then edit) edit {
	sample := build("v6e x4", job, then).Sample()
	sample.Time = taken.Add(-age)
	return func(s *snap) { s.Past = known(snapshot.Past{Samples: []snapshot.Sample{sample}}) }
}

func atLine(line int, state snapshot.ThreadState, watch snapshot.Watch) edit {
	return func(s *snap) {
		main := snapshot.Thread{Main: true, State: state, Frames: []snapshot.Frame{{File: "train.py", Line: line, Function: "main"}}}
		s.Stacks = known(snapshot.Stacks{Processes: []snapshot.ProcessStacks{{PID: 4112, Threads: []snapshot.Thread{main}}}})
		s.Watch = known(watch)
	}
}

func TestSliceHangs(t *testing.T) {
	stalled, noCores := stalledAgo(3*time.Minute), noSeries(snapshot.MetricDuty, notPresent)
	still := func(line int, idle float64) edit { return atLine(line, "waiting", snapshot.Watch{IdleSeconds: idle}) }
	moving := func(line int) edit { return atLine(line, "waiting", snapshot.Watch{Moved: true}) }
	nothingQueued := all(standsStill, func(s *snap) { change(&s.Cores, func(c *snapshot.CoreStates) { c.Cores[0].Queued = nil }) })
	young := onProcesses(func(p *snapshot.Processes) { p.Holders[0].Started = taken.Add(-time.Minute) })
	spins := coresAt(100, 64)
	for name, tt := range map[string]struct {
		most, third edit
		status      Status
		workers     int // how many it is about
		summary     string
	}{
		"no stacks, and no stall":        {all(), all(), Skip, 0, "--stacks"},
		"a stall":                        {all(stalled, standsStill), all(stalled, standsStill), Fail, 4, "stall 3m ago on workers 0-3, and no launch has followed"},
		"a stall, and stacks":            {all(stalled, standsStill, still(79, 1)), all(nothingQueued, still(65, 1)), Fail, 1, "the job hangs: worker 2 waits at another line"},
		"a stall, with no metrics":       {all(stalled, noCores), noCores, Fail, 1, "worker 2 has probably launched nothing"},
		"an old one, with no metrics":    {all(stalledAgo(21*time.Minute), noCores), noCores, Skip, 0, ""},
		"an old one that lasts":          {all(stalledAgo(50*time.Minute), standsStill), standsStill, Fail, 1, "no launch"},
		"a stall of the job before":      {all(young, stalled, standsStill), all(young, standsStill), Skip, 0, ""},
		"a stall, and then work":         {stalled, stalled, Skip, 0, ""},
		"a stall, and work on one":       {all(stalled, standsStill), all(), Skip, 0, ""},
		"an old one, and then nothing":   {all(stalledAgo(time.Hour), nothingQueued), nothingQueued, Skip, 0, ""},
		"a stall, and cores that spin":   {all(stalled, spins), spins, Fail, 1, "no launch"},
		"a stall, and cores that moved":  {all(stalled, spins, seenBefore(time.Minute, coresAt(100, 8))), spins, Skip, 0, ""},
		"cores that moved before it":     {all(stalled, spins, seenBefore(time.Hour, coresAt(100, 8))), spins, Fail, 1, "no launch"},
		"an old one, and a full duty":    {all(stalledAgo(50*time.Minute), spins), spins, Skip, 0, ""},
		"one moment":                     {still(79, 1), still(65, 1), Warn, 1, "worker 2 waits at another line"},
		"one moment, and all agree":      {still(79, 1), still(79, 1), Pass, 0, "train.py:79"},
		"the odd one moves":              {still(79, 1), moving(65), Pass, 0, "move"},
		"the others move":                {moving(79), still(65, 1), Pass, 0, "move"},
		"the others poll, and one stops": {moving(79), atLine(79, "stopped", snapshot.Watch{}), Warn, 1, "worker 2 is stopped"},
		"watched long enough":            {still(79, 600), still(65, 600), Fail, 1, "the job hangs: worker 2"},
		"watched, and all agree":         {still(79, 600), still(79, 600), Fail, 4, "no worker has shown a sign of work for 10m"},
		"watched, and one works":         {still(79, 600), still(65, 599), Warn, 1, "worker 2"},
		"watched, but for one":           {still(79, 600), func(s *snap) { lose(&s.Stacks, denied) }, Unknown, 1, "cannot compare the stacks of worker 2"},
	} {
		check := NewSliceCheck(Config{})
		for worker, e := range []edit{tt.most, tt.most, tt.third, tt.most} {
			check.Add(sliceHost(worker, 4, e))
		}
		got := resultOf(t, check.Report().Report, "slice-hangs")
		about := got.About().Workers
		if got.Status != tt.status || len(about) != tt.workers || tt.workers > 0 && !slices.Contains(about, 2) || !strings.Contains(got.Summary, tt.summary) {
			t.Errorf("%s: got %v about %v: %s", name, got.Status, about, got.Summary)
		}
	}
}
