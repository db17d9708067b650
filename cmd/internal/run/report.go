package run

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/cmd/internal/events"
	"github.com/tpuprobe/tpuprobe/cmd/internal/explain"
	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

// explain finds the cause of a failure.
func (r *End) explain(logs *jobLogs, host []health.Result) {
	// With the exit in it, an error at the end of the log is not taken for one that the job survived.
	exit := fmt.Sprintf("EXIT_CODE=%d", r.ExitCode)
	fmt.Fprintf(logs.stderr, "\n%s\n", exit)
	silent := func(j explain.Report) bool { return j.Cause == nil || j.Cause.Text == exit }
	own := logs.own()
	// The kernel also kills other people's processes for memory.
	mayBeOurs := r.endedBy(syscall.SIGKILL) || silent(explain.Judge(own))
	kernel := logs.kernel(func(e *events.Event) bool { return e.Entry != nil && (mayBeOurs || e.Entry.Owner != triage.Job) })
	r.Report, r.Host = explain.Judge(append(own, kernel)), host
	r.Followed = slices.DeleteFunc(r.Followed, func(f explain.Finding) bool { return f.Text == exit })
	if silent(r.Report) {
		r.Cause = &explain.Finding{Code: explain.Unrecognized, Summary: r.Ending() + ", and no log says why"}
		if r.order != 0 {
			r.Cause.Summary = "something outside the job told it to end, with " + unix.SignalName(r.order)
		} else if r.endedBy(syscall.SIGKILL) {
			r.Cause.Fix = "look for what killed it: a memory limit, a scheduler's time limit or a person"
		}
	}
	if r.Preempted {
		r.Cause = &explain.Finding{Code: "vm-preempted", Owner: triage.Platform, Action: triage.Retry, Summary: "the platform takes the host"}
	}
	if i := slices.IndexFunc(host, func(res health.Result) bool { return outranks(res.Owner, r.Cause.Owner) }); i >= 0 {
		if r.Cause.File != "" {
			r.Followed = slices.Insert(r.Followed, 0, *r.Cause)
		}
		r.Cause = causeOf(host[i])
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
