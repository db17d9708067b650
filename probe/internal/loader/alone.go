package loader

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// aloneEnv returns the variables with which libtpu takes the chips for a whole
// slice, and so does not wait for other hosts. flags are the job's LIBTPU_INIT_ARGS.
func aloneEnv(s *snapshot.Snapshot, chips []snapshot.Chip, flags string) ([]string, error) {
	gen, _ := s.Generation()
	bounds, ok := snapshot.HostBounds(len(chips))
	if !ok {
		return nil, fmt.Errorf("no way is known to open %d chips together", len(chips))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		if listener, err = net.Listen("tcp", "[::1]:0"); err != nil {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
	}
	defer listener.Close()
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)

	var visible []string
	for i, c := range s.GivenChips() {
		if slices.ContainsFunc(chips, func(x snapshot.Chip) bool { return x.Address == c.Address }) {
			visible = append(visible, strconv.Itoa(i))
		}
	}
	sides := strings.ReplaceAll(bounds.String(), "x", ",")
	if gen.Dimensions != 3 {
		bounds = bounds[:2]
	}
	return []string{
		"TPU_PROCESS_BOUNDS=1,1,1", "TPU_HOST_BOUNDS=1,1,1",
		"TPU_CHIPS_PER_PROCESS_BOUNDS=" + sides, "TPU_CHIPS_PER_HOST_BOUNDS=" + sides,
		"TPU_VISIBLE_CHIPS=" + strings.Join(visible, ","), "TPU_VISIBLE_DEVICES=",
		"TPU_PROCESS_PORT=" + port, "TPU_PROCESS_ADDRESSES=localhost:" + port, "TPU_PROCESS_ADDRESSES_PATH=",
		"TPU_WORKER_ID=0", "CLOUD_TPU_TASK_ID=0", "TPU_WORKER_HOSTNAMES=localhost",
		"TPU_ACCELERATOR_TYPE=" + gen.AcceleratorType(len(chips)), "TPU_TOPOLOGY=" + bounds.String(),
		"TPU_VISIBLE_DEVICE_PATHS=", "LIBTPU_INIT_ARGS=" + withoutSliceFlags(flags),
		// One host has neither rings nor links to route around.
		"TPU_TOPOLOGY_WRAP=", "WRAP=", "TPU_TOPOLOGY_ALT=", "ALT=", "ENABLE_ICI_RESILIENCY=",
		// With these, libtpu would wait for the other slices.
		"MEGASCALE_NUM_SLICES=", "MEGASCALE_SLICE_ID=", "MEGASCALE_COORDINATOR_ADDRESS=",
	}, nil
}

// withoutSliceFlags returns libtpu's flags less those that describe the slice,
// which would outrank the variables. They are dropped and not overridden, as
// releases spell them differently and each ends on the other's spelling.
func withoutSliceFlags(flags string) string {
	var kept []string
	dropping := false
	for word := range strings.FieldsSeq(flags) {
		if strings.HasPrefix(word, "-") { // any other word is the value of the flag before
			name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
			dropping = describesSlice(strings.TrimPrefix(name, "no"))
		}
		if !dropping {
			kept = append(kept, word)
		}
	}
	return strings.Join(kept, " ")
}

func describesSlice(flag string) bool {
	switch family, name, _ := strings.Cut(flag, "_"); family {
	case "deepsea", "2a886c8":
		return slices.Contains([]string{
			"host_bounds", "chips_per_host_bounds", "wrap", "twist", "ici_resilient", "hal_included_devs",
			"hal_included_devicepaths", "slice_builder_worker_addresses", "slice_builder_worker_port",
		}, name)
	case "megascale":
		return name == "num_slices" || name == "slice_id" || name == "coordinator_address"
	}
	return false
}
