package workload

import (
	"math"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/host"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var chipsIdle = engine.Kind{
	Code: "job-idle", Owner: triage.Job, Action: triage.StopHolder,
	SliceFix: "stop the job on all hosts if it is stuck or forgotten; to watch it", SliceCommand: "tpuprobe --streaming",
}

var idleAfter = &engine.Threshold{Name: "idle_after", Unit: engine.Seconds, Default: 15 * 60, Exclusive: true}

var jobIdle = &engine.HostRule{
	ID:   "job-idle",
	Asks: "Has the job long been idle?",
	Checks: "Trips when the runtime reports every device idle for idle_after (15 minutes), and the job is at least " +
		"that old. A younger job is taken to be compiling.",
	Why:        "A job that waits for a host that never started, or a forgotten notebook, costs as much as one that trains.",
	Fix:        "Check with tpuprobe slice that the job runs on every host, and stop it if it is stuck or forgotten.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Kinds:      []engine.Kind{chipsIdle},
	Thresholds: []*engine.Threshold{idleAfter},
	Optional:   []snapshot.Source{snapshot.SourceProcesses, snapshot.SourceSelf},
	Metrics:    []string{snapshot.MetricIdle},
	After:      []string{"slice-error", "job-hang", "core-error"},
	Check: func(h *engine.Host) engine.Finding {
		fact := h.Points(snapshot.MetricIdle)
		points, ok := fact.Get()
		if !ok {
			return h.NoMetric(snapshot.MetricIdle, fact.Gap())
		}
		if len(points) == 0 {
			return engine.Unchecked("the runtime reports no idle durations")
		}
		shortest := float64(math.MaxInt32) // seconds; it keeps the Duration below from overflowing
		for _, p := range points {
			shortest = max(0, min(shortest, engine.ValueOr(p.Value, shortest)))
		}
		idle, holders := time.Duration(shortest*float64(time.Second)), h.HostOccupancy().Holders
		age, aged := jobAge(h, holders)
		switch {
		case idle < h.Duration(idleAfter):
			return engine.Passed("the chips have worked, or were opened, in the last " + phrase.Span(h.Duration(idleAfter)))
		case aged && age < h.Duration(idleAfter):
			return engine.Passed("the job is " + phrase.Span(age) + " old, and may be compiling")
		case slices.ContainsFunc(points, func(p snapshot.Point) bool { return p.Value == nil }):
			return h.Unreadable(snapshot.MetricIdle, engine.Malformed("a device has no value"))
		}
		const fix = "check with tpuprobe slice that every host runs the job"
		if len(holders) == 0 {
			return scanGaps(h).Or(host.FindHolder(h).After(fix+"; if it is stuck, ").
				Warn(chipsIdle, "the chips have been idle for "+phrase.Span(idle)+", under a job that cannot be seen",
					append(host.VisibilityNotes(h), "the runtime reports on "+phrase.Count(len(points), "device"))...))
		}
		if aged {
			idle = min(idle, age)
		}
		summary := "the chips have been idle for " + phrase.Span(idle) + ", held by " + host.DescribeAll(h, host.Processes(holders))
		return orStop(h, fix, "if it is stuck", holders).Warn(chipsIdle, summary, host.HolderEvidence(h, holders...)...).
			AboutChips(host.Addresses(h.HostOccupancy().Held)...).AboutPIDs(host.PIDs(holders)...)
	},
}
