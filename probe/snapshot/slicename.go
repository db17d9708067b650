package snapshot

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/netip"
	"strconv"
	"strings"
)

// SplitVMName splits the name of a TPU VM, such as t1v-n-0a1b2c3d-w-2, into the
// name of its slice and its worker id.
func SplitVMName(hostname string) (slice string, worker int, ok bool) {
	name, _, _ := strings.Cut(hostname, ".")
	i := strings.LastIndex(name, "-w-")
	if i < 0 {
		return "", 0, false
	}
	id, err := strconv.ParseUint(name[i+len("-w-"):], 10, 16)
	return name[:i], int(id), err == nil
}

// SliceName returns a name on which all hosts of a slice agree, and which is no
// address. A host that knows of no other is a slice of its own.
func (s *Snapshot) SliceName() string {
	const variable = "TPU_NODE_ID" // in tpu-env, the name that the TPU was created with
	onDisk, _ := s.TPUEnv.Get()
	if given := cmp.Or(s.Slice, onDisk.First(variable).Value, s.Setting(variable).Value); given != "" {
		return given
	}
	if name, _, ok := SplitVMName(s.Hostname); ok {
		return name
	}
	workers := s.Setting("TPU_WORKER_HOSTNAMES").List()
	if len(workers) < 2 {
		return s.Hostname
	}
	_, notAddress := netip.ParseAddr(workers[0])
	_, notEndpoint := netip.ParseAddrPort(workers[0])
	if notAddress != nil && notEndpoint != nil {
		return workers[0]
	}
	return fmt.Sprintf("slice-%08x", crc32.ChecksumIEEE([]byte(strings.Join(workers, ","))))
}
