package metrics

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/tpuprobe/tpuprobe/libtpu/rpc"
	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A reply is one endpoint's answer for one wire name.
type reply struct {
	points []snapshot.Point
	cores  []snapshot.Core
	err    error
}

// An endpointReplies holds all that one endpoint said.
type endpointReplies struct {
	snapshot.Endpoint
	byWire map[string]reply
}

// statusCall stands among the wire names for GetTpuRuntimeStatus.
const statusCall = "status"

// endpointAddrs returns the addresses to ask, sorted so that their order changes nothing.
func (g *GRPC) endpointAddrs(in *source.Input) []string {
	addrs := slices.Clone(g.Addrs)
	if len(addrs) == 0 && len(in.Snapshot.Chips()) > 0 {
		for _, port := range in.MetricsPorts() {
			addrs = append(addrs, "localhost:"+strconv.Itoa(port))
		}
		for _, h := range in.Snapshot.Holders(in.Snapshot.Chips()...) {
			addrs = append(addrs, h.Endpoints...)
		}
	}
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	return addrs[:min(len(addrs), 2*source.MaxEndpoints)]
}

// GRPC reads libtpu's metric service, and keeps its connections between probes.
type GRPC struct {
	Addrs   []string // given in place of the job's own
	clients map[string]*rpc.Client
}

// Close ends the connections.
func (g *GRPC) Close() { g.keepClients(nil) }

// Read fills the snapshot's endpoints, cores and metrics.
func (g *GRPC) Read(ctx context.Context, in *source.Input) {
	addrs := g.endpointAddrs(in)
	hbm, _ := snapshot.MetricByName(snapshot.MetricHBM)
	var metrics []snapshot.Metric
	calls := map[string]snapshot.Metric{}
	hlo := false
	for _, m := range in.Metrics {
		if m.Shape.OfCores() {
			calls[statusCall], hlo = m, hlo || m.Shape == snapshot.ShapeSequencersDetailed
		} else if m.Wire != "" && m.Exporter == "" {
			metrics, calls[m.Wire] = append(metrics, m), m
			if m.WireTotal != "" {
				calls[m.WireTotal] = m
			}
		}
	}
	// Its devices tell whether two ports show the same runtime, and any call tells whether a job runs.
	if len(calls) == 0 || len(addrs) > 1 {
		calls[hbm.Wire] = hbm
	}

	clients := g.keepClients(addrs)
	all := hostfs.SideBySide(addrs, func(addr string) endpointReplies { return askEndpoint(ctx, addr, clients[addr], calls, hlo) })
	var endpoints []snapshot.Endpoint
	for _, e := range all {
		endpoints = append(endpoints, e.Endpoint)
	}
	var noTPU error
	if len(addrs) == 0 {
		noTPU = facts.Declined("no port is asked on a host with no TPU")
	}
	in.Snapshot.Endpoints = facts.Of(snapshot.SourceGRPC, endpoints, noTPU)
	if _, asked := calls[statusCall]; asked {
		cores, err := mergeCores(all)
		in.Snapshot.Cores = facts.Of(snapshot.SourceGRPC, snapshot.CoreStates{Cores: cores, HLO: hlo}, cmp.Or(noTPU, err))
	}
	var series []snapshot.Series
	for _, m := range metrics {
		points, err := mergePoints(m, m.Wire, all, hbm.Wire)
		if m.WireTotal != "" {
			totals, _ := mergePoints(m, m.WireTotal, all, hbm.Wire) // the endpoint's Problem tells of a failure
			if points = WithTotals(points, totals); len(points) > 0 {
				err = nil
			}
		}
		series = append(series, snapshot.Series{Name: m.Name, Points: facts.Of(snapshot.SourceGRPC, points, cmp.Or(noTPU, err))})
	}
	in.Snapshot.Metrics = series
}

func askEndpoint(ctx context.Context, addr string, c *rpc.Client, calls map[string]snapshot.Metric, hlo bool) endpointReplies {
	wires := slices.Sorted(maps.Keys(calls))
	replies := hostfs.SideBySide(wires, func(wire string) (rep reply) {
		if wire == statusCall {
			status, err := c.Status(ctx, hlo)
			if rep.err = err; err == nil {
				rep.cores, rep.err = convertCores(status)
			}
			return rep
		}
		samples, err := c.Metric(ctx, wire)
		if rep.err = err; err == nil {
			rep.points, rep.err = convertSamples(calls[wire], samples)
		}
		return rep
	})
	e := endpointReplies{Endpoint: snapshot.Endpoint{Address: facts.Sanitize(addr)}, byWire: map[string]reply{}}
	for i, rep := range replies {
		e.byWire[wires[i]] = rep
		if rep.err == nil || errors.Is(rep.err, rpc.ErrNoMetric) {
			e.Answered = true
		} else if e.Problem.Reason == snapshot.NotAsked {
			e.Problem = facts.GapOf(rep.err)
		}
	}
	return e
}

// keepClients returns a client for each address, and closes all others.
func (g *GRPC) keepClients(addrs []string) map[string]*rpc.Client {
	kept := make(map[string]*rpc.Client)
	for _, addr := range addrs {
		if kept[addr] = g.clients[addr]; kept[addr] == nil {
			kept[addr] = rpc.NewClient(addr)
		}
	}
	for addr, c := range g.clients {
		if kept[addr] == nil {
			_ = c.Close() // nothing is in flight that could be lost
		}
	}
	g.clients = kept
	return kept
}
