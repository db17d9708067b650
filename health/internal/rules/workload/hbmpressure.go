package workload

import (
	"cmp"
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var hbmNearlyFull = engine.Kind{Code: "hbm-nearly-full", Owner: triage.Job, Action: triage.FixJob}

var hbmPercent = &engine.Threshold{Name: "hbm_percent", Unit: engine.Percent, Default: 98}

var hbmPressure = &engine.HostRule{
	ID:         "hbm-pressure",
	Asks:       "Is HBM nearly full?",
	Checks:     "Trips when a device uses more than hbm_percent (98) of its HBM. Model servers fill about 94% on purpose.",
	Why:        "The next program or larger batch will not fit, and the job ends with RESOURCE_EXHAUSTED.",
	Fix:        "Use a smaller batch or cache, or shard the model over more devices.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Kinds:      []engine.Kind{hbmNearlyFull},
	Optional:   []snapshot.Source{snapshot.SourceProcesses},
	Thresholds: []*engine.Threshold{hbmPercent},
	Metrics:    []string{snapshot.MetricHBM},
	After:      []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		fact := h.Points(snapshot.MetricHBM)
		points, ok := fact.Get()
		if !ok {
			return h.NoMetric(snapshot.MetricHBM, fact.Gap())
		}
		if len(points) == 0 {
			return engine.Unchecked("the runtime reports no device's HBM")
		}
		var fs engine.Findings
		fullest := 0.0
		for _, p := range points {
			device := cmp.Or(engine.PointName(p), "a device")
			used, total := engine.ValueOr(p.Value, -1), engine.ValueOr(p.Total, 0)
			if used < 0 || total <= 0 {
				fs.Add(h.Unreadable("the HBM of "+device, engine.Malformed("its use or its capacity is missing")))
				continue
			}
			percent := 100 * used / total
			fullest = max(fullest, percent)
			if percent > h.Number(hbmPercent) {
				fs.Add(aboutJob(h, hbmNearlyFull.Warn(fmt.Sprintf("the HBM of %s is %.0f%% full", device, percent),
					"use a smaller batch or cache, or shard the model over more devices",
					fmt.Sprintf("%s uses %.2f of %.2f GiB", device, used/(1<<30), total/(1<<30)))))
			}
		}
		return fs.Or(engine.Passed(fmt.Sprintf("the fullest HBM is %.0f%% full", fullest)))
	},
}
