// Package serve answers health checks and scrapes from the last probe, so that
// no number of callers adds load on the TPU.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
)

const (
	ioTimeout   = 10 * time.Second
	idleTimeout = time.Minute
)

// A Prober reads and judges the host. It should end with its context.
type Prober func(context.Context) (Result, error)

// Config says how to probe, and when to change state.
type Config struct {
	Probe    Prober
	Interval time.Duration
	Timeout  time.Duration
	// Successes and Failures are how many results in a row change the state.
	Successes, Failures int
	Settings            Settings
	Log                 *slog.Logger
}

// Run probes and serves until ctx ends. It closes the listeners; grpcListener may be nil.
func Run(ctx context.Context, cfg Config, httpListener, grpcListener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := newState(cfg)
	failed := make(chan error, 3)

	web := &http.Server{
		Handler:           s.handler(),
		ReadHeaderTimeout: ioTimeout / 2, ReadTimeout: ioTimeout, WriteTimeout: ioTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
	}
	go func() { failed <- web.Serve(&boundedListener{Listener: httpListener}) }()
	grpcAddr := ""
	if grpcListener != nil {
		rpc := grpc.NewServer(grpc.ConnectionTimeout(ioTimeout), grpc.MaxRecvMsgSize(4<<10), grpc.MaxHeaderListSize(16<<10),
			grpc.MaxConcurrentStreams(16), grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout}))
		healthpb.RegisterHealthServer(rpc, s.grpc)
		defer rpc.Stop() // a graceful stop would wait for ever on a Watch
		go func() { failed <- rpc.Serve(&boundedListener{Listener: grpcListener}) }()
		grpcAddr = grpcListener.Addr().String()
	}
	cfg.Log.Info("listening", slog.String("http", httpListener.Addr().String()), slog.String("grpc", grpcAddr))
	go func() { failed <- s.probeLoop(ctx) }()
	go s.followSettings(ctx)

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.grpc.Shutdown()
	cfg.Log.Info("stopping")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if web.Shutdown(grace) != nil {
		err = errors.Join(err, web.Close())
	}
	return err
}

// probeLoop runs one probe at a time, so a hung one is never joined by more.
func (s *state) probeLoop(ctx context.Context) error {
	// One probe may run to its deadline, and one tick may be missed, before a result is stale.
	maxAge := 2*s.cfg.Interval + s.cfg.Timeout
	watchdog := time.AfterFunc(maxAge, func() { s.expire(maxAge) })
	defer watchdog.Stop()
	context.AfterFunc(ctx, func() { watchdog.Stop() })
	ticker := time.NewTicker(s.cfg.Interval)
	defer ticker.Stop()
	for {
		began := time.Now()
		probeCtx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
		result, err := s.cfg.Probe(probeCtx)
		cancel()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if time.Since(began) < maxAge { // or it hung, and what it read is stale already
			watchdog.Reset(maxAge)
			s.record(result)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-s.probeNow:
		}
	}
}
