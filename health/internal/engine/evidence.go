package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Unidentified has an Unknown for each PCI device that could be a chip.
func (h *Host) Unidentified() Findings {
	bus, _ := h.Bus.Get()
	return seq.Map(bus.Unread, func(u snapshot.Unread) Finding { return h.Unreadable("PCI device "+u.Name, u.Gap) })
}

// UnreadMetadata has a line of evidence if the slice's description was asked for
// in vain. The metadata is optional, so a rule then judges without it.
func (h *Host) UnreadMetadata() []string {
	gap := h.Metadata.Gap()
	if meta, ok := h.Metadata.Get(); ok {
		gap = meta.Slice.Gap()
	}
	if GapIsError(gap) {
		return []string{"not compared with the slice's metadata: " + gap.String()}
	}
	return nil
}

// withoutChips returns the finding of a rule about chips on a host that shows none.
func (h *Host) withoutChips() Finding {
	if _, ok := h.Bus.Get(); !ok {
		return h.Unreadable("the PCI bus", h.Bus.Gap())
	}
	return h.Unidentified().Or(Skipped("the host has no TPU"))
}

// Functions returns the PCI functions of all the chips.
func Functions(chips []snapshot.Chip) []snapshot.Function {
	var all []snapshot.Function
	for _, c := range chips {
		all = append(all, c.Functions...)
	}
	return all
}

// PointName returns what a point is of: its label, or else its device.
func PointName(p snapshot.Point) string {
	if p.Label == "" && p.Device != nil {
		return fmt.Sprintf("device %d", *p.Device)
	}
	return p.Label
}

// NodeFiles returns the nodes that the caller's chips need, and an Unknown for
// each that could not be looked at.
func (h *Host) NodeFiles() ([]snapshot.File, Findings) {
	nodes, ok := h.Nodes.Get()
	if !ok {
		return nil, Findings{h.Unreadable("the device nodes", h.Nodes.Gap())}
	}
	var paths []string
	for _, c := range h.GivenChips() {
		paths = append(paths, c.Nodes()...)
	}
	slices.SortFunc(paths, seq.CompareNaturally)
	if gen, _ := h.Generation(); gen.VFIO {
		paths = append(paths, snapshot.VFIOControl)
	}
	var files []snapshot.File
	var fs Findings
	for _, p := range slices.Compact(paths) {
		var fact snapshot.Fact[snapshot.File]
		if i := slices.IndexFunc(nodes, func(n snapshot.Node) bool { return n.Path == p }); i >= 0 {
			fact = nodes[i].File
		}
		if f, ok := fact.Get(); ok {
			f.Path = p
			files = append(files, f)
		} else {
			fs.Add(h.Unreadable(p, fact.Gap()))
		}
	}
	return files, fs
}

// HostOccupancy tells who has any of the host's chips. Readiness scans nothing,
// and knows a job by its endpoint alone.
func (h *Host) HostOccupancy() snapshot.Occupancy {
	o := h.Occupancy(h.Chips())
	if h.Profile == Readiness {
		o.Signs = nil
	}
	return o
}

// NoJob is why a rule about the running job skips.
const NoJob = "no job is running"

// NoMetric is the finding of a rule whose metric is a gap. With no endpoint
// answering, that is metrics-endpoint's to report, once.
func (h *Host) NoMetric(name string, gap snapshot.Gap) Finding {
	m, _ := snapshot.MetricByName(name)
	overGRPC := m.Request().Has(snapshot.SourceGRPC)
	endpoints, asked := h.Endpoints.Get()
	switch silent := overGRPC && asked && !h.Answered(); {
	case silent && !h.HostOccupancy().InUse() && !slices.ContainsFunc(endpoints, Misbehaves):
		return Skipped(NoJob)
	case silent:
		// Readiness has no metrics-endpoint to name one that is stuck.
		if i := slices.IndexFunc(endpoints, Misbehaves); i >= 0 {
			return Unchecked("no metrics endpoint answers: " + endpoints[i].Address + Trouble(endpoints[i]))
		}
		return Unchecked("no metrics endpoint answers")
	case gap.Absent():
		return Unchecked(name + " is not reported: " + gap.String())
	}
	return h.Unreadable(name, gap)
}

// Misbehaves reports whether something is at e's address and does not answer as it should.
func Misbehaves(e snapshot.Endpoint) bool { return GapIsError(e.Problem) }

// Trouble says how an endpoint misbehaves, in words that follow its address.
func Trouble(e snapshot.Endpoint) string {
	how := " answers badly: "
	if e.Problem.Reason == snapshot.TimedOut {
		how = " hangs: "
	}
	return how + cmp.Or(strings.TrimPrefix(strings.TrimPrefix(e.Problem.Detail, e.Address+": "), e.Address+" "), e.Problem.String())
}

// DescribeFailure says what went wrong in libtpu, and at which stage.
func DescribeFailure(f *snapshot.LoadFailure) string {
	if f.Stage == "" {
		return cmp.Or(f.Message, "the failure left no message")
	}
	return f.Stage + ": " + f.Message
}

// OnChips returns check, for a rule that has nothing to judge unless the bus shows a chip.
func OnChips(check func(*Host) Finding) func(*Host) Finding {
	return func(h *Host) Finding {
		if len(h.Chips()) == 0 {
			return h.withoutChips()
		}
		return check(h)
	}
}
