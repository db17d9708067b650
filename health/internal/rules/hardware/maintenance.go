package hardware

import (
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// checkpointLead is how close a window must be for a checkpoint to be worth writing now. It is our choice.
const checkpointLead = time.Hour

var (
	vmPreempted          = engine.Kind{Code: "vm-preempted", Owner: triage.Platform, Action: triage.Checkpoint}
	maintenanceImminent  = engine.Kind{Code: "maintenance-imminent", Owner: triage.Platform, Action: triage.Checkpoint}
	maintenanceAnnounced = engine.Kind{Code: "maintenance-announced", Owner: triage.Platform, Action: triage.None}
)

const checkpointNow = "checkpoint any running job now, and start new ones on another slice"

var maintenance = &engine.HostRule{
	ID:   "maintenance",
	Asks: "Is the VM about to be stopped?",
	Checks: "Trips when the metadata server announces maintenance or says that the VM is preempted. Skips without " +
		"--metadata, and when the server does not answer.",
	Why:    "A TPU VM cannot migrate while it runs, so either event ends the job on the whole slice.",
	Fix:    "Write a checkpoint before the event, and start long jobs on another slice or after the window.",
	Levels: engine.Levels{Preflight: engine.Warn, Cron: engine.Warn},
	Kinds:  []engine.Kind{vmPreempted, maintenanceImminent, maintenanceAnnounced},
	Needs:  []snapshot.Source{snapshot.SourceMetadata},
	After:  []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		meta, ok := h.Metadata.Get()
		if gap := h.Metadata.Gap(); !ok && (gap.Reason == snapshot.NotAsked || gap.Reason == snapshot.Declined) {
			return engine.NotAsked("the metadata server is asked only with --metadata")
		} else if !ok {
			return engine.Unchecked("the metadata server cannot be read: " + gap.String())
		}
		var fs engine.Findings
		preempted, hasPreempted := meta.Preempted.Get()
		event, hasEvent := meta.Maintenance.Get()
		upcoming, hasUpcoming := meta.Upcoming.Get()
		if preempted {
			fs.Add(vmPreempted.Warn("the VM is preempted", checkpointNow, "the metadata server says so in instance/preempted"))
		}
		if event != "" && event != "NONE" {
			fs.Add(maintenanceImminent.Warn("maintenance is imminent: "+event, checkpointNow, "the metadata server says so in instance/maintenance-event"))
		}
		if upcoming != "" {
			fs.Add(announced(h, meta, upcoming))
		}
		for _, gap := range []snapshot.Gap{meta.Preempted.Gap(), meta.Maintenance.Gap(), meta.Upcoming.Gap()} {
			if engine.GapIsError(gap) {
				return fs.Or(engine.Unchecked("the metadata server cannot be read: " + gap.String()))
			}
		}
		if !hasPreempted && !hasEvent && !hasUpcoming {
			return fs.Or(engine.Skipped("the metadata server says nothing of maintenance"))
		}
		return fs.Or(engine.Passed("no maintenance or preemption is announced"))
	},
}

// announced judges a notice, which comes about a week ahead.
func announced(h *engine.Host, meta snapshot.Metadata, notice string) engine.Finding {
	const plan = "nothing yet; plan a checkpoint before the window, or move jobs that must outlast it"
	switch left := meta.WindowStart.Sub(h.Time); {
	case meta.Ongoing:
		return maintenanceImminent.Warn("maintenance is under way", checkpointNow, notice)
	case meta.WindowStart.IsZero():
		return maintenanceAnnounced.Warn("maintenance is announced", plan, notice)
	case left <= 0:
		return maintenanceImminent.Warn("the maintenance window is open", checkpointNow, notice)
	case left <= checkpointLead:
		return maintenanceImminent.Warn("the maintenance window opens in "+phrase.Span(left), checkpointNow, notice)
	default:
		return maintenanceAnnounced.Warn("maintenance is announced, and its window opens in "+phrase.Span(left), plan, notice)
	}
}
