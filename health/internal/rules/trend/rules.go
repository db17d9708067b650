// Package trend holds the rules that compare a host with its own past. No TPU
// has shown us the signs of a trend, so those only warn.
package trend

import "github.com/tpuprobe/tpuprobe/health/internal/engine"

// Rules lists them in the order of a report.
var Rules = []*engine.HostRule{
	lastingFaults,
	FaultRepeats,
	errorsGrow,
	ruleFlaps,
	jobStalled,
	inputStarved,
	dutyDrop,
	memoryClimbs,
}
