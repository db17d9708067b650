package host

import (
	"cmp"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	lockHeld     = engine.Kind{Code: "lock-held", Owner: triage.Host, Action: triage.StopHolder, AboutLock: true}
	lockStale    = engine.Kind{Code: "lock-held-stale", Owner: triage.Host, Action: triage.StopHolder, Clears: triage.Never, AboutLock: true}
	lockChanging = engine.Kind{Code: "lock-changing-hands", Owner: triage.Host, Action: triage.Wait, AboutLock: true}
	lockNotOurs  = engine.Kind{Code: "lock-not-ours", Owner: triage.Host, Action: triage.FixHost, AboutLock: true}
	// Any user can bring these about, so they are not the host's, which would be drained.
	lockNotAFile = engine.Kind{Code: "lock-not-a-file", Owner: triage.Environment, Action: triage.FixEnvironment, AboutLock: true}
	lockLinked   = engine.Kind{Code: "lock-linked", Owner: triage.Environment, Action: triage.FixEnvironment, AboutLock: true}
	lockRead     = engine.Kind{Code: "lock-read", Owner: triage.Environment, Action: triage.FixEnvironment, AboutLock: true}
)

var lockfile = &engine.HostRule{
	ID:   "lockfile",
	Asks: "Is libtpu's lock free?",
	Checks: "Looks at " + snapshot.LockPath + ". Trips when:\n" +
		"- in preflight, it is locked, is closed to this user, or is a symbolic link;\n" +
		"- in cron, the process that has locked it is over a minute old and holds no chip, on a second read too.\n" +
		"Preflight skips it when devices-free names the same process, or the job would not take the lock. A file " +
		"that is merely left over passes.",
	Why:      "libtpu refuses to start without this lock. A launcher that imports JAX takes it from its own workers, and one user's left-over file shuts out every other user.",
	Fix:      "Stop the process that has the lock. Remove the file only when it is not locked, or two jobs can start at once.",
	Levels:   engine.Levels{Preflight: engine.Fail, Cron: engine.Warn},
	Kinds:    []engine.Kind{lockHeld, lockStale, lockChanging, lockNotOurs, lockNotAFile, lockLinked, lockRead, launcherHasTPU},
	Needs:    []snapshot.Source{snapshot.SourceLock, snapshot.SourceProcesses},
	Optional: []snapshot.Source{snapshot.SourceSelf, snapshot.SourceSoftware},
	After:    []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		launching := h.Profile == engine.Preflight
		if why := takesNoLock(h); launching && why != "" {
			return engine.Skipped("the job would take no lock: " + why)
		}
		lock, ok := h.Lock.Get()
		if !ok {
			return h.Unreadable(snapshot.LockPath, h.Lock.Gap())
		}
		lock.Path = cmp.Or(lock.Path, snapshot.LockPath)
		if launching {
			return lockForLaunch(h, lock)
		}
		switch o := h.HostOccupancy(); {
		case !lock.Locked:
			return engine.Passed("nobody has libtpu's lock")
		case o.HeldBy(lock.By):
			return engine.Passed("the job has libtpu's lock: " + describe(h, lock.By))
		case !lock.ByLibtpu():
			return lockedBy(h, lock, " by ")
		case !lock.Visible:
			return engine.Passed("a process whose open files are hidden has libtpu's lock: " + describe(h, lock.By))
		case unsettled(h, lock):
			return engine.Passed("a job is starting or ending, and has libtpu's lock")
		}
		return Unscanned(h).Or(lockedBy(h, lock, " by a process that holds no chip: "))
	},
}

// unsettled reports whether the lock's process was caught as it came or went.
func unsettled(h *engine.Host, lock snapshot.Lock) bool {
	return h.ChangingHands() && StaleState(lock.By) == ""
}

func lockForLaunch(h *engine.Host, lock snapshot.Lock) engine.Finding {
	chips, _ := h.JobChips()
	o := h.Occupancy(chips)
	var f engine.Finding
	switch {
	case lock.Locked && h.Runs(devicesFree.ID) && (o.HeldBy(lock.By) || o.InUse() && lock.ByLibtpu() && !lock.Visible):
		return engine.Skipped("devices-free reports the process that has the lock")
	case lock.Locked:
		f = lockedBy(h, lock, " by ")
	case lock.Symlink:
		f = removeLink(h, lock)
	case lock.Directory:
		f = Advice{"remove it", Sudo(h) + "rmdir " + phrase.Quote(lock.Path)}.Fail(lockNotAFile, lock.Path+" is a directory", "it belongs to "+lock.Owner)
	case lock.Exists && !lock.Usable:
		advice := FindHolder(h).After("a job that cannot be seen from here may have it locked; ")
		if h.LockIsFree() {
			advice = Advice{"nobody has it locked, so remove it", Sudo(h) + "rm " + phrase.Quote(lock.Path)}
		}
		f = advice.Fail(lockNotOurs, lock.Path+" belongs to "+lock.Owner+", and "+user(h)+" cannot open it", describeMode(lock.File))
	case lock.Exists && !h.LockIsFree():
		return engine.Passed("the lock file is not locked, as far as can be seen")
	case lock.Exists:
		return engine.Passed("the lock file is left over and not locked, which does no harm")
	default:
		return engine.Passed("libtpu's lock is free")
	}
	// Either of these may be what spares the job the lock.
	if _, ok := h.Env.Get(); !ok {
		return h.Unreadable("the environment", h.Env.Gap())
	}
	if _, ok := h.Software.Get(); !ok {
		return h.Unreadable("the installed packages", h.Software.Gap())
	}
	return f
}

// removeLink fails a link that no libtpu could open. Releases differ on the others.
func removeLink(h *engine.Host, lock snapshot.Lock) engine.Finding {
	advice := Advice{"remove the link, which leaves its target alone", Sudo(h) + "rm " + phrase.Quote(lock.Path)}
	if lock.Usable {
		return advice.Warn(lockLinked, lock.Path+" is a symbolic link", "newer releases of libtpu do not follow a link to their lock file")
	}
	return advice.Fail(lockLinked, lock.Path+" is a symbolic link that "+user(h)+" cannot use", "it belongs to "+lock.Owner)
}

// lockedBy advises a kill only for a lock that is libtpu's. Anybody can point
// the others at a process that has nothing to do with the chips.
func lockedBy(h *engine.Host, lock snapshot.Lock, by string) engine.Finding {
	who, file := describe(h, lock.By), phrase.Quote(lock.Path)
	owner := "the file belongs to " + cmp.Or(lock.Owner, "an unknown user")
	switch {
	case lock.Linked:
		return Advice{"see which file that is, and who made the link", "ls -li " + file}.
			Fail(lockLinked, lock.Path+" is a link to a file that is locked by "+who, owner)
	case lock.Shared:
		return Advice{"see what reads it", Sudo(h) + "fuser -v " + file}.
			Fail(lockRead, lock.Path+" has a read lock by "+who, "libtpu never takes such a lock, and cannot start beside one")
	}
	summary := lock.Path + " is locked" + by + who
	stop, named := Stop(h, lock.By)
	var f engine.Finding
	switch {
	case lock.By.Ancestor:
		f = leaveToWorkers(h, lock.By).Fail(launcherHasTPU, summary, "a program takes the lock when it first asks its framework for a device")
	case unsettled(h, lock):
		f = Advice{"wait for it", waitCommand}.Fail(lockChanging, lock.Path+" is locked by a job that is starting or ending: "+who, owner)
	case !named:
		f = Advice{"find the process, on the host", "sudo fuser -v " + file}.Fail(lockHeld, summary, owner)
	case StaleState(lock.By) != "":
		f = stop.After("it cannot end by itself, so ").Fail(lockStale, summary, "the process is "+StaleState(lock.By))
	default:
		f = stop.Fail(lockHeld, summary, "removing the file would let two jobs start at once")
	}
	return f.AboutPIDs(lock.By.PID)
}

// takesNoLock says why libtpu would not lock the file in this environment, or
// returns "". The order of the tests is XLA's.
func takesNoLock(h *engine.Host) string {
	env, _ := h.Env.Get()
	if v := env.First(tpuenv.Load); v.Value == "1" {
		return v.String()
	}
	if v := env.First("ALLOW_MULTIPLE_LIBTPU_LOAD"); tpuenv.Enabled(v) {
		return v.String()
	}
	if v := env.First(tpuenv.ProcessChips, tpuenv.HostChips); v.Value != "" && v.Value != "2,2,1" {
		return v.String()
	}
	software, _ := h.Software.Get()
	if all := software.Frameworks(); len(all) > 0 && !slices.ContainsFunc(all, func(p snapshot.Package) bool { return p.Name != "torch-xla" }) {
		return "PyTorch/XLA sets ALLOW_MULTIPLE_LIBTPU_LOAD"
	}
	return ""
}
