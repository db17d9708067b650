package conformance

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/deploy/conformance/guest"
)

// chip returns the sysfs folder of the guest's chip at an address.
const (
	secondChip    = "0000:02:00.0"
	secondChipDir = "/sys/bus/pci/devices/" + secondChip
	thirdChip     = "0000:03:00.0"
)

func (v vm) testHardware(t *testing.T) {
	v.must(t, "rm -f /tmp/libtpu_lockfile")
	node := "/dev/vfio/" + v.must(t, "basename $(readlink "+secondChipDir+"/iommu_group)")

	t.Run("an idle chip sleeps on in D3hot", func(t *testing.T) {
		v.until(t, "grep -q D3hot "+secondChipDir+"/power_state")
		timeAwake := "cat " + secondChipDir + "/power/runtime_active_time"
		before := v.must(t, timeAwake)
		v.report(t, preflight).has(t, statuses{"chip-status": "pass", "pci-errors": "pass"})
		if after := v.must(t, timeAwake); after != before {
			t.Errorf("its time awake went from %s to %s ms", before, after)
		}
		v.must(t, "job")
		if v.must(t, timeAwake) == before {
			t.Error("the job did not wake it, so the time proves nothing")
		}
	})

	t.Run("a narrow link", func(t *testing.T) {
		v.Chips[1].SetLanes(4)
		defer v.Chips[1].SetLanes(16)
		v.agree(t, launch{want: statuses{"pci-errors": "warn"}}).names(t, "pci-errors", secondChip)
	})

	// No job is tried: the kernel would wait a minute for the chip.
	t.Run("a chip that reads as all ones", func(t *testing.T) {
		v.Chips[1].SetGone(true)
		defer v.Chips[1].SetGone(false)
		r := v.report(t, preflight)
		r.has(t, statuses{"chip-status": "fail"})
		r.names(t, "chip-status", secondChip)
	})

	t.Run("a reset does not delay the exit", func(t *testing.T) {
		const deadline, slack = 5 * time.Second, 15 * time.Second
		letGo := v.stallReset(t, "(echo 1 >"+secondChipDir+"/reset; touch /run/reset-done) &", v.Chips[1])
		var waits sync.WaitGroup
		for _, profile := range []string{"readiness", "preflight"} {
			waits.Go(func() {
				// A pipe, as callers wait for its end as well as for the process.
				r := v.report(t, "piped() { \"$@\" 2>&1 | cat; }; piped tpuprobe check --profile "+profile+" --timeout "+deadline.String())
				if got := r.result("chip-status"); r.run.Took > deadline+slack || r.run.Code != 2 || got.Status != "unknown" {
					t.Errorf("%s: exit %d after %v: %+v", profile, r.run.Code, r.run.Took, got)
				}
			})
		}
		waits.Wait()
		if job := v.run(t, "job"); job.Code != 1 {
			t.Errorf("the job: %v", job)
		}
		if v.run(t, "test -e /run/reset-done").Code == 0 {
			t.Error("the reset ended before those did")
		}
		letGo(0)
		v.until(t, "test -e /run/reset-done")
		v.agree(t, launch{})
	})

	t.Run("a device cgroup of v1", func(t *testing.T) {
		const group = "/run/devices/denied"
		v.must(t, "mount --mkdir -t cgroup -o devices devices /run/devices; mkdir "+group+"; stat -c 'c %Hr:%Lr rwm' "+node+" >"+group+"/devices.deny")
		const inGroup = `sh -c 'echo $$ >` + group + `/cgroup.procs && exec "$@"' sh`
		v.agree(t, launch{under: inGroup, refusal: notPermitted, want: statuses{"device-access": "fail"}}).names(t, "device-access", node)
	})

	t.Run("a node's mode", func(t *testing.T) {
		v.change(t, "rm -f /tmp/libtpu_lockfile; chmod 600 "+node, "chmod 666 "+node+"; rm /tmp/libtpu_lockfile")
		v.agree(t, launch{under: asNobody, refusal: "Permission denied", want: statuses{"device-access": "fail"}}).names(t, "device-access", node)
	})

	t.Run("a stale device number", func(t *testing.T) {
		v.change(t, "mv "+node+" /dev/aside; mknod -m 666 "+node+" c $(stat -c %Hr /dev/aside) 99", "mv /dev/aside "+node)
		v.agree(t, launch{refusal: "No such device or address", want: statuses{"device-nodes": "fail"}}).names(t, "device-nodes", node)
	})

	t.Run("a group that is not viable", func(t *testing.T) {
		const driver = "/sys/bus/pci/drivers/virtio-pci"
		v.change(t, "echo "+guest.Neighbour+" >"+driver+"/bind", "echo "+guest.Neighbour+" >"+driver+"/unbind")
		v.agree(t, launch{refusal: "not viable", want: statuses{"driver-bound": "fail"}}).names(t, "driver-bound", guest.Neighbour)
	})

	t.Run("CAP_IPC_LOCK", func(t *testing.T) {
		const limited = "prlimit --memlock=8388608"
		v.agree(t, launch{under: limited, want: statuses{"memlock": "warn"}})
		for _, under := range []string{"unshare --map-root-user", "setpriv --bounding-set -ipc_lock"} {
			v.agree(t, launch{under: limited + " " + under, refusal: "pin memory", want: statuses{"memlock": "fail"}})
		}
	})

	// These come last, as the kernel's log keeps them. It also keeps the pinning that was just refused.
	t.Run("an abort of the agent leaves no trace", func(t *testing.T) {
		v.run(t, "agent abort")
		v.report(t, preflight).has(t, statuses{"control-agent": "pass", "page-pinning": "warn"})
	})
	for _, crash := range []string{"opcode", "gp", "segv"} {
		t.Run("a crash of the agent: "+crash, func(t *testing.T) {
			pid := strings.TrimSpace(v.run(t, "agent "+crash).Stdout)
			v.report(t, preflight).names(t, "control-agent", pid)
		})
	}
	t.Run("the job starts after those crashes", func(t *testing.T) {
		v.agree(t, launch{want: statuses{"control-agent": "warn", "page-pinning": "warn"}})
	})
}

func TestKernelPCIeErrors(t *testing.T) {
	parallel(t)
	v := boot(t, guest.Options{AER: true})
	v.agree(t, launch{want: statuses{"pci-errors": "pass"}})

	// The kernel recovers from both, so the job starts. The counts stay until a reboot.
	warned := statuses{"pci-errors": "warn"}
	inject := func(t *testing.T, deviceAndError string, recoveries string) {
		t.Helper()
		printed, err := v.Monitor("pcie_aer_inject_error " + deviceAndError)
		check(t, err)
		contains(t, printed, "OK")
		v.until(t, "[ $(dmesg | grep -c 'AER: device recovery') = "+recoveries+" ]")
	}

	t.Run("fatal", func(t *testing.T) {
		inject(t, "tpu2 MALF_TLP", "1")
		v.agree(t, launch{want: warned}).names(t, "pci-errors", thirdChip)
		// Only the root port's count tells a user who may not read the kernel's log.
		v.agree(t, launch{under: asNobody, want: warned}).names(t, "pci-errors", thirdChip)
	})
	t.Run("non-fatal", func(t *testing.T) {
		inject(t, "tpu1 POISON_TLP", "2")
		v.agree(t, launch{want: warned}).names(t, "pci-errors", secondChip)
	})
}
