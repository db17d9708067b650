package workload

import (
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/host"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	// Every host of a slice reports its error, so the error alone convicts none of them.
	sliceFailed   = ofWholeSlice(engine.Kind{Code: "slice-failed", Owner: triage.Peer, Action: triage.CheckPeer})
	ownChipFailed = engine.Kind{Code: "slice-chip-error", Owner: triage.Hardware, Action: triage.Replace}
)

var sliceError = &engine.HostRule{
	ID:       "slice-error",
	Asks:     "Does the job report a slice error?",
	Checks:   "Trips when the running job's runtime reports a slice error, and quotes its type and message.",
	Why:      "A fault of one chip or link ends the work of every host in the slice, though their processes may stay up.",
	Fix:      "Find the host at fault with tpuprobe slice, replace it if its hardware fails, and restart the job everywhere.",
	Levels:   engine.Levels{Readiness: engine.Warn, Cron: engine.Fail},
	Kinds:    []engine.Kind{sliceFailed, ownChipFailed},
	Optional: []snapshot.Source{snapshot.SourceProcesses},
	Metrics:  []string{snapshot.MetricSliceError},
	After:    []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		return judgeEvents(h, snapshot.MetricSliceError, "slice error", func(e event, summary string) engine.Finding {
			if strings.HasSuffix(e.kind, "CHIP_DRIVER_ERROR") && fitsOneHost(h, e.details.First("topology").Value) {
				return ownChipFailed.Fail(summary, "the slice is this host alone: once the job has ended, test the chips, and replace the host if they fail").
					WithCommand("tpuprobe check --profile preflight --active").AboutChips(host.Addresses(h.Chips())...)
			}
			return sliceFailed.Fail(summary, "find the host at fault with tpuprobe slice, over a snapshot from each host, and then restart the job on all of them")
		})
	},
}

// fitsOneHost reports whether a shape such as "2x2" has no more chips than this host.
func fitsOneHost(h *engine.Host, topology string) bool {
	chips := 1
	for side := range strings.SplitSeq(topology, "x") {
		n, err := strconv.ParseUint(side, 10, 16)
		if chips *= int(n); err != nil || chips == 0 || chips > len(h.Chips()) {
			return false
		}
	}
	return true
}

// ofWholeSlice gives a kind that every host reports after one has failed the advice for all of them.
func ofWholeSlice(k engine.Kind) engine.Kind {
	k.SliceFix = "mend any worker that another result names, and restart the job on all hosts; to find what failed first"
	k.SliceCommand = "tpuprobe explain"
	return k
}
