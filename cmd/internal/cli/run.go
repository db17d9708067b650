package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/cmd/internal/run"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// A runner is the run command. It writes only to stderr, as stdout is the job's.
type runner struct {
	*gateFlags
	launch run.Launch
	logDir string
	style  render.Style
}

func (a *app) runJob(ctx context.Context, args []string) error {
	fs := newFlags()
	r := &runner{gateFlags: a.addGateFlags(fs, health.Preflight, "table", "json", "line")}
	r.addFlags(fs)
	err := a.parseGate(fs, r.gateFlags, args)
	if err == nil {
		err = r.run(ctx, a)
	}
	r.saveError(ctx, "json", err)
	return err
}

func (r *runner) addFlags(fs *pflag.FlagSet) {
	l := &r.launch
	fs.Lookup("retry-code").Usage = "exit `N` if another try may do better, and end a job that has crashed and only waits for its peers"
	fs.Lookup("wait").Usage = "wait up to `DURATION` for held chips; without it, only for another tpuprobe run, and without end"
	fs.Lookup("state").Usage = "remember each attempt in the folder `DIR`, for tpuprobe history"
	fs.Lookup("output-file").Usage = "save how the job ended, and why, as JSON in `PATH`"
	fs.Lookup("quiet").Usage = "do not say what is waited for"
	fs.Lookup("metadata").Usage = "also ask the Compute Engine metadata server, which tells a preemption from a cancel"
	fs.StringVar(&r.logDir, "log-dir", "", "also keep this worker's output and ending under `DIR`, for tpuprobe explain DIR")
	fs.DurationVar(&l.WarnAfter, "warn-after", 10*time.Minute, "print the job's stacks after `DURATION` with no sign of work; 0 for never")
	fs.DurationVar(&l.HangAfter, "hang-after", 0,
		"end the job after `DURATION` with no sign of work, and exit 124; it must exceed the longest phase that one worker runs alone")
	fs.DurationVar(&l.KillAfter, "kill-after", 10*time.Second, "send a hung job SIGKILL `DURATION` after SIGTERM, or after its last write")
	fs.BoolVar(&l.RetryTerm, "retry-term", false, "take any SIGTERM for a preemption; for Kubernetes, where a cancel retries nothing")
	fs.DurationVar(&l.PeerWait, "peer-wait", 30*time.Second, "with --retry-code, wait `DURATION` before the exit if the job only lost a peer")
	fs.DurationVar(&l.Interval, "interval", 10*time.Second, "look at the chips every `DURATION`, and warn of a stall or a leak; 0 for never")
}

func (r *runner) run(ctx context.Context, a *app) error {
	began, l := time.Now(), &r.launch
	job, err := r.prepare(ctx, a)
	if err != nil {
		return err
	}
	defer l.Release()
	stderr := a.stderr
	defer func() { a.stderr = stderr }()
	r.style, a.stderr = render.StyleOf(stderr), &l.Console
	r.style.Width = max(0, r.style.Width-len(l.Console.Prefix()))
	if r.logDir != "" {
		l.Console.KeepIn(r.logDir)
	}

	v, rival, err := l.Admit(ctx)
	switch {
	case err != nil:
		return exitIfInterrupted(err)
	case rival != nil:
		refusal := rival.Refusal()
		r.refuse(ctx, refusal, render.Cause(*refusal.Cause, r.style))
		return r.exitFor(refusal.Cause.Owner, 1)
	}
	run.OfferToSkip(v.Report)
	verdict := render.Outcome{Snapshot: v.Snapshot, Report: v.Report, Elapsed: time.Since(began)}.Table(r.style, r.verbose)
	if *r.format == "line" {
		verdict = render.Line(v.Report)
	}
	if code := verdictCode(v.Report.Status, r.strict); code != 0 {
		r.refuse(ctx, run.RefusalOf(v.Report), verdict)
		return r.exitFor(v.Report.Owner, code)
	} else if r.verbose || v.Report.Status != health.Pass {
		tell(r, v.Report, verdict)
	}

	end, err := l.Run(ctx, job.path, job.args)
	if err != nil {
		return err
	}
	conclude(ctx, r, end.Run, render.JobEnd(end.Run, r.style), end.NeedsWords())
	return exitCode(l.Leave(end))
}

// prepare finds all that can be wrong with the request, before anything is waited for.
func (r *runner) prepare(ctx context.Context, a *app) (*job, error) {
	l := &r.launch
	var negative error
	r.policy.fs.Visit(func(f *pflag.Flag) {
		if d, err := r.policy.fs.GetDuration(f.Name); err == nil && d < 0 {
			negative = fmt.Errorf("--%s cannot be negative", f.Name)
		}
	})
	if negative != nil {
		return nil, negative
	}
	job, err := findJob(r.job)
	if err != nil {
		return nil, err
	} else if job == nil {
		return nil, errors.New("name a job after --, as in: tpuprobe run -- python train.py")
	}
	if err := r.claimOutputFile(ctx); err != nil {
		return nil, err
	}
	reading, cancel := r.host.deadline(ctx, r.timeout())
	defer cancel()
	cfg, err := a.config(reading, r.policy, r.host.opts.Root)
	if err != nil {
		return nil, err
	}
	l.Gate, l.RetryCode = a.gate(r.gateFlags, cfg), r.retryCode
	l.Patient = !r.policy.fs.Changed("wait")
	l.Troubled = func(trouble health.Result) {
		tell(r, trouble, fmt.Appendf(nil, "tpuprobe: warning: %s: %s; %s\n", trouble.Rule, trouble.Summary, trouble.Fix))
	}
	if !r.quiet {
		l.Queued = func(rival run.Rival) { l.Console.Sayf("waiting for our turn: %v", rival) }
	}
	return job, l.Locate(ctx)
}

// refuse concludes a run whose job was not started, with the line by which explain knows that.
func (r *runner) refuse(ctx context.Context, refusal reports.Refusal, text []byte) {
	c := refusal.Cause
	line := logs.Refusal{Code: c.Code, Owner: string(c.Owner), Action: string(c.Action), Summary: c.Summary}.String()
	if *r.format == "line" { // a program reads that one line
		r.launch.Console.Keep([]byte(line + "\n"))
	} else {
		text = fmt.Appendln(text, line)
	}
	conclude(ctx, r, refusal, text, true)
}

// conclude saves a run's result, and shows it if asked. The exit code is settled, so nothing here can fail the command.
func conclude[T any](ctx context.Context, r *runner, result T, text []byte, show bool) {
	console := &r.launch.Console
	saved, err := render.JSON(result, render.Style{})
	if err == nil && r.outputFile != "" { // first, as the reader of stderr may be slow
		err = r.save(ctx, saved)
	}
	if err != nil {
		console.Sayf("%v", err)
	}
	if show {
		tell(r, result, text)
	} else {
		console.Keep(text)
	}
	console.Close(saved)
}

// tell writes a result in the format that was asked for. That stderr cannot be written is nothing that could be said.
func tell[T any](r *runner, result T, text []byte) {
	console := &r.launch.Console
	if *r.format == "table" {
		_, _ = console.Write(text)
		return
	}
	console.Keep(text)
	var err error
	if *r.format == "json" {
		text, err = render.JSON(result, r.style)
	}
	if err != nil {
		console.Sayf("%v", err)
	} else {
		_ = console.Show(text)
	}
}
