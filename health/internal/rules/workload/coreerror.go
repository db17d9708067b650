package workload

import (
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var coreHalted = engine.Kind{Code: "core-halted", Owner: triage.Job, Action: triage.FixJob}

var coreError = &engine.HostRule{
	ID:       "core-error",
	Asks:     "Does a core report an error?",
	Checks:   "Trips when the runtime's state of any core has an error message, and quotes it.",
	Why:      "A halted core never finishes its step, and every other core waits for it.",
	Fix:      "Save tpuprobe --metric sequencer_state, and restart the job. If the same chip halts again, test it with check --profile preflight --active.",
	Levels:   engine.Levels{Cron: engine.Fail},
	Kinds:    []engine.Kind{coreHalted},
	Optional: []snapshot.Source{snapshot.SourceProcesses, snapshot.SourceListeners},
	Metrics:  []string{snapshot.MetricCoreState},
	After:    []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		states, ok := h.Cores.Get()
		if !ok {
			return h.NoMetric(snapshot.MetricCoreState, h.Cores.Gap())
		}
		if len(states.Cores) == 0 {
			return engine.Unchecked("the runtime lists no cores")
		}
		var fs engine.Findings
		for _, c := range states.Cores {
			if c.Error != "" {
				f := coreHalted.Fail(fmt.Sprintf(`core %d reports "%s"`, c.ID, c.Error), "before you restart the job, see where it stopped",
					fmt.Sprintf("the runtime lists it%s under chip id %d", phrase.Optional(" as ", c.Type), c.Chip)).
					WithCommand("tpuprobe --metric sequencer_state")
				fs.Add(aboutJob(h, engine.Explained(f, c.Error)))
			}
		}
		return fs.Or(engine.Passed("no core reports an error"))
	},
}
