package cli

import (
	"context"

	"github.com/tpuprobe/tpuprobe/cmd/internal/on"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/view"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// view is the plain command, which stands in for tpu-info.
func (a *app) view(ctx context.Context, args []string) error {
	f, err := a.parseViewFlags(args)
	if err != nil {
		return err
	}
	wanted := f.on.wanted
	if f.version { // a script that asks for it means this program
		wanted = f.on.given
	}
	switch onSlice, err := wanted("from"); {
	case err != nil:
		return err
	case f.list && !f.version:
		return a.listMetrics(f)
	case onSlice:
		return a.onHosts(ctx, f.on, f.host, func(ctx context.Context, hosts on.Hosts) error { return a.viewSlice(ctx, f, hosts) })
	case f.streaming && !f.version:
		return a.stream(ctx, f)
	}
	ctx, cancel := f.host.deadline(ctx, defaultTimeout)
	defer cancel()
	v := f.view()
	var s *snapshot.Snapshot
	if f.host.from != "" {
		s, err = a.read(ctx, f.host, snapshot.Request{})
	} else {
		s, err = view.Read(v, func(r snapshot.Request) (*snapshot.Snapshot, error) { return a.read(ctx, f.host, r) })
	}
	if err != nil {
		return err
	}
	if err := v.Err(s); err != nil {
		return err
	}
	style, out := render.StyleOf(a.stdout), []byte(nil)
	if *f.output != "json" {
		out = v.Text(s, style)
	} else if out, err = v.JSON(s, style); err != nil {
		return err
	}
	if err := a.emit(out); err != nil {
		return err
	}
	// The tables are of use whatever the config, and check tells what is wrong with it.
	config, err := a.config(ctx, f.policy, f.host.opts.Root)
	if err != nil {
		config = health.Config{}
	}
	failure, unfit := view.Alarm(v, s, config)
	if !unfit {
		return nil
	}
	w := a.stderr // what is piped stays as tpu-info's readers expect it
	if style.Terminal && *f.output != "json" {
		w = a.stdout
	}
	return write(w, render.Alarm(failure, render.StyleOf(w)))
}

func (a *app) listMetrics(f *viewFlags) error {
	style := render.StyleOf(a.stdout)
	if *f.output != "json" {
		return a.emit(render.MetricList(style))
	}
	out, err := render.MetricListJSON(style)
	if err != nil {
		return err
	}
	return a.emit(out)
}
