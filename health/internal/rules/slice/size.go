package slice

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const makeSizeKnown = "take the snapshots with --metadata, or with the job's " + tpuenv.Type

// tellsSize reports whether anything but its own chips describes a host's slice.
func tellsSize(s *snapshot.Snapshot, size int) bool {
	return size > 0 || s.Setting(tpuenv.Type).Value != "" || s.Setting(tpuenv.Hosts).Value != ""
}

// unsized reports whether no member knows how many there should be.
func unsized(members []*member) bool {
	return !slices.ContainsFunc(members, func(m *member) bool { return m.sized })
}

// canHaveHosts reports whether a generation's slices come with n hosts. Their sides are
// powers of two, but for the large slices of three dimensions, which are cubes of 4x4x4 chips.
func canHaveHosts(gen snapshot.Generation, n int) bool {
	const hostsOfCube = 16
	return gen.Dimensions == 0 || bits.OnesCount(uint(n)) == 1 || gen.Dimensions == 3 && n%hostsOfCube == 0
}

// impossibleSizes has a failure for each slice of unknown size that cannot be whole.
func impossibleSizes(s *Slice) (fs engine.Findings) {
	for _, one := range bySlice(s.members) {
		gen, _, _ := snapshot.ParseAcceleratorType(one[0].accelerator)
		if n := len(one); unsized(one) && !canHaveHosts(gen, n) {
			fs.Add(workerMissing.Fail(fmt.Sprintf("a worker is missing: the slice's size is not known, and no %s slice has %d hosts", gen.Name, n),
				"add the other hosts' snapshots; to learn which they are, "+makeSizeKnown, "there are snapshots of "+who(one)))
		}
	}
	return fs
}
