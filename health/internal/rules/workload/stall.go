package workload

import (
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/health/hang"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var stallWindow = &engine.Threshold{Name: "stall_window", Unit: engine.Seconds, Default: 60 * 60, Exclusive: true}

var stallReported = engine.Kind{
	Code: "stall-reported", Owner: triage.Job, Action: triage.Retry,
	SliceFix: "see where the job stands", SliceCommand: "tpuprobe stacks",
}

var stallFile = &engine.HostRule{
	ID:   "stall-file",
	Asks: "Did libtpu report a stall?",
	Checks: "Trips when libtpu has left a stall file within stall_window (1 hour), in /tmp or where LIBTPU_INIT_ARGS " +
		"says. It does so when one operation on the chips has not ended for five minutes.",
	Why:        "libtpu ends nothing, so the job keeps its chips and looks alive.",
	Fix:        "Find the worker that differs with tpuprobe stacks --on TARGET.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Thresholds: []*engine.Threshold{stallWindow},
	Kinds:      []engine.Kind{stallReported},
	Needs:      []snapshot.Source{snapshot.SourceStallFiles},
	Optional:   []snapshot.Source{snapshot.SourceProcesses, snapshot.SourceLock, snapshot.SourceListeners, snapshot.SourceChipStates},
	Metrics:    []string{snapshot.MetricDuty, snapshot.MetricCoreState},
	After:      []string{"chips-present", "slice-error", "job-hang", "core-error"},
	Check: func(h *engine.Host) engine.Finding {
		files, ok := h.StallFiles.Get()
		switch {
		case !ok && h.StallFiles.Gap().Reason == snapshot.NotAsked:
			return engine.Skipped("the snapshot does not list libtpu's stall files")
		case !ok:
			return h.Without("libtpu's stall files", h.StallFiles.Gap())
		case len(files) == 0 || h.Since(files[0].Modified) > h.Duration(stallWindow):
			return engine.Passed("libtpu has left no stall file in the last " + phrase.Span(h.Duration(stallWindow)))
		}
		summary := "libtpu reported a stall " + phrase.Span(h.Since(files[0].Modified)) + " ago"
		o := h.HostOccupancy()
		age, aged := jobAge(h, o.Holders)
		const afterwards = "copy tpu_stall_summary_* from all hosts into one folder, and run python -m libtpu.diagnostics on it"
		switch {
		case o.Scanned && !o.Hidden && !o.InUse(), aged && age < h.Since(files[0].Modified):
			return stallReported.Warn(summary+", of a job that has ended", afterwards, files[0].Path)
		case ProgressSince(&h.Snapshot, files[0].Modified) == Launches:
			return stallReported.Warn(summary+", and the job has gone on since", afterwards, files[0].Path)
		}
		return aboutJob(h, stallReported.Warn(summary, "see where the job stands", files[0].Path).WithCommand("tpuprobe stacks"))
	},
}

// Progress is what a host's chips are seen to have done.
type Progress int

// The kinds of progress.
const (
	NotSeen  Progress = iota // they idle, or the runtime reports too little
	Launches                 // programs run and end
	Spins                    // they are fully busy, as they also are while they wait for a peer
	Stands                   // programs are queued, and the cores do not move
)

// ProgressSince goes by the snapshot and by the earlier samples in it that are after a time.
func ProgressSince(s *snapshot.Snapshot, since time.Time) Progress {
	past, _ := s.Past.Get()
	watch, _ := s.Watch.Get()
	now, progress := s.Sample(), NotSeen
	switch {
	case now.Duty == nil:
	case *now.Duty > 99:
		progress = Spins
	case *now.Duty >= 1:
		return Launches
	case engine.ValueOr(now.Queued, 0) > 0:
		progress = Stands
	}
	for _, before := range append(slices.Clip(past.Samples), watch.Chips) {
		if !before.Time.After(since) || before.Job != now.Job {
			continue
		}
		switch launches, stand := hang.CompareChips(before, now); {
		case launches && (now.Programs != nil || now.Position != ""):
			return Launches
		case stand && now.Position != "":
			progress = Stands
		}
	}
	return progress
}
