package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Active is the test that opens the chips.
type Active struct {
	probe.Active
	// Done, if set, is called after the last of a test's Progress.
	Done func()
}

// Interrupted is the error of a test that a signal ended. The chips are free again.
type Interrupted syscall.Signal

func (i Interrupted) Error() string { return "the test was ended: " + syscall.Signal(i).String() }

var errNoLibtpu = errors.New("--active needs libtpu, and --libtpu-mode is off")

// Exercise fills s.Compute. The probe itself refuses chips that are held.
func (a Active) Exercise(ctx context.Context, opts probe.Options, s *snapshot.Snapshot) error {
	if opts.LibtpuMode == probe.LibtpuOff {
		return errNoLibtpu
	}
	if a.Done != nil {
		defer a.Done()
	}
	if deadline, ok := ctx.Deadline(); ok && a.For > 0 {
		var stop func()
		ctx, stop = watchBurnIn(ctx, &a.Active, time.Until(deadline))
		defer stop()
	}
	err := unlessSignalled(ctx, func(ctx context.Context) (err error) {
		s.Compute, err = probe.Exercise(ctx, opts, a.Active)
		return err
	})
	compute, _ := s.Compute.Get()
	for _, d := range compute.Devices {
		if err == nil && d.HBM > 0 && a.HBM > d.HBM { // no fault of the chip's
			return fmt.Errorf("--active-hbm asks for %d bytes, and a device has only %d", a.HBM, d.HBM)
		}
	}
	return err
}

// watchBurnIn gives each step the time that the whole test would have had. So a
// long burn-in is not cut short, and a chip that hangs early is not waited for until its end.
func watchBurnIn(ctx context.Context, a *probe.Active, limit time.Duration) (context.Context, func()) {
	ctx, end := context.WithTimeout(context.WithoutCancel(ctx), a.For+2*limit)
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(limit, func() { cancel(context.DeadlineExceeded) })
	show := a.Progress
	a.Progress = func(step string) {
		if watchdog.Reset(limit); show != nil {
			show(step)
		}
	}
	return ctx, func() {
		watchdog.Stop()
		end()
	}
}

// exerciseIfFit leaves the chips alone unless the passive rules allow, and then notes why.
func (a Active) exerciseIfFit(ctx context.Context, opts probe.Options, passive Verdict) error {
	s := passive.Snapshot
	switch {
	case passive.Report.Passes(false):
		return a.Exercise(ctx, opts, s)
	case opts.LibtpuMode == probe.LibtpuOff:
		return errNoLibtpu
	}
	lead, _ := passive.Report.Lead()
	gap := snapshot.Gap{Reason: snapshot.Declined, Detail: "the chips were not opened, because of " + lead.Rule + ": " + lead.Summary}
	s.Compute = snapshot.Missing[snapshot.Compute](gap, snapshot.Origin{Source: snapshot.SourceCompute, Time: s.Time})
	return nil
}

// unlessSignalled ends work's context on a signal that would end the program,
// and then returns it as [Interrupted]. No such signal is lost, not
// even one that comes as the work ends: a job must not start after Ctrl-C.
func unlessSignalled(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	signals, caught := make(chan os.Signal, 1), make(chan os.Signal)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // under nohup, the job must still inherit the ignoring
			signal.Notify(signals, sig)
		}
	}
	go func() {
		sig := <-signals
		cancel()
		caught <- sig
	}()
	err := work(ctx)
	signal.Stop(signals)
	close(signals)
	if sig, ok := (<-caught).(syscall.Signal); ok {
		return Interrupted(sig)
	}
	return err
}
