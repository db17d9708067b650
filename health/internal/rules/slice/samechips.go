package slice

import (
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var chipsDiffer = engine.Kind{Code: "chips-differ", Owner: triage.Host, Action: triage.FixHost}

var sameChips = &engine.Rule[*Slice]{
	ID:     "same-chips",
	Asks:   "Are the chips the same?",
	Checks: "The generation or the count of chips differs between hosts.",
	Why:    whySame,
	Fix:    "Check the host that differs, and recreate the slice if it has lost a chip.",
	Levels: engine.Everywhere(engine.Fail),
	Kinds:  []engine.Kind{chipsDiffer, notCompared},
	After:  []string{"same-slice", "same-accelerator"},
	Check: comparison{
		kind: chipsDiffer, of: func(m *member) trait { return m.chips },
		remedy: func(odd string, _ trait) (string, string) {
			return "recreate the slice if a chip is lost; to see, on " + odd, "tpuprobe check"
		},
	}.acrossSlices,
}

func chipsOf(s *snapshot.Snapshot) trait {
	bus, ok := s.Bus.Get()
	gen, _ := s.Generation()
	return traitOf(phrase.Count(len(bus.Chips), strings.TrimSpace(gen.Name+" chip")), ok && len(bus.Unread) == 0)
}
