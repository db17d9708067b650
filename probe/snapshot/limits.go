package snapshot

import (
	"bytes"
	"fmt"
	"slices"
)

// Limits on a saved snapshot, far above what a host produces.
const (
	// MaxSize is the most bytes that [Decode] accepts.
	MaxSize = 16 << 20
	// maxElements bounds memory: a three-byte "{}," decodes to a struct of hundreds.
	maxElements = 400_000
	// maxObjects does the same for the objects of one list, as the largest structs take a kilobyte.
	maxObjects = 32 << 10
	maxNesting = 32

	// The rest bound time, as rules and views match these lists with each other.
	maxFunctions = 2 * MaxDevices
	maxHolders   = 8192
	maxHoldings  = 8 * maxHolders // pairs of a holder and a function that it holds
	maxListed    = 4096           // in each other list
	maxPast      = 512
	maxPoints    = 16 * MaxDevices
)

// checkText applies the limits that must hold before data is decoded.
func checkText(data []byte) error {
	if len(data) > MaxSize {
		return fmt.Errorf("the snapshot is larger than %d MiB", MaxSize>>20)
	}
	depth, elements := 0, 0
	var objects [maxNesting + 1]int // in the list or object that is open at each depth
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			i = closingQuote(data, i)
		case '{', '[':
			if depth++; depth > maxNesting {
				return fmt.Errorf("the snapshot is nested more than %d deep", maxNesting)
			}
			objects[depth] = 0
			if objects[depth-1]++; objects[depth-1] > maxObjects {
				return fmt.Errorf("the snapshot has a list of more than %d objects", maxObjects)
			}
		case '}', ']':
			depth = max(depth-1, 0)
		case ',':
			if elements++; elements > maxElements {
				return fmt.Errorf("the snapshot has more than %d elements", maxElements)
			}
		}
	}
	return nil
}

// closingQuote returns where the string that opens at i ends, or else len(data).
func closingQuote(data []byte, i int) int {
	for {
		n := bytes.IndexByte(data[i+1:], '"')
		if n < 0 {
			return len(data)
		}
		i += 1 + n
		backslashes := 0
		for data[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// checkLists applies the limits on lists.
func (s *Snapshot) checkLists() error {
	functions, sharing := 0, make(map[string]int)
	for _, c := range s.Chips() {
		functions += len(c.Functions)
		for _, node := range c.Nodes() {
			sharing[node]++
		}
	}
	procs, holdings := s.Processes.w.Value, 0
	for _, h := range procs.Holders {
		for _, node := range h.Nodes {
			holdings += max(1, sharing[node])
		}
	}
	series, points := slices.Concat(s.Metrics, s.Orbax.w.Value, s.PyGrain.w.Value), 0
	for _, x := range series {
		points = max(points, len(x.Points.w.Value))
	}
	logged := len(s.RuntimeLog.w.Value.Lines)
	for _, log := range s.RuntimeLog.w.Value.Earlier {
		logged += max(1, len(log.Lines))
	}
	for _, list := range []struct {
		noun     string
		n, limit int
	}{
		{"chips", len(s.Chips()), MaxDevices},
		{"PCI functions", max(functions, len(s.ChipStates.w.Value), len(s.PCILinks.w.Value)), maxFunctions},
		{"device nodes", max(len(s.Nodes.w.Value), len(procs.Enabled)), maxListed},
		{"samples or episodes", max(len(s.Past.w.Value.Samples), len(s.Past.w.Value.Episodes)), maxPast},
		{"holders", len(procs.Holders), maxHolders},
		{"open device nodes", holdings, maxHoldings},
		{"listeners", max(len(s.Listeners.w.Value), len(procs.Sockets)), maxListed},
		{"variables", max(len(s.Env.w.Value), len(s.Metadata.w.Value.Slice.w.Value)), maxListed},
		{"packages", len(s.Software.w.Value.Packages), maxListed},
		{"requirements", len(s.Software.w.Value.Needs), maxListed},
		{"imports", len(s.Imports.w.Value), 2 * MaxImports},
		{"devices", max(len(s.Plugin.w.Value.Devices), len(s.Compute.w.Value.Devices)), maxListed},
		{"results of the active test", len(s.Compute.w.Value.Exchanges) + len(s.Compute.w.Value.Untested), maxListed},
		{"kernel events", max(len(s.KernelEvents.w.Value), len(s.KernelLog.w.Value)), maxListed},
		{"lines of libtpu's logs", logged, maxListed},
		{"folders", len(s.Folders.w.Value), maxListed},
		{"devices of the device plugin", max(len(s.DevicePlugin.w.Value.TensorCore), len(s.DevicePlugin.w.Value.HBMBandwidth)), MaxDevices},
		{"endpoints", len(s.Endpoints.w.Value), maxListed},
		{"sockets", len(s.Sockets.w.Value.Needed) + len(s.Sockets.w.Value.Taken) + len(s.Sockets.w.Value.Connecting), maxListed},
		{"peers", len(s.Peers.w.Value.Problems), MaxPeers},
		{"metrics", len(series), maxListed},
		{"points in one metric", points, maxPoints},
	} {
		if list.n > list.limit {
			return fmt.Errorf("the snapshot has more than %d %s", list.limit, list.noun)
		}
	}
	return nil
}
