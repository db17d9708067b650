package cli

import (
	"context"

	"github.com/tpuprobe/tpuprobe/cmd/internal/bugreport"
	"github.com/tpuprobe/tpuprobe/cmd/internal/gather"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) snapshot(ctx context.Context, args []string) error {
	fs := newFlags()
	outputFlag(fs, "json")
	hlo := fs.Bool("hlo", false, "also ask for the sequencers' HLO details, which is expensive for the job")
	redacted := fs.Bool("redact", false, "replace addresses and the names of users, hosts, buckets and projects, for a bug report")
	pieces := fs.Bool("pieces", false, "write short, checksummed lines that survive srun --label and ssh, for slice and --from")
	active := addActiveFlags(fs, "also test the chips, if they are free, so that slice can compare them")
	host := addHostFlags(fs)
	watchFor := addStacksFlags(fs, &host.opts)
	if err := a.parseAlone(fs, args); err != nil {
		return err
	}
	req := snapshot.Everything()
	if *hlo {
		req.Metrics = append(req.Metrics, "sequencer_state_detailed")
	}
	timeout := defaultTimeout
	if active.on {
		timeout = activeTimeout
	}
	watch, err := watchStacks(ctx, host, *watchFor)
	if err != nil {
		return err
	}
	ctx, cancel := host.deadline(ctx, timeout)
	defer cancel()
	s, err := a.readWithPast(ctx, host, req)
	if err == nil && active.on {
		err = a.exercise(ctx, host, active, s)
	}
	if err == nil {
		watch.endWith(s)
		s = s.Fit()
	}
	if err == nil && *redacted {
		s, err = bugreport.Snapshot(s)
	}
	if err != nil {
		return err
	}
	if !*pieces {
		return emitJSON(a, s)
	}
	doc, err := render.JSON(s, render.Style{})
	if err != nil {
		return err
	}
	return gather.WritePieces(a.stdout, s.Hostname, doc)
}
