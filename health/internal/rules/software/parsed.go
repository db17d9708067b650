package software

import (
	"hash/adler32"
	"sync/atomic"

	"github.com/tpuprobe/tpuprobe/health/internal/pep440"
)

// parsed keeps the latest requirements by their text, as the thousands of hosts in a slice have the same few.
var parsed [256]atomic.Pointer[parsedLine]

type parsedLine struct {
	text        string
	requirement pep440.Requirement
}

// parseRequirement is [pep440.ParseRequirement]. The caller must not change the result's list.
func parseRequirement(line string) (pep440.Requirement, error) {
	slot := &parsed[uint8(adler32.Checksum([]byte(line)))]
	if known := slot.Load(); known != nil && known.text == line {
		return known.requirement, nil
	}
	r, err := pep440.ParseRequirement(line)
	if err == nil {
		slot.Store(&parsedLine{line, r})
	}
	return r, err
}
