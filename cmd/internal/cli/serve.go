package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/cmd/internal/serve"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func (a *app) serve(ctx context.Context, args []string) error {
	var server serve.Config
	fs := newFlags()
	listen := fs.String("listen", "127.0.0.1:8441", "serve HTTP at `HOST:PORT`")
	grpcListen := fs.String("grpc-listen", "", "also serve grpc.health.v1 at `HOST:PORT`")
	fs.DurationVar(&server.Interval, "interval", 10*time.Second, "probe every `DURATION`")
	fs.IntVar(&server.Successes, "success-threshold", 1, "become ready after `N` passes in a row")
	fs.IntVar(&server.Failures, "failure-threshold", 3, "become not ready after `N` failures in a row")
	strict := fs.Bool("strict", false, "count a warning as a failure")
	policy := addPolicyFlags(fs, health.Cron)
	fs.Lookup("profile").Usage = "judge by this profile; once it is named, all of it decides /readyz"
	host := addHostFlags(fs)
	a.addStateFlag(fs, host)
	if err := a.parseAlone(fs, args); err != nil {
		return err
	}
	if server.Interval < 10*time.Millisecond || server.Successes < 1 || server.Failures < 1 {
		return errors.New("--interval must be at least 10ms, and both thresholds at least 1")
	}
	server.Timeout = cmp.Or(host.timeout, defaultTimeout)
	debug.SetGCPercent(25) // little outlives a probe, and by default 4 MiB of garbage would stay resident
	server.Log = slog.New(slog.NewTextHandler(a.stderr, nil))
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	var cfg atomic.Pointer[health.Config]
	var err error
	if server.Settings, err = a.followConfig(ctx, policy, host, &cfg); err != nil {
		return err
	}
	server.Settings.Signal = hangups
	if server.Probe, err = prober(host, policy, &cfg, *strict); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	web, err := net.Listen("tcp", *listen)
	if errors.Is(err, syscall.EADDRNOTAVAIL) && !fs.Changed("listen") {
		web, err = net.Listen("tcp", "[::1]:8441") // loopback has IPv6 alone
	}
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer web.Close()
	var rpc net.Listener
	if *grpcListen != "" {
		if rpc, err = net.Listen("tcp", *grpcListen); err != nil {
			return fmt.Errorf("--grpc-listen: %w", err)
		}
	}
	return serve.Run(ctx, server, web, rpc)
}

// followConfig loads the config into cfg, and returns the way to do so again.
func (a *app) followConfig(ctx context.Context, policy *policyFlags, host *hostFlags, cfg *atomic.Pointer[health.Config]) (serve.Settings, error) {
	settings := serve.Settings{
		Read: func(ctx context.Context) ([]byte, error) { return a.configText(ctx, policy.path, host.opts.Root) },
		Apply: func(data []byte) error {
			file, err := parseConfig(policy.path, data)
			if err != nil {
				return err
			}
			next, err := policy.over(file.Health)
			if err == nil {
				cfg.Store(&next)
			}
			return err
		},
	}
	ctx, cancel := host.deadline(ctx, defaultTimeout)
	defer cancel()
	var err error
	if settings.Loaded, err = settings.Read(ctx); err != nil {
		return settings, err
	}
	if policy.path != "" && !policy.namesFile() {
		settings.Read = nil
	}
	return settings, settings.Apply(settings.Loaded)
}

// prober returns what reads and judges the host at each interval.
func prober(host *hostFlags, policy *policyFlags, cfg *atomic.Pointer[health.Config], strict bool) (serve.Prober, error) {
	memory, opts := host.memory(), host.options()
	if !memory.Writes() {
		memory = new(history.Memory) // what it took from the node's folder, no acknowledgement could take back
	}
	memory.Patience = time.Second // a folder that hangs must not make results stale
	if cfg.Load().Profile == health.Readiness {
		opts.LibtpuMode = probe.LibtpuOff
	}
	watcher, err := probe.NewWatcher(opts) // not closed: that would wait for a probe, and the process is ending
	// /snapshot and /metrics have more than the profile needs, so that slice and dashboards can use them.
	plenty := snapshot.Everything().Without(snapshot.SourcePrometheus)
	return func(ctx context.Context) (serve.Result, error) {
		began, config := time.Now(), *cfg.Load()
		s, err := watcher.Probe(ctx, plenty.With(history.Request(config)))
		if err != nil {
			return serve.Result{}, err
		}
		if errors.Is(ctx.Err(), context.Canceled) {
			return serve.Result{}, ctx.Err() // the gaps of an interrupted probe are no part of the host's history
		}
		memory.Flags = policy.replayFlags(config)
		s, report := memory.Judge(ctx, s, config)
		result := serve.Result{Readiness: report, Outcome: render.Outcome{
			Snapshot: s, Report: report, Elapsed: time.Since(began), Strict: strict, Transitions: memory.Transitions(),
		}}
		if !policy.fs.Changed("profile") {
			result.Readiness = serve.Readiness(result.Outcome, config)
		}
		return result, nil
	}, err
}
