package probe

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/internal/system"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// defaultTimeout bounds a probe whose context has no deadline.
const defaultTimeout = 30 * time.Second

// run is one probe. The snapshot is in the input that it returns.
func (w *Watcher) run(ctx context.Context, req snapshot.Request) (*source.Input, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	in, err := w.newInput(ctx, req)
	if err != nil {
		return nil, err
	}
	s := in.Snapshot
	var hostname sync.WaitGroup
	s.Hostname, s.Slice = facts.Sanitize(w.opts.NodeName), facts.Sanitize(w.opts.SliceName)
	if s.Hostname == "" {
		hostname.Go(func() { s.Hostname = system.ReadHostname(ctx, in.FS) })
	}
	w.readAll(ctx, in, wanted(w.table(s), req))
	hostname.Wait()

	w.occupancy.Confirm(ctx, in)
	s.Metrics = w.loader.ChooseSeries(ctx, in, s.Metrics)
	return in, w.loader.Err()
}

func (w *Watcher) newInput(ctx context.Context, req snapshot.Request) (*source.Input, error) {
	h, err := hostfs.New(w.opts.Root)
	if err != nil {
		return nil, err
	}
	in := &source.Input{Request: req, FS: h, Users: new(hostfs.Users)}
	for _, name := range req.Metrics {
		m, ok := snapshot.MetricByName(name)
		if !ok {
			return nil, fmt.Errorf("unknown metric %q", name)
		}
		in.Metrics = append(in.Metrics, m)
	}
	in.Snapshot = &snapshot.Snapshot{Kind: snapshot.Kind, Schema: snapshot.Schema, Time: facts.Now()}
	in.Env = w.python.JobEnv(ctx, h)
	in.Snapshot.Env = facts.Of(snapshot.SourceEnv, in.Env.Allowed(), nil)
	return in, nil
}

// wanted returns the rows that a request asks for, those that they need, and the bus.
func wanted(table []row, req snapshot.Request) []row {
	names := append(sources{snapshot.SourceBus}, req.Sources...)
	for _, r := range slices.Backward(table) {
		if slices.Contains(names, r.name) {
			names = append(names, r.needs...)
		}
	}
	return slices.DeleteFunc(table, func(r row) bool { return !slices.Contains(names, r.name) })
}

// readAll reads the sources side by side, each once those that it waits for are done.
func (w *Watcher) readAll(ctx context.Context, in *source.Input, rows []row) {
	done, kept := make([]chan struct{}, len(rows)), make([]keptSource, len(rows))
	for i, r := range rows {
		done[i] = make(chan struct{})
		go func() {
			defer close(done[i])
			for j, before := range rows[:i] {
				if slices.Contains(r.after, before.name) || slices.Contains(r.needs, before.name) {
					<-done[j]
				}
			}
			kept[i] = w.kept[r.name].readOrReuse(ctx, in, r)
		}()
	}
	for _, d := range done {
		<-d
	}
	for i, r := range rows {
		in.Snapshot.Reads = append(in.Snapshot.Reads, snapshot.Read{Source: r.name, Elapsed: kept[i].took})
		if r.reuse > 0 {
			w.kept[r.name] = kept[i]
		}
	}
}
