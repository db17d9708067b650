package on

import (
	"slices"

	"github.com/tpuprobe/tpuprobe/health"
)

// A ballot gathers one verdict on a slice. It judges each snapshot as it comes and
// keeps none, as hundreds of them would take more memory than all the rest of the view.
type ballot struct {
	check *health.SliceCheck
	cast  []bool // by host
}

func newBallot(config health.Config, hosts int) *ballot {
	return &ballot{health.NewSliceCheck(config), make([]bool, hosts)}
}

// awaits reports whether there is a ballot that lacks a host.
func (b *ballot) awaits(host int) bool { return b != nil && !b.cast[host] }

func (b *ballot) add(host int, src health.SliceHost) {
	b.cast[host] = true
	b.check.Add(src)
}

// canCount reports whether each host has answered or is silent. Without one that is
// still on its way, the slice would seem to lack a worker.
func (w *Watch) canCount() bool {
	return w.ballot != nil && !slices.ContainsFunc(w.members, func(m *member) bool { return w.ballot.awaits(m.index) && m.err == nil })
}

// count ends the ballot, and makes its result the verdict.
func (w *Watch) count() {
	for _, m := range w.members {
		if w.ballot.awaits(m.index) {
			w.ballot.add(m.index, source(m.Host, nil, m.err))
		}
	}
	w.verdict, w.ballot = new(w.ballot.check.Report()), nil
}
