package render

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// addInfo adds the series that people join on and group by. A label that is not
// known is empty, which to Prometheus is the same as absent.
func (p *promPage) addInfo(s *snapshot.Snapshot) {
	worker := ""
	if id, ok := s.WorkerID(); ok {
		worker = strconv.Itoa(id)
	}
	kernel, _ := s.Kernel.Get()
	p.add("info", "Always 1; its labels describe the host.", promBool(true),
		"host", s.Hostname, "accelerator", s.AcceleratorType(), "slice", s.SliceName(), "worker", worker,
		"libtpu_version", runningLibtpu(s), "jax_version", packageVersion(s, "jax"), "kernel_version", kernel)
	for _, chip := range s.Chips() {
		for _, h := range s.Holders(chip) {
			p.add("holder_info", "1 for each chip that a process holds; its labels say whose job that is.", promBool(true),
				"chip", chip.Address, "user", h.User, "pod_uid", h.Pod, "container_id", h.Container, "slurm_job", h.SlurmJob)
		}
	}
}

// runningLibtpu prefers the version that a job has loaded to the one that is installed.
func runningLibtpu(s *snapshot.Snapshot) string {
	loaded := ""
	for _, h := range s.Holders(s.Chips()...) {
		loaded = cmp.Or(loaded, h.LibraryVersion)
	}
	return cmp.Or(loaded, s.LibtpuVersion())
}

func packageVersion(s *snapshot.Snapshot, name string) string {
	software, _ := s.Software.Get()
	if i := slices.IndexFunc(software.Packages, func(p snapshot.Package) bool { return p.Name == name }); i >= 0 {
		return software.Packages[i].Version
	}
	return ""
}
