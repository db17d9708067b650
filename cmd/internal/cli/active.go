package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	activeTimeout = 2 * time.Minute
	longestBurnIn = 7 * 24 * time.Hour
)

// activeFlags ask for the test that opens the chips.
type activeFlags struct {
	on     bool
	hbm    uint64
	burnIn time.Duration
}

func addActiveFlags(fs *pflag.FlagSet, usage string) *activeFlags {
	f := &activeFlags{hbm: 16 << 20}
	fs.BoolVar(&f.on, "active", false, usage+" (timeout 2m)")
	fs.Func("active-hbm", "with --active, test `SIZE` of each device's HBM (default 16MiB)", func(s string) (err error) {
		f.hbm, err = text.ParseSize(s)
		return err
	})
	fs.Func("active-for", "as --active, and repeat the tests for `DURATION` as a burn-in", func(s string) (err error) {
		if f.burnIn, err = time.ParseDuration(s); err != nil || f.burnIn <= 0 || f.burnIn > longestBurnIn {
			return errors.New("want a time such as 90s or 2h, of at most a week")
		}
		f.on = true
		return nil
	})
	return f
}

// activeTest returns the test that the flags ask for, or nil. It shows its progress on a terminal,
// and that of a burn-in elsewhere too, as a line now and then.
func (a *app) activeTest(f *activeFlags) *gate.Active {
	if !f.on {
		return nil
	}
	test := new(gate.Active)
	test.HBM, test.For = int64(f.hbm), f.burnIn
	if render.StyleOf(a.stderr).Terminal {
		const clearLine = "\r\x1b[K"
		test.Progress = func(step string) { fmt.Fprint(a.stderr, clearLine+"testing the chips: "+step) }
		test.Done = func() { fmt.Fprint(a.stderr, clearLine) }
	} else if f.burnIn > 0 {
		var next time.Time
		test.Progress = func(step string) {
			if now := time.Now(); now.After(next) {
				next = now.Add(min(max(f.burnIn/10, time.Second), time.Minute))
				fmt.Fprintln(a.stderr, "tpuprobe: testing the chips: "+step)
			}
		}
	}
	return test
}

// exercise fills s.Compute.
func (a *app) exercise(ctx context.Context, host *hostFlags, f *activeFlags, s *snapshot.Snapshot) error {
	return exitIfInterrupted(a.activeTest(f).Exercise(ctx, host.options(), s))
}

// exitIfInterrupted turns the signal that ended a test into the shell's exit code for it.
func exitIfInterrupted(err error) error {
	if sig, ok := errors.AsType[gate.Interrupted](err); ok {
		return exitCode(128 + sig)
	}
	return err
}
