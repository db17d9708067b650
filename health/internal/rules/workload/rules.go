// Package workload holds the rules about the job that is running.
package workload

import "github.com/tpuprobe/tpuprobe/health/internal/engine"

// Rules lists them in the order of a report.
var Rules = []*engine.HostRule{
	engine.HeedsOnlyTheJob(sliceError),
	engine.HeedsOnlyTheJob(jobHang),
	engine.HeedsOnlyTheJob(coreError),
	metricsEndpoint,
	engine.HeedsOnlyTheJob(hbmPressure),
	engine.HeedsOnlyTheJob(coresInUse),
	engine.HeedsOnlyTheJob(jobIdle),
	stallFile,
}
