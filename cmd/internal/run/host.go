package run

import (
	"context"
	"slices"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

// blameHost adds the host's new faults, and makes one of them the cause if it explains more.
func (e *End) blameHost(faults []health.Result) {
	var logged explain.Finding
	if e.Host = faults; e.Cause != nil {
		logged = *e.Cause
	}
	i := slices.IndexFunc(faults, func(f health.Result) bool { return outranks(f.Owner, logged.Owner) })
	if i < 0 {
		return
	}
	if logged.File != "" {
		e.Followed = slices.Insert(e.Followed, 0, logged)
	}
	e.Cause = causeOf(faults[i])
	if n := len(e.Attempts); n > 0 {
		e.Attempts[n-1].Cause = e.Cause
	}
}

// outranks reports whether a new fault of the host explains more than the logs' cause
// does. A job whose chip has died can fail with any error.
func outranks(host, logged triage.Owner) bool {
	switch logged {
	case triage.Hardware, triage.Platform:
		return false
	case "", triage.Peer:
		return true
	}
	return host != triage.Host
}

// newFaults returns what has gone wrong with the host since the job was admitted. It loads
// no libtpu, as the chips are being reset.
func (l *Launch) newFaults(ctx context.Context) []health.Result {
	v, err := l.Gate.Glance(ctx)
	if err != nil {
		return nil // the same request has worked before
	}
	return slices.DeleteFunc(v.Report.Results, func(now health.Result) bool {
		stopsJobs := now.Status == health.Fail || now.Status == health.Warn && now.Action == triage.Checkpoint
		// What holds the chips now is what the job has left behind.
		leftOver := now.Action == triage.StopHolder || now.Action == triage.Wait
		old := slices.ContainsFunc(l.admitted.Report.Results, func(before health.Result) bool {
			return before.Code == now.Code && before.Status == now.Status
		})
		return !stopsJobs || leftOver || old || now.Silenced != nil || !gate.WorthRetrying(now.Owner)
	})
}
