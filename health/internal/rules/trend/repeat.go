package trend

import (
	"fmt"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var failuresADay = &engine.Threshold{Name: "failures_a_day", Unit: engine.Number, Default: 3, Least: 2}

var (
	repeated   = engine.Kind{Code: "fault-repeats", Owner: triage.Hardware, Action: triage.Replace}
	unreliable = engine.Kind{Code: "hardware-unreliable", Owner: triage.Hardware, Action: triage.Replace}
)

const replaceOrRepair = "replace the machine; after a repair in place, acknowledge it with tpuprobe history --acknowledge"

// FaultRepeats is the rule about hardware that stays suspect until somebody vouches for it.
var FaultRepeats = &engine.HostRule{
	ID:   "fault-repeats",
	Asks: "Does a hardware fault come back?",
	Checks: "Trips when a hardware fault has come back after a reboot, or the hardware has failed failures_a_day " +
		"times within 24 hours. It goes on once the fault has cleared, until a repair is acknowledged.",
	Why:        "A reboot that hides a fault for a day sends the next job to the same bad chip.",
	Fix:        "Replace the machine. After a repair in place, run tpuprobe history --acknowledge.",
	Levels:     engine.Everywhere(engine.Warn),
	Kinds:      []engine.Kind{repeated, unreliable},
	Thresholds: []*engine.Threshold{failuresADay},
	Check: withPast(func(h *engine.Host, past snapshot.Past) engine.Finding {
		var fs engine.Findings
		for i, e := range slices.Backward(past.Episodes) {
			if e.Action == string(triage.Replace) && engine.CameBack(past.Episodes[:i], e.Code, e.Chips, e.Boot) {
				fs.Add(repeated.Warn(e.Code+" came back after a reboot", replaceOrRepair,
					e.Rule+" found it "+phrase.Span(h.Since(e.Start))+" ago").AboutChips(e.Chips...))
			}
		}
		fs.Add(failsOften(h, past)...)
		return fs.Or(engine.Passed("no hardware fault keeps coming back"))
	}),
}

func failsOften(h *engine.Host, past snapshot.Past) engine.Findings {
	all, times := outages(h, past), int(min(h.Number(failuresADay), 1e6))
	for i := len(all) - times; i >= 0; i-- {
		first, last := all[i], all[i+times-1]
		if span := last.Start.Sub(first.Start); span <= 24*time.Hour {
			summary := fmt.Sprintf("the hardware failed %d times in %s, last with %s", times, phrase.Span(span), last.Code)
			return engine.Findings{unreliable.Warn(summary, replaceOrRepair, last.Rule+" found it "+phrase.Span(h.Since(last.Start))+" ago").AboutChips(last.Chips...)}
		}
	}
	return nil
}

// outages returns the first episode of each time in which the hardware was failing.
// Several rules and profiles can see one outage, and its code can change as it goes on.
func outages(h *engine.Host, past snapshot.Past) (first []snapshot.Episode) {
	var end time.Time
	for _, e := range past.Episodes {
		if !isHardwareFault(e) || h.Excused(e) {
			continue
		}
		if e.Start.After(end) {
			first = append(first, e)
		}
		if e.End.IsZero() {
			break
		}
		if e.End.After(end) {
			end = e.End
		}
	}
	return first
}
