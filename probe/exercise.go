package probe

import (
	"context"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/loader"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Active says how [Exercise] tests the chips.
type Active struct {
	// HBM is how many bytes to write to each device and read back.
	HBM int64
	// For is how long to repeat the tests, as a burn-in. They end early if one fails.
	For time.Duration
	// Progress, if set, is told of each step, as "device 2 of 4: execute".
	Progress func(step string)
}

// Exercise opens this host's chips, has each compute a known result and exchange data
// with the others, measures their speeds, and returns what belongs in [snapshot.Snapshot.Compute]. It first looks afresh
// for holders, and with any sign of one returns a denied gap. The work is done
// in a child whatever the mode, so main must call libtpu.Main. When Exercise
// returns, the chips and the lock are free again.
func Exercise(ctx context.Context, opts Options, active Active) (snapshot.Fact[snapshot.Compute], error) {
	var none snapshot.Fact[snapshot.Compute]
	w, err := NewWatcher(opts)
	if err != nil {
		return none, err
	}
	defer w.Close()
	in, err := w.run(ctx, snapshot.Request{Sources: []snapshot.Source{
		snapshot.SourceNodes, snapshot.SourceChipStates, snapshot.SourceProcesses, snapshot.SourceListeners, snapshot.SourceLock, snapshot.SourceSoftware,
	}})
	if err != nil {
		return none, err
	}
	compute, err := w.loader.Exercise(ctx, in, active.HBM, active.For, active.Progress)
	return facts.Of(snapshot.SourceCompute, compute, err), loader.WrongRequest(err)
}
