package cli

import (
	"context"
	"errors"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health"
)

func (a *app) check(ctx context.Context, args []string) error {
	f, target, err := a.parseCheck(args)
	onSlice := false
	if err == nil {
		onSlice, err = checksSlice(f, target)
	}
	if err == nil && onSlice {
		err = a.checkSlice(ctx, f, target)
	} else if err == nil {
		err = a.runCheck(ctx, f)
	}
	f.saveError(ctx, askedFormat(args), err)
	if code := exitCode(0); err != nil && !errors.As(err, &code) && askedFormat(args) == "nagios" {
		// Nagios shows stdout alone, and takes 2 for critical.
		_ = a.emit(render.NagiosError(err)) // the exit code tells all the same
		return exitCode(3)
	}
	return err
}

// parseCheck returns the flags that it has read, even with an error.
func (a *app) parseCheck(args []string) (*gateFlags, *onFlags, error) {
	fs := newFlags()
	f := a.addGateFlags(fs, health.Cron, "table", "json", "line", "findings", "node", "nagios", "prometheus")
	target := addOnFlags(fs)
	fs.DurationVar(&f.observe, "observe", 0, "in cron, watch the job for `DURATION` first; 30s shows a stall")
	fs.BoolVar(&f.ifChanged, "if-changed", false, "print only when the host's findings are not those printed last; needs --state")
	fs.StringVar(&f.drainedFor, "drained-for", "", "with -o node, hold the node until the rule with this `ID` has passed")
	f.host.replayFlag(fs)
	if err := a.parseGate(fs, f, args); err != nil {
		return f, target, err
	}
	switch {
	case f.host.from != "" && (f.wait > 0 || f.active.on || len(f.job) > 0):
		return f, target, errors.New("--from replays the past, so it does not go with --wait, --active or a job")
	case f.ifChanged && (!f.host.memory().Writes() || f.outputFile != ""):
		return f, target, errors.New("--if-changed needs --state to remember what it printed, and does not go with --output-file")
	case f.drainedFor != "" && *f.format != "node":
		return f, target, errors.New("--drained-for goes with -o node")
	case f.observe < 0:
		return f, target, errors.New("--observe cannot be negative")
	case f.observe > 0 && (f.host.from != "" || *f.policy.profile != string(health.Cron)):
		return f, target, errors.New("--observe watches a running job, so it needs --profile cron and does not go with --from")
	case f.retryCode != 0 && *f.format == "nagios":
		return f, target, errors.New("-o nagios has exit codes of its own, so it does not go with --retry-code")
	}
	return f, target, nil
}

func (a *app) runCheck(parent context.Context, f *gateFlags) error {
	began := time.Now()
	job, err := findJob(f.job)
	if err != nil {
		return err
	}
	ctx, cancel := f.host.deadline(parent, f.timeout())
	defer cancel()
	cfg, err := a.config(ctx, f.policy, f.host.opts.Root)
	if err != nil {
		return err
	}

	g := a.gate(f, cfg)
	var v gate.Verdict
	if f.host.from == "" {
		v, err = g.Check(parent, began)
	} else if v.Snapshot, err = a.read(ctx, f.host, cfg.Needs()); err == nil {
		v = g.Replay(ctx, v.Snapshot)
	}
	if err != nil {
		return exitIfInterrupted(err)
	}
	out := render.Outcome{Snapshot: v.Snapshot, Report: v.Report, Elapsed: time.Since(began), Strict: f.strict, Transitions: g.Memory.Transitions()}

	code := verdictCode(out.Report.Status, f.strict)
	if err := a.report(parent, f, cfg, out); err != nil {
		if code != 1 {
			return err
		}
		a.warn(err) // a failing host matters more than a failing disk
	}
	switch {
	case code == 0 && job != nil:
		return job.become()
	case *f.format == "nagios":
		code = exitCode(out.NagiosCode())
	case code != 0:
		code = f.exitFor(out.Report.Owner, code)
	}
	return code
}

func verdictCode(s health.Status, strict bool) exitCode {
	switch {
	case health.Report{Status: s}.Passes(strict):
		return 0
	case s == health.Unknown:
		return 2
	}
	return 1
}

// report writes the outcome where the flags send it.
func (a *app) report(ctx context.Context, f *gateFlags, cfg health.Config, out render.Outcome) error {
	w := a.stdout
	if len(f.job) > 0 {
		w = a.stderr // stdout is the job's
	}
	var style render.Style
	if f.outputFile == "" {
		quiet := f.quiet && out.Report.Status == health.Pass && *f.format != "node" // a node that passes may have to be held
		if f.ifChanged {
			quiet = !f.host.memory().Tell(ctx, out.Report)
		}
		if quiet {
			return nil
		}
		style = render.StyleOf(w)
	}
	var text []byte
	var err error
	switch *f.format {
	case "json":
		text, err = render.JSON(out.Report, style)
	case "line":
		text = render.Line(out.Report)
	case "findings":
		text = render.Findings(out.Report)
	case "node":
		text = render.Node(health.Node{DrainedFor: f.drainedFor, Strict: f.strict}.Advise(out.Snapshot, cfg, out.Report))
	case "nagios":
		text = out.Nagios()
	case "prometheus":
		text, err = out.Prometheus()
	default:
		text = out.Table(style, f.verbose)
	}
	if err != nil {
		return err
	}
	if f.outputFile == "" {
		return write(w, text)
	}
	return f.save(ctx, text)
}
