package run

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/process"
	"github.com/tpuprobe/tpuprobe/health/hang"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Limits say for how long a job may show no sign of work.
type Limits struct {
	WarnAfter time.Duration // then we say so; zero for never
	HangAfter time.Duration // then we end it; zero for never
	KillAfter time.Duration // from SIGTERM to SIGKILL
}

// interval returns the time between two samples. A hang is found up to two of them late.
func (l Limits) interval() time.Duration {
	interval := 20 * time.Second
	for _, limit := range []time.Duration{l.WarnAfter, l.HangAfter} {
		if limit > 0 {
			interval = min(interval, limit/30)
		}
	}
	return max(interval, 250*time.Millisecond)
}

// A watch stands by a job. It says when that is stopped, hangs or has crashed, and ends it if asked to.
type watch struct {
	Limits
	endsCrash bool
	sampler
	logs  *jobLogs
	lines chan string // for the console, whose reader may be what the job waits for
	done  chan struct{}
	// gaveUp is closed if the job outlives SIGKILL, as it can on a stuck mount.
	gaveUp chan struct{}

	clock   time.Time // which stands still while we are suspended
	ticked  time.Time // when it last moved
	work    hang.Watch
	last    hang.Sample
	sign    hang.Sign
	printed uint64
	shown   progress
	crash   *hang.Crash // nil unless the job may have crashed
	stirred time.Time   // when it showed a sign of work after we had said that it shows none
	stopped bool
	ending  bool // we have told the job to end

	sightings // for others to read once done is closed
}

// sightings are what a watch has seen and done.
type sightings struct {
	idle    time.Duration // as it was last said; zero if the job has worked since
	hung    bool          // idle has passed HangAfter
	crashed bool          // we have ended a process that had crashed
	spoke   bool
}

// watch starts to watch a job, until ctx ends.
func (l *Launch) watch(ctx context.Context, j *job, logs *jobLogs) *watch {
	w := &watch{
		Limits: l.Limits, endsCrash: l.RetryCode != 0, logs: logs, clock: j.began, ticked: j.began,
		sampler: sampler{job: j, output: &logs.recent, stacks: probe.NewStackSampler()},
		lines:   make(chan string, 64), done: make(chan struct{}), gaveUp: make(chan struct{}),
	}
	go func() {
		defer close(w.lines)
		if o := l.Gate.Options; l.Interval > 0 || l.HangAfter > 0 {
			if w.chips, _ = probe.NewWatcher(probe.Options{Root: o.Root, Env: o.Env, MetricsAddrs: o.MetricsAddrs}); w.chips != nil {
				defer w.chips.Close()
			}
		}
		if w.follow(ctx) {
			w.endHung(ctx)
		}
	}()
	go func() {
		defer close(w.done)
		for text := range w.lines {
			l.Console.Sayf("%s", text)
		}
	}()
	return w
}

// follow returns when the job has ended, or reports that it must be ended.
func (w *watch) follow(ctx context.Context) (mustEnd bool) {
	interval := w.interval()
	beat := min(interval, time.Second)
	// The other hosts have the time to print their stacks before our end brings theirs.
	forOthers := max(3*interval, 3*time.Second)
	var due time.Time
	// The first samples come sooner, as they also find the job's processes.
	for pause := beat; sleep(ctx, beat); {
		w.readOutput()
		isDue := !w.tick().Before(due)
		if isDue {
			due, pause = w.clock.Add(pause-beat/2), min(2*pause, interval)
		}
		if mayHaveCrashed := w.crash != nil && w.crash.Pending(); isDue || mayHaveCrashed {
			if w.look(ctx, isDue); ctx.Err() != nil {
				break
			}
			w.noticeCrash()
		}
		w.noticeIdle()
		w.noticeStop()
		if w.hung && w.stirred.IsZero() && w.work.Idle() >= w.idle+forOthers {
			return true
		}
	}
	return false
}

// sleep reports whether ctx goes on.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// tick moves the clock on, but not over a suspension of ours, which was the job's too.
func (w *watch) tick() time.Time {
	const longestStep = 10 * time.Second
	now := time.Now()
	w.clock, w.ticked = w.clock.Add(min(now.Sub(w.ticked), longestStep)), now
	return w.clock
}

func (w *watch) readOutput() {
	before := w.shown
	if printed := w.output.count(); printed != w.printed {
		w.printed, w.shown = printed, w.logs.progress()
	}
	if w.shown.crashLine == 0 {
		w.crash = nil
	} else if w.shown.crashLine != before.crashLine {
		w.crash = new(hang.Crash)
	}
}

func (w *watch) look(ctx context.Context, withChips bool) {
	chips := w.last.Chips
	if w.sign == hang.Steps {
		chips = snapshot.Sample{} // they could tell nothing more
	} else if withChips {
		chips = w.sampleChips(ctx)
	}
	w.last = w.sample(ctx, w.tick())
	w.last.Chips, w.last.Step = chips, w.shown.step
	w.sign = w.work.Add(w.last)
}

func (w *watch) noticeIdle() {
	idle := w.work.Idle()
	passed := func(limit time.Duration) bool { return limit > 0 && idle >= limit && w.idle < limit }
	// A job also stirs as it dies, when another host has been ended first.
	const dyingTakes = 5 * time.Second
	switch {
	case !w.stirred.IsZero():
		if w.clock.Sub(w.stirred) >= dyingTakes {
			w.idle, w.hung, w.stirred = 0, false, time.Time{}
			w.say("the job shows work again")
		}
	case idle < w.idle:
		w.stirred = w.clock
	case passed(w.WarnAfter) && !w.hung, passed(w.HangAfter):
		w.idle, w.hung = idle, passed(w.HangAfter)
		w.logs.stderr().Stacks(w.last.Stacks)
		lines := append([]string{fmt.Sprint("the job has shown no sign of work for ", idle.Round(time.Second))}, w.last.Stacks.Dump()...)
		if !slices.ContainsFunc(w.last.Stacks.Processes, func(p snapshot.ProcessStacks) bool { return len(p.MainThread().Frames) > 0 }) {
			lines = append(lines, "no Python stack can be read, so this goes by its output, its launches and its use of CPU and I/O")
		}
		w.say(lines...)
	}
}

func (w *watch) noticeCrash() {
	if w.crash == nil {
		return
	}
	waiting := w.crash.Add(w.last, &w.work)
	if len(waiting) == 0 {
		return
	}
	if w.crash = nil; !w.endsCrash {
		w.say("the job has crashed, and waits for its peers in JAX's exit hook; --retry-code would end it now")
		return
	}
	w.crashed = true
	w.say("ending the job, which has crashed and only waits for its peers")
	// JAX would catch SIGTERM, and tell the peers of a preemption. A script around the program goes on.
	var crashed family
	for _, id := range process.Trees(w.job.roots(), func(process.ID) {}) {
		if slices.Contains(waiting, id.PID) {
			crashed.members = append(crashed.members, id)
		}
	}
	crashed.kill()
}

func (w *watch) noticeStop() {
	const most = 16 // the first are the job's own, and a loader can have hundreds more
	pids := pidsIn(w.last.Stacks)
	at := slices.IndexFunc(pids[:min(len(pids), most)], process.IsStopped)
	if w.job.signals.suspended.Load() {
		return // Ctrl-Z needs no words
	}
	if at >= 0 && !w.stopped {
		w.say(fmt.Sprintf("the job is stopped; kill -CONT %d lets it go on", pids[at]))
	} else if at < 0 && w.stopped {
		w.say("the job goes on")
	}
	w.stopped = at >= 0
}

// endHung goes on until all of the job's processes have ended: a shell gives in to SIGTERM, and JAX does not.
func (w *watch) endHung(running context.Context) {
	const beat, killTakes = 250 * time.Millisecond, time.Minute // the kernel resets the chips
	ctx := context.WithoutCancel(running)
	w.ending = true
	w.logs.toldToEnd("", w.idle)
	w.say("ending the job, which hangs")
	for _, id := range process.Trees(w.job.roots(), func(process.ID) {}) {
		_, _ = id.Signal(syscall.SIGTERM), id.Signal(syscall.SIGCONT) // it may have ended, or be another user's
	}
	var killed time.Time
	for told := w.tick(); sleep(ctx, beat); {
		w.look(ctx, false)
		switch {
		case len(w.last.Stacks.Processes) == 0:
			return
		case !killed.IsZero() && w.clock.Sub(killed) > killTakes:
			w.say("the job cannot be killed, and is left behind")
			close(w.gaveUp)
			return
		case killed.IsZero() && min(w.clock.Sub(told), w.work.SinceSave()) >= max(w.KillAfter, beat):
			killed = w.clock
			(&family{members: w.job.roots()}).kill()
		}
	}
}

// end waits for the watch, whose context has ended, and returns what it saw.
func (w *watch) end(status syscall.WaitStatus) sightings {
	<-w.done
	if finishedAfterAll := status.ExitStatus() == 0 && !w.ending; finishedAfterAll {
		w.hung = false
	}
	return w.sightings
}

func (w *watch) say(lines ...string) {
	w.spoke = true
	select {
	case w.lines <- strings.Join(lines, "\n"):
	default: // nobody reads them
	}
}
