package serve

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// served returns what a caller at an address gets of a route.
func served(t *testing.T, s *snapshot.Snapshot, route, caller string) []byte {
	t.Helper()
	server := newState(Config{})
	server.status.last = pagesOf(render.Outcome{Snapshot: s, Report: health.Check(s, health.Config{Profile: health.Preflight})})
	w, request := httptest.NewRecorder(), httptest.NewRequest("GET", route, nil)
	request.RemoteAddr = caller
	server.handler().ServeHTTP(w, request)
	if w.Code != 200 {
		t.Fatalf("%s: %d %s", route, w.Code, w.Body)
	}
	return w.Body.Bytes()
}

func probed(t *testing.T, worker string, faults ...string) *snapshot.Snapshot {
	t.Helper()
	host, err := fakes.Start("v6e-16", faults...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = host.Close() })
	env := append(host.Env(), "TPU_WORKER_HOSTNAMES=10.1.2.3,10.1.2.4,10.1.2.5,10.1.2.6", "TPU_WORKER_ID="+worker, "TPU_LOG_DIR=/mnt/merger/logs")
	s, err := probe.Run(t.Context(), snapshot.Everything(), probe.Options{
		Root: host.Root, Env: env, MetricsAddrs: []string{host.MetricsAddr}, NodeName: "pod-w-" + worker,
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestOtherHostsLearnNoUserPathOrPeer(t *testing.T) {
	s := probed(t, "0", "job", "venv")
	for route, secrets := range map[string][]string{"/snapshot": {"alice", "10.1.2.4", "merger", "/venv/"}, "/report": {"alice", "/venv/"}} {
		for caller, trusted := range map[string]bool{"127.0.0.1:9": true, "[::1]:9": true, "192.0.2.1:9": false, "[2001:db8::1]:9": false} {
			page := string(served(t, s, route, caller))
			for _, secret := range secrets {
				if strings.Contains(page, secret) != trusted {
					t.Errorf("%s shows %s to %s: %t", route, secret, caller, !trusted)
				}
			}
			if !strings.Contains(page, `"hostname":"pod-w-0"`) {
				t.Errorf("%s does not tell %s whose it is", route, caller)
			}
		}
	}
}

func TestASliceIsJudgedAlikeFromOtherHosts(t *testing.T) {
	for _, fault := range []string{"job", "venv", "dead-chip-config", "version-skew-libtpu", "core-halt"} {
		var near, far []health.SliceHost
		for _, worker := range []string{"0", "1", "2", "3"} {
			faults := []string{"job"}
			if worker == "2" && fault != "job" {
				faults = append(faults, fault)
			}
			own := probed(t, worker, faults...)
			remote, err := snapshot.Decode(served(t, own, "/snapshot", "192.0.2.1:9"))
			near, far = append(near, health.SliceHost{Snapshot: own}), append(far, health.SliceHost{Snapshot: remote, Err: err})
		}
		want, got := health.CheckSlice(near, health.Config{}), health.CheckSlice(far, health.Config{})
		for i, r := range got.Results {
			if r.Status != want.Results[i].Status || r.Code != want.Results[i].Code {
				t.Errorf("%s: got %+v, want %+v", fault, r, want.Results[i])
			}
		}
	}
}
