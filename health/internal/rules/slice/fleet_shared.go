package slice

import (
	"fmt"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A build is what a host was made of, and when it started. What is not known is empty.
type build struct {
	image, kernel, libtpu, chip string
	booted                      time.Time
}

func buildOf(s *snapshot.Snapshot) build {
	kernel, _ := s.Kernel.Get()
	system, _ := s.System.Get()
	gen, _ := s.Generation()
	return build{s.Image(), kernel, string(libtpuOf(s)), gen.Name, system.Booted}
}

// A sharedTrait sets the hosts of a cause apart from the healthy ones.
type sharedTrait struct{ name, value, words string }

// setsApart reports whether nine tenths of a cause's hosts have a trait, and at most a
// tenth of the healthy ones of which it is known. The margins are our choice: a bad
// image does not break every host at once, and another can fail in the same way.
func setsApart(with, hosts, healthyWith, healthy int) bool {
	return healthy > 0 && 10*with >= 9*hosts && 10*healthyWith <= healthy
}

// sharedBy returns what hosts have in common that the healthy ones lack.
func sharedBy(hosts, healthy []*fleetHost) (shared []sharedTrait) {
	for _, t := range []struct {
		name string
		of   func(*fleetHost) string
	}{
		{"image", func(h *fleetHost) string { return h.image }},
		{"kernel", func(h *fleetHost) string { return h.kernel }},
		{"libtpu", func(h *fleetHost) string { return h.libtpu }},
		{"chip", func(h *fleetHost) string { return h.chip }},
	} {
		groups := groupBy(hosts, func(h *fleetHost) (string, bool) { return t.of(h), t.of(h) != "" })
		if len(groups) == 0 {
			continue
		}
		value, with := groups[0].value, len(groups[0].items)
		healthyWith := countOf(healthy, func(h *fleetHost) bool { return t.of(h) == value })
		known := countOf(healthy, func(h *fleetHost) bool { return t.of(h) != "" })
		if setsApart(with, len(hosts), healthyWith, known) {
			words := fmt.Sprintf("%s %s: on %d of these, and %d of %d healthy hosts", t.name, value, with, healthyWith, known)
			shared = append(shared, sharedTrait{t.name, value, words})
		}
	}
	return append(shared, sharedBoot(hosts, healthy)...)
}

// sharedBoot finds hosts that started within one hour, or after the healthy ones, as in a roll-out.
func sharedBoot(hosts, healthy []*fleetHost) []sharedTrait {
	var boots []time.Time
	for _, h := range hosts {
		if !h.booted.IsZero() {
			boots = append(boots, h.booted)
		}
	}
	if len(boots) < 2 { // every host has a time of its own
		return nil
	}
	slices.SortFunc(boots, time.Time.Compare)
	// Of the spans that leave out a tenth of the hosts, the shortest.
	spare, best := len(boots)/10, 0
	span := func(from int) time.Duration { return boots[from+len(boots)-spare-1].Sub(boots[from]) }
	for from := range spare + 1 {
		if span(from) < span(best) {
			best = from
		}
	}
	first, last := boots[best], boots[best].Add(span(best))
	inSpan := func(h *fleetHost) bool {
		return !h.booted.Before(first) && (!h.booted.After(last) || span(best) > time.Hour)
	}
	nearSpan := func(h *fleetHost) bool { // hosts that start together come up minutes apart
		const margin = 10 * time.Minute
		return inSpan(h) || h.booted.Sub(first).Abs() < margin || h.booted.Sub(last).Abs() < margin
	}
	with, healthyWith := countOf(hosts, inSpan), countOf(healthy, nearSpan)
	known := countOf(healthy, func(h *fleetHost) bool { return !h.booted.IsZero() })
	if !setsApart(with, len(hosts), healthyWith, known) {
		return nil
	}
	const layout = "Jan 2 15:04"
	when := "booted from " + first.UTC().Format(layout) + " to " + last.UTC().Format(layout) + " UTC"
	if span(best) > time.Hour {
		when = "booted since " + first.UTC().Format(layout) + " UTC"
	}
	words := fmt.Sprintf("%s: %d of these, and %d of %d healthy hosts", when, with, healthyWith, known)
	return []sharedTrait{{"booted", first.UTC().Format(time.RFC3339) + "/" + last.UTC().Format(time.RFC3339), words}}
}

func countOf(hosts []*fleetHost, has func(*fleetHost) bool) (n int) {
	for _, h := range hosts {
		if has(h) {
			n++
		}
	}
	return n
}
