package engine

import (
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	evidenceDenied    = Kind{Code: "evidence-denied", Owner: triage.Environment, Action: triage.FixEnvironment}
	evidenceCancelled = Kind{Code: "evidence-cancelled", Owner: triage.Environment, Action: triage.Retry}
	evidenceMissing   = Kind{Code: "evidence-missing", Owner: triage.Environment, Action: triage.FixEnvironment}
	evidenceMalformed = Kind{Code: "evidence-malformed", Owner: triage.Host, Action: triage.FixHost}
)

// TimedOut is the finding of any rule whose evidence did not come in time.
var TimedOut = Kind{Code: "evidence-timed-out", Owner: triage.Host, Action: triage.Retry}

// GapKinds are the findings of any rule that lacks its evidence.
var GapKinds = []Kind{evidenceDenied, TimedOut, evidenceCancelled, evidenceMissing, evidenceMalformed}

// Unreadable is the finding of a rule that lacks its evidence.
func (h *Host) Unreadable(what string, gap snapshot.Gap) Finding {
	summary, again := "cannot read "+what+": "+gap.String(), "tpuprobe check --profile "+string(h.Profile)
	switch gap.Reason {
	case snapshot.Denied:
		return evidenceDenied.Unknown(summary, "check as root").WithCommand("sudo " + again)
	case snapshot.TimedOut:
		return TimedOut.Unknown(summary, "allow more time").WithCommand(again + " --timeout 2m")
	case snapshot.Cancelled:
		return evidenceCancelled.Unknown(summary, "check again, and let it finish").WithCommand(again)
	case snapshot.NotAsked:
		return evidenceMissing.Unknown(summary, "save a whole snapshot on the host").WithCommand("tpuprobe snapshot > snapshot.json")
	}
	kind := evidenceMalformed
	if gap.Absent() {
		kind = evidenceMissing
	}
	return kind.Unknown(summary, "see all that the probe could read").WithCommand("tpuprobe snapshot")
}

// Malformed is the gap for a value that is in the snapshot and makes no sense.
func Malformed(detail string) snapshot.Gap {
	return snapshot.Gap{Reason: snapshot.Malformed, Detail: detail}
}

// GapIsError reports whether a source was asked, and could not be read.
func GapIsError(g snapshot.Gap) bool { return g.Reason != snapshot.NotAsked && !g.Absent() }

// Offered returns the value of a fact that a host need not have. A gap of any
// other kind adds an Unknown to fs.
func Offered[T any](h *Host, fs *Findings, what string, f snapshot.Fact[T]) (T, bool) {
	v, ok := f.Get()
	if !ok && !f.Gap().Absent() {
		fs.Add(h.Unreadable(what, f.Gap()))
	}
	return v, ok
}

// Without is the finding of a rule whose source a host need not have, and is a gap.
func (h *Host) Without(what string, gap snapshot.Gap) Finding {
	switch summary := "nothing to read of " + what + ": " + gap.String(); gap.Reason {
	case snapshot.NotPresent:
		return Skipped(summary)
	case snapshot.Declined:
		return Unchecked(summary)
	}
	return h.Unreadable(what, gap)
}
