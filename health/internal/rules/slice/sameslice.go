package slice

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var slicesMixed = misconfigured("slices-mixed")

var sameSlice = &engine.Rule[*Slice]{
	ID:   "same-slice",
	Asks: "Are the hosts of one slice?",
	Checks: "The names of TPU VMs, NAME-w-N, show that snapshots are of different slices, and no MEGASCALE_SLICE_ID " +
		"tells them apart.",
	Why:    "A host of another slice can stand in for one that is missing or broken.",
	Fix:    "Pass the snapshots of one slice. For a job of several, take each with the job's MEGASCALE_SLICE_ID and MEGASCALE_NUM_SLICES.",
	Levels: engine.Everywhere(engine.Fail),
	Kinds:  []engine.Kind{slicesMixed},
	Check:  checkSameSlice,
}

func checkSameSlice(s *Slice) engine.Finding {
	var fs engine.Findings
	named := false
	for _, one := range bySlice(s.members) {
		groups := groupBy(one, func(m *member) (string, bool) {
			name, _, ok := snapshot.SplitVMName(m.hostname)
			return name, ok
		})
		if named = named || len(groups) > 0; len(groups) < 2 {
			continue
		}
		odd := minority(groups)
		fs.Add(about(odd, slicesMixed.Fail("the snapshots are of different slices: "+they(odd, "is", "are")+" not of "+groups[0].value,
			"pass the snapshots of one slice; for a job of several, take each with the job's MEGASCALE_SLICE_ID and MEGASCALE_NUM_SLICES",
			seq.Map(groups, func(g group[string, *member]) string { return g.value + ": " + who(g.items) })...)))
	}
	if !named {
		return engine.Skipped("no host's name tells its slice")
	}
	return fs.Or(engine.Passed("the hosts' names agree with their slice"))
}
