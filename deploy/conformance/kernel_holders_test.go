package conformance

import (
	"strings"
	"testing"
	"time"
)

// The container sees its own processes alone, and the host's /tmp and /dev.
const inPIDNamespace = "unshare --pid --fork --mount-proc"

func (v vm) testHolders(t *testing.T) {
	held := statuses{"devices-free": "fail"}

	t.Run("the gate starts the job on a free host", func(t *testing.T) {
		free := statuses{"chips-present": "pass", "chips-count": "pass", "driver-bound": "pass", "device-nodes": "pass",
			"chip-status": "pass", "pci-errors": "pass", "control-agent": "pass", "devices-free": "pass",
			"device-access": "pass", "lockfile": "pass", "memlock": "pass"}
		v.agree(t, launch{want: free})
		v.agree(t, launch{under: asNobody, want: free})
		// This launch meets the lock file that the one before has left.
		contains(t, v.must(t, "job >/dev/null; tpuprobe check -- job"), "started")
	})

	t.Run("a running job", func(t *testing.T) {
		pid := v.hold(t, "job -k all")
		v.agree(t, launch{refusal: lockTaken, want: held}).names(t, "devices-free", pid)
		v.report(t, "tpuprobe check --profile cron").has(t, statuses{"lockfile": "pass"})
		v.report(t, "tpuprobe check --profile readiness").has(t, statuses{"chip-status": "pass"})
		// None of that has disturbed it.
		contains(t, v.must(t, "cat /proc/locks"), " "+pid+" ")
		if got := v.must(t, "cat /sys/bus/pci/drivers/vfio-pci/0000:*/enable"); got != "1\n1\n1\n1" {
			t.Errorf("the chips' enable files hold %q", got)
		}
	})

	// None of these has the lock, which would give it away.
	for _, holder := range []struct{ name, script string }{
		{"only the groups", "job -k group"},
		{"only the devices' descriptors", "job -k device"},
		{"only a mapping", "job -k mapping"},
		{"nodes of another name", "cp -a /dev/vfio /dev/chips; job -k group -n /dev/chips"},
		{"nodes under another root", "mkdir -p /jail/dev; cp -a /dev/vfio /jail/dev; job -k group -r /jail"},
	} {
		t.Run(holder.name, func(t *testing.T) {
			pid := v.hold(t, holder.script)
			v.agree(t, launch{refusal: busy, want: held}).names(t, "devices-free", pid)
		})
	}

	// An enabled chip is the only sign, and an idle TPU may show it too.
	t.Run("a holder that the caller cannot see warns", func(t *testing.T) {
		v.must(t, "rm -f /tmp/libtpu_lockfile")
		v.hold(t, "job -k chips")
		for _, under := range []string{asNobody, inPIDNamespace} {
			v.report(t, under+" "+preflight).has(t, statuses{"devices-free": "warn"})
		}
	})

	frozen := statuses{"devices-free": "fail", "holder-stale": "warn"}
	t.Run("frozen under cgroup v2", func(t *testing.T) {
		pid := v.hold(t, "job -k chips")
		v.must(t, "cd /sys/fs/cgroup; mkdir paused; echo "+pid+" >paused/cgroup.procs; echo 1 >paused/cgroup.freeze")
		v.until(t, "grep -q 'frozen 1' /sys/fs/cgroup/paused/cgroup.events")
		v.agree(t, launch{refusal: busy, want: frozen}).names(t, "holder-stale", pid)
	})

	t.Run("frozen under cgroup v1", func(t *testing.T) {
		// systemd has the usual place for v2, and the freezer is v1's alone.
		const group = "/run/freezer/paused"
		pid := v.hold(t, "job -k chips")
		v.change(t, "mount --mkdir -t cgroup -o freezer freezer /run/freezer; mkdir "+group+
			"; echo "+pid+" >"+group+"/cgroup.procs; echo FROZEN >"+group+"/freezer.state",
			"echo THAWED >"+group+"/freezer.state")
		v.until(t, "grep -q FROZEN "+group+"/freezer.state")
		v.agree(t, launch{refusal: busy, want: frozen}).names(t, "holder-stale", pid)
		// It outlives this, so it must not be taken for a job that is about to end.
		v.must(t, "kill -KILL "+pid)
		v.agree(t, launch{refusal: busy, want: frozen}).names(t, "holder-stale", pid)
	})

	t.Run("a killed job that is letting go", func(t *testing.T) {
		pid := v.hold(t, "job -k all")
		v.stallReset(t, "kill -KILL "+pid, v.Chips...)
		contains(t, v.run(t, "job").Stderr, busy)
		// The chip in its reset does not answer, so this run lasts until its deadline.
		r := v.report(t, preflight+" --timeout 10s")
		if got := r.result("devices-free"); r.run.Code != 1 || got.Status != "fail" {
			t.Errorf("exit %d: %+v", r.run.Code, got)
		}
		r.names(t, "devices-free", pid)
		// A reset is no fault of the chip's.
		if got := r.result("chip-status"); got.Status == "fail" {
			t.Errorf("%+v", got)
		}
	})

	t.Run("--wait outlasts a killed job", func(t *testing.T) {
		pid := v.hold(t, "job -k all")
		letGo := v.stallReset(t, "kill -KILL "+pid, v.Chips...)
		v.must(t, "("+preflight+" --timeout 10s --wait 4m -- job >/run/job.out 2>/run/job.err && echo 0 || echo $?) >/run/job.code &")
		v.until(t, "test -s /run/job.err") // it says what it waits for
		// The other chips follow one by one, each with a moment in which it may look free.
		letGo(time.Second)
		v.until(t, "test -s /run/job.code")
		if got := v.must(t, "cat /run/job.{out,code}"); got != "started\n0" {
			t.Errorf("the job printed and exited with %q:\n%s", got, v.must(t, "cat /run/job.err"))
		}
	})

	// A lock whose process the kernel does not name is taken for the sign of a hidden job.
	for _, lock := range []struct{ name, keep, under, rule string }{
		{"a lock", "lock", "", "lockfile"},
		{"a lock outside the pid namespace", "lock", inPIDNamespace, "devices-free"},
		{"an open-file-description lock", "ofd-lock", "", "devices-free"},
		{"an open-file-description lock outside the pid namespace", "ofd-lock", inPIDNamespace, "devices-free"},
	} {
		t.Run(lock.name, func(t *testing.T) {
			v.hold(t, "job -k "+lock.keep)
			r := v.agree(t, launch{under: lock.under, refusal: lockTaken, want: statuses{lock.rule: "fail"}})
			for _, result := range r.Results {
				if strings.Contains(result.Fix, "rm ") || strings.Contains(result.Fix, "kill -1") {
					t.Errorf("a harmful fix: %+v", result)
				}
			}
		})
	}

	t.Run("another user's lock file", func(t *testing.T) {
		v.must(t, "job")
		v.agree(t, launch{under: asNobody, refusal: "open the lock file", want: statuses{"lockfile": "fail"}})
	})
}
