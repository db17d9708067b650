package run

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// hungCode is our exit code after a hang, as it is timeout(1)'s.
const hungCode = 124

// An End is how a job ended, with what decides how we do.
type End struct {
	reports.Run

	signal syscall.Signal // that ended the job
	order  syscall.Signal // the signal from outside that told it to end
	sightings
	lostStdout bool
	repeats    bool // it has failed in this way too often for another try
}

func endOf(status syscall.WaitStatus, took time.Duration, lastHad func(syscall.Signal) time.Time) End {
	// The longest that a job is taken to need for its last save. One that runs on has shrugged the order off.
	const obeysWithin = 15 * time.Minute
	e := End{Run: reports.Run{ExitCode: status.ExitStatus(), Seconds: took.Round(time.Millisecond).Seconds()}}
	if status.Signaled() {
		e.signal = status.Signal()
		e.ExitCode, e.Signal = 128+int(e.signal), cmp.Or(unix.SignalName(e.signal), e.signal.String())
	}
	for _, sig := range ordersToEnd() {
		had := lastHad(sig)
		gaveIn := !had.IsZero() && e.endedBy(sig)
		savedAndLeft := sig == syscall.SIGTERM && e.order == 0 && time.Since(had) < obeysWithin
		if gaveIn || savedAndLeft {
			e.order, e.Asked = sig, unix.SignalName(sig)
		}
	}
	e.Interrupted = e.order == syscall.SIGINT || e.signal == syscall.SIGPIPE
	return e
}

// endedBy reports whether a signal ended the job, or the program that a shell ran for it.
func (e End) endedBy(sig syscall.Signal) bool { return e.ExitCode == 128+int(sig) }

// wasEnded reports whether the job's end came from outside.
func (e End) wasEnded() bool { return e.order != 0 && !e.Interrupted || e.endedBy(syscall.SIGKILL) }

// wentWell reports whether there is nothing to explain.
func (e End) wentWell() bool { return e.Interrupted || e.ExitCode == 0 && !e.Preempted && !e.hung }

// NeedsWords reports whether the user should hear how the job ended. After any other word of ours, a saved log needs that too.
func (e End) NeedsWords() bool { return !e.wentWell() || e.spoke && !e.Interrupted }

// worthRetrying reports whether the job may do well elsewhere, or later.
func (e End) worthRetrying() bool {
	switch {
	case e.wentWell() || e.repeats:
		return false
	case e.Preempted || e.hung:
		return true
	case e.order != 0:
		return false // a cancel is SIGTERM too
	}
	return e.Cause != nil && gate.WorthRetrying(e.Cause.Owner)
}

// isVictim reports whether the job only lost a peer, whose own end tells more.
func (e End) isVictim() bool {
	return e.Cause != nil && e.Cause.Owner == triage.Peer && !e.Preempted && !e.hung && e.order == 0
}

// status returns our exit code, and the signal to end by in its place, if any.
func (e End) status(retryCode int) (int, syscall.Signal) {
	switch {
	case retryCode != 0 && e.worthRetrying():
		return retryCode, 0
	case e.hung:
		return hungCode, 0
	case e.crashed && e.endedBy(syscall.SIGKILL):
		return 1, 0 // which Python was going to give
	case e.repeats && e.ExitCode == retryCode, e.lostStdout && e.ExitCode == 0:
		return 1, 0
	}
	return e.ExitCode, e.signal
}

// decide settles whether the job gets the retry code, given how often it has now failed in this way with no step gained.
func (l *Launch) decide(e *End, repeats int) {
	e.Retry = l.RetryCode != 0 && e.worthRetrying()
	if e.repeats = repeats >= history.TooOften; !e.repeats {
		return
	}
	note := fmt.Sprintf("the job has failed in this way %d times in a row, and gained no step", repeats)
	if e.Retry {
		e.Retry, note = false, note+", so the retry code is withheld"
	}
	e.Notes = append(e.Notes, note)
}

// cutShort completes the end of a job that an order leaves us no time to explain.
func (l *Launch) cutShort(ctx context.Context, e End, order syscall.Signal) End {
	switch {
	case e.order != 0 || e.Interrupted:
		e.Outcome = explain.Stopped
	case e.wentWell():
		e.Outcome = explain.Finished
		return e // it needs no other try, whatever becomes of the host
	default:
		e.Outcome = explain.Failed
	}
	e.Preempted = l.preempted(ctx, order)
	return e
}

// Leave returns our exit code, after a victim's wait. If the job's signal is to end us too, it raises
// that first: a shell leaves a loop on Ctrl-C only then. It still returns in a container's first process.
func (l *Launch) Leave(e End) int {
	if l.RetryCode != 0 && l.PeerWait > 0 && e.isVictim() {
		l.Console.Sayf("waiting %v, so that the launcher first hears from the worker that failed", l.PeerWait)
		time.Sleep(l.PeerWait) // an order to end cuts it short
	}
	return l.leaveNow(e)
}

func (l *Launch) leaveNow(e End) int {
	code, signal := e.status(l.RetryCode)
	if signal != 0 {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // our core would overwrite the job's
		raise(signal)
	}
	return code
}

// preempted reports whether the platform takes the host, as the metadata server tells if it may be asked.
// Maintenance is announced well ahead, so it counts only once the job has been told to end.
func (l *Launch) preempted(ctx context.Context, order syscall.Signal) bool {
	if l.RetryTerm && order == syscall.SIGTERM {
		return true
	}
	if !l.Gate.Options.Metadata {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second) // of the 30 s that a Spot VM has left
	defer cancel()
	s, err := probe.Run(ctx, snapshot.Request{Sources: []snapshot.Source{snapshot.SourceMetadata}}, l.Gate.Options)
	if err != nil {
		return false // the same options have worked before
	}
	metadata, _ := s.Metadata.Get()
	preempted, _ := metadata.Preempted.Get()
	event, _ := metadata.Maintenance.Get()
	return preempted || order != 0 && (metadata.Ongoing || strings.HasPrefix(event, "TERMINATE"))
}
