package software

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var visibleWithoutBounds = mendable("visible-chips-without-bounds")

var visibleChips = &engine.HostRule{
	ID:   "visible-chips",
	Asks: "Has a part of the host its bounds?",
	Checks: "Trips when TPU_VISIBLE_CHIPS names a part of the chips, and neither TPU_CHIPS_PER_PROCESS_BOUNDS nor a " +
		"TPU_CHIPS_PER_HOST_BOUNDS of that size is set. That the job then fails is inferred, so it only warns.",
	Why:      "libtpu still expects the whole host's chips, and takes the host's lock, so that no second job can use the rest.",
	Fix:      "Set TPU_CHIPS_PER_PROCESS_BOUNDS to the shape of the visible chips, and TPU_PROCESS_BOUNDS to 1,1,1.",
	Levels:   engine.Levels{Preflight: engine.Warn},
	Optional: []snapshot.Source{snapshot.SourceNodes},
	After:    []string{"chips-count", "tpu-env"},
	Kinds:    []engine.Kind{visibleWithoutBounds},
	Check:    withVariables(checkVisibleChips),
}

func checkVisibleChips(h *engine.Host, env snapshot.Env) engine.Finding {
	visible := env.First("TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES")
	readings, err := h.JobChipReadings()
	if visible.Value == "" || err != nil {
		return engine.Skipped("no variable narrows the chips")
	}
	perHost, hasBounds := snapshot.ParseBounds(env.First(tpuenv.HostChips).Value)
	fits := func(chips []snapshot.Chip) bool {
		return len(chips) == len(h.GivenChips()) || hasBounds && len(chips) == perHost.Times(nil).Size()
	}
	if env.First(tpuenv.ProcessChips).Value != "" || slices.ContainsFunc(readings, fits) {
		return engine.Passed(visible.String() + " needs no further bounds")
	}
	n := len(readings[0])
	fix := remedy{fix: "show 1, 2 or 4 neighbouring chips, and set " + tpuenv.ProcessChips + " to their shape" + whereVariablesLive(h)}
	if shape := map[int]string{1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}[n]; shape != "" {
		fix = byVariables(h, "give the bounds too", snapshot.Variable{Name: tpuenv.ProcessChips, Value: shape}, snapshot.Variable{Name: tpuenv.Processes, Value: "1,1,1"})
	}
	summary := fmt.Sprintf("%s shows %d of %d chips, and %s is not set", visible, n, len(h.GivenChips()), tpuenv.ProcessChips)
	return warning(visibleWithoutBounds, summary, fix, "libtpu lays the chips out by the bounds, which are still the whole host's").
		AboutChips(seq.Map(readings[0], func(c snapshot.Chip) string { return c.Address })...)
}
