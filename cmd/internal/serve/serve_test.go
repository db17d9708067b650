package serve

import (
	"context"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A prober runs the loop on synctest's clock. Each probe hangs until it is given a verdict.
type prober struct {
	*state
	verdicts chan Result
	log      strings.Builder
	started  int
}

const interval, timeout = 10 * time.Second, 5 * time.Second

func startProber(t *testing.T, successes, failures int) *prober {
	p := &prober{verdicts: make(chan Result)}
	p.state = newState(Config{
		Interval: interval, Timeout: timeout, Successes: successes, Failures: failures, Log: slog.New(slog.NewTextHandler(&p.log, nil)),
		Probe: func(context.Context) (o Result, err error) {
			p.started++
			select {
			case o = <-p.verdicts:
			case <-t.Context().Done():
			}
			return o, nil
		},
	})
	go func() { _ = p.probeLoop(t.Context()) }()
	return p
}

func (p *prober) give(s health.Status, strict bool) {
	report := health.Report{Status: s, Results: []health.Result{{Rule: "chips-count", Status: s, Summary: "3 chips"}}}
	p.verdicts <- Result{render.Outcome{Snapshot: &snapshot.Snapshot{}, Report: report, Strict: strict}, report}
	synctest.Wait()
}

func (p *prober) want(t *testing.T, request string, code int, text string) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	w := httptest.NewRecorder()
	p.handler().ServeHTTP(w, httptest.NewRequest(method, path, nil))
	if w.Code != code || !strings.Contains(w.Body.String(), text) {
		t.Errorf("%s: got %d %q, want %d %q", request, w.Code, w.Body, code, text)
	}
}

func (p *prober) wantReady(t *testing.T, ready bool, reason string) {
	t.Helper()
	code, gauge := 503, "\ntpuprobe_ready 0\n"
	if ready {
		code, gauge = 200, "\ntpuprobe_ready 1\n"
	}
	p.want(t, "GET /readyz", code, reason)
	p.want(t, "GET /metrics", 200, gauge)
	if reply, err := p.grpc.Check(t.Context(), &healthpb.HealthCheckRequest{}); err != nil || (reply.GetStatus() == healthpb.HealthCheckResponse_SERVING) != ready {
		t.Errorf("gRPC says %v, %v; want ready %t", reply, err, ready)
	}
}

func TestStateChangesAfterEnoughResultsInARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProber(t, 2, 3)
		p.wantReady(t, false, "no probe has finished yet")
		p.want(t, "GET /healthz", 200, "ok")
		p.want(t, "GET /snapshot", 503, "no probe has finished yet")
		for _, step := range []struct {
			verdict health.Status
			ready   bool
			reason  string
		}{
			{health.Pass, false, "1 of 2"}, {health.Fail, false, "3 chips"}, {health.Pass, false, "1 of 2"}, {health.Warn, true, "3 chips"},
			{health.Fail, true, "1 of 3"}, {health.Fail, true, "2 of 3"}, {health.Pass, true, "ok"},
			{health.Fail, true, "1 of 3"}, {health.Unknown, true, "2 of 3"}, {health.Fail, false, "not ready: chips-count: 3 chips\n"},
		} {
			p.give(step.verdict, false)
			p.wantReady(t, step.ready, step.reason)
			p.want(t, "GET /healthz", 200, "ok")
			p.want(t, "GET /report", 200, `"status":"`+step.verdict.String())
		}
		if log := p.log.String(); strings.Count(log, "msg=ready") != 1 || strings.Count(log, `msg="not ready"`) != 2 {
			t.Errorf("want the first state and two changes in the log:\n%s", log)
		}
	})
}

func TestStrictCountsAWarningAgainst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProber(t, 1, 1)
		p.give(health.Warn, true)
		p.wantReady(t, false, "3 chips")
	})
}

func TestAHungProberIsNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProber(t, 1, 3)
		p.give(health.Pass, false)
		time.Sleep(2*interval + timeout - time.Second)
		p.wantReady(t, true, "ok")
		time.Sleep(time.Hour)
		synctest.Wait()
		p.wantReady(t, false, "stale")
		for _, route := range []string{"/healthz", "/report", "/snapshot"} {
			p.want(t, "GET "+route, 503, "stale")
		}
		if p.started != 2 {
			t.Errorf("%d probes have started; none may join a hung one", p.started)
		}
		// What it brings at last was read an hour ago.
		p.give(health.Pass, false)
		p.wantReady(t, false, "stale")
		p.give(health.Pass, false)
		p.wantReady(t, true, "ok")
		p.want(t, "GET /healthz", 200, "ok")
	})
}

func TestRoutesOnlyRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProber(t, 1, 1)
		p.give(health.Pass, false)
		for _, route := range []string{"/readyz", "/healthz", "/report", "/snapshot", "/metrics", "/"} {
			p.want(t, "POST "+route, 405, "")
			p.want(t, "HEAD "+route, 200, "")
		}
		p.want(t, "GET /debug/pprof/", 404, "")
		if p.started != 1 {
			t.Errorf("requests started %d probes", p.started-1)
		}
	})
}
