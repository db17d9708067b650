package host

import (
	"cmp"
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	holderStopped = engine.Kind{Code: "holder-stopped", Owner: triage.Job, Action: triage.StopHolder, Clears: triage.Never}
	holderFrozen  = engine.Kind{Code: "holder-frozen", Owner: triage.Job, Action: triage.StopHolder, Clears: triage.Never}
	holderZombie  = engine.Kind{Code: "holder-zombie", Owner: triage.Host, Action: triage.StopHolder, Clears: triage.Never}
)

// HolderStale is the rule about holders that cannot run.
var HolderStale = &engine.HostRule{
	ID:   "holder-stale",
	Asks: "Is a holder stopped or dead?",
	Checks: "Trips when a process that holds a chip is stopped or frozen, or is a zombie whose other threads keep the " +
		"chip open.",
	Why:      "Such a process does no work and never lets go. Ctrl-Z stops a job, docker pause freezes one, and a crash in the middle of exiting leaves a zombie.",
	Fix:      "Resume the job, or end it with kill -KILL; under cgroup v1 a frozen one must be thawed as well. Reboot if a zombie stays.",
	Levels:   engine.Levels{Preflight: engine.Warn, Cron: engine.Warn},
	Kinds:    []engine.Kind{holderStopped, holderFrozen, holderZombie},
	Needs:    []snapshot.Source{snapshot.SourceProcesses},
	Optional: []snapshot.Source{snapshot.SourceSelf},
	After:    []string{"chips-present"},
	Check: engine.OnChips(func(h *engine.Host) engine.Finding {
		fs := Unscanned(h)
		for _, holder := range h.HostOccupancy().Holders {
			if StaleState(holder.Process) != "" {
				fs.Add(staleHolder(h, holder))
			} else if holder.State == "" {
				fs.Add(h.Unreadable(fmt.Sprintf("the state of pid %d", holder.PID), cmp.Or(holder.Unread, engine.Malformed("its stat file gave none"))))
			}
		}
		return fs.Or(engine.Passed("no holder is stopped, frozen or a zombie", VisibilityNotes(h)...))
	}),
}

func staleHolder(h *engine.Host, holder snapshot.Holder) engine.Finding {
	state := StaleState(holder.Process)
	kind, remedy, cause := holderStopped, "resume it with fg or kill -CONT", "a process stops on Ctrl-Z or SIGSTOP, or under a debugger"
	switch state {
	case "frozen":
		kind, remedy, cause = holderFrozen, "resume it", "its cgroup was frozen through "+holder.Freezer
	case "zombie":
		kind, remedy, cause = holderZombie, "", "its main thread has ended, and another keeps the chips open"
	}
	advice, ok := Stop(h, holder.Process)
	switch {
	case !ok:
		advice.Fix = cmp.Or(remedy, "this check runs under it, so start the job from another shell")
	case remedy != "":
		advice = advice.After(remedy + ", or ")
	}
	return advice.Warn(kind, "a "+state+" process holds chips: "+describe(h, holder.Process), cause).
		AboutChips(chipsBehind(h, holder.Nodes)...).AboutPIDs(holder.PID)
}

// StaleState returns "stopped", "frozen" or "zombie", or "" for a process that can run or is ending.
func StaleState(p snapshot.Process) string {
	switch {
	case p.Exiting:
		return ""
	case p.Freezer != "":
		return "frozen"
	case p.State == "T" || p.State == "t":
		return "stopped"
	case p.State == "Z":
		return "zombie"
	}
	return ""
}
