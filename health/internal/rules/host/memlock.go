package host

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var memlockLow = engine.Kind{Code: "memlock-too-low", Owner: triage.Environment, Action: triage.FixEnvironment}

var (
	memlockFail = &engine.Threshold{Name: "memlock_fail", Unit: engine.Bytes, Default: 8 << 20}
	memlockWarn = &engine.Threshold{Name: "memlock_warn", Unit: engine.Bytes, Default: 128 << 20, NotBelow: memlockFail}
)

var memlock = &engine.HostRule{
	ID:   "memlock",
	Asks: "May the job lock enough memory?",
	Checks: "Fails when the locked-memory limit is memlock_fail (8 MiB, at which libtpu is known to fail) or less, " +
		"and warns below memlock_warn (128 MiB). CAP_IPC_LOCK lifts the limit, so with it the rule only warns; in " +
		"a user namespace it lifts nothing.",
	Why:        `libtpu pins the memory that it shares with a chip. Pods and systemd units start with a low limit, so a script that runs over SSH dies there with "Couldn't mmap".`,
	Fix:        "Raise it with prlimit in a shell, LimitMEMLOCK=infinity in a systemd unit, or --ulimit memlock=-1 in Docker.",
	Levels:     engine.Levels{Preflight: engine.Fail},
	Thresholds: []*engine.Threshold{memlockFail, memlockWarn},
	Kinds:      []engine.Kind{memlockLow},
	Needs:      []snapshot.Source{snapshot.SourceSelf},
	After:      []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		self, ok := h.Self.Get()
		if !ok {
			return h.Unreadable("the locked-memory limit", h.Self.Gap())
		}
		if self.Memlock >= h.Bytes(memlockWarn) && self.Memlock > h.Bytes(memlockFail) {
			return engine.Passed("the locked-memory limit is high enough")
		}
		capability := "libtpu pins the memory that it shares with a chip, and this process lacks CAP_IPC_LOCK"
		switch {
		case self.IPCLock && self.UserNamespace:
			capability = "CAP_IPC_LOCK does not lift the limit in a user namespace, such as this one"
		case self.IPCLock:
			capability = "CAP_IPC_LOCK lifts the limit, for as long as the job keeps that capability"
		}
		f := rlimit("memlock").raise(h, "unlimited").Warn(memlockLow, "the locked-memory limit is only "+phrase.Size(self.Memlock), capability)
		if lifted := self.IPCLock && !self.UserNamespace; self.Memlock <= h.Bytes(memlockFail) && !lifted {
			f.Status = engine.Fail
		}
		return f
	},
}
