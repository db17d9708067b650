package network

import (
	"cmp"
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	namesDead       = engine.Kind{Code: "peer-names-unresolved", Owner: triage.Environment, Action: triage.Wait}
	nameLate        = engine.Kind{Code: "peer-name-unresolved", Owner: triage.Peer, Action: triage.Wait}
	portFiltered    = engine.Kind{Code: "peer-port-filtered", Owner: triage.Environment, Action: triage.FixEnvironment}
	peerUnreachable = engine.Kind{Code: "peer-unreachable", Owner: triage.Peer, Action: triage.CheckPeer}
	peerBarred      = engine.Kind{Code: "peer-address-barred", Owner: triage.Environment, Action: triage.FixEnvironment}
	peerUntried     = engine.Kind{Code: "peer-not-tried", Owner: triage.Environment, Action: triage.Retry}
)

var peers = &engine.HostRule{
	ID:   "peers",
	Asks: "Can the other hosts be reached?",
	Checks: "With --peers, resolves the slice's hosts and the coordinators, and connects to the ports that the job " +
		"will use. Trips when a name does not resolve, a host cannot be reached, or a port stays silent. A " +
		"refusal passes, as it shows that the way is open.",
	Why:      "Every host of a job waits for all the others, so one dead name or one filtered port hangs the whole slice until a time-out.",
	Fix:      "Allow the port between the job's hosts. Pods get their names late, so give --wait; if a name never comes, correct the host list or the headless Service.",
	Levels:   engine.Levels{Preflight: engine.Fail, Cron: engine.Warn},
	Kinds:    []engine.Kind{namesDead, nameLate, portFiltered, peerUnreachable, peerBarred, peerUntried},
	Needs:    []snapshot.Source{snapshot.SourcePeers},
	Optional: []snapshot.Source{snapshot.SourceMetadata, snapshot.SourceSoftware},
	After:    []string{"chips-present", "tpu-env"},
	Check:    checkPeers,
}

func checkPeers(h *engine.Host) engine.Finding {
	tried, ok := h.Peers.Get()
	switch gap := h.Peers.Gap(); {
	case !ok && (gap.Reason == snapshot.NotAsked || gap.Reason == snapshot.Declined):
		return engine.NotAsked("the other hosts are tried only with --peers")
	case !ok && gap.Absent():
		return engine.Skipped("no other host to try: " + cmp.Or(gap.Detail, gap.String())).Noted()
	case !ok:
		return h.Unreadable("the way to the other hosts", gap)
	}

	// One finding for each cause, however many hosts share it. Names come first, so that --wait outlasts them.
	type cause struct {
		state snapshot.PeerState
		port  snapshot.JobPort
	}
	var causes []cause
	groups := make(map[cause][]snapshot.Peer)
	for _, p := range tried.Problems {
		c := cause{state: p.State}
		if p.State == snapshot.PeerSilent {
			c.port = p.JobPort
		}
		if groups[c] == nil {
			causes = append(causes, c)
		}
		groups[c] = append(groups[c], p)
	}
	var unresolved, others engine.Findings
	for _, c := range causes {
		if f := describePeers(h, groups[c], tried.Hosts); c.state == snapshot.PeerUnresolved {
			unresolved.Add(f)
		} else {
			others.Add(f)
		}
	}
	return append(unresolved, others...).Or(engine.Passed("the way is open to " + phrase.Count(tried.Ports, "port") + " on " + phrase.Count(tried.Hosts, "host")).Noted())
}

// describePeers returns the finding for peers that are all in one state.
func describePeers(h *engine.Host, group []snapshot.Peer, total int) engine.Finding {
	const mostNamed = 8
	var hosts, evidence []string
	seen := make(map[string]bool)
	for _, p := range group {
		if !seen[p.Host] {
			if seen[p.Host], hosts = true, append(hosts, p.Host); len(hosts) <= mostNamed {
				evidence = append(evidence, p.Host+": "+p.Detail)
			}
		}
	}
	first, who := group[0], fmt.Sprintf("%d of %d hosts", len(hosts), total)
	if len(hosts) == 1 {
		who, evidence = first.Host, []string{first.Detail}
	} else if len(hosts) > mostNamed {
		evidence = append(evidence, fmt.Sprintf("and %d more", len(hosts)-mostNamed))
	}

	var f engine.Finding
	switch first.State {
	case snapshot.PeerUnresolved:
		kind, fix := nameLate, "give hosts that are still starting time, with --wait; if it lasts, correct the host list"
		if len(hosts) == total {
			kind = namesDead
		}
		if h.Where() == snapshot.InKubernetes {
			fix = "give the pods time, with --wait; if it lasts, see that a headless Service has the name of their subdomain"
		}
		f = kind.Fail("cannot resolve "+who, fix, evidence...)
	case snapshot.PeerSilent:
		f = portFiltered.Fail(portName(first.JobPort)+" is silent on "+who, "if "+phrase.OneOrMany(len(hosts), "that host is", "those hosts are")+" up, "+allowPort(h, first.Port), evidence...)
	case snapshot.PeerUnreachable:
		f = peerUnreachable.Fail("cannot reach "+who, "see that the host is up, that its address is current, and that no firewall rejects "+portName(first.JobPort), evidence...)
	case snapshot.PeerBarred:
		f = peerBarred.Warn("tpuprobe does not connect to "+who, "correct the address: no job's host or port is there", evidence...)
	default:
		f = peerUntried.Unknown("could not try "+who, "allow more time with --timeout, or more open files", evidence...)
	}
	return f.AboutWorkers(seq.Map(group, func(p snapshot.Peer) int { return p.Worker })...)
}
