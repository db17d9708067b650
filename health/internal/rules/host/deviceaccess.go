package host

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	nodeClosed = engine.Kind{Code: "node-denied", Owner: triage.Environment, Action: triage.FixEnvironment, Clears: triage.AfterBoot}
	nodeBarred = engine.Kind{Code: "node-forbidden", Owner: triage.Environment, Action: triage.FixEnvironment}
)

var deviceAccess = &engine.HostRule{
	ID:   "device-access",
	Asks: "May this user open the chips?",
	Checks: "Trips when this user lacks read or write permission on a node that the chips need, or a device cgroup " +
		"denies it. It asks access(2), and opens nothing.",
	Why:      "libtpu opens each node for reading and writing, and reports a refusal much as it reports a busy chip.",
	Fix:      "Grant the permission with chmod, and with a udev rule to keep it after a reboot; or run the job as the nodes' owner. Past a device cgroup, give the container or unit the devices.",
	Levels:   engine.Levels{Preflight: engine.Fail},
	Kinds:    []engine.Kind{nodeClosed, nodeBarred},
	Needs:    []snapshot.Source{snapshot.SourceNodes},
	Optional: []snapshot.Source{snapshot.SourceSelf},
	After:    []string{"device-nodes"},
	Check: engine.OnChips(func(h *engine.Host) engine.Finding {
		files, fs := h.NodeFiles()
		otherwise := engine.Skipped("there is no device node to judge")
		var closed []snapshot.File
		var barred []string
		for _, f := range files {
			if f.Exists && f.Usable {
				otherwise = engine.Passed(user(h) + " may read and write every device node")
			} else if f.Exists && f.Refusal == "EPERM" {
				barred = append(barred, f.Path)
			} else if f.Exists {
				closed = append(closed, f)
			}
		}
		if len(barred) > 0 {
			fs.Add(nodeBarred.Fail("a device cgroup denies "+phrase.Brief(barred), allowDevices(h, barred),
				"the refusal is EPERM, which no change of mode or owner mends").AboutChips(chipsBehind(h, barred)...))
		}
		if len(closed) > 0 {
			paths := seq.Map(closed, func(f snapshot.File) string { return f.Path })
			fs.Add(openNodes(h, paths).Fail(nodeClosed, user(h)+" may not read and write "+phrase.Brief(paths), describeNodes(closed)...).
				AboutChips(chipsBehind(h, paths)...))
		}
		return fs.Or(otherwise)
	}),
}

// allowDevices says how to get past a device cgroup.
func allowDevices(h *engine.Host, nodes []string) string {
	switch h.Where() {
	case snapshot.InKubernetes:
		return "request google.com/tpu in the container's resource limits; a hostPath volume does not open the devices"
	case snapshot.InContainer:
		return "start the container with the nodes as devices, and not as a volume: --device " + strings.Join(seq.Map(nodes, phrase.Quote), " --device ")
	case snapshot.UnderSlurm:
		return "ask Slurm for the chips with --gres; it denies a job the devices that it did not ask for"
	case snapshot.InNotebook:
		return "choose a TPU in the notebook's settings, and start a new session"
	}
	return "add DeviceAllow= for each node to the systemd unit; in Docker, pass each with --device"
}

// openNodes says how to get past the nodes' modes. A container has no root to ask, and gets new nodes at each start.
func openNodes(h *engine.Host, nodes []string) Advice {
	switch h.Where() {
	case snapshot.InKubernetes:
		return Advice{Fix: "run the container as the nodes' owner, with runAsUser in its securityContext"}
	case snapshot.InContainer:
		return Advice{Fix: "run the container as the nodes' owner with --user, or open them with chmod on the host before it starts"}
	}
	return Advice{"open them to every user until the next boot", Sudo(h) + "chmod a+rw " + phrase.QuoteAll(nodes)}
}

// describeNodes gives one line for nodes that are alike, as they mostly are.
func describeNodes(nodes []snapshot.File) []string {
	first := nodes[0]
	if slices.ContainsFunc(nodes, func(f snapshot.File) bool { return f.Owner != first.Owner || f.Mode != first.Mode }) {
		return seq.Map(nodes, describeFile)
	}
	first.Path = phrase.OneOrMany(len(nodes), "it", "each")
	return []string{describeFile(first)}
}
