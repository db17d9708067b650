package trend

import (
	"fmt"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var stallAfter = &engine.Threshold{Name: "stall_after", Unit: engine.Seconds, Default: 25, Exclusive: true}

const (
	// usualTimes is how many times as long as its slowest program a job must stand
	// still. NVIDIA's resiliency extension takes the same factor of a step.
	usualTimes = 5
	// longestSave bounds the excuse of a checkpoint, as one that failed never counts as ended.
	longestSave = 30 * time.Minute
)

var stalled = engine.Kind{Code: "job-stalled", Owner: triage.Job, Action: triage.FixJob}

var jobStalled = &engine.HostRule{
	ID:   "job-stalled",
	Asks: "Have the cores stopped moving?",
	Checks: "Trips when programs are queued, and no core has moved and no program has ended for stall_after and for " +
		"five times the job's slowest program. A compile has nothing queued or has run nothing yet, a long " +
		"program moves its cores, and a checkpoint of Orbax is waited for up to 30 minutes.",
	Why:        "A job that waits in a collective for a host that will never join it neither ends nor logs anything.",
	Fix:        "Find the worker that differs with tpuprobe slice, and restart the job from its last checkpoint.",
	Levels:     engine.Levels{Readiness: engine.Warn, Cron: engine.Warn},
	Thresholds: []*engine.Threshold{stallAfter},
	Kinds:      []engine.Kind{stalled},
	After:      []string{"chips-present", "slice-error", "job-hang", "core-error"},
	Check:      ofJob(checkStall),
}

func checkStall(h *engine.Host, job series) engine.Finding {
	now := job.last()
	switch {
	case now.Queued == nil || now.Programs == nil && now.Position == "":
		return engine.Unchecked("the runtime reports neither its queue nor its progress")
	case now.Programs != nil && *now.Programs == 0:
		return engine.Passed("no program has ended yet, so the job may be starting or compiling")
	}
	still := job.while(func(x snapshot.Sample) bool {
		return engine.ValueOr(x.Queued, 0) > 0 && x.Position == now.Position && engine.ValueOr(x.Programs, -1) == engine.ValueOr(now.Programs, -1) && mayStand(x)
	})
	slowest := time.Duration(min(engine.ValueOr(now.Longest, 0), 1e6) * float64(time.Second))
	switch {
	case !still.lasts(max(h.Duration(stallAfter), usualTimes*slowest)):
		return engine.Passed("the job advances, or has nothing queued")
	case now.Saving && still.span() < longestSave:
		return engine.Passed("the job stands still while it writes a checkpoint")
	}
	evidence := []string{phrase.Count(int(*now.Queued), "program") + " in the queue, and the same place in " + phrase.Count(len(still), "sample")}
	if slowest > 0 {
		evidence = append(evidence, fmt.Sprintf("its slowest programs took %v", slowest.Round(time.Millisecond)))
	}
	return stalled.Warn("the job has programs queued, and nothing has advanced for "+phrase.Span(still.span()),
		"look for a worker that differs, and restart the job; see where the cores here stand", evidence...).WithCommand("tpuprobe --metric sequencer_state")
}

// mayStand reports whether the duty cycle fits cores that do not move. They
// idle, or spin as they wait; anything between is work that starts and stops.
// Without the cores' places, a full duty cycle can be one long program.
func mayStand(x snapshot.Sample) bool {
	if x.Duty == nil {
		return x.Position != ""
	}
	return *x.Duty < 1 || *x.Duty > 99 && x.Position != ""
}
