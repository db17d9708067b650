package software

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var flagMisplaced = mendable("flag-in-xla-flags")

var xlaFlags = &engine.HostRule{
	ID:   "xla-flags",
	Asks: "Is a flag in the wrong variable?",
	Checks: "Trips when XLA_FLAGS has a flag of libtpu's: one that starts with --xla_tpu_, --xla_jf_, --xla_sc_, " +
		"--megascale_ or --deepsea_. It goes by the name alone, so it only warns.",
	Why:    "The framework's own XLA reads XLA_FLAGS, and ends the process on a flag that it lacks. libtpu takes its flags from LIBTPU_INIT_ARGS.",
	Fix:    "Move the flag to LIBTPU_INIT_ARGS.",
	Levels: engine.Levels{Preflight: engine.Warn},
	After:  []string{"chips-present"},
	Kinds:  []engine.Kind{flagMisplaced},
	Check: withVariables(func(h *engine.Host, env snapshot.Env) engine.Finding {
		misplaced := slices.DeleteFunc(strings.Fields(env.First("XLA_FLAGS").Value), func(flag string) bool { return !isLibtpuFlag(flag) })
		if len(misplaced) == 0 {
			return engine.Passed("XLA_FLAGS has no flag of libtpu's")
		}
		summary, evidence := "XLA_FLAGS has libtpu's flag "+misplaced[0], []string{"XLA ends the job on a flag that it does not know"}
		if len(misplaced) > 1 {
			summary += fmt.Sprintf(" and %d more", len(misplaced)-1)
			evidence = append(evidence, seq.Map(misplaced[1:], func(flag string) string { return "also " + flag })...)
		}
		fix := "move " + phrase.OneOrMany(len(misplaced), "it", "them") + " from XLA_FLAGS to LIBTPU_INIT_ARGS" + whereVariablesLive(h)
		return warning(flagMisplaced, summary, remedy{fix: fix}, evidence...)
	}),
}

func isLibtpuFlag(name string) bool {
	if name == "--xla_tpu_detect_nan" || name == "--xla_tpu_detect_inf" {
		return false // jaxlib's XLA has these two
	}
	return slices.ContainsFunc([]string{"--xla_tpu_", "--xla_jf_", "--xla_sc_", "--megascale_", "--deepsea_"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
}
