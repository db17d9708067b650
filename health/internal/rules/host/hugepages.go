package host

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var hugePagesOff = engine.Kind{Code: "huge-pages-off", Owner: triage.Host, Action: triage.FixHost}

const hugePagesFile = "/sys/kernel/mm/transparent_hugepage/enabled"

var hugepages = &engine.HostRule{
	ID:       "hugepages",
	Asks:     "Are huge pages on?",
	Checks:   "On v5e and later, trips when the mode of transparent huge pages is not \"always\".",
	Why:      "The runtime maps a great deal of host memory for these chips, and starts and stops more slowly with small pages.",
	Fix:      `Write "always" to ` + hugePagesFile + ".",
	Levels:   engine.Levels{Preflight: engine.Warn},
	Kinds:    []engine.Kind{hugePagesOff},
	Optional: []snapshot.Source{snapshot.SourceSelf},
	Needs:    []snapshot.Source{snapshot.SourceHugePages},
	After:    []string{"chips-present"},
	Check: engine.OnChips(func(h *engine.Host) engine.Finding {
		mode, ok := h.HugePages.Get()
		switch gen, _ := h.Generation(); {
		case !gen.VFIO:
			return engine.Skipped("huge pages matter from v5e on")
		case !ok:
			return h.Without(hugePagesFile, h.HugePages.Gap())
		case mode != "always":
			return turnOnHugePages(h).Warn(hugePagesOff, "transparent huge pages are set to "+mode+", not always", "the setting is in "+hugePagesFile)
		}
		return engine.Passed("transparent huge pages are always on")
	}),
}

// turnOnHugePages sends the reader out of a container, whose /sys is read-only.
func turnOnHugePages(h *engine.Host) Advice {
	const onHost = "echo always | sudo tee " + hugePagesFile
	switch h.Where() {
	case snapshot.InNotebook:
		return Advice{Fix: "a notebook cannot change this; the job works, and only starts more slowly"}
	case snapshot.InKubernetes:
		return Advice{"turn them on, on the node and outside this pod", onHost}
	case snapshot.InContainer:
		return Advice{"turn them on, on the host and outside this container", onHost}
	}
	return Advice{"turn them on until the next boot", "echo always | " + Sudo(h) + "tee " + hugePagesFile}
}
