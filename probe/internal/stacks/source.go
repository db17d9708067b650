package stacks

import (
	"context"
	"slices"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Source reads the stacks of the job that has the chips.
type Source struct {
	Allowed bool
	// PIDs are read in place of the chips' holders. They are the caller's own, whatever the root.
	PIDs   []int
	reader Reader
}

func (s *Source) Read(ctx context.Context, in *source.Input) snapshot.Fact[snapshot.Stacks] {
	all, err := s.read(ctx, in)
	return facts.Of(snapshot.SourceStacks, all, err)
}

func (s *Source) read(ctx context.Context, in *source.Input) (all snapshot.Stacks, err error) {
	switch {
	case !s.Allowed:
		return all, facts.Declined("stacks are read only with --stacks")
	case len(s.PIDs) > 0:
		h, err := hostfs.New("")
		return s.reader.Read(ctx, h, s.PIDs), err
	}
	o := in.Snapshot.Occupancy(in.Snapshot.Chips())
	var holders []int
	for _, h := range o.Holders {
		holders = append(holders, h.PID)
	}
	pids := holders
	// A job takes the lock first, and may hang before it has a chip.
	if lock, _ := in.Snapshot.Lock.Get(); lock.ByLibtpu() && lock.By.PID > 0 && lock.Visible {
		pids = append(pids, lock.By.PID)
	}
	switch {
	case len(pids) > 0:
	case !o.Scanned:
		return all, facts.GapError{Gap: o.ScanGap}
	case o.InUse() || o.Hidden && len(o.Enabled) > 0:
		return all, facts.GapError{Gap: snapshot.Gap{Reason: snapshot.Denied, Detail: "the chips' holder is hidden from this user; use sudo, or name its PID"}}
	default:
		return all, facts.NotPresent("no process is seen to hold a chip; to read a job that has none yet, name its PID")
	}
	all = s.reader.Read(ctx, in.FS, pids)
	for i, p := range all.Processes {
		all.Processes[i].Holder = slices.Contains(holders, p.PID)
	}
	return all, nil
}
