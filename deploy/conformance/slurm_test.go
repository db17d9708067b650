package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	inService = "idle|none"
	noBreaker = "DRAIN_PERCENT=100" // where tests share a cluster
	// noProbation ends a drain as soon as the hardware passes.
	noProbation = "thresholds: {well_for: 0s}\n"
)

// Each case has a node of its own, so all run side by side. TestNight has Slurm itself call the health check.
func TestSlurm(t *testing.T) {
	parallel(t)
	sandboxed(t, slurmTools, func() {
		syslog := startSyslog(t, "tpuprobe: ")
		separateNodes(t)
		c := cluster{real: []node{"node-a"}, simulated: numbered("sim", len(slurmCases))}
		c.start(t)
		t.Run("side by side", func(t *testing.T) {
			t.Run("jobs", func(t *testing.T) {
				t.Parallel()
				testJobs(t, c.real[0], syslog)
			})
			for i, tt := range slurmCases {
				t.Run(tt.name, func(t *testing.T) {
					t.Parallel()
					tt.test(t, c.simulated[i])
				})
			}
		})
	})
}

// is makes the node a new host with those faults.
func (n node) is(t *testing.T, accelerator string, faults ...string) host {
	t.Helper()
	h := startHost(t, accelerator, faults...)
	n.becomes(t, h, noBreaker)
	return h
}

var slurmCases = []struct {
	name string
	test func(*testing.T, node)
}{
	{"drains on a fault, says what ends that, and resumes after the probation", func(t *testing.T, n node) {
		h := n.is(t, "v4-8", "job")
		contains(t, n.checked(t), inService)
		revive := h.killChip(t)
		contains(t, n.checked(t), "drained|tpuprobe: chip-status: ", "; ends ", "draining "+string(n))
		revive()
		contains(t, n.checked(t), "drained|tpuprobe: chip-status: ", "; ends ")
		h.configure(t, noProbation)
		contains(t, n.checked(t), inService, "resuming "+string(n))
	}},
	{"a dead link stays drained until its rule passes", func(t *testing.T, n node) {
		// With no state folder, only the drain's reason remembers the rule.
		for _, state := range []string{t.TempDir(), ""} {
			checkedAs := func(faults ...string) string {
				h := startHost(t, "v5p-8", faults...)
				h.configure(t, noProbation)
				n.becomes(t, h, noBreaker, "TPUPROBE_STATE="+state)
				forgetSDKReading(t, state)
				return n.checked(t)
			}
			for _, fault := range []string{"ici-down", "sdk-error", "broken-libtpu", "containers-only", "no-sysfs"} {
				contains(t, checkedAs(fault), "drained|tpuprobe: ici-links: ")
			}
			contains(t, checkedAs(), inService)
		}
	}},
	{"a job's error drains nothing, and hides no fault", func(t *testing.T, n node) {
		h := n.is(t, "v5p-8", "multislice-hang")
		h.configure(t, noProbation)
		contains(t, n.checked(t), inService)
		contains(t, run(t, command(h.env, "tpuprobe", "check", "-o", "findings")).String(), "exit 1", "fail job ")
		restore := h.loseNode(t)
		contains(t, n.checked(t), "drained|tpuprobe: device-nodes: ")
		restore()
		contains(t, n.checked(t), inService)
	}},
	{"a node that was never meant to have a TPU stays in service", func(t *testing.T, n node) {
		n.is(t, "v6e-4", "cpu-vm")
		for range 4 { // the prolog looks first without the metadata, which must not add up to a fault that repeats
			succeed(t, n.script("prolog"))
		}
		contains(t, n.checked(t), inService)
		n.is(t, "v6e-4", "no-tpu")
		contains(t, n.checked(t), "drained|tpuprobe: chips-present: ")
	}},
	{"an agent that restarts drains nothing", func(t *testing.T, n node) {
		for _, fault := range []string{"agent-down", "agent-killed"} {
			n.is(t, "v6e-4", fault)
			contains(t, n.checked(t), inService)
			succeed(t, n.script("prolog"))
		}
	}},
	{"a fault that a reboot did not mend needs an acknowledgement", func(t *testing.T, n node) {
		h := n.is(t, "v4-8")
		h.configure(t, noProbation)
		for range 2 {
			h.reboot(t)
			contains(t, n.checked(t), inService)
			revive := h.killChip(t)
			contains(t, n.checked(t), "drained|tpuprobe: chip-status: ")
			revive()
		}
		contains(t, n.checked(t), "drained|tpuprobe: fault-repeats: ", "--acknowledge")
		succeed(t, command(h.env, "tpuprobe", "history", "--acknowledge"))
		contains(t, n.checked(t), inService)
	}},
	{"neither takes over nor ends an administrator's drain", func(t *testing.T, n node) {
		must(t, "scontrol", "update", "NodeName="+string(n), "State=DRAIN", "Reason=upgrading tpuprobe: back soon")
		n.is(t, "v4-8", "dead-chip")
		contains(t, n.checked(t), "already out of service (upgrading tpuprobe: back soon), and also: tpuprobe: chip-status: ")
		n.is(t, "v4-8")
		contains(t, n.checked(t), "drained|upgrading tpuprobe: back soon\n")
	}},
	{"without a verdict it says why, and changes nothing unless told to", func(t *testing.T, n node) {
		h, unreadable := startHost(t, "v6e-4"), n.is(t, "v6e-4", "no-sysfs")
		contains(t, n.checked(t), inService, "as it is: no verdict: chips-present: ")
		n.becomes(t, h, "TPUPROBE_EXPECT_CHIPS=four")
		contains(t, n.checked(t), inService, "as it is: no verdict: ", "four")
		n.becomes(t, unreadable, noBreaker, "DRAIN_ON_UNKNOWN=yes")
		contains(t, n.checked(t), "drained|tpuprobe: no verdict: chips-present: ")
		n.becomes(t, h)
		contains(t, n.checked(t), inService)
	}},
	{"both scripts keep the site's own skips", func(t *testing.T, n node) {
		h := startHost(t, "v4-8", "dead-chip")
		for _, site := range []struct{ variable, config string }{
			{"chip-status", ""}, {"", "skip: [chip-status]\n"}, {"", "levels: {chip-status: {cron: off}}\n"},
		} {
			h.configure(t, site.config)
			n.becomes(t, h, noBreaker, "TPUPROBE_SKIP="+site.variable)
			succeed(t, n.script("prolog"))
			contains(t, n.checked(t), inService)
		}
	}},
	{"both scripts take TPUPROBE_STRICT as the binary does", func(t *testing.T, n node) {
		h := startHost(t, "v6e-4", "pcie-errors")
		for value, want := range map[string]string{"0": inService, "1": "drained|tpuprobe: pci-errors: ", "TRUE": "drained|"} {
			n.becomes(t, h, noBreaker, "TPUPROBE_STRICT="+value)
			for _, script := range []string{"healthcheck", "prolog"} {
				run(t, n.script(script))
				contains(t, n.state(t)(), want)
				run(t, exec.Command("scontrol", "update", "NodeName="+string(n), "State=UNDRAIN"))
			}
		}
	}},
	{"the prolog knows what another service has seen", func(t *testing.T, n node) {
		h := startHost(t, "v5p-8", "ici-down")
		n.becomes(t, h, noBreaker, "TPUPROBE_STATE=")
		succeed(t, n.script("prolog")) // it loads no libtpu
		run(t, command(h.env, "tpuprobe", "check", "--state", h.state()))
		contains(t, run(t, n.script("prolog")).String(), "exit 1", "tpuprobe: ici-links: ")
	}},
	{"a fault that only the prolog met has its probation too", func(t *testing.T, n node) {
		h := n.is(t, "v4-8")
		revive := h.killChip(t)
		contains(t, run(t, n.script("prolog")).String(), "exit 1")
		revive()
		contains(t, n.checked(t), "drained|tpuprobe: chip-status: ")
		h.configure(t, noProbation)
		contains(t, n.checked(t), inService)
	}},
	{"with PROVE, chips that compute wrongly stay out", func(t *testing.T, n node) {
		state := t.TempDir()
		checkedAs := func(faults ...string) string {
			h := startHost(t, "v6e-4", faults...)
			h.configure(t, noProbation)
			n.becomes(t, h, noBreaker, "PROVE=yes", "TPUPROBE_STATE="+state)
			return n.checked(t)
		}
		contains(t, checkedAs("dead-chip"), "drained|tpuprobe: chip-status: ")
		contains(t, checkedAs("containers-only"), "drained|tpuprobe: proof: compute: ", "no libtpu")
		contains(t, checkedAs("wrong-bit"), "drained|tpuprobe: proof: compute: ")
		contains(t, checkedAs("wrong-bit"), "drained|", "wrong result", "; ends by --active or --acknowledge")
		contains(t, checkedAs(), "drained|", "has passed the test of its chips")
		contains(t, checkedAs(), inService, "and so does the test of its chips")
	}},
	{"a trial touches nothing, however its setting is spelt", func(t *testing.T, n node) {
		h := startHost(t, "v4-8")
		h.configure(t, noProbation)
		revive := h.killChip(t)
		for _, value := range []string{"yes", "1", "True", "yse"} {
			n.becomes(t, h, noBreaker, "DRY_RUN="+value)
			contains(t, run(t, n.script("prolog")).String(), "exit 0", "would have refused job 7: tpuprobe: chip-status: ")
			contains(t, n.checked(t), inService)
		}
		revive()
		contains(t, n.checked(t), "would have resumed "+string(n)+" (count 1)")
		h.killChip(t)
		contains(t, n.checked(t), inService, "would have drained "+string(n)+" (count 2)")
	}},
}

// forgetSDKReading stands for the minute after which libtpu's SDK may be read again.
func forgetSDKReading(t *testing.T, state string) {
	t.Helper()
	if state != "" {
		check(t, os.RemoveAll(state+"/sdk"))
	}
}

// testJobs has slurmd run the prolog before real jobs.
func testJobs(t *testing.T, n node, syslog func() string) {
	completes := func(t *testing.T) {
		t.Helper()
		_, state := submit(t, "true")
		await(t, state, "JobState=COMPLETED", "Restarts=0")
	}

	t.Run("slurmd's own limits and packages do not count", func(t *testing.T) {
		n.is(t, "v6e-4", "low-memlock", "cpu-jax")
		completes(t)
	})

	t.Run("a running job is no stray holder, and is not tested under", func(t *testing.T) {
		n.is(t, "v4-8")
		started := t.TempDir() + "/started"
		id, state := submit(t, fmt.Sprintf("touch %q; sleep infinity", started))
		await(t, func() string { return run(t, exec.Command("ls", started)).String() }, "exit 0")
		n.is(t, "v4-8", "stray-holder")
		completes(t)
		contains(t, n.checked(t), "|none")

		h := startHost(t, "v4-8")
		h.configure(t, noProbation)
		n.becomes(t, h, noBreaker, "PROVE=yes")
		revive := h.killChip(t)
		contains(t, n.checked(t), "draining|tpuprobe: chip-status: ")
		revive()
		contains(t, n.checked(t), "draining|tpuprobe: proof: ", "waits for the node's jobs")
		must(t, "scancel", id)
		await(t, state, "JobState=CANCELLED")
		await(t, n.state(t), "drained|")
		contains(t, n.checked(t), inService)
	})

	t.Run("a read that hangs lets the job start, and the log says why", func(t *testing.T) {
		n.becomes(t, startHost(t, "v6e-4", "stuck-sysfs"), "TPUPROBE_TIMEOUT=")
		completes(t)
		await(t, syslog, " unchecked: no verdict: chip", "timed out")
	})

	t.Run("a typo in the settings lets the job start, and is logged", func(t *testing.T) {
		write(t, "/etc/default/tpuprobe-"+string(n), "TPUPROBE_SKIP='disk-space\n")
		completes(t)
		await(t, syslog, " unchecked: /etc/slurm/prolog.d/50-tpuprobe broke off")
	})

	t.Run("a node with no TPU can opt out", func(t *testing.T) {
		write(t, "/etc/default/tpuprobe-"+string(n), "exit 0\n")
		succeed(t, n.script("prolog"))
		contains(t, n.checked(t), "|none")
	})

	t.Run("a holder that is no job's drains the node and requeues the job", func(t *testing.T) {
		n.becomes(t, startHost(t, "v6e-4", "stray-holder"), noBreaker, "PROLOG_WAIT=500ms")
		_, state := submit(t, "true")
		await(t, state, "JobState=PENDING", "Restarts=1")
		await(t, n.state(t), "drained|tpuprobe prolog: devices-free: ")
		contains(t, n.checked(t), "drained|tpuprobe prolog: devices-free: ")
	})
}

func TestSlurmBreaker(t *testing.T) {
	parallel(t)
	sandboxed(t, slurmTools, func() {
		c := cluster{real: []node{"node-a"}, simulated: numbered("sim", 11)}
		c.start(t)
		h := startHost(t, "v6e-4", "no-driver")
		// As Notepad saves it.
		write(t, "/etc/default/tpuprobe", "\ufeff"+strings.ReplaceAll(h.defaults(), "\n", "\r\n"))
		must(t, "scontrol", "update", "NodeName=sim0", "State=DRAIN", "Reason=not ours")
		held := func() int { return strings.Count(drainedNodes(t), " tpuprobe: driver-bound: ") }

		// A prolog gives up on its turn quickly, so on a busy machine it can take a second round.
		for held() < 2 && !t.Failed() {
			before, refused := held(), 0
			for _, r := range allAtOnce(t, "prolog", c.simulated[1:]) {
				refused += r.code
			}
			if now := held(); now > 2 || now == before || refused != now {
				t.Errorf("%d prologs refused their job, and these nodes are drained:\n%s", refused, drainedNodes(t))
			}
		}
		contains(t, c.real[0].checked(t), inService, "BREAKER: not draining node-a, as tpuprobe already holds 2 of 12 nodes")
		_, state := submit(t, "true")
		await(t, state, "JobState=COMPLETED", "Restarts=0")
		contains(t, must(t, "scontrol", "show", "reservation"), "No reservations")

		h.setDefaults(t, "DRAIN_PERCENT=25")
		contains(t, c.real[0].checked(t), "drained|tpuprobe: driver-bound: ")
	})
}
