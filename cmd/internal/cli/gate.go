package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

// gateFlags are the flags that check and run share.
type gateFlags struct {
	host       *hostFlags
	policy     *policyFlags
	active     *activeFlags
	format     *string
	outputFile string
	strict     bool
	quiet      bool
	verbose    bool
	wait       time.Duration
	retryCode  int
	job        []string

	// These are of check alone.
	observe    time.Duration
	ifChanged  bool
	drainedFor string
}

func (a *app) addGateFlags(fs *pflag.FlagSet, profile health.Profile, formats ...string) *gateFlags {
	f := &gateFlags{policy: addPolicyFlags(fs, profile)}
	f.format = outputFlag(fs, formats...)
	fs.StringVar(&f.outputFile, "output-file", "", "write the output to `PATH`, by an atomic rename")
	fs.BoolVar(&f.strict, "strict", false, "exit 1 on a warning too")
	fs.BoolVarP(&f.quiet, "quiet", "q", false, "print nothing on a pass")
	fs.BoolVarP(&f.verbose, "verbose", "v", false, "also list the rules that passed or were skipped")
	fs.DurationVar(&f.wait, "wait", 0, "try again for up to `DURATION`, while waiting can make the host pass")
	fs.IntVar(&f.retryCode, "retry-code", 0, "exit `N` if the hardware, the host, a peer or the platform is at fault")
	f.active = addActiveFlags(fs, "also run a program on every chip, if they are free")
	f.host = addHostFlags(fs)
	fs.Lookup("timeout").Usage = "give up on reading a host after `DURATION` (readiness 800ms, preflight 30s, cron 10s)"
	a.addStateFlag(fs, f.host)
	return f
}

// parseGate reads the flags and the job.
func (a *app) parseGate(fs *pflag.FlagSet, f *gateFlags, args []string) error {
	if err := a.parse(fs, args); err != nil {
		return err
	}
	f.job, f.host.opts.Job = fs.Args(), fs.Args()
	if opensChips := len(f.job) > 0 || f.active.on; opensChips && !fs.Changed("profile") {
		_ = fs.Set("profile", string(health.Preflight)) // it is one of the choices
	}
	switch {
	case len(f.job) > 0 && fs.ArgsLenAtDash() != 0:
		return fmt.Errorf("unexpected argument %q; a job to launch goes after --", f.job[0])
	case len(f.job) == 0 && fs.ArgsLenAtDash() == 0:
		return errors.New("no job follows --")
	case f.wait < 0:
		return errors.New("--wait cannot be negative")
	case fs.Changed("retry-code") && (f.retryCode < 1 || f.retryCode > 255):
		return errors.New("--retry-code must be from 1 to 255")
	case f.active.on && *f.policy.profile != string(health.Preflight):
		return errors.New("--active opens the chips, so it goes only with --profile preflight")
	}
	return nil
}

func (f *gateFlags) timeout() time.Duration {
	switch {
	case f.active.on:
		return activeTimeout
	case *f.policy.profile == string(health.Readiness):
		return 800 * time.Millisecond // the kubelet gives a probe one second
	case *f.policy.profile == string(health.Preflight):
		return 30 * time.Second
	}
	return defaultTimeout
}

// gate returns the gate that the flags describe.
func (a *app) gate(f *gateFlags, cfg health.Config) gate.Gate {
	g := gate.Gate{
		Config: cfg, Options: f.host.options(), Strict: f.strict,
		Timeout: cmp.Or(f.host.timeout, f.timeout()), Wait: f.wait, Active: a.activeTest(f.active),
		Memory: f.host.memory(), Observe: f.observe,
	}
	g.Memory.Flags = f.policy.replayFlags(cfg)
	if cfg.Profile == health.Readiness {
		g.Memory.Patience = 0
	}
	if !f.quiet {
		g.Waiting = func(left time.Duration, why health.Result) {
			fmt.Fprintf(a.stderr, "tpuprobe: waiting up to %v for %s: %s\n", max(left.Round(time.Second), time.Second), why.Rule, why.Summary)
		}
	}
	return g
}

// exitFor returns the exit code of a failure: that of --retry-code if it applies, or else the usual one.
func (f *gateFlags) exitFor(owner triage.Owner, usual exitCode) exitCode {
	if f.retryCode != 0 && gate.WorthRetrying(owner) {
		return exitCode(f.retryCode)
	}
	return usual
}
