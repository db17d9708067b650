package main_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func recording(t *testing.T, name string) string {
	t.Helper()
	if os.Getenv("RECORDED_CASES") == "" {
		t.Skip("RECORDED_CASES is not set")
	}
	return filepath.Join(os.Getenv("RECORDED_CASES"), "recordings", name)
}

func TestTheSimulatedV6e8HasTheRecordedBus(t *testing.T) {
	t.Parallel()
	_, want, _ := strings.Cut(contentOf(t, recording(t, "v6e-8-pci.tsv")), "\n")
	s, err := snapshot.Decode([]byte(run(t, start(t, "v6e-8"), "snapshot", "--libtpu-mode", "off", "--timeout", patientTimeout).stdout))
	must(t, err)
	var got strings.Builder
	for _, c := range s.Chips() {
		f := c.Functions[0]
		if fmt.Fprintf(&got, "%s\t1ae0:006f\t%s\t%s\n", f.Address, f.Driver, f.Group); c.Generation != "v6e" || f.Node != "/dev/vfio/"+f.Group {
			t.Errorf("got %+v", c)
		}
	}
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}

func TestRecordedPagesOfTheDevicePlugin(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ accelerator, page, tensorCore, bandwidth string }{
		{"v6e-1", "v6e-1-device-plugin-busy.prom", `[{"device":0,"value":80.39742702907986}]`, `[{"device":0,"value":58.97031444973416}]`},
		{"tpu7x-16", "7x-device-plugin.prom", `[{"device":0,"value":0}]`, `[{"device":0,"value":42.5}]`},
	} {
		page := recording(t, tt.page)
		plugin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, page) }))
		defer plugin.Close()
		args := []string{"--libtpu-mode", "off", "--timeout", patientTimeout, "--device-plugin", plugin.Listener.Addr().String()}
		s, err := snapshot.Decode([]byte(run(t, start(t, tt.accelerator, "job"), append([]string{"snapshot"}, args...)...).stdout))
		must(t, err)
		use, _ := s.DevicePlugin.Get()
		points, _ := s.Metric(snapshot.MetricTensorCore).Get()
		tensorCore, err := json.Marshal(points)
		must(t, err)
		bandwidth, err := json.Marshal(use.HBMBandwidth)
		must(t, err)
		if string(tensorCore) != tt.tensorCore || string(bandwidth) != tt.bandwidth {
			t.Errorf("%s gives %s and %s, with the gap %v", tt.page, tensorCore, bandwidth, s.DevicePlugin.Gap())
		}
	}
}
