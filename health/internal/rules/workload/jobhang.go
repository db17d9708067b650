package workload

import (
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	jobHung         = ofWholeSlice(engine.Kind{Code: "job-hung", Owner: triage.Job, Action: triage.Retry, Clears: triage.Never})
	multiSliceError = ofWholeSlice(engine.Kind{Code: "multi-slice-error", Owner: triage.Job, Action: triage.CheckPeer})
)

var jobHang = &engine.HostRule{
	ID:   "job-hang",
	Asks: "Does Megascale report a hang?",
	Checks: "Trips when the runtime of a job that spans several slices reports a hang. Another error only warns, as " +
		"an orderly teardown can report one.",
	Why:      "In such a hang no step completes and no process exits, so a scheduler goes on seeing a healthy job.",
	Fix:      "Find the host that stalled with tpuprobe slice, and restart the job from its last checkpoint.",
	Levels:   engine.Levels{Readiness: engine.Warn, Cron: engine.Fail},
	Kinds:    []engine.Kind{jobHung, multiSliceError},
	Optional: []snapshot.Source{snapshot.SourceProcesses},
	Metrics:  []string{snapshot.MetricJobHang},
	After:    []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		if h.Answered() && h.Metric(snapshot.MetricJobHang).Gap().Reason == snapshot.NotPresent {
			return engine.Skipped("the runtime has no gauge of multi-slice errors, as for a job on one slice")
		}
		return judgeEvents(h, snapshot.MetricJobHang, "multi-slice error", func(e event, summary string) engine.Finding {
			const findHost = "find the host that stalled with tpuprobe slice, over a snapshot from each host"
			if strings.HasSuffix(e.kind, "HANG_DETECTED") {
				return jobHung.Fail(summary, findHost+", and then restart the job from its last checkpoint")
			}
			return multiSliceError.Warn(summary, "if the job is not ending on purpose, "+findHost)
		})
	},
}
