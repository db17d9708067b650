package trend

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var growthWindow = &engine.Threshold{Name: "growth_window", Unit: engine.Seconds, Default: 60 * 60, Exclusive: true}

var errorsGrowing = engine.Kind{Code: "pcie-errors-growing", Owner: triage.Hardware, Action: triage.Reboot}

var errorsGrow = &engine.HostRule{
	ID:         "errors-grow",
	Asks:       "Do PCIe errors grow?",
	Checks:     "Trips when a chip's count of uncorrected PCIe errors has grown within growth_window.",
	Why:        "A count that stands is one event, perhaps weeks old. One that grows is a link that is failing now.",
	Fix:        "Move the job away, and reboot. If the errors return, replace the machine.",
	Levels:     engine.Everywhere(engine.Warn),
	Thresholds: []*engine.Threshold{growthWindow},
	Kinds:      []engine.Kind{errorsGrowing},
	After:      []string{"chip-status"},
	Check: withPast(func(h *engine.Host, past snapshot.Past) engine.Finding {
		all := seriesOf(h, past)
		now := all.last()
		counted := slices.DeleteFunc(slices.Clone(all), func(x snapshot.Sample) bool { return !x.Counted })
		switch {
		case len(past.Samples) == 0:
			return needsPast()
		case len(counted) == 0:
			return engine.Skipped("the host offers no counts of errors")
		case !now.Counted || len(counted) < 2:
			return engine.Unchecked("the chips' errors have not been counted twice")
		}
		// The sample before the window tells of growth in it too, where samples are far apart.
		recent := counted.while(func(x snapshot.Sample) bool { return h.Since(x.Time) <= h.Duration(growthWindow) })
		first := counted[min(len(counted)-len(recent), len(counted)-2)]
		var fs engine.Findings
		for _, count := range now.Errors {
			before := 0
			if i := slices.IndexFunc(first.Errors, func(c snapshot.ErrorCount) bool { return c.Chip == count.Chip }); i >= 0 {
				before = first.Errors[i].Count
			}
			if count.Count > before {
				fs.Add(errorsGrowing.Warn(fmt.Sprintf("the PCIe errors of chip %s grew from %d to %d in %s", count.Chip, before, count.Count, phrase.Span(h.Since(first.Time))),
					"move the job away, and reboot the machine").AboutChips(count.Chip))
			}
		}
		return fs.Or(engine.Passed("no chip's count of errors grows"))
	}),
}
