package host

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var logDirClosed = engine.Kind{Code: "log-folder-denied", Owner: triage.Environment, Action: triage.FixEnvironment}

var logDir = &engine.HostRule{
	ID:   "log-dir",
	Asks: "Can libtpu write its logs?",
	Checks: "Trips when libtpu's log folder (TPU_LOG_DIR, or else /tmp/tpu_logs) is there and this user cannot write " +
		"to it.",
	Why:      "The first user to run a job owns the folder. Everyone else's jobs then flood their output with errors and keep no log.",
	Fix:      "Set TPU_LOG_DIR to a folder of your own, or open the shared one with chmod 1777.",
	Levels:   engine.Levels{Preflight: engine.Warn},
	Kinds:    []engine.Kind{logDirClosed},
	Needs:    []snapshot.Source{snapshot.SourceDisks},
	Optional: []snapshot.Source{snapshot.SourceSelf},
	After:    []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		own := Advice{"give libtpu a folder of your own", `mkdir -p "$HOME/tpu_logs" && export TPU_LOG_DIR="$HOME/tpu_logs"`}
		dir, ok := h.LogDir.Get()
		switch {
		case !ok:
			return h.Without("the log folder", h.LogDir.Gap())
		case !dir.Exists:
			return engine.Passed("there is no log folder yet")
		case dir.Symlink && !dir.Directory:
			return own.Warn(logDirClosed, dir.Path+" is a link that is another user's, or leads to no folder", "it belongs to "+dir.Owner)
		case !dir.Usable:
			return own.Warn(logDirClosed, dir.Path+" belongs to "+dir.Owner+", and "+user(h)+" cannot write to it", describeMode(dir))
		case !dir.Directory:
			return own.Warn(logDirClosed, dir.Path+" is not a folder", "it belongs to "+dir.Owner)
		}
		return engine.Passed(user(h) + " may write to " + dir.Path)
	},
}
