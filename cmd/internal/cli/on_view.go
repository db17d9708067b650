package cli

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"

	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
)

// viewSlice is the plain command for all hosts. It exits 2 if none answers.
func (a *app) viewSlice(ctx context.Context, f *viewFlags, hosts on.Hosts) error {
	v, style, asJSON := f.view(), render.StyleOf(a.stdout), *f.output == "json"
	streaming := f.streaming && !f.version
	if !streaming && v.Kind != render.ViewOverview {
		all := hosts.All(ctx, v.Request())
		out, err := v.OnEachHost(all, style, asJSON)
		return a.emitOfSlice(ctx, out, err, slices.ContainsFunc(all, func(h health.SliceHost) bool { return h.Err == nil }))
	}
	setup, cancel := f.host.deadline(ctx, defaultTimeout)
	defer cancel()
	config, err := a.config(setup, f.policy, "")
	if err != nil {
		return err
	}
	watch := on.NewWatch(hosts, config, a.rateOf(f), v.Request())
	if !streaming {
		frame := watch.Once(ctx)
		out, err := sliceFrameBytes(frame, style, asJSON)
		return a.emitOfSlice(ctx, out, err, frame.Answering > 0)
	}
	// Hundreds of small answers a second cost less where no idle thread is woken for each.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if out, ok := a.stdout.(*os.File); ok && style.Terminal && !asJSON {
		screen := render.NewSliceScreen(render.Stream{View: v, Style: style, Rate: watch.Rate}, watch.Focus)
		return showOnTerminal(ctx, a.stdin, out, screen, watch.Run)
	}
	return streamToPipe(ctx, a.stdout, watch.Run, func(frame reports.SliceFrame) ([]byte, error) {
		if frame.Answering == 0 && frame.Health == nil {
			return nil, nil // nothing is known yet
		}
		out, err := sliceFrameBytes(frame, render.Style{}, asJSON)
		if !asJSON {
			out = append(out, '\n')
		}
		return out, err
	})
}

func sliceFrameBytes(frame reports.SliceFrame, style render.Style, asJSON bool) ([]byte, error) {
	if asJSON {
		return render.JSON(frame, style)
	}
	return render.SliceText(frame, style), nil
}

// emitOfSlice writes an output, unless a signal has cut the work short. It exits 2 unless enough was read.
func (a *app) emitOfSlice(ctx context.Context, out []byte, err error, enough bool) error {
	if err = errors.Join(context.Cause(ctx), err); err == nil {
		err = a.emit(out)
	}
	if err == nil && !enough {
		return exitCode(2)
	}
	return err
}
