package main_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/fakes"
)

func startServe(t testing.TB, host *fakes.Host, args ...string) *daemon {
	t.Helper()
	d := startDaemon(t, command(host, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...))
	d.await(t, http.StatusOK, "ready")
	return d
}

func (d *daemon) await(t testing.TB, code int, reason string) {
	t.Helper()
	pollUntil(t, fmt.Sprint("/readyz to say ", code, " ", reason), func() bool {
		got, body := d.get(t, "/readyz")
		return got == code && strings.Contains(body, reason)
	})
}

func TestServeFollowsAChipThatDisappears(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "job")
	d := startServe(t, host, "--interval", "10ms")
	chip, away := host.Root+"/sys/bus/pci/devices/0000:00:05.0", host.Root+"/away"
	must(t, os.Rename(chip, away))
	d.await(t, http.StatusServiceUnavailable, "chips-count")
	if code, _ := d.get(t, "/healthz"); code != http.StatusOK {
		t.Errorf("a sick host makes the prober unhealthy: %d", code)
	}
	must(t, os.Rename(away, chip))
	d.await(t, http.StatusOK, "passed")
	if log := d.stop(t); !regexp.MustCompile(`(?s)msg=ready.*msg="not ready" reason="chips-count.*msg=ready.*msg=stopping`).MatchString(log) {
		t.Errorf("the log lacks a change:\n%s", log)
	}
}

func TestServeIsNotReadyBehindAStuckChip(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	d := startServe(t, host, "--interval", "10ms", "--timeout", hangTimeout)
	block(t, host, "/sys/bus/pci/devices/0000:00:05.0/vendor")
	d.await(t, http.StatusServiceUnavailable, "0000:00:05.0")
	d.stop(t)
}

func TestCallersAddNoLoadOnTheJob(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "job")
	d := startServe(t, host, "--interval", "1h")
	before := host.Requests()
	for range 20 {
		for route, want := range map[string]string{"/report": `"profile":"cron"`, "/snapshot": `"pid":4112`, "/metrics": `tpuprobe_duty_cycle_ratio{device="3"} 0.9`} {
			if code, body := d.get(t, route); code != http.StatusOK || !strings.Contains(body, want) {
				t.Fatalf("%s lacks %s: %d %s", route, want, code, body)
			}
		}
	}
	if host.Requests() != before || host.Connections() != 1 {
		t.Errorf("%d calls more, over %d connections", host.Requests()-before, host.Connections())
	}
	d.stop(t)
}

func TestSliceAsksServers(t *testing.T) {
	t.Parallel()
	var host *fakes.Host
	var last *daemon
	args := []string{"slice"}
	for worker := range 2 {
		host = start(t, "tpu7x-16")
		cmd := command(host, "serve", "--listen", "127.0.0.1:0")
		cmd.Env = append(cmd.Env, fmt.Sprint("TPU_WORKER_ID=", worker))
		last = startDaemon(t, cmd)
		last.await(t, http.StatusOK, "ready")
		args = append(args, "http://"+last.address)
	}
	if r := run(t, host, args...); r.code != 0 || !strings.Contains(r.stdout, "2 hosts: PASS") {
		t.Errorf("%+v", r)
	}
	light := startServe(t, host, "--profile", "readiness") // which loads no libtpu
	if r := run(t, host, "slice", "--skip", "worker-ids", "http://"+light.address); r.code != 2 || !strings.Contains(r.stdout, "UNKNOWN  sources-read") {
		t.Errorf("%+v", r)
	}
	must(t, last.cmd.Process.Signal(unix.SIGSTOP))
	if r := run(t, host, append(args, "--timeout", hangTimeout)...); r.code != 1 || !strings.Contains(r.stdout, "no answer from http://"+last.address) {
		t.Errorf("%+v", r)
	}
}

func (d *daemon) awaitPage(t *testing.T, route, text string) {
	t.Helper()
	pollUntil(t, route+" to have "+text, func() bool {
		_, body := d.get(t, route)
		return strings.Contains(body, text)
	})
}

func TestServeSeesWhatCronSees(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "config.yaml")
	putFile(t, config, "thresholds: {stall_after: 1ms}\n")
	for _, tt := range []struct {
		accelerator, fault, finding string
		args                        []string
		ready                       int
	}{
		{"v5p-8", "ici-down", "ici-link-down", nil, 503},
		{"v6e-4", "job-stalls", "job-stalled", nil, 200},
		{"v6e-4", "job-stalls", "job-stalled", []string{"--profile", "readiness"}, 200},
		{"v5e-4", "maintenance-due-preempted", "vm-preempted", []string{"--metadata"}, 200},
		{"v6e-4", "agent-down", "control-agent", nil, 200},
		{"v6e-4", "core-halt", "", nil, 200},
		{"v6e-4", "core-halt", "", []string{"--profile", "cron"}, 503},
	} {
		args := append([]string{"serve", "--listen", "127.0.0.1:0", "--interval", "20ms", "--timeout", patientTimeout, "--config", config}, tt.args...)
		d := startDaemon(t, command(start(t, tt.accelerator, tt.fault), args...))
		d.awaitPage(t, "/metrics", `code="`+tt.finding)
		if code, body := d.get(t, "/readyz"); code != tt.ready {
			t.Errorf("%s %v: /readyz is %d %s", tt.fault, tt.args, code, body)
		}
		d.stop(t)
	}
}

func TestServeReloadsItsConfig(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "dead-chip-config")
	config := host.Root + "/etc/tpuprobe/config.yaml"
	must(t, os.MkdirAll(filepath.Dir(config), 0o755))
	d := startDaemon(t, command(host, "serve", "--listen", "127.0.0.1:0", "--interval", "20ms", "--timeout", patientTimeout))
	d.await(t, http.StatusServiceUnavailable, "chip-status")
	putFile(t, config, "skip: [chip-status]\n")
	d.await(t, http.StatusOK, "passed")

	putFile(t, config, "skip: [chip-statsu]\n")
	must(t, d.cmd.Process.Signal(unix.SIGHUP))
	d.awaitPage(t, "/metrics", "\ntpuprobe_config_ok 0\n")
	d.awaitPage(t, "/report", "skipped on request")

	must(t, os.Remove(config))
	d.await(t, http.StatusServiceUnavailable, "chip-status")
	d.awaitPage(t, "/metrics", "\ntpuprobe_config_ok 1\n")
	if log := d.stop(t); !strings.Contains(log, "line 1: unknown rule") {
		t.Errorf("the log lacks the cause:\n%s", log)
	}
}

func TestASliceOfUnknownSize(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v6e-16"), t.TempDir()
	for worker, want := range []struct {
		code int
		text string
	}{{0, "size is not known"}, {0, "--metadata, or"}, {1, "no v6e slice has 3 hosts"}, {0, "Not checked: worker-ids"}} {
		cmd := command(host, "snapshot", "--node-name", fmt.Sprint("tpu-w-", worker))
		cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "TPU_") })
		putFile(t, fmt.Sprint(dir, "/", worker), finish(t, host, cmd).stdout)
		says(t, host, want.code, want.text, "slice", dir)
	}
}

// The resident memory after the first tenth of the requests and at the end shows whether it is flat.
func BenchmarkServe(b *testing.B) {
	for _, route := range []string{"readyz", "metrics", "snapshot"} {
		b.Run(route, func(b *testing.B) {
			d := startServe(b, start(b, "v6e-8", "job"), "--interval", "1s")
			resident := func() float64 {
				statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", d.cmd.Process.Pid))
				must(b, err)
				pages, _ := strconv.ParseFloat(strings.Fields(string(statm))[1], 64)
				return pages * float64(os.Getpagesize()) / (1 << 20)
			}
			client := http.Client{Transport: new(http.Transport)}
			defer client.CloseIdleConnections()
			var early float64
			b.ResetTimer()
			for i := range b.N {
				reply, err := client.Get("http://" + d.address + "/" + route)
				must(b, err)
				_, err = io.Copy(io.Discard, reply.Body)
				if must(b, err, reply.Body.Close()); reply.StatusCode != http.StatusOK {
					b.Fatal(reply.Status)
				} else if i == b.N/10 {
					early = resident()
				}
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
			b.ReportMetric(early, "MiB-early")
			b.ReportMetric(resident(), "MiB-late")
		})
	}
}
