package trend

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var dutyDropAfter = &engine.Threshold{Name: "duty_drop_after", Unit: engine.Seconds, Default: 5 * 60, Exclusive: true}

// leastUsualDuty keeps a job that was never busy from dropping.
const leastUsualDuty = 20

var dutyDropped = engine.Kind{Code: "duty-dropped", Owner: triage.Job, Action: triage.FixJob}

var dutyDrop = &engine.HostRule{
	ID:   "duty-drop",
	Asks: "Has the duty cycle fallen?",
	Checks: "Trips when a job that still works has had under half of its own earlier median duty cycle for " +
		"duty_drop_after. A vLLM server, whose load follows its requests, is left alone.",
	Why:        "A slow peer, slow storage or repeated compiles can halve a job's speed with no error.",
	Fix:        "Compare the hosts with tpuprobe slice, and look at what changed in the job's log at that time.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Thresholds: []*engine.Threshold{dutyDropAfter},
	Kinds:      []engine.Kind{dutyDropped},
	After:      []string{"chips-present"},
	Check:      ofJob(checkDutyDrop),
}

func checkDutyDrop(h *engine.Host, job series) engine.Finding {
	job = job.while(func(x snapshot.Sample) bool { return x.Duty != nil })
	if len(job) == 0 || servesRequests(h) {
		return engine.Skipped("the job reports no duty cycle, or is a server")
	}
	// Any sample can be the first low one. The earliest that fits gives the longest drop.
	for split := 3; split < len(job) && *job.last().Duty > 0; split++ {
		before := slices.Sorted(slices.Values(seq.Map(job[:split], func(x snapshot.Sample) float64 { return *x.Duty })))
		usual, after := before[len(before)/2], job[split:]
		low := after.while(func(x snapshot.Sample) bool { return *x.Duty < usual/2 })
		if usual >= leastUsualDuty && len(low) == len(after) && low.lasts(h.Duration(dutyDropAfter)) {
			return dutyDropped.Warn(fmt.Sprintf("the duty cycle is %s%%, and this job used to have %s%%", phrase.Rounded(*job.last().Duty), phrase.Rounded(usual)),
				"look for a slow peer, slow storage or repeated compiles", "it fell "+phrase.Span(low.span())+" ago")
		}
	}
	return engine.Passed("the duty cycle has not fallen far under the job's earlier level")
}
