package input

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/logs"
)

const digits = "0123456789"

// isCount reports whether a text is a number that is too small for a pid or a date.
func isCount(s string) bool { return s != "" && len(s) <= 3 && strings.Trim(s, digits) == "" }

// A part is one file of a log that was rotated.
type part struct {
	name    string
	restart int    // of a container
	age     int    // 0 for the file in use
	date    string // of its rotation
}

// cutRotation returns the name that a file had while it was in use. Rotation adds ".1" to that,
// where higher is older, or a date such as "-20260301" or ".2026-03-01_12", and then maybe ".gz".
func cutRotation(name string) (inUse string, p part) {
	plain := strings.TrimSuffix(name, ".gz")
	inUse = strings.TrimRight(plain, digits+".-_")
	suffix := plain[len(inUse):]
	switch {
	case strings.HasPrefix(suffix, ".") && isCount(suffix[1:]):
		count, _ := strconv.Atoi(suffix[1:])
		return inUse, part{name: name, age: count + 1}
	case len(suffix) >= len("-20260301") && suffix[0] != '_' && suffix[1:3] == "20":
		return inUse, part{name: name, age: 1, date: suffix}
	}
	return plain, part{name: name}
}

// rotations returns the names of each log that lies in several files, oldest first.
func rotations(sources []logs.Source) (all [][]string) {
	series := map[string][]part{}
	for _, src := range sources {
		log, p := cutRotation(src.Name)
		if podOf(src.Name) != "" { // the kubelet begins a file for each start of a container
			if restart, err := strconv.Atoi(strings.TrimSuffix(path.Base(log), ".log")); err == nil {
				log, p.restart = path.Dir(log), restart
			}
		}
		series[log] = append(series[log], p)
	}
	for _, log := range slices.Sorted(maps.Keys(series)) {
		parts := slices.Compact(slices.SortedFunc(slices.Values(series[log]), func(a, b part) int {
			return cmp.Or(a.restart-b.restart, b.age-a.age, cmp.Compare(a.date, b.date), cmp.Compare(a.name, b.name))
		}))
		// With no file in use, the numbers are likelier those of workers.
		if len(parts) < 2 || parts[len(parts)-1].age > 0 {
			continue
		}
		var names []string
		for _, p := range parts {
			names = append(names, p.name)
		}
		all = append(all, names)
	}
	return all
}
