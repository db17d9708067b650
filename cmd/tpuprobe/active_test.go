package main_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
)

const thirdChip = `0000:00:06\.0`

// activeCases are judged live only, since their results hold timings.
func activeCases() []hostCase {
	active := func(fault fakes.LibraryFault, want finding) hostCase {
		return on("v6e-4", string(fault), "P", want)
	}
	return []hostCase{
		active(fakes.WrongBit, fails("P", "compute", thirdChip, `element \[3,17\] is`)),
		active(fakes.WrongHBM, fails("P", "compute", thirdChip, `HBM byte \d+ is`)),
		active(fakes.SlowDevice, warns("P", "compute", thirdChip+` is slow`)),
		// On a loaded machine, another chip may be slow too, and lead.
		active(fakes.SlowHBM, warns("P", "compute", `is slow`, `Google's marks for v6e: compute 850 TFLOP/s`,
			thirdChip+`\): .*; compute [\d.]+ TFLOP/s, HBM 1?\d(\.\d+)? GB/s, to the chip [\d.]+ GB/s, from the chip [\d.]+ GB/s`)),
		on("v6e-1", string(fakes.WrongWhenHot), "P", fails("P", "compute", `wrong after repeated products`, `it passed \d+ rounds before`)),
		active(fakes.BadLink, fails("P", "compute", `^the link between chips 0000:00:04\.0 and `+thirdChip+` gives a wrong number`)),
		active(fakes.HangLink, fails("P", "compute", `^the link between chips 0000:00:04\.0 and `+thirdChip, timedOut)).waiting(),
		on("tpu7x-8", string(fakes.BadLink), "P", fails("P", "compute", `between chips 0000:00:\w+ and 0000:00:\w+ gives`)),
		active(fakes.FailAlloc, fails("P", "compute", thirdChip, `RESOURCE_EXHAUSTED`)),
		active(fakes.FailClient, fails("P", "compute", `control agent`, `Failed to connect to \[::\]:8353`)),
		active(fakes.HangCompile, fails("P", "compute", `compil`, timedOut)).without(`chip 0000`).waiting(),
		active(fakes.HangExecute, fails("P", "compute", thirdChip, timedOut)).waiting(),
		on("tpu7x-8", string(fakes.WrongBit), "P", fails("P", "compute", `^chip 0000:00:04 `)), // device 2 is on the second chip
	}
}

// activeArgs keeps the pattern small, as the fake's HBM is this machine's memory.
func activeArgs(more ...string) []string {
	return append([]string{"--profile", "preflight", "--active", "--active-hbm", "64KiB"}, more...)
}

// computed wants a pass of so many devices. On a loaded machine one of them may be slow.
func computed(t *testing.T, report health.Report, code, devices int) {
	t.Helper()
	r := resultOf(t, report, "compute")
	timed := regexp.MustCompile(`(?m)^device \d+ \(chip \S+\): product in [\d.]+ ms`).FindAllString(strings.Join(r.Evidence, "\n"), -1)
	if code != 0 || len(timed) != devices || r.Status != health.Pass && !strings.Contains(r.Summary, "is slow") {
		t.Errorf("exit %d, verdict %v, and %+v\nwant a pass, with the times of %d devices", code, report.Status, r, devices)
	}
}

// leftFree checks that the host is as tpuprobe found it, and that a job would start.
func leftFree(t *testing.T, host *fakes.Host) {
	t.Helper()
	if _, err := os.Stat(host.Library.LockFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the lock file stays, and would shut out other users: %v", err)
	}
	if err := newClaim(t, host).try(); err != nil {
		t.Errorf("a job is refused: %v", err)
	}
	noLeftovers(t, host)
}

func TestActiveFindsEveryFault(t *testing.T) {
	t.Parallel()
	eachCase(t, activeCases(), func(t *testing.T, c hostCase) {
		host := start(t, c.accelerator, c.fault)
		more := map[fakes.LibraryFault][]string{fakes.SlowHBM: {"--active-hbm", "16MiB"}, fakes.WrongWhenHot: {"--active-for", "24h"}}
		report, code := check(t, host, append(activeArgs("--timeout", c.timeout()), more[fakes.LibraryFault(c.fault)]...)...)
		c.judge(t, host, 'P', report, code)
		leftFree(t, host)
	})
}

// The fake refuses a client whose variables name other hosts, where libtpu would wait for them.
func TestActiveOpensThisHostAlone(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		accelerator, fault, variables string
		devices                       int
	}{
		{"v2-8", "", "", 8},
		{"v3-32", "", "", 8},
		{"v4-32", "cores-not-chips", "", 4},
		{"v5e-1", "colab", "", 1},
		{"v5e-8", "kaggle", "", 8},
		{"v5p-64", "", "CLOUD_TPU_TASK_ID=3 MEGASCALE_NUM_SLICES=2", 4},
		{"v5p-64", "", "TPU_TOPOLOGY_WRAP=true,true,true LIBTPU_INIT_ARGS=--deepsea_wrap=true,true,true", 4},
		{"v6e-16", "gke-pod", "", 4},
		{"v6e-8", "v6e-8-both-ways-two-hosts", "", 4},
		{"tpu7x-16", "", "", 8},
		{"tpu7x-8", "7x-container", "", 4},
		{"v4-8", "", "TPU_VISIBLE_CHIPS=2,3 TPU_CHIPS_PER_PROCESS_BOUNDS=1,2,1 TPU_PROCESS_BOUNDS=1,1,1", 2},
	} {
		t.Run(tt.accelerator+" "+tt.fault, func(t *testing.T) {
			host := start(t, tt.accelerator, strings.Fields(tt.fault)...)
			cmd := command(host, append([]string{"check", "-o", "json"}, activeArgs()...)...)
			cmd.Env = append(cmd.Env, strings.Fields(tt.variables)...)
			report, code := checkWith(t, host, cmd)
			computed(t, report, code, tt.devices)
			if clients := libraryCalls(t, host, "PJRT_Client_Create"); len(clients) != 1 || !slices.Contains(clients[0], "TPU_PROCESS_BOUNDS=1,1,1") {
				t.Errorf("want one client, for one host; got %v", clients)
			}
			leftFree(t, host)
		})
	}
}

func TestActiveCallsASizeRefusalAVersionMismatch(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	library := host.Library
	library.Fault = fakes.NewerPJRT
	must(t, library.Install(host.LibraryPath))
	report, code := check(t, host, activeArgs("--wait", "80s")...)
	if r := resultOf(t, report, "compute"); code != 2 || !strings.HasPrefix(r.Summary, "version mismatch") || strings.Contains(fmt.Sprint(r), "0000:") {
		t.Errorf("exit %d, %+v; want 2, and no chip blamed", code, r)
	}
	if clients := libraryCalls(t, host, "PJRT_Client_Create"); len(clients) != 1 {
		t.Errorf("%d clients, where waiting cannot help", len(clients))
	}
}

func TestActiveTriesAgainUnderWait(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	// No passive rule sees this holder, which is outside the simulated /proc.
	node, err := os.Open(host.Library.Nodes[1])
	must(t, err)
	must(t, syscall.Flock(int(node.Fd()), syscall.LOCK_EX))
	w := startWaiter(t, host, append([]string{"check"}, activeArgs("--wait", "80s", "--", "echo", "launched")...)...)
	w.says(t, `waiting up to \w+ for compute: .*busy`)
	must(t, node.Close())
	if r := w.end(); r.code != 0 || r.stdout != "launched\n" {
		t.Errorf("got %+v", r)
	}
	if reads := libraryCalls(t, host, "SDK_CreateClient"); len(reads) != 1 {
		t.Errorf("the SDK was read %d times; want only the first try to", len(reads))
	}
	leftFree(t, host)
}

func TestBurnIn(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		accelerator, fault, time, timeout string
		code                              int
		want                              string
	}{
		{"v6e-1", "", "1s", patientTimeout, 0, `PASS +compute +1 device computed the exact result.*; not tested: cables between hosts`},
		{"v6e-1", string(fakes.HangExecute), "24h", hangTimeout, 1, `chip 0000:00:04.0 fails: the library did not answer in time`},
	} {
		host := start(t, tt.accelerator, strings.Fields(tt.fault)...)
		r := run(t, host, "check", "--profile", "preflight", "--active-hbm", "0", "--active-for", tt.time, "--timeout", tt.timeout)
		if r.code != tt.code || !regexp.MustCompile(tt.want).MatchString(strings.Join(strings.Fields(r.stdout), " ")) ||
			!strings.HasPrefix(r.stderr, "tpuprobe: testing the chips: ") {
			t.Errorf("%s: got %+v", tt.fault, r)
		}
		leftFree(t, host)
	}
}

func TestActiveHBM(t *testing.T) {
	t.Parallel()
	withSize := func(size string) []string { return activeArgs("--active-hbm", size) }
	t.Run("is as large as asked", func(t *testing.T) {
		host := start(t, "v6e-1")
		for size, args := range map[string][]string{"16 MiB": {"--profile", "preflight", "--active"}, "20 MiB": withSize("20MiB")} {
			report, code := check(t, host, args...)
			expect(t, host, report, code, passes("P", "compute", size+" to HBM and back"))
		}
	})
	t.Run("can be left out", func(t *testing.T) {
		host := start(t, "v6e-1", string(fakes.WrongHBM))
		report, code := check(t, host, withSize("2MiB")...)
		expect(t, host, report, code, fails("P", "compute", `HBM byte 1048576 is`)) // the fake spoils the middle byte
		report, code = check(t, host, withSize("0")...)
		expect(t, host, report, code, passes("P", "compute", `HBM not tested`))
	})
	t.Run("of a wrong size is no fault of the chip", func(t *testing.T) {
		host := start(t, "v6e-1")
		for size, want := range map[string]string{"1TiB": "a device has only 33554432000", "1G": "ambiguous", "-1": "not a size", "lots": "not a size"} {
			r := run(t, host, append([]string{"check"}, withSize(size)...)...)
			if r.code != 2 || r.stdout != "" || !strings.Contains(r.stderr, "--active-hbm") || !strings.Contains(r.stderr, want) {
				t.Errorf("%s: got %+v; want exit 2 and %q", size, r, want)
			}
		}
		leftFree(t, host)
	})
}

func TestTopologyActive(t *testing.T) {
	t.Parallel()
	type topology struct {
		Source  string
		Devices []struct {
			Coords     []int
			Kind, Chip string
			HBM        int64 `json:"hbm_bytes"`
		}
	}
	ask := func(t *testing.T, host *fakes.Host, args ...string) (got topology, r result) {
		r = run(t, host, append([]string{"topology", "-o", "json", "--active-hbm", "0"}, args...)...)
		if err := json.Unmarshal([]byte(r.stdout), &got); err != nil {
			t.Fatalf("%v: %+v", err, r)
		}
		return got, r
	}
	for _, accelerator := range []string{"v6e-4", "v6e-16"} {
		t.Run(accelerator, func(t *testing.T) {
			host := start(t, accelerator)
			if got, _ := ask(t, host); got.Source != "described" {
				t.Errorf("without --active the topology is %s", got.Source)
			}
			got, r := ask(t, host, "--active")
			const want = "{measured [{[0 0 0] TPU v6 lite 0000:00:04.0 33554432000} {[1 0 0] TPU v6 lite 0000:00:05.0 33554432000} " +
				"{[0 1 0] TPU v6 lite 0000:00:06.0 33554432000} {[1 1 0] TPU v6 lite 0000:00:07.0 33554432000}]}"
			if fmt.Sprint(got) != want || r.code != 0 {
				t.Errorf("exit %d, %v\nwant %s", r.code, got, want)
			}
			if table := run(t, host, "topology", "--active").stdout; !strings.Contains(table, "measured") || !strings.Contains(table, "31.25 GiB") {
				t.Errorf("the table lacks the source or the HBM:\n%s", table)
			}
			leftFree(t, host)
		})
	}
	for fault, want := range map[fakes.LibraryFault]struct{ source, cause string }{
		fakes.WrongBit:   {"measured", "0000:00:06.0"},
		fakes.FailClient: {"described", "8353"},
	} {
		t.Run(string(fault), func(t *testing.T) {
			got, r := ask(t, start(t, "v6e-4", string(fault)), "--active")
			if r.code != 1 || got.Source != want.source || !strings.Contains(r.stderr, want.cause) {
				t.Errorf("exit %d, %s, %q; want 1 and %+v", r.code, got.Source, r.stderr, want)
			}
		})
	}
}

func TestActiveCountsWhatLibtpuOpens(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	library := host.Library
	library.Chips, library.Nodes = 2, library.Nodes[:2]
	must(t, library.Install(host.LibraryPath))
	report, code := check(t, host, activeArgs()...)
	expect(t, host, report, code, fails("P", "chips-count", `\b2 devices`, `\b4\b`))
}

func TestActiveOpensNothingUnderAHolder(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ accelerator, fault, sign string }{
		{"v6e-4", "job", "4112"},
		{"v3-8", "orphans", "5201"},
		{"v6e-4", "stale-holder-zombie", "6100"},
		{"v4-8", "shared-host", "4112"},
		{"v3-8", "lock-no-chip", "3300"},
		{"v4-8", "hidden-holder", "is_device_owned"},
		{"v6e-4", "hidden-holder-socket", "bob"},
		{"v6e-4", "hidden-holder-lock", "4112"},
	} {
		t.Run(tt.fault, func(t *testing.T) {
			host := start(t, tt.accelerator, tt.fault)
			opened := watchOpens(t, host.Library.Nodes...)
			for _, args := range [][]string{
				append([]string{"check"}, activeArgs()...),
				append([]string{"check"}, activeArgs("--skip", "devices-free,lockfile", "--", "echo", "launched")...),
				{"topology", "--active"},
			} {
				if r := run(t, host, args...); r.code == 0 || !strings.Contains(r.stdout+r.stderr, tt.sign) || strings.Contains(r.stdout, "launched") {
					t.Errorf("%v: got %+v; want a refusal that names %s", args, r, tt.sign)
				}
			}
			if clients := libraryCalls(t, host, "PJRT_Client_Create"); len(clients) > 0 || opened() {
				t.Errorf("a client was created (%v), or a node opened", clients)
			}
		})
	}
}

func TestActiveRunsThePassiveRulesFirst(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "bad-env-jax-platforms")
	report, code := check(t, host, activeArgs()...)
	expect(t, host, report, code, fails("P", "tpu-env"), skips("P", "compute", `tpu-env`))
	if clients := libraryCalls(t, host, "PJRT_Client_Create"); len(clients) > 0 {
		t.Errorf("a client was created: %v", clients)
	}
}

func TestActiveShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	args := append([]string{"check"}, activeArgs()...)
	w := openWindow(t, command(host, args...))
	for _, step := range []string{"client", "device 1 of 4: compile", "device 1 of 4: execute", "device 4 of 4: hbm", "link", "all-reduce", "device 4 of 4: speed", "close"} {
		w.await("\r\x1b[Ktesting the chips: " + step)
	}
	if rest := w.await("v6e-4: "); !strings.HasPrefix(rest, "\r\x1b[K") {
		t.Errorf("the last step is not erased before the report: %q", rest)
	}
	must(t, w.cmd.Wait())
	if r := run(t, host, args...); r.stderr != "" {
		t.Errorf("a pipe gets progress: %q", r.stderr)
	}
}

func TestActiveLetsGoWhenInterrupted(t *testing.T) {
	t.Parallel()
	// hanging returns once the chips are open, and a job is refused.
	hanging := func(t *testing.T) (*fakes.Host, *window) {
		host := start(t, "v6e-4", string(fakes.HangExecute))
		w := openWindow(t, command(host, append([]string{"check"}, activeArgs("--", "true")...)...))
		w.await("device 3 of 4: execute")
		job := newClaim(t, host)
		if err := job.take(); err == nil || !strings.Contains(err.Error(), "the lock is taken") {
			t.Errorf("during the test of the chips, a job gets %v", err)
		}
		for _, f := range append(job.nodes, job.lock) {
			f.Close()
		}
		return host, w
	}
	for name, tt := range map[string]struct {
		interrupt func(*window) error
		code      int
	}{
		"Ctrl-C":  {func(w *window) error { w.press("\x03"); return nil }, 130},
		"SIGTERM": {func(w *window) error { return w.cmd.Process.Signal(syscall.SIGTERM) }, 143},
		"SIGHUP":  {func(w *window) error { return w.cmd.Process.Signal(syscall.SIGHUP) }, 129},
	} {
		t.Run(name, func(t *testing.T) {
			host, w := hanging(t)
			must(t, tt.interrupt(w))
			if err := w.cmd.Wait(); w.cmd.ProcessState.ExitCode() != tt.code {
				t.Errorf("got %v; want exit %d", err, tt.code)
			}
			leftFree(t, host)
		})
	}
	t.Run("kill -9", func(t *testing.T) {
		host, w := hanging(t)
		must(t, w.cmd.Process.Kill())
		pollUntil(t, "the child to end", func() bool { return len(leftovers(host)) == 0 })
		job := newClaim(t, host)
		pollUntil(t, "the chips and the lock", func() bool { return job.try() == nil })
	})
}

// The job is a second test of the chips, whose libtpu takes the lock and every node.
func TestActiveHandsTheChipsToTheJob(t *testing.T) {
	t.Parallel()
	args := append([]string{"check"}, activeArgs("--", binary, "topology", "--active", "--active-hbm", "0")...)
	host := start(t, "v6e-4")
	r := run(t, host, args...)
	if clients := libraryCalls(t, host, "PJRT_Client_Create"); r.code != 0 || !strings.Contains(r.stdout, "measured") || len(clients) != 2 {
		t.Errorf("got %+v, with the clients %v", r, clients)
	}
	if r := run(t, start(t, "v6e-4", string(fakes.WrongBit)), args...); r.code != 1 || r.stdout != "" || !strings.Contains(r.stderr, "compute") {
		t.Errorf("after a wrong result, got %+v; want exit 1 and no job", r)
	}
}

func TestActiveIsRefusedWhereItCannotRun(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	for want, cmd := range map[string]*exec.Cmd{
		"only with --profile preflight": command(host, "check", "--profile", "cron", "--active"),
		"--libtpu-mode is off":          command(host, append([]string{"check"}, activeArgs("--libtpu-mode", "off")...)...),
		"--from replays":                command(host, "topology", "--active", "--from", os.DevNull),
	} {
		if r := finish(t, host, cmd); r.code != 2 || !strings.Contains(r.stderr, want) {
			t.Errorf("%v: got %+v; want exit 2 and %q", cmd.Args, r, want)
		}
	}
}
