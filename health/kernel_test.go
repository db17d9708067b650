package health

import (
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// kernelTables are the scenarios that rest on the kernel's records.
func kernelTables() []ruleTable {
	logged := func(e snapshot.KernelEvent) edit {
		e.Time = taken.Add(-5 * time.Minute)
		return func(s *snap) { s.KernelEvents = known([]snapshot.KernelEvent{e}) }
	}
	fatalAt := func(device string) edit {
		return logged(snapshot.KernelEvent{Kind: snapshot.KernelPCIeFatal, Device: device, Text: "severity=Uncorrected (Fatal)"})
	}
	port := func(n int) edit {
		return onLink(func(l *snapshot.PCILink) { l.RootPort, l.PortFatal = "0000:00:1c.0", known(n) })
	}
	noLog := func(s *snap) { lose(&s.KernelLog, timedOut); lose(&s.KernelEvents, timedOut) }
	mate := func(driver string) edit {
		return onBus(func(b *snapshot.Bus) {
			b.GroupMates = []snapshot.Function{{Address: "0000:00:12.0", Driver: driver, Group: "3"}}
		})
	}
	numbered := func(kernel string) edit {
		return onNodes(func(f *snapshot.File) { f.Device, f.KernelDevice = "243:1", kernel }, 1)
	}
	agent := func(state snapshot.AgentState) edit {
		return all(env("VBAR_CONTROL_SERVICE_URL=unix:///a.sock"), func(s *snap) { s.Agent = known(state) })
	}
	nested := func(s *snap) { change(&s.Self, func(c *snapshot.Caller) { c.UserNamespace = true }) }
	return []ruleTable{
		{"pci-errors", Cron, []scenario{
			{name: "clean port", edit: port(0), want: Pass},
			{name: "port", edit: port(2), want: Warn, code: "pcie-fatal", chips: at(4), names: "2 fatal|0000:00:1c.0"},
			{name: "logged", edit: fatalAt("0000:00:05.0"), want: Warn, code: "pcie-fatal", chips: at(5), names: "5m|Uncorrected"},
			{name: "logged by the port", edit: all(port(0), fatalAt("0000:00:1c.0")), want: Warn, code: "pcie-fatal", chips: at(4)},
			{name: "logged and counted", edit: all(port(1), fatalAt("0000:00:04.0")), want: Warn, code: "pcie-fatal", names: "5m ago\n"},
			{name: "another device", edit: fatalAt("0000:00:0c.0"), want: Pass},
			{name: "no log in readiness", edit: fatalAt("0000:00:05.0"), config: Config{Profile: Readiness}, want: Pass},
			{name: "log stuck", edit: noLog, want: Pass},
		}},
		{"driver-bound", Readiness, []scenario{
			{name: "not viable", edit: mate("virtio-pci"), want: Fail, code: "iommu-group-not-viable", chips: at(7), names: "group 3|0000:00:12.0|virtio-pci/unbind"},
			{name: "mate unbound", edit: mate(""), want: Pass},
			{name: "mate is a port", edit: mate("pcieport"), want: Pass},
			{name: "mate on vfio", edit: mate("mlx5_vfio_pci"), want: Pass},
		}},
		{"device-nodes", Readiness, []scenario{
			{name: "stale", edit: numbered("244:1"), want: Fail, code: "nodes-broken", chips: at(5), names: "/dev/vfio/1|243:1|244:1"},
			{name: "stale in a container", edit: all(numbered("244:1"), runningIn(snapshot.InContainer)), want: Fail, code: "nodes-outdated", chips: at(5)},
			{name: "current", edit: numbered("243:1"), want: Pass},
			{name: "no number in sysfs", edit: numbered(""), want: Pass},
		}},
		{"device-access", Preflight, []scenario{
			{name: "cgroup", edit: onNodes(func(f *snapshot.File) { f.Usable, f.Refusal = false, "EPERM" }, 2), want: Fail, code: "node-forbidden", names: "cgroup denies /dev/vfio/2|DeviceAllow"},
			{name: "mode", edit: onNodes(func(f *snapshot.File) { f.Usable, f.Refusal = false, "EACCES" }, 2), want: Fail, code: "node-denied", names: "chmod"},
		}},
		{"control-agent", Cron, []scenario{
			{name: "listens", edit: agent(snapshot.AgentListens), want: Pass, names: "listens at unix:///a.sock"},
			{name: "silent", edit: agent(snapshot.AgentSilent), want: Warn, code: "control-agent-gone", names: "unix:///a.sock"},
			{name: "no socket", edit: agent(snapshot.AgentNoSocket), want: Warn, code: "control-agent-out-of-reach"},
			{name: "out of sight", edit: all(listening(), agent(snapshot.AgentElsewhere)), want: Pass},
			{name: "silent and not needed", machine: "v4 x4", edit: agent(snapshot.AgentSilent), want: Pass},
			{name: "log stuck", machine: "v4 x4", edit: noLog, want: Skip},
		}},
		{"memlock", Preflight, []scenario{
			{name: "capability in a namespace", edit: all(memlockAt(8<<20, true), nested), want: Fail, code: "memlock-too-low", names: "user namespace"},
			{name: "enough in a namespace", edit: nested, want: Pass},
		}},
	}
}
