package hardware

import (
	"cmp"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var throttleScore = &engine.Threshold{Name: "throttle_score", Unit: engine.Number, Default: 0}

var chipThrottled = engine.Kind{Code: "chip-throttled", Owner: triage.Hardware, Action: triage.Wait}

var throttling = &engine.HostRule{
	ID:   "throttling",
	Asks: "Is a chip throttled?",
	Checks: "Trips when libtpu's SDK gives a chip a throttle score above throttle_score (0; scores of 1 to 10 mean " +
		"10% to 100%). Skips when the SDK is not read, errs or gives no valid scores.",
	Why:        "The chips of a slice work in step, so one throttled chip sets the pace for all of them.",
	Fix:        "Watch it with tpuprobe --metric tpu_throttle_score. If it lasts, recreate the VM to move to other hardware.",
	Levels:     engine.Levels{Preflight: engine.Warn, Cron: engine.Warn},
	Thresholds: []*engine.Threshold{throttleScore},
	Kinds:      []engine.Kind{chipThrottled},
	Needs:      []snapshot.Source{snapshot.SourceSDK},
	Metrics:    []string{snapshot.MetricThrottle},
	After:      []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		points, _ := h.Metric(snapshot.MetricThrottle).Get()
		return judgeScores(h, snapshot.MetricThrottle, "no chip is throttled", func(p snapshot.Point, score float64) engine.Findings {
			if score <= h.Number(throttleScore) {
				return nil
			}
			name, about := cmp.Or(engine.PointName(p), "a chip"), []string(nil)
			// The SDK gives no address, but one score for each chip comes in the order of the bus.
			if i, chips := engine.ValueOr(p.Device, 0), h.Chips(); p.Label == "" && len(points) == len(chips) && i >= 0 && i < len(chips) {
				name, about = "chip "+chips[i].Address, []string{chips[i].Address}
			}
			return engine.Findings{chipThrottled.Warn(name+" is throttled, with score "+phrase.Number(score), "look again in a few minutes (if it lasts, "+otherHardware(h)+")",
				"libtpu's "+snapshot.MetricThrottle+" is 0 for a chip at full speed").WithCommand("tpuprobe --metric " + snapshot.MetricThrottle).AboutChips(about...)}
		})
	},
}
