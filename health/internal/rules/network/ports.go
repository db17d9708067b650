package network

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const reservedPorts = "net.ipv4.ip_local_reserved_ports"

var (
	portTaken      = engine.Kind{Code: "port-taken", Owner: triage.Host, Action: triage.FixHost, Clears: triage.WithJob}
	portHandedOut  = engine.Kind{Code: "port-handed-out", Owner: triage.Host, Action: triage.FixHost, Clears: triage.WithJob}
	portUnreserved = engine.Kind{Code: "port-unreserved", Owner: triage.Environment, Action: triage.FixEnvironment}
)

var ports = &engine.HostRule{
	ID:   "ports",
	Asks: "Are the job's ports free?",
	Checks: "Trips when a process that has no chip has a port that the job will listen on, or when such a port lies " +
		"in ip_local_port_range and is not reserved. The ports are those of libtpu's metrics and, in a job of " +
		"several hosts, of its slice builders, JAX's coordinator or PyTorch's rendezvous, and Megascale.",
	Why:      "The job ends at start-up with an address in use. The kernel gives any unreserved port of that range to an outgoing connection, so it happens on a random host now and then.",
	Fix:      "Stop the process or move it to another port, and add the job's ports to " + reservedPorts + ".",
	Levels:   engine.Levels{Preflight: engine.Warn},
	Kinds:    []engine.Kind{portTaken, portHandedOut, portUnreserved},
	Needs:    []snapshot.Source{snapshot.SourceSockets, snapshot.SourceProcesses},
	Optional: []snapshot.Source{snapshot.SourceMetadata, snapshot.SourceSoftware},
	After:    []string{"chips-present", "devices-free", "lockfile"},
	Check:    onSockets(checkPorts),
}

func checkPorts(h *engine.Host, sockets snapshot.Sockets) engine.Finding {
	ephemeral, known := sockets.Ephemeral.Get()
	var all, exposed []string
	for _, p := range sockets.Needed {
		if all = append(all, strconv.Itoa(p.Port)); known && ephemeral.HandsOut(p.Port) {
			exposed = append(exposed, strconv.Itoa(p.Port))
		}
	}
	span := fmt.Sprintf("ip_local_port_range is %d to %d", ephemeral.First, ephemeral.Last)

	var fs engine.Findings
	for _, s := range sockets.Taken {
		switch summary := portName(s.JobPort) + " is taken by " + ownerName(s); {
		case holdsChips(h, s): // a job on other chips, which libtpu shares its ports with
		case s.Remote == "" && s.Owner.PID == 0 && s.Use == snapshot.PortMetrics: // a sign of a hidden holder, which devices-free judges
		case s.Remote == "":
			fs.Add(portTaken.Warn(summary, "stop that process, or "+otherPort(s.Use), "it listens there").AboutPIDs(s.Owner.PID))
		default:
			f := portHandedOut.Warn(summary, "restart that process, or "+otherPort(s.Use), "it is this end of a connection to "+s.Remote)
			if len(exposed) > 0 {
				f = reserve(h, f, "restart that process once you ", ephemeral, exposed)
				f.Evidence = append(f.Evidence, span)
			}
			fs.Add(f.AboutPIDs(s.Owner.PID))
		}
	}
	if len(exposed) > 0 && !slices.ContainsFunc(fs, func(f engine.Finding) bool { return f.Kind == portHandedOut }) {
		fs.Add(reserve(h, portUnreserved.Warn("any outgoing connection can take "+portList(exposed), "", span), "", ephemeral, exposed))
	}
	if !known && len(fs) == 0 {
		return engine.Passed("nothing is in the way on "+portList(all), "the ephemeral range was not read: "+sockets.Ephemeral.Gap().String())
	}
	return fs.Or(engine.Passed("nothing is in the way on " + portList(all)))
}

func portList(numbers []string) string {
	return phrase.OneOrMany(len(numbers), "port ", "ports ") + phrase.Brief(numbers)
}

// reserve gives f the fix that reserves ports. A write replaces the kernel's list, so it keeps what is there.
func reserve(h *engine.Host, f engine.Finding, lead string, ephemeral snapshot.EphemeralPorts, numbers []string) engine.Finding {
	setting := phrase.Quote(reservedPorts + "=" + strings.TrimPrefix(ephemeral.Reserved+","+strings.Join(numbers, ","), ","))
	switch f.Fix = lead + "reserve the job's ports"; h.Where() {
	case snapshot.InKubernetes:
		f.Fix += " in the pod's securityContext.sysctls (the node's, with hostNetwork), as " + setting
	case snapshot.InContainer:
		f.Fix += " with the container's --sysctl (the host's, with --network=host), as " + setting
	default:
		f.Command = "sudo sysctl -w " + setting
	}
	return f
}

func otherPort(use snapshot.PortUse) string {
	switch use {
	case snapshot.PortMetrics:
		return "choose another with --runtime_metric_service_port in LIBTPU_INIT_ARGS"
	case snapshot.PortCoordinator:
		return "give the coordinator another port, on every host"
	case snapshot.PortRendezvous:
		return "choose another MASTER_PORT, on every host"
	case snapshot.PortMegascale:
		return "choose another MEGASCALE_PORT, on every host"
	}
	return "move it to another port"
}
