// Package run starts a job once it is its turn and the host passes, stands by
// without being in its way, and tells why it failed.
package run

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// handover is how long the chips of the run before ours may take to come free.
// Users report up to 30 s after a kill.
const handover = time.Minute

// A Launch is one job's way onto the chips. Call Locate and Admit, and then Run and Leave, or Release.
type Launch struct {
	Gate    gate.Gate
	Console Console
	// Patient waits for the turn however long that takes, and not just for the gate's Wait.
	Patient bool
	// Queued, if set, is told of each run that is waited for.
	Queued func(Rival)
	// Troubled is told what is wrong with the running job, which is looked at every Interval, if that is set.
	Troubled func(health.Result)
	Interval time.Duration
	// RetryCode, if set, is our exit code when the job may do well elsewhere, or later.
	RetryCode int
	// PeerWait is how long a job that only lost a peer holds that code back.
	PeerWait time.Duration
	// RetryTerm takes any SIGTERM for a preemption.
	RetryTerm bool
	Limits

	chips    []snapshot.Chip
	reserved reservation
	admitted gate.Verdict
}

// Locate finds the job's chips, and this host's place in the job.
func (l *Launch) Locate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.Gate.Timeout)
	defer cancel()
	sources := []snapshot.Source{snapshot.SourceBus, snapshot.SourceEnv, snapshot.SourceNodes, snapshot.SourceMetadata}
	s, err := probe.Run(ctx, snapshot.Request{Sources: sources}, l.Gate.Options)
	if err != nil {
		return err
	}
	l.chips, _ = s.JobChips() // a list that makes no sense narrows nothing, and is the gate's to report
	l.Console.Worker = workerOf(s)
	return nil
}

// Admit reserves the job's chips, and then checks the host. If the turn does not
// come, it returns the run that is in the way and no verdict.
func (l *Launch) Admit(ctx context.Context) (_ gate.Verdict, rival *Rival, err error) {
	g, began := l.Gate, time.Now()
	turn := ctx
	if !l.Patient {
		var cancel context.CancelFunc
		turn, cancel = context.WithDeadline(ctx, began.Add(g.Wait))
		defer cancel()
	}
	var queued, hopeless bool
	l.reserved, rival, err = reserve(turn, g.Options.Root, l.chips, func(r Rival) bool {
		if !queued {
			l.admitted, hopeless = g.Hopeless(ctx)
		}
		if queued = !hopeless && turn.Err() == nil; queued && l.Queued != nil {
			l.Queued(r)
		}
		return queued
	})
	switch {
	case hopeless:
		return l.admitted, nil, nil
	case rival != nil || err != nil:
		return gate.Verdict{}, rival, err
	case queued:
		g.Options.NoSDK = true // the chips are being reset, and a read then can crash the control agent
		if g.Wait = max(g.Wait-time.Since(began), time.Nanosecond); l.Patient {
			g.Wait = handover
		}
	}
	l.admitted, err = g.Check(ctx, time.Now())
	return l.admitted, nil, err
}

// Release gives the chips to the next run.
func (l *Launch) Release() {
	l.reserved.release()
	l.reserved = nil
}

// Run runs the program at path to its end, and explains a failure. The error is that
// of a job that did not start. Run changes how this process takes signals, for good.
func (l *Launch) Run(ctx context.Context, path string, args []string) (End, error) {
	logs := l.markLogs(ctx)
	j, err := startJob(path, args, &l.Console, logs)
	if err != nil {
		return End{}, err
	}
	running, ended := context.WithCancel(ctx)
	if l.Interval > 0 {
		go l.Gate.Watch(running, l.Interval, l.Troubled)
	}
	w := l.watch(running, j, logs)
	l.Gate.Memory.RecordJob(ctx, args, j.began, nil) // which is all that is left if the host vanishes
	status := j.wait(w.gaveUp)
	ended()
	e := endOf(status, time.Since(j.began), j.signals.lastHad)
	e.sightings = w.end(status)

	var once sync.Once
	record := func(e End) (repeats int) {
		ending := &history.Ending{Attempt: e.Attempt, Seconds: e.Seconds, Preempted: e.Preempted}
		once.Do(func() { repeats = l.Gate.Memory.RecordJob(ctx, args, j.began, ending) })
		return repeats
	}
	unexplained := e
	j.signals.exitOnOrder(func(order syscall.Signal) int {
		e := l.cutShort(ctx, unexplained, order)
		record(e)
		return l.leaveNow(e)
	})
	l.explain(ctx, &e, j, logs)
	l.decide(&e, record(e))
	return e, nil
}

// explain takes in the last of a job's output, says why it ended as it did, and gives the chips back.
func (l *Launch) explain(ctx context.Context, e *End, j *job, logs *jobLogs) {
	e.Preempted = !e.Interrupted && l.preempted(ctx, e.order)
	// After a failure the host is looked at while it is still ours, or the next job's troubles would show.
	defer l.Release()
	if e.wentWell() {
		l.Release() // our reader may be slow
	}
	j.finish()
	reading, cancel := context.WithTimeout(ctx, l.Gate.Timeout)
	defer cancel()
	e.lostStdout, e.Report = j.output.lostStdout(), logs.judge(reading, *e)
	if !e.wentWell() {
		e.blameHost(l.newFaults(ctx))
	}
	if e.Outcome == explain.Hung && l.Console.Worker != "" {
		e.Notes = append(e.Notes, "this worker may only wait for another: give all workers' logs to tpuprobe explain")
	}
}
