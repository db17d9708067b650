package main_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
)

// A hostCase is a simulated host, and what tpuprobe must say of it. In each of
// its profiles, no rule but those in want may fail or warn.
type hostCase struct {
	accelerator string
	fault       string
	profiles    string // of R, P and C
	want        []finding
	args        []string
	mayWarn     string // a rule that is free to warn too
	absent      string // a pattern that no output may match
	waits       bool   // it runs into a deadline
}

// A finding is the result that a rule must have in some profiles.
type finding struct {
	profiles, rule string
	status         health.Status
	code           string
	subjects       []string // PCI addresses and pids
	names          []string // patterns for the facts in the summary and the evidence
	fix            []string // patterns for the fix
}

func fails(profiles, rule string, names ...string) finding {
	return finding{profiles: profiles, rule: rule, status: health.Fail, names: names}
}

func warns(profiles, rule string, names ...string) finding {
	return finding{profiles: profiles, rule: rule, status: health.Warn, names: names}
}

func passes(profiles, rule string, names ...string) finding {
	return finding{profiles: profiles, rule: rule, status: health.Pass, names: names}
}

func skips(profiles, rule string, names ...string) finding {
	return finding{profiles: profiles, rule: rule, status: health.Skip, names: names}
}

func (f finding) coded(code string) finding {
	f.code = code
	return f
}

// about sets all the subjects: the chips' addresses, and then the pids.
func (f finding) about(subjects ...string) finding {
	f.subjects = subjects
	return f
}

// checkData compares what a program would act on.
func (f finding) checkData(t *testing.T, got health.Result) {
	t.Helper()
	var subjects []string
	if got.Subjects != nil {
		subjects = slices.Clone(got.Subjects.Chips)
		for _, pid := range got.Subjects.PIDs {
			subjects = append(subjects, strconv.Itoa(pid))
		}
	}
	if f.code != "" && got.Code != f.code || f.subjects != nil && !slices.Equal(subjects, f.subjects) {
		t.Errorf("%s has the code %q about %v, want %q about %v", f.rule, got.Code, subjects, f.code, f.subjects)
	}
}

func (f finding) fixedBy(patterns ...string) finding {
	f.fix = patterns
	return f
}

func on(accelerator, fault, profiles string, want ...finding) hostCase {
	return hostCase{accelerator: accelerator, fault: fault, profiles: profiles, want: want}
}

func (c hostCase) with(args ...string) hostCase {
	c.args = slices.Concat(c.args, args)
	return c
}

func (c hostCase) without(pattern string) hostCase {
	c.absent = pattern
	return c
}

func (c hostCase) tolerating(rule string) hostCase {
	c.mayWarn = rule
	return c
}

func (c hostCase) waiting() hostCase {
	c.waits = true
	return c
}

// Deadlines that a loaded machine meets. A case that hangs takes the whole of its own.
const (
	patientTimeout = "60s"
	hangTimeout    = "5s"
)

func (c hostCase) timeout() string {
	if c.waits {
		return hangTimeout
	}
	return patientTimeout
}

// metricsPort stands in a pattern for the host's own port.
const metricsPort = "PORT"

func brokenHosts() []hostCase {
	const hours, minutes = ` ?h(ours)?\b`, ` ?m(in|inutes)?\b`
	eight := []string{`00:0b\.0`, `00:0c\.0`, `00:0d\.0`, `00:0e\.0`, `80:00\.0`, `80:01\.0`, `80:02\.0`, `80:03\.0`}
	groups := []string{`/dev/vfio/0`, `/dev/vfio/1`, `/dev/vfio/2`, `/dev/vfio/3`}
	unloadable := func(fault, code, cause string) hostCase {
		const path = `dist-packages/libtpu/libtpu\.so`
		return on("v6e-4", fault, "RPC", fails("P", "libtpu-loads", path, cause).coded(code), warns("C", "libtpu-loads", path, cause).coded(code))
	}
	badEnv := func(fault, code string, names ...string) hostCase {
		return on("v6e-16", fault, "RPC", fails("P", "tpu-env", names...).coded(code))
	}
	return []hostCase{
		on("v6e-4", "cpu-vm", "PC", fails("PC", "chips-present").coded("not-a-tpu-vm")).with("--metadata"),
		on("v6e-4", "no-tpu", "RPC", fails("RPC", "chips-present").coded("no-tpu")).without(`/dev/vfio/96|/dev/accel0`),
		on("v6e-4", "chip-missing", "RPC", fails("RPC", "chips-count", `\b3 chips|found 3`, `[^-:]\b4\b`).coded("chip-missing")),
		on("v6e-4", "chip-missing-no-type", "RPC", fails("RPC", "chips-count", `\b3 chips|found 3`).coded("chip-missing")),
		on("tpu7x-8", "chip-missing-function", "RPC", fails("RPC", "chips-count", `0000:c0:02`, `\.1\b|function 1`).coded("chip-function-missing").about("0000:c0:02")),
		on("v6e-8", "no-driver", "RPC", fails("RPC", "driver-bound", eight...).coded("image-lacks-driver").fixedBy(`v2-alpha-tpuv6e`), skips("RPC", "device-nodes")),
		on("v2-8", "no-driver-accel", "RPC", fails("RPC", "driver-bound", `00:04\.0`, `00:07\.0`).coded("image-lacks-driver").about("0000:00:04.0", "0000:00:05.0", "0000:00:06.0", "0000:00:07.0").fixedBy(`tpu-ubuntu2204-base`), skips("RPC", "device-nodes")),
		on("v5p-8", "nodes-not-passed", "RPC",
			fails("RPC", "device-nodes", append(groups, `/dev/vfio/vfio`)...).coded("nodes-not-passed").fixedBy(append(groups, `/dev/vfio/vfio`)...), skips("P", "device-access")),
		on("v4-8", "dead-chip", "RPC", fails("RPC", "chip-status", `accel2`, `DEAD`).coded("chip-dead").about("0000:00:06.0")),
		on("v6e-4", "dead-chip-config", "RPC", fails("RPC", "chip-status").coded("chip-not-responding").about("0000:00:05.0")),
		on("v6e-4", "pcie-errors", "RPC", warns("RPC", "pci-errors", `0000:00:04\.0`, `\b3\b`).coded("pcie-non-fatal").about("0000:00:04.0")),
		on("v6e-4", "pcie-errors-width", "RPC", warns("RPC", "pci-errors", `0000:00:04\.0`, `(\b|x)8\b`, `(\b|x)16\b`).coded("pcie-link-narrow").about("0000:00:04.0")),
		on("v5p-8", "ici-down", "RPC", fails("PC", "ici-links", `tray1\.chip3\.ici0\.int`, `\b10\b`).coded("ici-link-down")),
		on("v5p-8", "ici-down-transient", "RPC", warns("PC", "ici-links", `tray1\.chip3\.ici0\.int`, `\b4\b`).coded("ici-link-flaky")),
		on("v6e-4", "throttled", "RPC", warns("PC", "throttling", `\b3\b`).coded("chip-throttled").about("0000:00:06.0")),
		on("v6e-4", "agent-killed", "RPC", warns("PC", "control-agent", `vbar_control_ag`, `Killed process 1873`).coded("control-agent-killed")),
		on("v3-8", "fatal-log", "PC", warns("PC", "runtime-log", `E\d{4} .*Failed to get global TPU topology`, `/tmp/tpu_logs/tpu_driver\.`)),
		on("v3-8", "fatal-log-old", "PC"),
		on("v5e-4", "maintenance-due", "PC", warns("PC", "maintenance", `TERMINATE_ON_HOST_MAINTENANCE`).coded("maintenance-imminent")).with("--metadata"),
		on("v5e-4", "maintenance-due-preempted", "PC", warns("PC", "maintenance").coded("vm-preempted")).with("--metadata"),
		on("v5e-4", "maintenance-due", "PC", skips("PC", "maintenance")),
		on("v5p-8", "stray-holder", "RPC", fails("P", "devices-free", `4112`, `python3`, `bob`, `\b3`+hours).coded("chips-held").about(fourChipsAnd("4112")...), skips("P", "lockfile")),
		on("v5p-64", "evicted-tenant", "RP", fails("P", "devices-free", `7310`, `root`, `\b9`+hours, `3f9a1c07be52`).coded("chips-held").fixedBy(`docker stop 3f9a1c07be52$`)),
		on("v3-8", "orphans", "RPC", fails("P", "devices-free", `\b4 chips`).coded("chips-held").about(fourChipsAnd("5201", "5202", "5203", "5204")...),
			passes("P", "device-access"), warns("C", "metrics-endpoint", metricsPort).coded("endpoint-silent")).without(`\b16 (of|chips)`),
		on("v6e-4", "stale-holder", "RPC", fails("P", "devices-free", `6100`).coded("chips-held-stale"),
			warns("PC", "holder-stale").coded("holder-stopped").about(fourChipsAnd("6100")...)).without(`\bwait\b`),
		on("v6e-4", "stale-holder-zombie", "RPC", fails("P", "devices-free", `6100`).coded("chips-held-stale"),
			warns("PC", "holder-stale").coded("holder-zombie").about(fourChipsAnd("6100")...)),
		on("v6e-4", "root-only-nodes", "RPC", fails("P", "device-access", append(groups, `alice`)...).coded("node-denied").about(fourChipsAnd()...)),
		on("v4-8", "hidden-holder", "RP", fails("P", "devices-free").coded("chips-held-unseen").fixedBy(`sudo |as root`)),
		on("v6e-4", "hidden-holder-socket", "RP", fails("P", "devices-free", `bob`, metricsPort).coded("chips-held-unseen").fixedBy(`sudo |as root`)),
		on("v3-8", "foreign-lock", "RPC", fails("P", "lockfile", `/tmp/libtpu_lockfile`, `bob`).coded("lock-not-ours").fixedBy(`rm .*/tmp/libtpu_lockfile`)),
		on("v3-8", "lock-no-chip", "RPC",
			fails("P", "lockfile").coded("lock-held").about("3300").fixedBy(`kill 3300`), warns("C", "lockfile").coded("lock-held").about("3300").fixedBy(`kill 3300`)).without(`\brm\b`),
		on("v6e-4", "low-memlock", "RPC", fails("P", "memlock", `\b8 MiB`).coded("memlock-too-low").fixedBy(`LimitMEMLOCK`)),
		on("v6e-4", "low-memlock-capable", "RPC", warns("P", "memlock", `\b8 MiB`).coded("memlock-too-low").fixedBy(`LimitMEMLOCK`)),
		on("v5p-8", "logs-fill-disk", "RPC", fails("PC", "disk-space", `/tmp`, `\b1(\.0+)? MiB`).coded("disk-full").fixedBy(`TPU_LOG_DIR`)),
		on("v5p-8", "logs-fill-disk-inodes", "RPC", fails("PC", "disk-space", `/tmp`, `0\.5%|\b5 `).coded("inodes-used-up").fixedBy(`TPU_LOG_DIR`)),
		on("v4-8", "foreign-log-dir", "RPC", warns("P", "log-dir", `/tmp/tpu_logs`, `root`).coded("log-folder-denied")),
		on("v5e-4", "no-hugepages", "P", warns("P", "hugepages", `madvise`, `/sys/kernel/mm/transparent_hugepage/enabled`).coded("huge-pages-off")),
		on("v4-8", "no-hugepages", "P"),
		on("v6e-4", "cpu-jax", "RPC", fails("P", "libtpu-found").coded("libtpu-missing").fixedBy(`jax\[tpu\]==0\.10\.2`),
			warns("C", "libtpu-found").coded("libtpu-missing").fixedBy(`jax\[tpu\]==0\.10\.2`), skips("PC", "libtpu-loads")),
		unloadable("broken-libtpu", "libtpu-unloadable", `cannot read file data|too short|invalid ELF`),
		unloadable("broken-libtpu-aborts", "libtpu-unloadable", `SIGABRT|signal: abort`),
		unloadable("broken-libtpu-hangs", "libtpu-unloadable", timedOut).waiting(),
		unloadable("broken-libtpu-no-symbol", "libtpu-without-pjrt", `GetPjrtApi`),
		on("v4-8", "version-skew", "PC", warns("PC", "libtpu-compat", `torch[-_]xla`, `libtpu`, `0\.0\.17`, `0\.0\.7\.1`).coded("libtpu-version")),
		on("v4-8", "version-skew-jaxlib", "PC", fails("P", "libtpu-compat", `jax\b`, `jaxlib`, `0\.6\.2`, `0\.10\.2`).coded("jaxlib-version"), warns("C", "libtpu-compat", `jax\b`, `jaxlib`, `0\.6\.2`, `0\.10\.2`).coded("jaxlib-version")),
		on("v4-8", "bad-build", "PC", fails("P", "libtpu-compat", `0\.1\.dev20240911`).coded("libtpu-known-bad"), warns("C", "libtpu-compat", `0\.1\.dev20240911`).coded("libtpu-known-bad")),
		on("v4-8", "bad-build-one-slice", "PC", warns("PC", "libtpu-compat", `0\.1\.dev20240911`).coded("libtpu-known-bad")),
		on("v3-8", "tf-takes-chips", "P", warns("P", "framework-clash", `torch[-_]xla`, `tensorflow`).coded("tensorflow-takes-chips").fixedBy(`tensorflow-cpu`)),
		on("v6e-4", "two-libtpus", "P", warns("P", "framework-clash", `libtpu[ =]`, `libtpu[-_]nightly`, `libtpu\.so`).coded("libtpu-installed-twice")).tolerating("libtpu-compat"),
		on("v5e-8", "error-as-hostname", "RPC", fails("P", "tpu-env", `TPU_WORKER_HOSTNAMES`, `"WARNING: host lookup failed"`).coded("host-list-wrong")),
		badEnv("bad-env", "host-list-wrong", `TPU_WORKER_HOSTNAMES=w0\b`, `4 hosts|TPU_HOST_BOUNDS|TPU_TOPOLOGY|v6e-16`),
		badEnv("bad-env-worker-id", "worker-id-wrong", `TPU_WORKER_ID=4`, `TPU_WORKER_HOSTNAMES|4 hosts`),
		badEnv("bad-env-visible-chips", "visible-chips-wrong", `TPU_VISIBLE_CHIPS=4`, `0 to 3|4 chips`),
		badEnv("bad-env-host-bounds", "bounds-wrong", `TPU_HOST_BOUNDS=2,1,1`, `4x4|v6e-16`),
		badEnv("bad-env-jax-platforms", "tpu-switched-off", `JAX_PLATFORMS=cpu`, `(?i)\bjax\b`),
		badEnv("bad-env-pjrt-device", "tpu-switched-off", `PJRT_DEVICE=CPU`, `torch[-_]xla|PyTorch`),
		on("v6e-4", "slice-fault", "RC",
			warns("R", "slice-error", `SLICE_FAILURE_CHIP_DRIVER_ERROR`, `chip 2 on w3 stopped`).coded("slice-failed"),
			fails("C", "slice-error", `SLICE_FAILURE_CHIP_DRIVER_ERROR`, `chip 2 on w3 stopped`).coded("slice-failed")),
		on("v5p-8", "multislice-hang", "RC", warns("R", "job-hang", `HANG_DETECTED`).coded("job-hung"), fails("C", "job-hang", `HANG_DETECTED`).coded("job-hung")),
		on("v6e-4", "core-halt", "RC", fails("C", "core-error", `core 2\b`, `core stopped at pc 0x1f4`).coded("core-halted").about("4112")),
		on("v6e-4", "hbm-full", "RC", warns("C", "hbm-pressure", `device 1\b`, `\b99(\.\d+)?%`).coded("hbm-nearly-full").about("4112")),
		on("v5e-8", "one-core", "RC", warns("C", "cores-in-use", `1 of 8 cores in use`).coded("cores-idle")),
		on("v5e-8", "one-core", "RC", fails("RC", "cores-in-use", `1 of 8 cores in use`).coded("cores-idle")).with("--min-cores", "8"),
		on("v4-32", "waiting-for-peers", "RC", warns("C", "job-idle", `\b40`+minutes).coded("job-idle").about(fourChipsAnd("4112")...)),
	}
}

const timedOut = `(?i)time(d )?out|deadline|did not (answer|finish|return)`

func oddHealthyHosts() []hostCase {
	const four = `\b4 (\S+ )?chips`
	return []hostCase{
		on("tpu7x-8", "7x-eight-nodes", "RPC", passes("RPC", "chips-count", four)),
		on("tpu7x-8", "7x-eight-nodes", "RPC", passes("RPC", "chips-count", four)).with("--expect-chips", "4"),
		on("v6e-4", "vfio-only", "RPC", passes("RPC", "chips-present", four)),
		on("v6e-4", "foreign-vfio", "RPC", passes("RPC", "chips-count", four), passes("P", "devices-free")).without(`pid 900|dpdk`),
		on("v6e-8", "v6e-8-both-ways", "RPC", passes("RPC", "chips-count", `\b8 (\S+ )?chips`)),
		on("v6e-8", "v6e-8-both-ways-two-hosts", "RPC", passes("RPC", "chips-count", four)),
		on("v6e-8", "v6e-8-both-ways-no-list", "RPC", passes("RPC", "chips-count", four)),
		on("v4-32", "cores-not-chips", "RPC", passes("RPC", "chips-count", four), passes("P", "tpu-env")),
		on("v5e-1", "notebook-one-chip", "RPC", passes("RPC", "chips-count", `\b1 (\S+ )?chip\b`)),
		on("v5p-8", "left-lock", "RPC", passes("PC", "lockfile")),
		on("v4-8", "shared-host", "P", passes("P", "devices-free"), passes("P", "tpu-env")),
		on("v4-8", "shared-host-overlap", "P", fails("P", "devices-free", `4112`)),
		on("v6e-4", "busy-server", "RC", passes("C", "hbm-pressure"), passes("C", "lockfile")),
		on("v4-32", "slice-wide-ids", "RC", passes("C", "cores-in-use", `\b4 of 4\b`)),
		on("v3-8", "duty-per-chip", "RC", passes("C", "cores-in-use", `\b8 of 8\b`)),
		on("v6e-4", "compiling", "RC"),
		on("v6e-4", "compiling-idle", "RC"),
		on("v6e-8", "containers-only", "RPC", skips("PC", "libtpu-found", `framework`)),
		on("v6e-4", "harmless-packages", "PC", passes("P", "framework-clash"), passes("PC", "libtpu-compat", `0\.0\.42`)),
		on("v5e-1", "patch-release", "PC", passes("PC", "libtpu-compat")),
		on("v3-8", "metadata-404", "RPC", passes("RPC", "chips-count"), passes("PC", "maintenance")).with("--metadata").without(`(?i)html|Error 404`),
	}
}

func TestCases(t *testing.T) {
	t.Parallel()
	eachCase(t, slices.Concat(brokenHosts(), oddHealthyHosts()), runCase)
}

func TestCasesCoverTheRecordedOnes(t *testing.T) {
	dir := os.Getenv("RECORDED_CASES")
	if dir == "" {
		t.Skip("set RECORDED_CASES to the folder that has failures.md")
	}
	text, err := os.ReadFile(filepath.Join(dir, "failures.md"))
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `([^`]+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(text), -1)
	if len(rows) == 0 {
		t.Fatal("failures.md has no rows")
	}
	var faults []string
	for _, c := range slices.Concat(brokenHosts(), oddHealthyHosts()) {
		faults = append(faults, c.fault)
	}
	slices.Sort(faults)
	faults = slices.Compact(faults)
	for _, row := range rows {
		id, want := row[1], len(regexp.MustCompile(`\([a-z]\) `).FindAllString(row[2], -1))
		variants := slices.DeleteFunc(slices.Clone(faults), func(f string) bool { return !strings.HasPrefix(f+"-", id+"-") })
		if !slices.Contains(variants, id) || len(variants) < want {
			t.Errorf("%s has the cases %v; want one of that name, and one for each of its %d variants", id, variants, want)
		}
	}
}

// runCase probes the host in each profile, live and through a saved snapshot.
func runCase(t *testing.T, c hostCase) {
	host := start(t, c.accelerator, strings.Fields(c.fault)...)
	lockBefore, _ := os.Stat(host.Library.LockFile)
	probeArgs, ruleArgs := []string{"--timeout", c.timeout()}, c.args
	metadata := slices.Contains(c.args, "--metadata")
	if metadata {
		probeArgs, ruleArgs = append(probeArgs, "--metadata"), slices.DeleteFunc(slices.Clone(c.args), func(a string) bool { return a == "--metadata" })
	}

	var probes sync.WaitGroup
	var saved result
	probes.Go(func() {
		t.Run("snapshot", func(t *testing.T) {
			if saved = run(t, host, append([]string{"snapshot"}, probeArgs...)...); saved.code != 0 {
				t.Errorf("exit %d: %s", saved.code, saved.stderr)
			}
		})
	})
	live := make([]health.Report, len(c.profiles))
	for i, p := range c.profiles {
		probes.Go(func() {
			t.Run(profileName(p), func(t *testing.T) {
				report, code := check(t, host, slices.Concat([]string{"--profile", profileName(p)}, probeArgs, ruleArgs)...)
				c.judge(t, host, p, report, code)
				live[i] = report
			})
		})
	}
	probes.Wait()

	if n := host.MetadataRequests(); (n > 0) != metadata {
		t.Errorf("the metadata server got %d requests, with %v", n, probeArgs)
	}
	lockAfter, _ := os.Stat(host.Library.LockFile)
	if (lockBefore == nil) != (lockAfter == nil) || lockBefore != nil && !lockBefore.ModTime().Equal(lockAfter.ModTime()) {
		t.Errorf("the lock file went from %v to %v", lockBefore, lockAfter)
	}
	noLeftovers(t, host)
	if saved.stdout == "" {
		return
	}
	// The file is beside the root, where a command that runs as another user can read it.
	file := filepath.Join(filepath.Dir(host.Root), "snapshot.json")
	putFile(t, file, saved.stdout)
	for i, p := range c.profiles {
		if live[i].Results != nil {
			c.replay(t, host, live[i], slices.Concat([]string{"--profile", profileName(p), "--from", file}, ruleArgs))
		}
	}
}

func profileName(letter rune) string {
	return string([]health.Profile{health.Readiness, health.Preflight, health.Cron}[strings.IndexRune("RPC", letter)])
}

func (c hostCase) judge(t *testing.T, host *fakes.Host, profile rune, report health.Report, code int) {
	t.Helper()
	want := slices.DeleteFunc(slices.Clone(c.want), func(f finding) bool { return !strings.ContainsRune(f.profiles, profile) })
	verdict, wantCode := health.Pass, 0
	for _, r := range report.Results {
		text := strings.Join(append([]string{r.Summary}, r.Evidence...), "\n")
		if c.absent != "" && regexp.MustCompile(c.absent).MatchString(text+"\n"+r.Fix) {
			t.Errorf("%+v\nmatches %s", r, c.absent)
		}
		if r.Status != health.Pass && r.Status != health.Skip && (r.Fix == "" || r.Code == "" || r.Owner == "" || r.Action == "") {
			t.Errorf("%+v\nlacks a fix, a code, an owner or an action", r)
		}
		i := slices.IndexFunc(want, func(f finding) bool { return f.rule == r.Rule })
		if i < 0 {
			if r.Status == health.Warn && r.Rule == c.mayWarn {
				verdict = max(verdict, health.Warn)
			} else if r.Status == health.Fail || r.Status == health.Warn {
				t.Errorf("another rule tripped: %+v", r)
			}
			continue
		}
		f := want[i]
		want = slices.Delete(want, i, i+1)
		if r.Status != f.status {
			t.Errorf("%+v\nwant status %v", r, f.status)
		}
		if f.status == health.Fail || f.status == health.Warn {
			verdict = max(verdict, f.status)
		}
		f.checkData(t, r)
		_, port, _ := strings.Cut(host.MetricsAddr, ":")
		for _, pattern := range f.names {
			if !regexp.MustCompile(strings.ReplaceAll(pattern, metricsPort, port)).MatchString(text) {
				t.Errorf("%+v\ndoes not name %s", r, pattern)
			}
		}
		for _, pattern := range f.fix {
			if !regexp.MustCompile(pattern).MatchString(r.Fix) {
				t.Errorf("%+v\nhas a fix without %s", r, pattern)
			}
		}
	}
	for _, f := range want {
		t.Errorf("%s did not run", f.rule)
	}
	if verdict == health.Fail {
		wantCode = 1
	}
	if report.Status != verdict || code != wantCode {
		lead, _ := report.Lead()
		t.Errorf("verdict %v, exit %d; want %v, %d\nled by %+v", report.Status, code, verdict, wantCode, lead)
	}
}

// replay checks that a saved snapshot gives the live results, and that the table
// starts with the one that matters most.
func (c hostCase) replay(t *testing.T, host *fakes.Host, live health.Report, args []string) {
	t.Helper()
	replayed, code := check(t, host, args...)
	if (code == 1) != (live.Status == health.Fail) || code > 1 {
		t.Errorf("%s: the replay of the verdict %v exits %d", live.Profile, live.Status, code)
	}
	if diff := cmp.Diff(steady(live.Results), steady(replayed.Results)); diff != "" || replayed.Status != live.Status {
		t.Errorf("%s: live %v, replayed %v (-live +replayed):\n%s", live.Profile, live.Status, replayed.Status, diff)
	}
	i := slices.IndexFunc(live.Results, func(r health.Result) bool { return r.Status == live.Status })
	if live.Status == health.Pass || i < 0 {
		return
	}
	table := run(t, host, append([]string{"check"}, args...)...).stdout
	first := strings.Fields(table)
	if want := []string{strings.ToUpper(live.Status.String()), live.Results[i].Rule}; len(first) < 2 || !slices.Equal(first[:2], want) {
		t.Errorf("%s: the table does not start with %v:\n%s", live.Profile, want, table)
	}
}

var (
	secondsPattern = regexp.MustCompile(`\b(\d+m ?)?[\d.]+ ?(m?s|seconds)\b`)
	numberPattern  = regexp.MustCompile(`[\d.]+`)
)

// steady blanks what differs between two probes of one host: spans of seconds,
// and the free space of a real disk.
func steady(results []health.Result) []health.Result {
	results = slices.Clone(results)
	for i, r := range results {
		moving := secondsPattern
		if r.Rule == "disk-space" && r.Status == health.Pass {
			moving = numberPattern
		}
		results[i].Summary, results[i].Evidence = moving.ReplaceAllString(r.Summary, "N"), nil
		for _, e := range r.Evidence {
			results[i].Evidence = append(results[i].Evidence, moving.ReplaceAllString(e, "N"))
		}
	}
	return results
}
