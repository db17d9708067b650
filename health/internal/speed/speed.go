// Package speed compares the speeds of chips, on one host or on many.
package speed

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Chip has the lowest speeds and the longest time of its devices.
type Chip struct {
	Name, Address, Kind string
	snapshot.Speeds
	Elapsed time.Duration
}

var measures = [...]struct {
	name, unit string
	of         func(*snapshot.Speeds) *float64
}{
	{"compute", "TFLOP/s", func(s *snapshot.Speeds) *float64 { return &s.Compute }},
	{"HBM", "GB/s", func(s *snapshot.Speeds) *float64 { return &s.HBM }},
	{"to the chip", "GB/s", func(s *snapshot.Speeds) *float64 { return &s.ToDevice }},
	{"from the chip", "GB/s", func(s *snapshot.Speeds) *float64 { return &s.FromDevice }},
}

// NameOf names a device's chip, also where the test could not tell its address.
func NameOf(d snapshot.Tested) string {
	if d.Chip == "" {
		return fmt.Sprintf("chip of device %d", d.ID)
	}
	return "chip " + d.Chip
}

// Chips returns the chips of the devices that passed their test.
func Chips(devices []snapshot.Tested) (chips []Chip) {
	index := map[string]int{}
	for _, d := range devices {
		i, seen := index[NameOf(d)]
		switch {
		case d.Wrong+d.Error != "":
		case !seen:
			index[NameOf(d)], chips = len(chips), append(chips, Chip{NameOf(d), d.Chip, d.Kind, d.Speeds, d.Elapsed})
		default:
			chips[i].Elapsed = max(chips[i].Elapsed, d.Elapsed)
			for _, m := range measures {
				*m.of(&chips[i].Speeds) = min(*m.of(&chips[i].Speeds), *m.of(&d.Speeds))
			}
		}
	}
	return chips
}

// Lags words, for each chip, its speeds that are under a percentage of the other chips' median.
func Lags(chips []Chip, percent float64) [][]string {
	lags := make([][]string, len(chips))
	for _, m := range measures {
		var ranked []float64
		for _, c := range chips {
			if v := *m.of(&c.Speeds); v > 0 {
				ranked = append(ranked, v)
			}
		}
		slices.Sort(ranked)
		for i, c := range chips {
			own := *m.of(&c.Speeds)
			if usual, ok := MedianWithout(ranked, own); ok && own > 0 && own < usual*percent/100 {
				lags[i] = append(lags[i], fmt.Sprintf("%s at %s %s, where the others reach %s", m.name, figure(own), m.unit, figure(usual)))
			}
		}
	}
	return lags
}

// MedianWithout returns the median of sorted values, leaving out one that equals own.
func MedianWithout[T ~int64 | ~float64](values []T, own T) (T, bool) {
	n := len(values) - 1
	if n < 1 {
		return 0, false
	}
	left, _ := slices.BinarySearch(values, own)
	at := func(i int) T {
		if i >= left {
			i++
		}
		return values[i]
	}
	return at((n-1)/2) + (at(n/2)-at((n-1)/2))/2, true
}

// Words lists the speeds that were measured.
func Words(s snapshot.Speeds) string {
	var words []string
	for _, m := range measures {
		if v := *m.of(&s); v > 0 {
			words = append(words, m.name+" "+figure(v)+" "+m.unit)
		}
	}
	return strings.Join(words, ", ")
}

func figure(v float64) string {
	if v >= 100 {
		v = math.Round(v)
	}
	return phrase.Rounded(v)
}

// Marks returns a line with Google's pass marks for a generation, if it has any. They are the
// minimums in the thresholds.yaml files of its Cluster Health Scanner (2026).
func Marks(generation string) []string {
	var marks snapshot.Speeds
	switch generation {
	case "v6e":
		marks = snapshot.Speeds{Compute: 850, HBM: 1100, ToDevice: 98, FromDevice: 40}
	case "7x":
		marks = snapshot.Speeds{Compute: 1000, HBM: 3200, ToDevice: 192, FromDevice: 50}
	default:
		return nil
	}
	return []string{"Google's marks for " + generation + ": " + Words(marks) +
		" (from its own tuned benchmarks, timed on the device, so a lower figure here is no fault)"}
}
