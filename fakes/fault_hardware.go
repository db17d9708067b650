package fakes

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

func hardwareFaults() []fault {
	everyFunction := func(p *plan, edit func(*function)) {
		for _, f := range slices.Concat(p.bus...) {
			edit(f)
		}
	}
	unbind := func(p *plan) { everyFunction(p, func(f *function) { f.driver = "" }) }
	loseChip := func(p *plan) { p.bus = slices.Delete(p.bus, 2, 3) }
	allOnes := func(p *plan) { p.function(1).config = configAllOnes }
	fatalLog := func(age time.Duration) func(*plan) {
		return func(p *plan) { p.log = runtimeLog{age: age, fatal: true} }
	}
	return append([]fault{
		newFault("no-tpu", "v6e-4", "no TPU, and other vendors' cards behind /dev/vfio/96 and /dev/accel0", func(p *plan) {
			p.bus = nil
			p.addForeignCard()
			p.others = append(p.others, &function{address: "0000:00:11.0", vendor: 0x1022, id: 0x1502, class: 0x118000, driver: "amdxdna", group: none})
		}),
		newFault("cpu-vm", "v6e-4", "a VM whose machine type has no TPU (--metadata)", func(p *plan) {
			p.bus, p.metadata.noAttributes, p.metadata.machineType = nil, true, "n2-standard-8"
		}),
		newFault("no-sysfs", "v6e-4", "/sys is an empty folder, so nothing can be told", func(p *plan) { p.noSysfs = true }),
		newFault("kaggle-cpu-image", "v5e-8", "a Kaggle session that was given no TPU", func(p *plan) {
			p.bus = nil
			p.setenv("KAGGLE_KERNEL_RUN_TYPE=Interactive")
		}),
		newFault("unknown-chip", "v6e-4", "the chips have a PCI id that is in no table", func(p *plan) {
			everyFunction(p, func(f *function) { f.id = 0x00fe })
		}, needVFIO),
		newFault("chip-missing", "v6e-4", "the third chip is gone, and TPU_ACCELERATOR_TYPE is set", func(p *plan) {
			loseChip(p)
			p.setType()
		}, needChips, needType),
		newFault("chip-missing-no-type", "v6e-4", "the third chip is gone, and no variable says how many to expect", func(p *plan) {
			loseChip(p)
			p.setenv("TPU_ACCELERATOR_TYPE=")
		}, needChips, needType),
		newFault("chip-missing-function", "tpu7x-8", "the last chip lacks its second PCI function", func(p *plan) {
			last := len(p.bus) - 1
			p.bus[last] = p.bus[last][:1]
		}, need7x, needChip),
		newFault("wrong-accelerator-type", "v6e-8", "TPU_ACCELERATOR_TYPE is that of a host with 4 chips", func(p *plan) {
			p.setenv("TPU_ACCELERATOR_TYPE=" + strings.TrimSuffix(p.typ, "8") + "4")
		}, needEight),
		newFault("mixed-chips", "v6e-4", "the last chip is of another generation", func(p *plan) {
			for _, f := range p.bus[len(p.bus)-1] {
				if f.id = 0x0063; p.chip.id == f.id {
					f.id = 0x006f
				}
			}
		}, needVFIO, needChips),
		newFault("no-driver", "v6e-8", "no chip has a driver, as with the wrong VM image", unbind),
		newFault("no-driver-accel", "v2-8", "the accel driver is not loaded", unbind, needAccel),
		newFault("one-chip-unbound", "v6e-4", "the second chip has no driver", func(p *plan) { p.function(1).driver = "" }, needChips),
		newFault("wrong-driver", "v6e-4", "the second chip is bound to pci-stub", func(p *plan) { p.function(1).driver = "pci-stub" }, needVFIO, needChip),
		newFault("no-iommu", "v6e-4", "no device has an IOMMU group", func(p *plan) {
			for _, f := range p.functions() {
				f.group = none
			}
		}, needVFIO),
		newFault("nodes-not-passed", "v5p-8", "a container that was given no device nodes", func(p *plan) {
			everyFunction(p, func(f *function) { f.node = nodeAbsent })
			p.noControl, p.container = true, true
		}),
		newFault("node-is-directory", "v6e-4", "the second node is a folder, as a bind mount of a missing path leaves it", func(p *plan) {
			p.function(1).node = nodeDirectory
		}, needChip),
		newFault("dead-chip", "v4-8", "the accel driver calls the third chip DEAD; on VFIO, as dead-chip-config", func(p *plan) {
			if p.chip.vfio {
				allOnes(p)
			} else {
				p.function(2).status = "DEAD"
			}
		}, needChip),
		newFault("dead-chip-config", "v6e-4", "the second chip's PCI config space reads all ones", allOnes, needChip),
		newFault("stuck-sysfs", "v6e-4", "a read of the second chip's PCI config space never returns", func(p *plan) { p.function(1).config = configBlocks }, needChip),
		newFault("pcie-errors", "v6e-4", "the first chip has 3 non-fatal PCIe errors", func(p *plan) { p.function(0).nonFatal = 3 }, needChip),
		newFault("pcie-errors-width", "v6e-4", "the first chip's link runs on 8 lanes of 16", func(p *plan) { p.function(0).width = 8 }, needChip),
		newFault("pcie-errors-fatal", "v6e-4", "the first chip has a fatal PCIe error", func(p *plan) { p.function(0).fatal = 1 }, needChip),
		newFault("ici-down", "v5p-8", "a link between chips scores 10: unusable", func(p *plan) { p.badLink = 10 }, needChips, needLibrary).setting("the link's score"),
		newFault("ici-down-transient", "v5p-8", "a link between chips scores 4", func(p *plan) { p.badLink = 4 }, needChips, needLibrary).setting("the link's score"),
		newFault("throttled", "v6e-4", "the third chip has a throttle score of 3", func(p *plan) { p.throttle = 3 }, needChip, needLibrary),
		newFault("agent-killed", "v6e-4", "the control agent ran out of memory 5 minutes ago, and has restarted", func(p *plan) {
			p.logKernel(5*time.Minute, outOfMemory(1873, agentName, superuser))
			for _, pr := range p.processes {
				if pr.name == agentName {
					pr.pid, pr.age = 9021, 5*time.Minute
				}
			}
		}),
		newFault("agent-down", "v6e-4", "the control agent is not running", stopAgent, needAgent),
		newFault("fatal-log", "v3-8", "a 2 GiB log (sparse), 10 minutes old, has a fatal message near its end", fatalLog(10*time.Minute)).setting("the log's age"),
		newFault("fatal-log-old", "v3-8", "the same log, 2 hours old, which is no longer news", fatalLog(2*time.Hour)).setting("the log's age"),
		newFault("maintenance-due", "v5e-4", "the metadata server announces maintenance", func(p *plan) { p.metadata.maintenance = "TERMINATE_ON_HOST_MAINTENANCE" }),
		newFault("maintenance-due-preempted", "v5e-4", "the metadata server says that the VM is preempted", func(p *plan) { p.metadata.preempted = "TRUE" }),
		newFault("maintenance-due-upcoming", "v5e-4", "the metadata server gives notice of maintenance tomorrow", func(p *plan) {
			start := p.now.UTC().Add(24 * time.Hour)
			p.metadata.upcoming = fmt.Sprintf(`{"maintenance_status":"PENDING","type":"SCHEDULED","window_start_time":%q,"window_end_time":%q}`,
				start.Format(time.RFC3339), start.Add(4*time.Hour).Format(time.RFC3339))
		}),
	}, slices.Concat(kernelFaults(), kernelLogFaults())...)
}

// function returns the first function of a chip, or of the last if there are fewer.
func (p *plan) function(chip int) *function { return p.bus[min(chip, len(p.bus)-1)][0] }

func (p *plan) setType() { p.setenv("TPU_ACCELERATOR_TYPE=" + p.typ) }

// addForeignCard adds a device behind /dev/vfio/96 that is no TPU.
func (p *plan) addForeignCard() {
	if !slices.ContainsFunc(p.others, func(f *function) bool { return f.vendor == 0x15b3 }) {
		p.others = append(p.others, &function{address: "0000:00:10.0", vendor: 0x15b3, id: 0xc2d5, class: 0x080100, driver: vfioDriver, group: 96, accel: none})
	}
}
