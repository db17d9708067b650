package probe

import (
	"context"
	"sync"

	"github.com/tpuprobe/tpuprobe/probe/internal/loader"
	"github.com/tpuprobe/tpuprobe/probe/internal/metrics"
	"github.com/tpuprobe/tpuprobe/probe/internal/network"
	"github.com/tpuprobe/tpuprobe/probe/internal/procs"
	"github.com/tpuprobe/tpuprobe/probe/internal/python"
	"github.com/tpuprobe/tpuprobe/probe/internal/stacks"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Watcher probes a host again and again at little cost to it. It keeps its
// gRPC connections, loads PJRT again only when the library changes, and reads
// the SDK at most once a minute. A source that is slow to read, such as the
// scan of a busy host's processes, is reused for up to a minute; each fact's
// origin tells its age. Before a launch, use [Run].
type Watcher struct {
	opts Options

	mu       sync.Mutex // one probe at a time
	answered bool       // an endpoint did, in the last probe
	kept     map[snapshot.Source]keptSource

	// These readers remember something between probes.
	occupancy procs.Confirmer
	grpc      metrics.GRPC
	python    python.Reader
	loader    loader.Loader
	stacks    stacks.Source
}

// NewWatcher returns a Watcher, which must be closed.
func NewWatcher(opts Options) (*Watcher, error) {
	if err := opts.validate(); err != nil {
		return nil, err
	}
	w := &Watcher{
		opts:      opts,
		kept:      make(map[snapshot.Source]keptSource),
		occupancy: procs.Confirmer{Listeners: network.Listeners{MetricsAddrs: opts.MetricsAddrs}},
		grpc:      metrics.GRPC{Addrs: opts.MetricsAddrs},
		stacks:    stacks.Source{Allowed: opts.Stacks, PIDs: opts.PIDs},
		python:    python.Reader{Env: opts.Env, Job: opts.Job, Python: opts.Python, Libtpu: opts.Libtpu},
	}
	w.loader = loader.Loader{
		Off: opts.LibtpuMode == LibtpuOff, InProcess: opts.LibtpuMode == LibtpuInProcess, NoSDK: opts.NoSDK,
		Software: &w.python, Turns: opts.SDKTurns,
	}
	return w, nil
}

// Probe is [Run], with what the Watcher has kept. Snapshots may share data, and
// must not be changed.
func (w *Watcher) Probe(ctx context.Context, req snapshot.Request) (*snapshot.Snapshot, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	in, err := w.run(ctx, req)
	if err != nil {
		return nil, err
	}
	if answered := in.Snapshot.Answered(); answered != w.answered {
		w.answered = answered // a job came or went
		delete(w.kept, snapshot.SourceProcesses)
		delete(w.kept, snapshot.SourceListeners)
	}
	return in.Snapshot, nil
}

// Close ends the Watcher's connections.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.grpc.Close()
}
