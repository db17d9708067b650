package trend

import (
	"fmt"
	"math"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	climbAfter  = &engine.Threshold{Name: "climb_after", Unit: engine.Seconds, Default: 10 * 60, Exclusive: true}
	climbWithin = &engine.Threshold{Name: "climb_full_within", Unit: engine.Seconds, Default: 2 * 60 * 60, Exclusive: true}
)

var (
	hbmClimbs        = engine.Kind{Code: "hbm-climbs", Owner: triage.Job, Action: triage.FixJob}
	hostMemoryClimbs = engine.Kind{Code: "host-memory-climbs", Owner: triage.Job, Action: triage.FixJob}
)

var memoryClimbs = &engine.HostRule{
	ID:   "memory-climbs",
	Asks: "Is memory about to run out?",
	Checks: "Trips when a job's HBM, or the memory of the host or its cgroup, is over half full, has grown all " +
		"through the last climb_after, and at its slowest rate would be full within climb_full_within. One large " +
		"allocation is no climb.",
	Why:        "A leak ends the job hours after its start, often between two checkpoints.",
	Fix:        "Write a checkpoint, and look for arrays or batches that the job keeps from step to step.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Thresholds: []*engine.Threshold{climbAfter, climbWithin},
	Kinds:      []engine.Kind{hbmClimbs, hostMemoryClimbs},
	After:      []string{"chips-present"},
	Check: ofJob(func(h *engine.Host, job series) engine.Finding {
		if now := job.last(); now.HBM == nil && now.Memory == nil {
			return engine.Unchecked("neither HBM nor the host's memory could be read")
		}
		fs := climb(h, job, hbmClimbs, "HBM", func(x snapshot.Sample) *float64 { return x.HBM })
		fs.Add(climb(h, job, hostMemoryClimbs, "host memory", func(x snapshot.Sample) *float64 { return x.Memory })...)
		return fs.Or(engine.Passed("neither HBM nor the host's memory climbs towards its limit"))
	}),
}

func climb(h *engine.Host, job series, kind engine.Kind, what string, percent func(snapshot.Sample) *float64) engine.Findings {
	const parts = 3 // it must grow in each
	job = job.while(func(x snapshot.Sample) bool { return percent(x) != nil })
	for len(job) > parts+1 && job[1:].span() >= h.Duration(climbAfter) {
		job = job[1:]
	}
	if len(job) <= parts || job.span() < h.Duration(climbAfter) {
		return nil
	}
	slowest := math.Inf(1) // percent a second
	for i := range parts {
		from, to := job[i*(len(job)-1)/parts], job[(i+1)*(len(job)-1)/parts]
		slowest = min(slowest, (*percent(to)-*percent(from))/max(to.Time.Sub(from.Time).Seconds(), 1))
	}
	now := *percent(job.last())
	left := max(100-now, 0) / slowest
	if slowest <= 0 || now <= 50 || left > h.Number(climbWithin) {
		return nil
	}
	return engine.Findings{kind.Warn(fmt.Sprintf("%s climbs: it is %.0f%% full, and would be full in %s", what, now, phrase.Span(time.Duration(left*float64(time.Second)))),
		"write a checkpoint, and look for arrays or batches that the job keeps from step to step",
		fmt.Sprintf("it was %.0f%% full %s ago", *percent(job[0]), phrase.Span(job.span())))}
}
