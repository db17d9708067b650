package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) topology(ctx context.Context, args []string) error {
	fs := newFlags()
	format := outputFlag(fs, "table", "json")
	active := addActiveFlags(fs, "measure the topology by opening the chips, if they are free")
	host := addHostFlags(fs)
	host.replayFlag(fs)
	if err := a.parseAlone(fs, args); err != nil {
		return err
	}
	timeout := defaultTimeout
	if active.on {
		if timeout = activeTimeout; host.from != "" {
			return errors.New("--from replays the past, so it does not go with --active")
		}
	}
	ctx, cancel := host.deadline(ctx, timeout)
	defer cancel()
	s, err := a.read(ctx, host, snapshot.Request{Sources: []snapshot.Source{
		snapshot.SourceNodes, snapshot.SourceMetadata, snapshot.SourceProcesses, snapshot.SourceSoftware, snapshot.SourcePJRT,
	}})
	if err != nil {
		return err
	}
	if _, ok := s.Bus.Get(); !ok {
		return fmt.Errorf("cannot read the PCI bus: %v", s.Bus.Gap())
	}
	if active.on {
		if err := a.exercise(ctx, host, active, s); err != nil {
			return err
		}
	}

	t := render.TopologyOf(s)
	if *format == "json" {
		err = emitJSON(a, t)
	} else {
		err = a.emit(t.Text(render.StyleOf(a.stdout)))
	}
	if err != nil || !active.on {
		return err
	}
	return a.activeVerdict(s)
}

// activeVerdict keeps a topology that was to be measured, and was not, from looking like a success.
func (a *app) activeVerdict(s *snapshot.Snapshot) error {
	compute, ok := s.Compute.Get()
	if !ok {
		return fmt.Errorf("the topology was not measured: %s", s.Compute.Gap().Detail)
	}
	if compute.Failure != nil && compute.Failure.Mismatch {
		return fmt.Errorf("the chips were not tested, for a version mismatch; upgrade tpuprobe: %s", compute.Failure.Message)
	}
	problem := compute.Fault()
	if problem == "" {
		return nil
	}
	a.warn(fmt.Errorf("%s; for a fix: tpuprobe check --profile preflight --active", problem))
	return exitCode(1)
}
