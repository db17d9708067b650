// Package slice holds the rules that compare the hosts of a slice, and merges
// what the rules about one host found on each.
package slice

import "github.com/tpuprobe/tpuprobe/health/internal/engine"

// Rules lists them in the order of a report.
var Rules = []*engine.Rule[*Slice]{
	hostsAnswer, sameSlice, sameMoment, sourcesRead,
	sameAccelerator, allSlices, workerIDsRule, sameChips, sameLibtpu, sameFrameworks, sameHostList,
	jobEverywhere, jobHangs, hangCulprit, straggler, chipTests,
}
