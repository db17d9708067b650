package slice

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
)

var hostListDiffers = misconfigured("host-list-differs")

var sameHostList = &engine.Rule[*Slice]{
	ID:     "same-host-list",
	Asks:   "Is the host list the same?",
	Checks: "TPU_WORKER_HOSTNAMES differs between the hosts of a slice.",
	Why:    "Each host finds the others by that list, and its own place in it by its worker id.",
	Fix:    "Give all hosts of a slice the same TPU_WORKER_HOSTNAMES, in the same order.",
	Levels: engine.Everywhere(engine.Fail),
	Kinds:  []engine.Kind{hostListDiffers, notCompared},
	After:  []string{"same-slice", "same-accelerator"},
	Check: comparison{
		kind: hostListDiffers, of: func(m *member) trait { return m.hostList },
		remedy: func(odd string, _ trait) (string, string) {
			return "give " + odd + " the TPU_WORKER_HOSTNAMES of the other hosts, in the same order", ""
		},
	}.withinSlices,
}
