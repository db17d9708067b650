package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/view"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/deadline"
)

func (a *app) stream(ctx context.Context, f *viewFlags) error {
	if f.host.from != "" {
		return errors.New("--streaming watches a live host, and cannot go with --from")
	}
	// A stream shares the host with a job for hours. On one processor a frame
	// takes about a fifth less CPU, since no idle threads are woken for its calls.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	st, err := a.newStreamer(ctx, f, a.rateOf(f))
	if err != nil {
		return err
	}
	defer st.Watcher.Close()
	out, isFile := a.stdout.(*os.File)
	if !isFile || !st.Style.Terminal || *f.output == "json" {
		encode := st.JSON
		if *f.output != "json" {
			encode = func(f render.Frame) ([]byte, error) { return st.Text(f), nil }
		}
		if err := streamToPipe(ctx, a.stdout, st.Run, encode); !errors.Is(err, view.ErrNoChips) {
			return err
		}
		return nil
	}
	screen := render.NewScreen(st.Stream)
	if err := showOnTerminal(ctx, a.stdin, out, screen, st.Run); !errors.Is(err, view.ErrNoChips) {
		return err
	}
	return a.emit(screen.Text())
}

func (a *app) rateOf(f *viewFlags) time.Duration {
	rate := time.Duration(float64(f.rate) * float64(time.Second)).Round(time.Microsecond)
	if rate < leastRate {
		a.warn(fmt.Errorf("a refresh rate of %ss is too fast; using %.3fs", &f.rate, leastRate.Seconds()))
	}
	return max(rate, leastRate)
}

func (a *app) newStreamer(ctx context.Context, f *viewFlags, rate time.Duration) (*view.Streamer, error) {
	ctx, cancel := f.host.deadline(ctx, defaultTimeout)
	defer cancel()
	config, err := a.config(ctx, f.policy, f.host.opts.Root)
	if err != nil {
		return nil, err
	}
	watcher, err := probe.NewWatcher(f.host.options())
	if err != nil {
		return nil, err
	}
	stream := render.Stream{View: f.view(), Style: render.StyleOf(a.stdout), Rate: rate}
	return &view.Streamer{Stream: stream, Config: config, Watcher: watcher, Timeout: cmp.Or(f.host.timeout, defaultTimeout), JudgeEvery: 10 * time.Second}, nil
}

// A frameSource hands each frame to show, until ctx ends or show fails.
type frameSource[F any] func(ctx context.Context, show func(F) error) error

func streamToPipe[F any](ctx context.Context, pipe io.Writer, run frameSource[F], encode func(F) ([]byte, error)) error {
	err := run(ctx, func(f F) error {
		out, err := encode(f)
		if err != nil {
			return err
		}
		// A reader that has stalled must not keep a signal from ending the stream.
		_, err = deadline.Run(ctx, func() (int, error) { return pipe.Write(out) }, func() error { return nil })
		return err
	})
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// showOnTerminal makes frames in the background, so that keys and signals are
// answered at once however long a probe takes.
func showOnTerminal[F any](ctx context.Context, stdin io.Reader, out *os.File, sc screen[F], run frameSource[F]) error {
	ctx, cancel := context.WithCancel(ctx)
	frames := make(chan F)
	var runErr error
	var probing sync.WaitGroup
	probing.Go(func() {
		defer close(frames)
		runErr = run(ctx, func(f F) error {
			select {
			case frames <- f:
			case <-ctx.Done():
			}
			return nil
		})
	})
	in, _ := stdin.(*os.File)
	err := (&terminal[F]{in: in, out: out, screen: sc}).watch(ctx, frames)
	cancel()
	probing.Wait()
	return errors.Join(runErr, err)
}
