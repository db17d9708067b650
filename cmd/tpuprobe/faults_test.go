package main_test

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func TestHealthyAccelerators(t *testing.T) {
	t.Parallel()
	for _, a := range fakes.Accelerators() {
		t.Run(a.Name, func(t *testing.T) {
			host := start(t, a.Name)
			judge := func(c hostCase) {
				for _, p := range c.profiles {
					report, code := check(t, host, "--profile", profileName(p), "--timeout", patientTimeout)
					c.judge(t, host, p, report, code)
				}
			}
			judge(on(a.Name, "", "RPC", passes("RPC", "chips-present"), passes("P", "devices-free"), passes("PC", "libtpu-loads")))
			if err := host.StartJob(); err != nil {
				t.Fatal(err)
			}
			judge(on(a.Name, "job", "RC", passes("RC", "slice-error"), passes("C", "metrics-endpoint"), passes("C", "hbm-pressure"), passes("C", "cores-in-use")))
		})
	}
}

// otherHosts are the faults of the rules that the recorded cases leave out.
func otherHosts() []hostCase {
	return []hostCase{
		on("v6e-4", "unknown-chip", "R", fails("R", "chips-present").coded("chip-unknown").about("0000:00:04.0", "0000:00:05.0", "0000:00:06.0", "0000:00:07.0")),
		on("v6e-4", "mixed-chips", "RPC", fails("RPC", "chips-count", `v6e`, `v5e`).coded("chips-mixed").about("0000:00:07.0")),
		on("v6e-4", "wrong-driver", "RP", fails("RP", "driver-bound", `0000:00:05\.0`, `pci-stub`).coded("chip-unbound").about("0000:00:05.0")),
		on("v6e-4", "no-iommu", "RP", fails("RP", "driver-bound", `IOMMU`).coded("image-lacks-driver")),
		on("v6e-4", "node-is-directory", "RP", fails("RP", "device-nodes", `/dev/vfio/1`, `directory|folder`).coded("nodes-broken").about("0000:00:05.0")),
		on("v6e-4", "pcie-errors-fatal", "R", warns("R", "pci-errors").coded("pcie-fatal").about("0000:00:04.0")),
		on("v6e-4", "agent-down", "RPC", fails("P", "control-agent", `8353`).coded("control-agent-gone"), warns("C", "control-agent")),
		on("v5e-4", "maintenance-due-upcoming", "C", warns("C", "maintenance", `PENDING|SCHEDULED`).coded("maintenance-announced")).with("--metadata"),
		on("v6e-4", "hidden-holder-lock", "RP", fails("P", "devices-free", `libtpu_lockfile`, `4112`)),
		on("v6e-4", "lost-library-path", "P", warns("P", "libtpu-found", `/opt/tpu/libtpu\.so`).coded("libtpu-path-wrong")),
		on("v6e-4", "version-skew-libtpu", "P", warns("P", "libtpu-compat", `0\.0\.17`, `0\.0\.11`).coded("libtpu-version").fixedBy(`jax\[tpu\]==0\.6\.2`)),
		on("v6e-4", "job low-memlock no-hugepages", "P", fails("P", "devices-free"), fails("P", "memlock"), warns("P", "hugepages")),

		on("v6e-4", "stall-ended", "C", warns("C", "stall-file", `gone on`).coded("stall-reported"), warns("C", "runtime-log")),

		on("v5p-8", "multi-slice", "RC", passes("RC", "job-hang")),
		on("v6e-4", "two-ports", "RC", passes("C", "cores-in-use", `\b4 of 4\b`), passes("C", "metrics-endpoint")),
		on("v4-8", "shared-host", "RC"),
		on("tpu7x-8", "7x-container", "RPC", passes("RPC", "device-nodes")),
		on("tpu7x-8", "7x-container job", "RC", passes("C", "cores-in-use", `\b4 of 4\b`)),
		on("v5e-1", "colab", "RPC"),
		on("v5e-8", "kaggle", "RPC"),
		on("v6e-4", "gke-pod", "RPC"),
		on("v6e-4", "venv", "P", passes("P", "libtpu-found", `/home/alice/venv`), passes("P", "libtpu-loads")),
		on("v5p-64", "", "P", passes("P", "maintenance"), passes("P", "tpu-env")).with("--metadata"),
	}
}

func libraryCases() []hostCase {
	unloadable := func(fault fakes.LibraryFault, cause string) hostCase {
		return on("v6e-4", string(fault), "P", fails("P", "libtpu-loads", `libtpu\.so`, cause).coded("libtpu-unloadable"))
	}
	loads := func(fault fakes.LibraryFault, more ...finding) hostCase {
		return on("v6e-4", string(fault), "P", append(more, passes("P", "libtpu-loads"))...)
	}
	// The SDK is optional, so a job will probably run without it.
	sdkFails := func(fault fakes.LibraryFault, cause string) hostCase {
		return on("v6e-4", string(fault), "PC", warns("PC", "libtpu-loads", cause).coded("libtpu-sdk-fails"), skips("PC", "ici-links"))
	}
	return []hostCase{
		on("v6e-4", "lib-missing", "P", fails("P", "libtpu-found", `libtpu`).coded("libtpu-missing")),
		unloadable(fakes.LibEmpty, `too short|empty`),
		unloadable(fakes.LibTruncated, `cannot read file data|too short|invalid ELF`),
		unloadable(fakes.LibWrongArch, `(?i)architecture|processor|machine`),
		on("v6e-4", string(fakes.LibNoPJRT), "P", fails("P", "libtpu-loads", `libtpu\.so`).coded("libtpu-without-pjrt")),
		unloadable(fakes.LibAbort, `SIGABRT|signal: abort`),
		unloadable(fakes.LibSegfault, `SIGSEGV|segmentation`),
		unloadable(fakes.LibExit, `exit`),
		unloadable(fakes.LibHang, timedOut).waiting(),
		loads(fakes.LibNoSDK, skips("P", "ici-links")),
		loads(fakes.LibOld, skips("P", "ici-links")),
		loads(fakes.LibNoisy, passes("P", "ici-links")),
		loads(fakes.LibNoTopology),
		loads(fakes.SDKError, skips("P", "ici-links", `cannot read ici_link_health`)),
		sdkFails(fakes.SDKCrash, `SIGSEGV`),
		sdkFails(fakes.SDKHang, timedOut).waiting(),
	}
}

func endpointCases() []hostCase {
	bad := func(fault string, names ...string) hostCase {
		return on("v6e-4", fault, "RC", warns("C", "metrics-endpoint", names...))
	}
	return []hostCase{
		bad("endpoint-refuses", metricsPort, `refuse`),
		bad("endpoint-hangs", metricsPort, timedOut).waiting(),
		bad("endpoint-stalls", metricsPort, timedOut).waiting(),
		bad("endpoint-trickles", metricsPort, timedOut).waiting(),
		bad("endpoint-not-grpc", metricsPort),
		bad("endpoint-garbles", metricsPort),
		bad("endpoint-errors", metricsPort, `the metric store is not available`),
		bad("endpoint-omits-device", `\b3 (of|devices)`),
		on("v6e-4", "endpoint-old", "RC", passes("C", "metrics-endpoint"), passes("C", "hbm-pressure"), skips("C", "core-error")),
		on("v6e-4", "sdk-only", "RC", passes("C", "hbm-pressure"), passes("C", "cores-in-use", `\b4 of 4\b`)),
	}
}

func TestOtherFaults(t *testing.T) {
	t.Parallel()
	eachCase(t, slices.Concat(otherHosts(), libraryCases(), endpointCases()), runCase)
}

// A script that reads JSON must get it from every command, whatever libtpu does.
func TestJSONSurvivesEveryLibraryAndEndpointFault(t *testing.T) {
	t.Parallel()
	eachCase(t, slices.Concat(libraryCases(), endpointCases()), func(t *testing.T, c hostCase) {
		host := start(t, c.accelerator, "job", c.fault)
		var commands sync.WaitGroup
		for _, name := range []string{"", "topology"} {
			commands.Go(func() {
				t.Run(cmp.Or(name, "view"), func(t *testing.T) {
					r := run(t, host, append(strings.Fields(name), "-o", "json", "--timeout", c.timeout())...)
					if r.code != 0 || !json.Valid([]byte(r.stdout)) || r.stderr != "" {
						t.Errorf("exit %d, stdout:\n%s\nstderr:\n%s", r.code, r.stdout, r.stderr)
					}
				})
			})
		}
		commands.Wait()
		noLeftovers(t, host)
	})
}

// unreadableHosts are those where a rule lacks its evidence.
func unreadableHosts() []hostCase {
	unknown := func(fault, rule, cause string) hostCase {
		return on("v6e-4", fault, "P", finding{rule: rule, names: []string{cause}})
	}
	return []hostCase{
		unknown("no-sysfs", "chips-present", `/sys`),
		unknown("stuck-sysfs", "chip-status", `0000:00:05\.0`).waiting(),
	}
}

func TestUnreadableEvidenceNeverPasses(t *testing.T) {
	t.Parallel()
	eachCase(t, unreadableHosts(), func(t *testing.T, c hostCase) {
		host := start(t, c.accelerator, c.fault)
		report, code := check(t, host, "--profile", "preflight", "--timeout", c.timeout())
		lead, _ := report.Lead()
		text := strings.Join(append(lead.Evidence, lead.Summary), "\n")
		if want := c.want[0]; code != 2 || report.Status != health.Unknown || lead.Rule != want.rule || lead.Fix == "" || !regexp.MustCompile(want.names[0]).MatchString(text) {
			t.Errorf("verdict %v, exit %d, led by %+v\nwant unknown, 2, and %s with a fix, naming %s", report.Status, code, lead, want.rule, want.names[0])
		}
		noLeftovers(t, host)
	})
}

func TestUsageSurvivesTheLossOfOneSource(t *testing.T) {
	t.Parallel()
	for fault, source := range map[string]snapshot.Source{
		"lib-missing": snapshot.SourceGRPC,
		"lib-old":     snapshot.SourceGRPC,
		"lib-abort":   snapshot.SourceGRPC,
		"sdk-crash":   snapshot.SourceGRPC,
		"two-ports":   snapshot.SourceGRPC,
		"sdk-only":    snapshot.SourceSDK,
	} {
		t.Run(fault, func(t *testing.T) {
			r := run(t, start(t, "v6e-4", "job", fault), "snapshot", "--timeout", patientTimeout)
			s, err := snapshot.Decode([]byte(r.stdout))
			if err != nil {
				t.Fatalf("%v\n%s", err, r.stderr)
			}
			for name, want := range map[string]float64{snapshot.MetricHBM: 18.75 * (1 << 30), snapshot.MetricDuty: 90} {
				metric := s.Metric(name)
				points, _ := metric.Get()
				if len(points) != 4 || metric.Origin().Source != source {
					t.Errorf("%s has %d points from %s (%v); want 4 from %s", name, len(points), metric.Origin().Source, metric.Gap(), source)
				}
				for i, p := range points {
					if p.Value == nil || *p.Value != want {
						t.Errorf("point %d of %s is %+v; want %v", i, name, p, want)
					}
				}
			}
		})
	}
}

func everyCase() []hostCase {
	return slices.Concat(
		holderCases(), resourceCases(), brokenHosts(), oddHealthyHosts(), otherHosts(), libraryCases(),
		endpointCases(), activeCases(), timeCases(), softwareCases(), importCases(), hardwareCases(),
		kernelLogCases(), socketCases(), peerCases(), unreadableHosts(),
	)
}

// The tables are proof only because the tests above hold the binary to them.
func TestCasesCoverEveryRuleAndFault(t *testing.T) {
	tripped := map[string]bool{"lasting-faults": true} // by TestAFaultThatAnotherProfileFoundLasts
	tried := map[string]bool{"writable-libtpu": true}
	for _, c := range everyCase() {
		for fault := range strings.FieldsSeq(c.fault) {
			tried[fault] = true
		}
		for _, f := range c.want {
			tripped[f.rule] = tripped[f.rule] || f.status == health.Fail || f.status == health.Warn
		}
	}
	for _, rule := range health.Rules() {
		if !tripped[rule.ID] {
			t.Errorf("no fault trips the rule %s", rule.ID)
		}
	}
	for _, f := range fakes.Faults() {
		if !tried[f.Name] {
			t.Errorf("no case has the fault %s", f.Name)
		}
	}
}

// eachCase lets the cases that wait for a deadline do so side by side, beyond
// the limit on parallel tests, while the others run one by one.
func eachCase(t *testing.T, cases []hostCase, test func(*testing.T, hostCase)) {
	var waiting sync.WaitGroup
	for _, c := range cases {
		name := strings.TrimSpace(strings.Join(append([]string{c.fault, "on", c.accelerator}, c.args...), " "))
		subtest := func() { t.Run(name, func(t *testing.T) { test(t, c) }) }
		if c.waits {
			waiting.Go(subtest)
		} else {
			subtest()
		}
	}
	waiting.Wait()
}
