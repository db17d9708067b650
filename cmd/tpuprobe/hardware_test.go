package main_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
)

// hardwareCases are faults that the kernel's records show, their healthy twins, and odd set-ups that work.
func hardwareCases() []hostCase {
	return []hostCase{
		on("v5e-8", "kaggle-cpu-image", "RP", fails("RP", "chips-present").coded("notebook-without-tpu").fixedBy(`Accelerator`)).without(`sudo|lspci|VM`),
		on("v6e-8", "wrong-accelerator-type", "R", fails("R", "chips-count").coded("accelerator-type-wrong").fixedBy(`=v6e-8$`)),
		on("v6e-4", "one-chip-unbound", "RP", fails("RP", "driver-bound").coded("chip-unbound").about("0000:00:05.0").fixedBy(`vfio-pci/bind$`)),
		on("v6e-4", "pcie-errors-root-port", "RPC", warns("RPC", "pci-errors", `0000:00:05\.0`, `\b1 fatal`, `0000:00:1c\.1`).coded("pcie-fatal").about("0000:00:05.0")),
		on("v6e-4", "pcie-errors-logged", "RPC", warns("PC", "pci-errors", `0000:00:05\.0`, `Uncorrectable \(Fatal\)`).coded("pcie-fatal").about("0000:00:05.0")),
		on("tpu7x-8", "root-ports", "RC", passes("RC", "pci-errors")),
		on("v6e-4", "group-not-viable", "RP", fails("RP", "driver-bound", `0000:00:12\.0`, `virtio-pci`).coded("iommu-group-not-viable").about("0000:00:07.0")),
		on("v6e-4", "group-shared", "R", passes("R", "driver-bound")),
		on("v6e-4", "stale-node", "RP", fails("RP", "device-nodes", `/dev/vfio/1 is device 1:3`, `243:1`).coded("nodes-broken").about("0000:00:05.0")),
		on("v4-8", "stale-node", "R", fails("R", "device-nodes", `/dev/accel1 is device 1:3`).coded("nodes-broken").about("0000:00:05.0")),
		on("v6e-4", "noiommu-nodes", "RP", passes("RP", "device-nodes")),
		on("v6e-4", "noiommu-nodes job", "P", fails("P", "devices-free", `4112`)),
		on("v6e-4", "agent-trapped", "PC", warns("PC", "control-agent", `invalid opcode`).coded("control-agent-crashed")).without(`and 1 more`),
		on("v6e-4", "other-crashes", "C", passes("C", "control-agent")),
		on("v6e-4", "agent-down-address", "PC", fails("P", "control-agent", `10\.130\.0\.7:8353`).coded("control-agent-gone"), warns("C", "control-agent")),
		on("v6e-4", "agent-down-socket", "P", fails("P", "control-agent", `vbar\.sock`).coded("control-agent-gone")),
		on("v6e-4", "agent-socket-missing", "P", fails("P", "control-agent", `vbar\.sock`).coded("control-agent-out-of-reach").fixedBy(`mount`)),
		on("v6e-4", "agent-address", "P", passes("P", "control-agent", `listens at 10\.130`)),
		on("v6e-4", "agent-socket", "P", passes("P", "control-agent", `listens at unix`)),
		on("v6e-4", "low-memlock-userns", "P", fails("P", "memlock", `user namespace`)),
		on("v6e-4", "user-namespace", "P", passes("P", "memlock")),
		on("v5p-8", "multislice-cancelled", "RC", warns("RC", "job-hang", `CANCELLED`)),
		on("tpu7x-8", "7x-visible-devices", "P", passes("P", "tpu-env")),
		on("tpu7x-16", "7x-two-containers", "P", passes("P", "tpu-env")),
		on("v6e-4", "pathways-client", "P", passes("P", "tpu-env")),
		on("v6e-4", "no-tpu pathways-client low-memlock", "RPC", fails("R", "chips-present"), skips("PC", "chips-present", `Pathways`)),
	}
}

func TestHardwareCases(t *testing.T) {
	t.Parallel()
	eachCase(t, hardwareCases(), runCase)
}

func TestAgentAddressForms(t *testing.T) {
	t.Parallel()
	down, up := start(t, "v6e-4", "agent-down-address"), start(t, "v6e-4", "agent-address")
	status := func(host *fakes.Host, address string) health.Status {
		cmd := patientCheck(host, 'C', "--libtpu-mode", "off")
		cmd.Env = append(cmd.Env, "VBAR_CONTROL_SERVICE_URL="+address)
		report, _ := checkWith(t, host, cmd)
		return resultOf(t, report, "control-agent").Status
	}
	for address, want := range map[string][2]health.Status{ // with the agent down, and up
		"localhost:8353":          {health.Warn, health.Pass},
		"[::1]:8353":              {health.Warn, health.Pass},
		"dns:///127.0.0.1:8353":   {health.Warn, health.Pass},
		"t1v-n-5eed0c1a-w-0:8353": {health.Warn, health.Pass},
		"localhost:8354":          {health.Warn, health.Warn},
		"unix:/run/none.sock":     {health.Warn, health.Warn},
		"10.130.0.70:8353":        {health.Pass, health.Pass},
		"node-3:8353":             {health.Pass, health.Pass},
	} {
		if got := [2]health.Status{status(down, address), status(up, address)}; got != want {
			t.Errorf("%s: got %v, want %v", address, got, want)
		}
	}
}

// withMetadata has cmd ask a server of the test's own.
func withMetadata(t *testing.T, cmd *exec.Cmd, serve http.HandlerFunc) {
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	cmd.Args, cmd.Env = append(cmd.Args, "--metadata"), append(cmd.Env, "GCE_METADATA_HOST="+server.Listener.Addr().String())
}

func TestOptionalSourcesThatErrBlockNothing(t *testing.T) {
	t.Parallel()
	host := start(t, "v4-8")
	must(t, os.Remove(host.Root+"/dev/kmsg"), os.Mkdir(host.Root+"/dev/kmsg", 0o755))
	cmd := patientCheck(host, 'P')
	withMetadata(t, cmd, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	report, code := checkWith(t, host, cmd)
	on("v4-8", "", "P", skips("P", "control-agent", `/dev/kmsg`), skips("P", "maintenance", `500`), passes("P", "chips-count"), passes("P", "tpu-env")).judge(t, host, 'P', report, code)
}

func TestRecordedSettingsPass(t *testing.T) {
	t.Parallel()
	if os.Getenv("RECORDED_CASES") == "" {
		t.Skip("set RECORDED_CASES to the folder that has hosts/index.tsv")
	}
	dir, tried := filepath.Join(os.Getenv("RECORDED_CASES"), "hosts"), 0
	for row := range strings.Lines(contentOf(t, filepath.Join(dir, "index.tsv"))) {
		fields := strings.Split(row, "\t")
		kind := filepath.Ext(fields[0])
		if kind != ".env" && kind != ".tpu-env" {
			continue
		}
		tried++
		t.Run(fields[0], func(t *testing.T) {
			if fields[2] != "preflight and cron pass" {
				t.Fatalf("the test does not know the verdict %q", fields[2])
			}
			host, text := start(t, fields[1]), contentOf(t, filepath.Join(dir, fields[0]))
			for _, profile := range "PC" {
				cmd := patientCheck(host, profile)
				cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "TPU_") })
				if kind == ".env" {
					cmd.Env = append(cmd.Env, strings.Split(strings.TrimSpace(text), "\n")...)
				} else {
					withMetadata(t, cmd, func(w http.ResponseWriter, r *http.Request) {
						if strings.HasSuffix(r.URL.Path, "/attributes/tpu-env") {
							_, _ = io.WriteString(w, text)
						} else {
							http.NotFound(w, r)
						}
					})
				}
				report, code := checkWith(t, host, cmd)
				on(fields[1], "", "PC", passes("PC", "chips-count"), passes("P", "tpu-env")).judge(t, host, profile, report, code)
			}
		})
	}
	if tried == 0 {
		t.Error("the index has no settings")
	}
}

func TestSnapshotSurvivesJQ(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("needs jq")
	}
	host := start(t, "v6e-4", "job")
	saved := run(t, host, "snapshot", "--timeout", patientTimeout).stdout
	for _, text := range []string{saved, contentOf(t, "testdata/schema1/snapshot.json")} {
		// From 1.7 on, jq keeps the digits of a number that it does not compute with.
		jq := exec.Command("jq", "(.. | numbers) += 0")
		jq.Stdin = strings.NewReader(text)
		rounded, err := jq.Output()
		must(t, err)
		replay := func(text string) result {
			file := filepath.Join(t.TempDir(), "snapshot.json")
			putFile(t, file, text)
			return run(t, host, "check", "--profile", "preflight", "-o", "json", "--from", file)
		}
		if got, want := replay(string(rounded)), replay(text); got != want || want.stderr != "" {
			t.Errorf("got %+v\nwant %+v", got, want)
		}
	}
}
