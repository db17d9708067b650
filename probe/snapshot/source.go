package snapshot

import (
	"reflect"
	"slices"
)

// A Source is one thing that a probe can read.
type Source string

// The sources. Each fills the field of [Snapshot] that has its name, unless noted.
const (
	SourceBus        Source = "bus"
	SourceNodes      Source = "nodes"
	SourceChipStates Source = "chip-states"
	SourcePCILinks   Source = "pci-links"
	SourceEnv        Source = "env"
	SourceMetadata   Source = "metadata"
	SourceKernel     Source = "kernel"
	SourceMachine    Source = "machine"
	SourceTPUEnv     Source = "tpu-env"
	SourcePlace      Source = "place"
	SourceSelf       Source = "self"
	SourceProcesses  Source = "processes"
	SourceListeners  Source = "listeners"
	SourceAgent      Source = "agent"
	SourceSockets    Source = "sockets"
	SourcePeers      Source = "peers" // resolves names, and connects to other hosts
	SourceLock       Source = "lock"
	SourceDisks      Source = "disks" // Disks and LogDir
	SourceHugePages  Source = "huge-pages"
	SourceLimits     Source = "limits"
	SourceMemory     Source = "memory"
	SourceStorage    Source = "storage" // Folders and CoreDumps
	SourceKernelLog  Source = "kernel-log"
	SourceRuntimeLog Source = "runtime-log"
	SourceSoftware   Source = "software"   // Software and Library
	SourceImports    Source = "imports"    // runs the job's Python, if the probe's options allow it
	SourcePJRT       Source = "pjrt"       // Plugin; loads libtpu
	SourceSDK        Source = "sdk"        // SDK and Metrics; loads libtpu
	SourceGRPC       Source = "grpc"       // Endpoints, Metrics and Cores
	SourcePrometheus Source = "prometheus" // Orbax and PyGrain
	SourceStacks     Source = "stacks"     // reads the job's memory, if the probe's options allow it
	SourceStallFiles Source = "stall-files"
	SourceCompute    Source = "compute" // opens the chips; only probe.Exercise reads it

	SourceDevicePlugin Source = "device-plugin" // if the probe's options have its address
)

// A Request says what a probe is to read. The bus and the environment are
// always read, as the other sources depend on them.
type Request struct {
	Sources []Source
	// Metrics are names from [Metrics]. Each is read from those of SourceGRPC,
	// SourceSDK and SourcePrometheus that are in Sources.
	Metrics []string
}

// Everything returns the request for a whole snapshot. It leaves out the HLO
// details of sequencers, which are expensive for the running job to produce.
func Everything() Request {
	var r Request
	for field := range reflect.TypeFor[Snapshot]().Fields() {
		if name := Source(field.Tag.Get("source")); name != "" && !r.Has(name) {
			r.Sources = append(r.Sources, name)
		}
	}
	for i := range metricTable {
		if m := &metricTable[i]; m.Shape != ShapeSequencersDetailed {
			r.Metrics = append(r.Metrics, m.Name)
		}
	}
	return r
}

// Has reports whether r asks for s.
func (r Request) Has(s Source) bool { return slices.Contains(r.Sources, s) }

// With returns a request for all that r or o asks for.
func (r Request) With(o Request) Request {
	return Request{Sources: union(r.Sources, o.Sources), Metrics: union(r.Metrics, o.Metrics)}
}

// Without returns r less the given sources.
func (r Request) Without(sources ...Source) Request {
	r.Sources = slices.DeleteFunc(slices.Clone(r.Sources), func(s Source) bool { return slices.Contains(sources, s) })
	return r
}

func union[T comparable](a, b []T) []T {
	all := slices.Clone(a)
	for _, v := range b {
		if !slices.Contains(all, v) {
			all = append(all, v)
		}
	}
	return all
}
