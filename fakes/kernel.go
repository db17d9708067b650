package fakes

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	agentSocket = "/var/run/tpu-plugin/vbar.sock"
	hostAddress = "10.130.0.7"

	theAgent = "the agent's address"
	theGroup = "what shares a chip's group"
)

// kernelState is what the kernel shows of the caller's namespaces.
type kernelState struct {
	userNamespace bool
	agentSocket   bool // the file at agentSocket is there, whether or not the agent is
	ownAddress    bool // the host has hostAddress
	network       networkState
}

func (p *plan) writeKernelState(t *tree) {
	self := "proc/" + itoa(p.self.pid)
	namespace, ids := "user:[4026531837]", "         0          0 4294967295\n"
	if p.kernel.userNamespace {
		namespace, ids = "user:[4026532451]", "      1000       1000          1\n"
	}
	t.link(self+"/ns/user", namespace)
	t.file(self+"/uid_map", ids)

	sockets := "Num       RefCount Protocol Flags    Type St Inode Path\n" +
		"0000000000000000: 00000002 00000000 00010000 0001 01 18231 /run/systemd/private\n"
	if p.kernel.agentSocket {
		t.file(agentSocket, "") // a plain file, as for the chips' nodes
		if !p.container && slices.ContainsFunc(p.processes, isAgent) {
			sockets += "0000000000000000: 00000002 00000000 00010000 0001 01 24410 " + agentSocket + "\n"
		}
	}
	t.file(self+"/net/unix", sockets)
	p.writePortRange(t)

	if p.kernel.ownAddress {
		routes := "  |-- " + hostAddress + "\n     /32 host LOCAL\n" + loopbackRoutes
		t.file(self+"/net/fib_trie", "Main:\n"+routes+"Local:\n"+routes)
	}
}

func isAgent(pr *process) bool { return pr.name == agentName }

func stopAgent(p *plan) { p.processes = slices.DeleteFunc(p.processes, isAgent) }

func agentAtAddress(p *plan) {
	p.kernel.ownAddress = true
	p.setenv("VBAR_CONTROL_SERVICE_URL=" + hostAddress + ":" + itoa(agentPort))
}

func agentAtSocket(p *plan) {
	p.kernel.agentSocket = true
	p.setenv("VBAR_CONTROL_SERVICE_URL=unix://" + agentSocket)
}

// underRootPorts puts each chip below a PCIe root port of its own.
func underRootPorts(p *plan) {
	for i, chip := range p.bus {
		if chip[0].port != nil {
			continue
		}
		port := &function{
			address: fmt.Sprintf("%s:1c.%d", chip[0].address[:7], i), vendor: 0x1b36, id: 0x000c, class: 0x060400,
			driver: "pcieport", group: none, accel: none, isRootPort: true,
		}
		p.others = append(p.others, port)
		for _, f := range chip {
			f.port = port
		}
	}
}

// shareGroup puts another device, on a driver or on none, into the last chip's IOMMU group.
func shareGroup(driver string) func(*plan) {
	return func(p *plan) {
		p.others = append(p.others, &function{
			address: "0000:00:12.0", vendor: 0x1af4, id: 0x1044, class: 0x00ff00, driver: driver, group: p.function(len(p.bus)).group, accel: none,
		})
	}
}

func (p *plan) logKernel(age time.Duration, lines ...string) {
	for _, text := range lines {
		p.kernelLog = append(p.kernelLog, kernelLine{3, age, text})
	}
	slices.SortStableFunc(p.kernelLog, func(a, b kernelLine) int { return cmp.Compare(b.age, a.age) })
}

func fatalPCIeError(f *function) string {
	return f.driver + " " + f.address + ": AER: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible, (Unregistered Agent ID)"
}

func trap(name string, pid int) string {
	return fmt.Sprintf("traps: %s[%d] trap invalid opcode ip:55d0c4a01139 sp:7ffd1b21e6f0 error:0", name, pid)
}

// kernelFaults are hardware faults that only the kernel's own records show.
func kernelFaults() []fault {
	return []fault{
		newFault("pcie-errors-root-port", "v6e-4", "the second chip had a fatal PCIe error, which only its root port has counted", func(p *plan) {
			underRootPorts(p)
			p.function(1).port.fatal = 1
		}, needChip),
		newFault("pcie-errors-logged", "v6e-4", "the second chip had a fatal PCIe error, which only the kernel log shows", func(p *plan) {
			p.logKernel(3*time.Hour, fatalPCIeError(p.function(1)))
		}, needChip),
		newFault("group-not-viable", "v6e-4", "a device on virtio-pci is in the last chip's IOMMU group", shareGroup("virtio-pci"), needVFIO, needChip).setting(theGroup),
		newFault("stale-node", "v6e-4", "the second node has a device number that is no longer its chip's", func(p *plan) {
			p.function(1).node = nodeStale
		}, needChip).asRoot(),
		newFault("agent-trapped", "v6e-4", "the control agent died by a trap 5 minutes ago", func(p *plan) {
			p.logKernel(5*time.Minute, trap(agentName, 1790))
		}),
		newFault("agent-down-address", "v6e-4", "the control agent is not running, and its address, which is this host's, is set", func(p *plan) {
			agentAtAddress(p)
			stopAgent(p)
		}, needAgent).setting(theAgent),
		newFault("agent-down-socket", "v6e-4", "the control agent is not running, and has left its unix socket", func(p *plan) {
			agentAtSocket(p)
			stopAgent(p)
		}, needAgent).setting(theAgent),
		newFault("agent-socket-missing", "v6e-4", "a container that was given the agent's address, and not its socket", func(p *plan) {
			agentAtSocket(p)
			p.container, p.kernel.agentSocket = true, false
		}, needAgent).setting(theAgent),
		newFault("low-memlock-userns", "v6e-4", "the locked-memory limit is 8 MiB, and CAP_IPC_LOCK is only that of a user namespace", func(p *plan) {
			p.self.memlock, p.self.caps, p.kernel.userNamespace = "8388608", capIPCLock, true
		}),
	}
}

// kernelLookAlikes are the healthy twins of kernelFaults.
func kernelLookAlikes() []fault {
	return []fault{
		newFault("root-ports", "v6e-4", "each chip is below a root port, and only the NIC had a fatal PCIe error", func(p *plan) {
			underRootPorts(p)
			p.logKernel(time.Hour, fatalPCIeError(&function{driver: "gvnic", address: "0000:00:0f.0"}))
		}),
		newFault("group-shared", "v6e-4", "a device on pci-stub is in the last chip's IOMMU group", shareGroup("pci-stub"), needVFIO, needChip).setting(theGroup),
		newFault("noiommu-nodes", "v6e-4", "VFIO runs without an IOMMU, so the nodes are /dev/vfio/noiommu-N", func(p *plan) {
			for _, f := range slices.Concat(p.bus...) {
				f.noIOMMU = true
			}
		}, needVFIO),
		newFault("other-crashes", "v6e-4", "other programs died by a trap and a segfault 5 minutes ago", func(p *plan) {
			p.logKernel(5*time.Minute, trap("python3", 5120), "ffmpeg[5188]: segfault at 0 ip 000055d0c4a01139 sp 00007ffd1b21e6f0 error 6")
		}),
		newFault("agent-address", "v6e-4", "the control agent listens at the address that is set, which is this host's", agentAtAddress, needAgent).setting(theAgent),
		newFault("agent-socket", "v6e-4", "the control agent listens on the unix socket that is set", agentAtSocket, needAgent).setting(theAgent),
		newFault("user-namespace", "v6e-4", "a user namespace, with no limit on locked memory", func(p *plan) { p.kernel.userNamespace = true }),
	}
}
