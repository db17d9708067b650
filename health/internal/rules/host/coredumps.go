package host

import (
	"cmp"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var dumpFillsDisk = engine.Kind{Code: "core-dump-fills-disk", Owner: triage.Environment, Action: triage.FixEnvironment}

var coreDumps = &engine.HostRule{
	ID:   "core-dumps",
	Asks: "Would a core file fill the disk?",
	Checks: "Warns when a crash would write a core file, and both ulimit -c and the memory that the job may use are " +
		"larger than the free space where it goes. A dump that is piped to a program, such as apport or " +
		"systemd-coredump, passes. A job may use less memory than it could, so it only warns.",
	Why:      "A TPU host has more memory than boot disk. One crash then fills the disk, and the restarted job fails in some other way.",
	Fix:      "Turn dumps off with ulimit -c 0, or point kernel.core_pattern at a larger disk.",
	Levels:   engine.Levels{Preflight: engine.Warn},
	Kinds:    []engine.Kind{dumpFillsDisk},
	Needs:    []snapshot.Source{snapshot.SourceLimits, snapshot.SourceStorage},
	Optional: []snapshot.Source{snapshot.SourceMemory},
	After:    []string{"disk-space"},
	Check: func(h *engine.Host) engine.Finding {
		limits, hasLimits := h.Limits.Get()
		dumps, hasDumps := h.CoreDumps.Get()
		m, hasMemory := h.Memory.Get()
		largest := limits.CoreSize.Soft
		if hasMemory {
			largest = min(largest, m.Total, cmp.Or(m.Cgroup.Limit, snapshot.Unlimited))
		}
		switch {
		case !hasLimits:
			return notRead("the limit on core dumps", h.Limits.Gap())
		case limits.CoreSize.Soft == 0:
			return engine.Passed("core dumps are off")
		case !hasDumps:
			return notRead("where core dumps go", h.CoreDumps.Gap())
		case dumps.Disk.Bytes == 0:
			return engine.Passed("the kernel writes no core file itself")
		case largest == snapshot.Unlimited:
			return notRead("the host's memory", h.Memory.Gap())
		case largest <= dumps.Disk.FreeBytes:
			return engine.Passed("a core dump would fit on its disk")
		}
		advice := Advice{"turn core dumps off in the shell that starts the job", "ulimit -c 0"}
		if h.Where() == snapshot.InContainer {
			advice.Fix = "start the container with --ulimit core=0, or " + advice.Fix
		}
		return advice.Warn(dumpFillsDisk, "a core dump of up to "+phrase.Size(largest)+" would fill the disk of "+strings.Join(dumps.Disk.Paths, ""),
			phrase.Size(dumps.Disk.FreeBytes)+" is free there", "kernel.core_pattern is "+dumps.Pattern)
	},
}
