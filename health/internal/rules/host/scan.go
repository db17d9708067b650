package host

import (
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Unscanned has an Unknown if the scan of processes did not run to its end.
func Unscanned(h *engine.Host) engine.Findings {
	procs, ok := h.Processes.Get()
	switch {
	case !ok:
		return engine.Findings{h.Unreadable("the processes", h.Processes.Gap())}
	case procs.Unfinished != snapshot.Gap{}:
		return engine.Findings{h.Unreadable("every process", procs.Unfinished)}
	}
	return nil
}

// notRead is the finding of a rule whose source is optional, and a gap.
func notRead(what string, gap snapshot.Gap) engine.Finding {
	return engine.Unchecked("nothing is known of " + what + ": " + gap.String())
}

// VisibilityNotes says what the scan of processes could not see.
func VisibilityNotes(h *engine.Host) []string {
	var notes []string
	procs, _ := h.Processes.Get()
	if procs.Denied > 0 {
		notes = append(notes, fmt.Sprintf("the open files of %d %s are hidden from this user", procs.Denied, phrase.OneOrMany(procs.Denied, "process", "processes")))
	}
	if procs.Partial {
		notes = append(notes, "the processes of other containers or users are hidden")
	}
	return notes
}
