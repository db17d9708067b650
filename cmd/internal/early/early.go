// Package early is imported for its effect: a child that loads libtpu does its work and exits
// before gRPC, procfs and the rest are initialised.
//
// Go initialises a package once its imports are, and among several the first by path.
// So this one must import little, and a test holds that it comes early.
package early

import (
	"runtime"

	"github.com/tpuprobe/tpuprobe/libtpu"
)

func init() {
	runtime.MemProfileRate = 0 // gRPC links the profiler, which would sample allocations for nobody
	libtpu.Main()
}
