package host

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	hostMemoryLow   = engine.Kind{Code: "host-memory-low", Owner: triage.Host, Action: triage.FixHost, Clears: triage.WithJob}
	cgroupMemoryLow = engine.Kind{Code: "cgroup-memory-low", Owner: triage.Environment, Action: triage.FixEnvironment, Clears: triage.WithJob}

	memoryFreeBytes   = &engine.Threshold{Name: "memory_free_bytes", Unit: engine.Bytes, Default: 2 << 30}
	memoryFreePercent = &engine.Threshold{Name: "memory_free_percent", Unit: engine.Percent, Default: 5}
)

var memory = &engine.HostRule{
	ID:   "host-memory",
	Asks: "Is host memory left?",
	Checks: "Warns when the host, or the caller's cgroup or one above it, has less memory left than memory_free_bytes " +
		"(2 GiB) or memory_free_percent (5). Cached files count as free. A small job may fit, so it only warns.",
	Why:        "Compiling, and loading a checkpoint, take gigabytes of the host's memory. The kernel then kills the job, which leaves no message of its own.",
	Fix:        "Stop what uses the memory, or raise the limit of the container, unit or Slurm job.",
	Levels:     engine.Levels{Preflight: engine.Warn},
	Kinds:      []engine.Kind{hostMemoryLow, cgroupMemoryLow},
	Thresholds: []*engine.Threshold{memoryFreeBytes, memoryFreePercent},
	Needs:      []snapshot.Source{snapshot.SourceMemory},
	After:      []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		m, ok := h.Memory.Get()
		if !ok {
			return notRead("the host's memory", h.Memory.Gap())
		}
		little := func(left, of uint64) bool {
			return left < h.Bytes(memoryFreeBytes) || 100*float64(left) < h.Number(memoryFreePercent)*float64(of)
		}
		var fs engine.Findings
		if little(m.Available, m.Total) {
			fs.Add(hostMemoryLow.Warn("only "+phrase.Size(m.Available)+" of the host's memory is left", "see what uses it; files in /dev/shm do too",
				"the host has "+phrase.Size(m.Total)).WithCommand("ps -eo pid,user,rss,comm --sort=-rss | head"))
		}
		if q := m.Cgroup; little(q.Left(), q.Limit) {
			fs.Add(cgroupMemoryLow.Warn("only "+phrase.Size(q.Left())+" of memory is left under the cgroup's limit of "+phrase.Size(q.Limit),
				raiseMemory(h), "the limit is in "+q.File))
		}
		return fs.Or(engine.Passed("there is memory left for a job"))
	},
}

func raiseMemory(h *engine.Host) string {
	switch h.Where() {
	case snapshot.InKubernetes:
		return "raise resources.limits.memory of the container"
	case snapshot.InContainer:
		return "start the container with a higher --memory"
	case snapshot.UnderSlurm:
		return "ask for more with --mem; --mem=0 gives all of the node's"
	case snapshot.InNotebook:
		return "restart the notebook's session, which frees its memory"
	}
	return "raise MemoryMax in the systemd unit or slice that has the limit"
}
