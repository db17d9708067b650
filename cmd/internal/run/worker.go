package run

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Worker is this host's place in the job, as "worker 2" or "slice 1 worker 2".
// It is empty if that is not known.
type Worker string

// workerOf goes by what the TPU's own settings say, and then by the launcher.
func workerOf(s *snapshot.Snapshot) Worker {
	id, known := s.WorkerID()
	if !known {
		name, _, _ := strings.Cut(s.Hostname, ".")
		if at := strings.LastIndex(name, "-w-"); at > 0 { // as in t1v-n-0a1b2c3d-w-2
			id, known = index(name[at+len("-w-"):])
		}
	}
	slice, hasSlices := index(s.Setting("MEGASCALE_SLICE_ID").Value)
	// Hosts that are each a slice of their own are all worker 0.
	alone := len(s.Setting("TPU_WORKER_HOSTNAMES").List()) == 1 && !hasSlices
	if !known || alone {
		id, known = index(cmp.Or(os.Getenv("SLURM_PROCID"), os.Getenv("JOB_COMPLETION_INDEX"), os.Getenv("SKYPILOT_NODE_RANK")))
	}
	switch {
	case !known:
		return ""
	case hasSlices:
		return Worker("slice " + strconv.Itoa(slice) + " worker " + strconv.Itoa(id))
	}
	return Worker("worker " + strconv.Itoa(id))
}

func index(text string) (int, bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	return int(n), err == nil
}
