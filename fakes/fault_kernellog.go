package fakes

import (
	"strings"
	"time"
)

const pinRefused = "vfio_pin_pages_remote: RLIMIT_MEMLOCK (8388608) exceeded"

func dmaFault(address string) string {
	return "DMAR: [DMA Read NO_PASID] Request device [" + strings.TrimPrefix(address, "0000:") + "] fault addr 0x7f000000 [fault reason 0x06] PTE Read access is not set"
}

// loopOnMemory logs the health agent's last reports before that long ago.
func (p *plan) loopOnMemory(age time.Duration) {
	for i := range 20 {
		p.logKernel(age+time.Duration(i)*time.Second,
			"healthAgent invoked oom-killer: gfp_mask=0x100cca(GFP_HIGHUSER_MOVABLE), order=0, oom_score_adj=-1000", "Out of memory and no killable processes...")
	}
}

// kernelLogFaults are what has lately gone wrong, by the kernel log.
func kernelLogFaults() []fault {
	return []fault{
		newFault("job-oom-killed", "v6e-4", "python3 was killed at its cgroup's memory limit 5 minutes ago", func(p *plan) {
			p.logKernel(5*time.Minute, outOfMemory(4051, "python3", alice))
		}),
		newFault("dma-fault", "v6e-4", "the IOMMU stopped the second chip 5 minutes ago", func(p *plan) {
			p.logKernel(5*time.Minute, dmaFault(p.function(1).address))
		}, needChip),
		newFault("pinning-refused", "v6e-4", "VFIO refused to pin a job's memory 5 minutes ago", func(p *plan) { p.logKernel(5*time.Minute, pinRefused) }, needVFIO),
		newFault("health-agent-loops", "v4-32", "the health agent is out of memory, and may not be killed", func(p *plan) { p.loopOnMemory(time.Second) }),
	}
}

// kernelLogLookAlikes are the healthy twins of kernelLogFaults.
func kernelLogLookAlikes() []fault {
	return []fault{
		newFault("old-kernel-events", "v6e-4", "a day ago: a kill for memory, a DMA fault, refused pinning and a loop of the health agent", func(p *plan) {
			p.loopOnMemory(25 * time.Hour)
			p.logKernel(24*time.Hour, outOfMemory(4051, "python3", alice), dmaFault(p.function(1).address), pinRefused)
		}, needChip),
		newFault("others-kernel-events", "v6e-4", "a compiler was killed for memory, and the NIC had a DMA fault, 5 minutes ago", func(p *plan) {
			p.logKernel(5*time.Minute, "cc1plus invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0", outOfMemory(6120, "cc1plus", bob), dmaFault("0000:00:0f.0"))
		}),
	}
}
