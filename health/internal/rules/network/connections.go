package network

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// synRetries is 2 because one lost packet is no fault. The kernel sends the second retry within 3 seconds.
var synRetries = &engine.Threshold{Name: "syn_retries", Unit: engine.Number, Default: 2, Least: 1}

var connectionStuck = engine.Kind{Code: "peer-connection-stuck", Owner: triage.Environment, Action: triage.FixEnvironment}

var peerConnections = &engine.HostRule{
	ID:   "peer-connections",
	Asks: "Is a connection to a peer stuck?",
	Checks: "Trips when a socket stays in SYN_SENT for syn_retries (2) tries or more, towards a port of libtpu's " +
		"slice builder, JAX's coordinator or Megascale, or from a holder of the chips towards an address in the " +
		"slice's host list. It reads the socket tables of its own network namespace, and connects to nothing.",
	Why:        "A host that has not started its job refuses at once. Silence means a firewall or a host that is down, and the job waits until it times out.",
	Fix:        "Allow the port between the job's hosts, and see that the other host is up.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Thresholds: []*engine.Threshold{synRetries},
	Kinds:      []engine.Kind{connectionStuck},
	Needs:      []snapshot.Source{snapshot.SourceSockets, snapshot.SourceProcesses},
	Optional:   []snapshot.Source{snapshot.SourceMetadata},
	After:      []string{"chips-present"},
	Check: onSockets(func(h *engine.Host, sockets snapshot.Sockets) engine.Finding {
		stuck := slices.DeleteFunc(slices.Clone(sockets.Connecting), func(s snapshot.Socket) bool {
			return float64(s.Retries) < h.Number(synRetries) || s.Use == "" && !holdsChips(h, s)
		})
		if len(stuck) == 0 {
			return engine.Passed("no job's connection to another host is stuck")
		}
		first := stuck[0]
		summary := ownerName(first) + " gets no answer from " + first.Remote
		evidence := []string{fmt.Sprintf("its socket to %s is still in SYN_SENT after %d more tries", portName(first.JobPort), first.Retries)}
		if others := stuck[1:]; len(others) > 0 {
			evidence = append(evidence, "so are those to "+phrase.Brief(seq.Map(others, func(s snapshot.Socket) string { return s.Remote })))
		}
		return connectionStuck.Warn(summary, "if that host is up, "+allowPort(h, first.Port), evidence...).AboutPIDs(seq.Map(stuck, func(s snapshot.Socket) int { return s.Owner.PID })...)
	}),
}
