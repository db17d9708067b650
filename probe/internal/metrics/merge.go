package metrics

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/tpuprobe/tpuprobe/libtpu/rpc"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// answers returns the endpoints that answered one call, or else the most
// telling error: a fault, then "no such metric", then a refused port.
func answers(wire string, all []endpointReplies) (good []endpointReplies, worst error) {
	rank := func(err error) int {
		switch {
		case err == nil:
			return 0
		case errors.Is(err, rpc.ErrRefused):
			return 1
		case errors.Is(err, rpc.ErrNoMetric):
			return 2
		}
		return 3
	}
	for _, e := range all {
		if err := e.byWire[wire].err; err == nil {
			good = append(good, e)
		} else if rank(err) > rank(worst) {
			worst = err
		}
	}
	if len(good) > 0 {
		return good, nil
	}
	return nil, worst
}

// A pointKey is what makes two points the same row.
type pointKey struct {
	device    int
	hasDevice bool
	label     string
}

func keyOf(p snapshot.Point) pointKey {
	if p.Device != nil {
		return pointKey{*p.Device, true, p.Label}
	}
	return pointKey{label: p.Label}
}

// combine joins the points that have the same key, and keeps the order of first appearance.
func combine(points []snapshot.Point, join func([]snapshot.Point) snapshot.Point) []snapshot.Point {
	same := make(map[pointKey][]snapshot.Point, len(points))
	var keys []pointKey
	for _, p := range points {
		key := keyOf(p)
		if same[key] = append(same[key], p); len(same[key]) == 1 {
			keys = append(keys, key)
		}
	}
	var out []snapshot.Point
	for _, key := range keys {
		out = append(out, join(same[key]))
	}
	return out
}

// fullest picks among reports of the same thing the latest, as far as the numbers tell.
func fullest(reports []snapshot.Point) snapshot.Point {
	size := func(p snapshot.Point) float64 {
		switch {
		case p.Distribution != nil:
			return p.Distribution.Count
		case p.Value != nil:
			return *p.Value
		}
		return math.Inf(-1)
	}
	return slices.MaxFunc(reports, func(a, b snapshot.Point) int { return cmp.Compare(size(a), size(b)) })
}

// added joins the samples of distributions. Of plain numbers it picks the fullest.
func added(points []snapshot.Point) snapshot.Point {
	p := fullest(points)
	var parts []snapshot.Distribution
	for _, each := range points {
		if each.Distribution != nil {
			parts = append(parts, *each.Distribution)
		}
	}
	if len(parts) > 0 {
		p.Distribution = new(snapshot.Sum(parts...))
	}
	return p
}

// mergePoints joins the endpoints' replies. A reply covers the whole host by
// default, so a device that two ports report counts once. Distributions with no
// device are added, unless the ports share a device and so show the same runtime.
func mergePoints(m snapshot.Metric, wire string, all []endpointReplies, devicesWire string) ([]snapshot.Point, error) {
	good, err := answers(wire, all)
	if err != nil {
		return nil, err
	}
	runtimes := make([][]snapshot.Point, len(good))
	for i, runtime := range runtimesOf(good, devicesWire) {
		runtimes[runtime] = append(runtimes[runtime], good[i].byWire[wire].points...)
	}
	if m.Shape == snapshot.ShapeLatency {
		for i := range runtimes {
			runtimes[i] = combine(runtimes[i], fullest)
		}
		return combine(slices.Concat(runtimes...), added), nil // in the reply's order, as tpu-info keeps them
	}
	points := combine(slices.Concat(runtimes...), fullest)
	sortPoints(points)
	return points, nil
}

// runtimesOf gives one number to endpoints that share a device, even through a third.
func runtimesOf(endpoints []endpointReplies, devicesWire string) []int {
	runtimes := make([]int, len(endpoints))
	reporter := make(map[pointKey]int)
	for i, e := range endpoints {
		runtimes[i] = i
		for _, device := range e.byWire[devicesWire].points {
			if earlier, ok := reporter[keyOf(device)]; ok && runtimes[earlier] != runtimes[i] {
				from, to := runtimes[i], runtimes[earlier]
				for j := range i + 1 {
					if runtimes[j] == from {
						runtimes[j] = to
					}
				}
			}
			reporter[keyOf(device)] = i
		}
	}
	return runtimes
}

func sortPoints(points []snapshot.Point) {
	slices.SortStableFunc(points, func(a, b snapshot.Point) int {
		x, y := keyOf(a), keyOf(b)
		return cmp.Or(cmp.Compare(x.device, y.device), cmp.Compare(x.label, y.label))
	})
}

// WithTotals adds each device's capacity to its point.
func WithTotals(points, totals []snapshot.Point) []snapshot.Point {
	points = slices.Clone(points)
	for _, t := range totals {
		t.Value, t.Total = nil, t.Value
		points = append(points, t)
	}
	points = combine(points, func(same []snapshot.Point) snapshot.Point {
		p := same[0]
		p.Total = same[len(same)-1].Total
		return p
	})
	sortPoints(points)
	return points
}

func mergeCores(all []endpointReplies) ([]snapshot.Core, error) {
	good, err := answers(statusCall, all)
	var cores []snapshot.Core
	for _, e := range good {
		cores = append(cores, e.byWire[statusCall].cores...)
	}
	// Of two reports of one core, the one with an error comes first and is kept.
	slices.SortStableFunc(cores, func(a, b snapshot.Core) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Type, b.Type), cmp.Compare(b.Error, a.Error))
	})
	return slices.CompactFunc(cores, func(a, b snapshot.Core) bool { return a.ID == b.ID && a.Type == b.Type }), err
}
