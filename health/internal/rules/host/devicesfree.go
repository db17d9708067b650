package host

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	chipsHeld       = engine.Kind{Code: "chips-held", Owner: triage.Host, Action: triage.StopHolder}
	chipsHeldUnseen = engine.Kind{Code: "chips-held-unseen", Owner: triage.Host, Action: triage.StopHolder}
	chipsHeldStale  = engine.Kind{Code: "chips-held-stale", Owner: triage.Host, Action: triage.StopHolder, Clears: triage.Never}
	chipsResetting  = engine.Kind{Code: "chips-resetting", Owner: triage.Host, Action: triage.Wait}
	chipsEnabled    = engine.Kind{Code: "chips-enabled", Owner: triage.Host, Action: triage.StopHolder}
	// libtpu never locks the file without a pid, and any user can, so this is no reason to drain a host.
	lockNameless   = engine.Kind{Code: "lock-nameless", Owner: triage.Environment, Action: triage.StopHolder, AboutLock: true}
	launcherHasTPU = engine.Kind{Code: "launcher-holds-tpu", Owner: triage.Job, Action: triage.FixJob, Clears: triage.Never, AboutLock: true}
)

var devicesFree = &engine.HostRule{
	ID:   "devices-free",
	Asks: "Are the chips free?",
	Checks: "Trips when a process has open or mapped a chip that the job would use, or was killed and is still " +
		"letting go of it; TPU_VISIBLE_CHIPS limits which chips count. A holder that this user cannot see trips " +
		"it through the accel driver, libtpu's lock, or a listener on a metrics port. A chip that is merely " +
		"enabled only warns, and only where processes are hidden: an idle TPU may look the same.",
	Why:    `A chip serves one process at a time. The second gets "Device or resource busy", or hangs while other hosts report the error.`,
	Fix:    "Wait for the job that the result names (--wait does that), or stop it. Check as root to see other users' processes.",
	Levels: engine.Levels{Preflight: engine.Fail},
	Kinds:  []engine.Kind{chipsHeld, chipsHeldUnseen, chipsHeldStale, chipsResetting, chipsEnabled, lockNameless, launcherHasTPU},
	Needs: []snapshot.Source{
		snapshot.SourceProcesses, snapshot.SourceNodes, snapshot.SourceChipStates, snapshot.SourceLock, snapshot.SourceListeners,
	},
	Optional: []snapshot.Source{snapshot.SourceSelf},
	After:    []string{"chips-present"},
	Check:    engine.OnChips(checkDevicesFree),
}

func checkDevicesFree(h *engine.Host) engine.Finding {
	chips, _ := h.JobChips() // a list that makes no sense narrows nothing, and is tpu-env's to report
	o, notes := h.Occupancy(chips), VisibilityNotes(h)
	if len(o.Holders) > 0 {
		return heldChips(h, o, len(chips)).AboutChips(Addresses(o.Held)...).AboutPIDs(PIDs(o.Holders)...)
	}
	if lock, _ := h.Lock.Get(); len(o.Signs) == 1 && o.Scanned && !o.Hidden && lock.ByLibtpu() && lock.By.PID <= 0 {
		return Advice{"see what has it open", Sudo(h) + "fuser -v " + snapshot.LockPath}.
			Fail(lockNameless, o.Signs[0], "every process can be seen, and none has a chip open")
	}
	if len(o.Signs) > 0 {
		f := FindHolder(h).Fail(chipsHeldUnseen, "a hidden process holds chips: "+o.Signs[0], slices.Concat(o.Signs[1:], notes)...)
		if len(f.Evidence) == 0 {
			f.Evidence = []string{"no process that can be seen has a chip open"}
		}
		return aboutHiddenHolder(h, f, chips)
	}
	fs := Unscanned(h)
	if o.SignsGap != (snapshot.Gap{}) {
		fs.Add(h.Unreadable("the signs of a hidden holder", o.SignsGap))
	}
	free := engine.Passed(phrase.Count(len(chips), "chip") + phrase.OneOrMany(len(chips), " is", " are") + " free")
	if len(notes) > 0 {
		free = engine.Passed(free.Summary+", as far as can be seen: "+notes[0], notes[1:]...).Noted()
	}
	if len(o.Enabled) > 0 {
		enabled := "the kernel has enabled " + nameChips(Addresses(o.Enabled))
		if o.Hidden && len(fs) == 0 {
			return FindHolder(h).Warn(chipsEnabled, "a hidden process may hold chips: "+enabled, notes...).AboutChips(Addresses(o.Enabled)...)
		}
		free.Evidence = append(free.Evidence, enabled+", and no process explains it")
	}
	return fs.Or(free)
}

// heldChips is the finding for holders that can be seen. Its kind tells whether waiting can help.
func heldChips(h *engine.Host, o snapshot.Occupancy, wanted int) engine.Finding {
	procs, evidence := Processes(o.Holders), append(HolderEvidence(h, o.Holders...), o.Signs...)
	summary := fmt.Sprintf("%d of %s %s held by %s", len(o.Held), phrase.Count(wanted, "chip"), phrase.OneOrMany(len(o.Held), "is", "are"), DescribeAll(h, procs))
	if launcher, ok := Launcher(procs); ok {
		return leaveToWorkers(h, launcher).Fail(launcherHasTPU, summary, evidence...)
	}
	stop, alive := Stop(h, procs...)
	if !alive {
		summary += phrase.OneOrMany(len(procs), ", which has ended and is", ", which have ended and are") + " still letting go"
		return Advice{"wait while the kernel resets the chips", waitCommand}.Fail(chipsResetting, summary, evidence...)
	}
	if slices.ContainsFunc(procs, func(p snapshot.Process) bool { return StaleState(p) != "" }) {
		return stop.After("the job cannot end by itself, so ").Fail(chipsHeldStale, summary, evidence...)
	}
	return stop.After("wait for that job, or ").Fail(chipsHeld, summary, evidence...)
}

// aboutHiddenHolder gives f the chips and pids that the signs name. The lock and a listener name no chip.
func aboutHiddenHolder(h *engine.Host, f engine.Finding, chips []snapshot.Chip) engine.Finding {
	states, _ := h.ChipStates.Get()
	for _, state := range states {
		i := slices.IndexFunc(chips, func(c snapshot.Chip) bool {
			return slices.ContainsFunc(c.Functions, func(f snapshot.Function) bool { return f.Address == state.Address })
		})
		if owned, _ := state.Owned.Get(); owned && i >= 0 {
			f = f.AboutChips(chips[i].Address).AboutPIDs(state.OwnerPID)
		}
	}
	if lock, _ := h.Lock.Get(); lock.ByLibtpu() && !lock.Visible {
		f = f.AboutPIDs(lock.By.PID)
	}
	return f
}
