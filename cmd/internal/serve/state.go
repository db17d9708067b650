package serve

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
)

// A status is what the server answers from.
type status struct {
	ready  bool
	reason string
	stale  bool   // the prober has stopped delivering
	last   *pages // nil before the first
}

// state turns a series of verdicts into a readiness that does not flap.
type state struct {
	cfg  Config
	grpc *grpchealth.Server

	badSettings atomic.Bool // the file was refused, and earlier settings are in force
	probeNow    chan struct{}

	mu      sync.Mutex
	status  status
	against int // results in a row that contradict status.ready
}

func newState(cfg Config) *state {
	s := &state{cfg: cfg, grpc: grpchealth.NewServer(), probeNow: make(chan struct{}, 1)}
	s.status.reason = "no probe has finished yet"
	s.grpc.SetServingStatus("", healthpb.HealthCheckResponse_NOT_SERVING) // grpc-go starts as SERVING
	return s
}

func (s *state) current() status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *state) record(r Result) {
	good := r.Readiness.Passes(r.Strict)
	reason := render.Reason(r.Readiness)

	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.status
	next.stale, next.last = false, pagesOf(r.Outcome)
	needed := s.cfg.Failures
	if good {
		needed = s.cfg.Successes
	}
	if s.against++; good == next.ready || s.against >= needed {
		next.ready, next.reason, s.against = good, reason, 0
	} else {
		next.reason = fmt.Sprintf("%s (%d of %d results in a row)", reason, s.against, needed)
	}
	s.change(next, s.status.last == nil)
}

// expire marks the last result as too old to vouch for the host.
func (s *state) expire(age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.against = 0
	s.change(status{reason: fmt.Sprintf("stale: no probe has finished for %v", age), stale: true, last: s.status.last}, true)
}

func (s *state) change(next status, news bool) {
	if next.ready != s.status.ready || s.status.stale || news {
		if next.ready {
			s.grpc.SetServingStatus("", healthpb.HealthCheckResponse_SERVING)
			s.cfg.Log.Info("ready", slog.String("reason", next.reason))
		} else {
			s.grpc.SetServingStatus("", healthpb.HealthCheckResponse_NOT_SERVING)
			s.cfg.Log.Warn("not ready", slog.String("reason", next.reason))
		}
	}
	s.status = next
}
