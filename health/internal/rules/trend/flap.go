package trend

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	flapTimes  = &engine.Threshold{Name: "flap_times", Unit: engine.Number, Default: 3, Least: 2}
	flapWindow = &engine.Threshold{Name: "flap_window", Unit: engine.Seconds, Default: 60 * 60, Exclusive: true}
)

var (
	hardwareFlaps = engine.Kind{Code: "hardware-flaps", Owner: triage.Hardware, Action: triage.Reboot}
	hostFlaps     = engine.Kind{Code: "host-flaps", Owner: triage.Host, Action: triage.FixHost}
)

const flapID = "rule-flaps"

var ruleFlaps = &engine.HostRule{
	ID:   flapID,
	Asks: "Does a finding come and go?",
	Checks: "Trips when a finding about the hardware or the host has come flap_times within flap_window. Jobs that " +
		"come and go, and evidence that could not be read, do not count.",
	Why:        "A fault that clears by itself passes most checks, and still ends every job that meets it.",
	Fix:        "See the episodes with tpuprobe history, and replay one of their snapshots.",
	Levels:     engine.Everywhere(engine.Warn),
	Thresholds: []*engine.Threshold{flapTimes, flapWindow},
	Kinds:      []engine.Kind{hardwareFlaps, hostFlaps},
	Check: withPast(func(h *engine.Host, past snapshot.Past) engine.Finding {
		recent := slices.DeleteFunc(slices.Clone(past.Episodes), func(e snapshot.Episode) bool {
			return e.Start.After(h.Time) || h.Since(e.Start) > h.Duration(flapWindow) || !isFault(e)
		})
		var fs engine.Findings
		for i, e := range recent {
			// Two profiles see the same episode, so each counts its own.
			same := func(o snapshot.Episode) bool { return o.Profile == e.Profile && o.Rule == e.Rule && o.Code == e.Code }
			times := len(recent) - len(slices.DeleteFunc(slices.Clone(recent), same))
			if slices.IndexFunc(recent, same) < i || float64(times) < h.Number(flapTimes) {
				continue
			}
			kind := hostFlaps
			if e.Owner == string(triage.Hardware) {
				kind = hardwareFlaps
			}
			fs.Add(kind.Warn(fmt.Sprintf("%s flaps: %s has come %d times in %s", e.Rule, e.Code, times, phrase.Span(h.Since(e.Start))),
				"treat it as a fault that lasts; tpuprobe history has the episodes, if they were kept with --state").AboutChips(e.Chips...))
		}
		return fs.Or(engine.Passed("no rule comes and goes"))
	}),
}

// isFault reports whether something was wrong with the machine in an episode, and not merely in the way.
func isFault(e snapshot.Episode) bool {
	kind := engine.KindOf(e)
	return e.Rule != flapID && e.Status != engine.Unknown.String() && kind.OfMachine() && kind.Action != triage.Wait
}
