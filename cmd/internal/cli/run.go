package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/run"
	"github.com/tpuprobe/tpuprobe/health"
)

func (a *app) runJob(ctx context.Context, args []string) (err error) {
	began := time.Now()
	fs := newFlags()
	f := a.addGateFlags(fs, health.Preflight, "table", "json", "line")
	fs.Lookup("output-file").Usage = "save how the job ended, and why, as JSON in `PATH`"
	fs.Lookup("quiet").Usage = "do not say what is waited for"
	interval := fs.Duration("interval", 10*time.Second, "look at the running job every `DURATION`, and warn of a stall or a leak; 0 for never")
	defer func() { f.saveError(ctx, "json", err) }()
	if err := a.parseGate(fs, f, args); err != nil {
		return err
	} else if *interval < 0 {
		return errors.New("--interval cannot be negative")
	}
	job, err := findJob(f.job)
	if err != nil {
		return err
	} else if job == nil {
		return errors.New("name a job after --, as in: tpuprobe run -- python train.py")
	}
	if err := f.claimOutputFile(ctx); err != nil {
		return err
	}
	launch, err := a.newLaunch(ctx, f)
	if err != nil {
		return err
	}
	defer launch.Release()
	launch.Interval = *interval
	launch.Troubled = func(r health.Result) {
		tell(a, f, r, fmt.Appendf(nil, "tpuprobe: warning: %s: %s; %s\n", r.Rule, r.Summary, r.Fix))
	}

	v, rival, err := launch.Admit(ctx)
	switch {
	case err != nil:
		return exitIfInterrupted(err)
	case rival != nil:
		refusal := rival.Refusal()
		conclude(ctx, a, f, refusal, render.Cause(*refusal.Cause, render.StyleOf(a.stderr)))
		return f.exitFor(refusal.Cause.Owner, 1)
	}
	run.OfferToSkip(v.Report)
	verdict := render.Outcome{Snapshot: v.Snapshot, Report: v.Report, Elapsed: time.Since(began)}.Table(render.StyleOf(a.stderr), f.verbose)
	if *f.format == "line" {
		verdict = render.Line(v.Report)
	}
	if code := verdictCode(v.Report.Status, f.strict); code != 0 {
		conclude(ctx, a, f, run.RefusalOf(v.Report), verdict)
		return f.exitFor(v.Report.Owner, code)
	} else if f.verbose || v.Report.Status != health.Pass {
		tell(a, f, v.Report, verdict)
	}

	end, err := launch.Run(ctx, job.path, job.args)
	if err != nil {
		return err
	}
	conclude(ctx, a, f, end, render.JobEnd(end, render.StyleOf(a.stderr)))
	if end.Cause != nil && f.exitFor(end.Cause.Owner, 0) != 0 {
		return exitCode(f.retryCode)
	}
	end.RaiseSignal()
	return exitCode(end.ExitCode)
}

func (a *app) newLaunch(ctx context.Context, f *gateFlags) (*run.Launch, error) {
	ctx, cancel := f.host.deadline(ctx, f.timeout())
	defer cancel()
	cfg, err := a.config(ctx, f.policy, f.host.opts.Root)
	if err != nil {
		return nil, err
	}
	launch := &run.Launch{Gate: a.gate(f, cfg), Patient: !f.policy.fs.Changed("wait"), Messages: f.policy.messages}
	if !f.quiet {
		launch.Queued = func(r run.Rival) { fmt.Fprintf(a.stderr, "tpuprobe: waiting for our turn: %v\n", r) }
	}
	return launch, nil
}

// conclude tells a run's result unless there is no text, and saves it in --output-file. The
// exit code is settled, so neither can fail the command.
func conclude[T any](ctx context.Context, a *app, f *gateFlags, result T, text []byte) {
	if f.outputFile != "" { // first, as the reader of stderr may be slow
		saved, err := render.JSON(result, render.Style{})
		if err == nil {
			err = f.save(ctx, saved)
		}
		if err != nil {
			a.warn(err)
		}
	}
	if len(text) > 0 {
		tell(a, f, result, text)
	}
}

// tell writes a result to stderr, as stdout is the job's.
func tell[T any](a *app, f *gateFlags, result T, text []byte) {
	var err error
	if *f.format == "json" {
		text, err = render.JSON(result, render.StyleOf(a.stderr))
	}
	if err = errors.Join(err, write(a.stderr, text)); err != nil {
		a.warn(err)
	}
}
