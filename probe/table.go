package probe

import (
	"context"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/logs"
	"github.com/tpuprobe/tpuprobe/probe/internal/metrics"
	"github.com/tpuprobe/tpuprobe/probe/internal/network"
	"github.com/tpuprobe/tpuprobe/probe/internal/pci"
	"github.com/tpuprobe/tpuprobe/probe/internal/procs"
	"github.com/tpuprobe/tpuprobe/probe/internal/python"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/internal/system"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A row is one source. It fills the fields of the snapshot that are tagged with its name.
type row struct {
	name snapshot.Source
	// after has the sources that it waits for, if they are read. It cannot do
	// without those in needs, which are read for its sake and waited for too.
	after, needs sources
	// reuse is how many times as long as its read took a Watcher may keep the
	// result, unless stale says that the result in an earlier snapshot is outdated.
	reuse int
	stale func(ctx context.Context, in *source.Input, earlier *snapshot.Snapshot) bool
	read  reader
}

type (
	sources = []snapshot.Source
	reader  func(context.Context, *source.Input)
)

// sparingly is the reuse at which a source takes 0.02% of a core.
const sparingly = 5000

// table returns the sources, with readers that fill s. A source stands below
// those that it waits for.
func (w *Watcher) table(s *snapshot.Snapshot) []row {
	const (
		bus, nodes, metadata       = snapshot.SourceBus, snapshot.SourceNodes, snapshot.SourceMetadata
		listeners, processes, lock = snapshot.SourceListeners, snapshot.SourceProcesses, snapshot.SourceLock
		software, grpc             = snapshot.SourceSoftware, snapshot.SourceGRPC
	)
	// Without an address, the scan tells where a job in a pod listens.
	jobKnown := sources{bus, metadata, processes}
	if len(w.opts.MetricsAddrs) > 0 {
		jobKnown = sources{bus, metadata}
	}
	// The SDK must not be read while the chips change hands.
	safeSDK := sources{software}
	if w.opts.LibtpuMode != LibtpuOff {
		safeSDK = sources{software, processes, lock}
	}
	// Only the scan finds a job that starts in a pod, which is worth ten times the cost.
	scanReuse := sparingly
	if !w.answered {
		scanReuse /= 10
	}
	var holdersKnown sources
	if w.opts.Stacks && len(w.opts.PIDs) == 0 {
		holdersKnown = sources{snapshot.SourceChipStates, listeners, lock, processes}
	}
	importer := python.Importer{Allowed: w.opts.Imports, Modules: w.opts.Modules, Reader: &w.python}
	return []row{
		{name: bus, read: into(&s.Bus, pci.ReadBus)},
		{name: nodes, after: sources{bus}, read: into(&s.Nodes, pci.ReadNodes)},
		{name: snapshot.SourceChipStates, after: sources{bus}, read: into(&s.ChipStates, pci.ReadChipStates)},
		{name: snapshot.SourcePCILinks, after: sources{bus}, read: into(&s.PCILinks, pci.ReadLinks)},

		{name: snapshot.SourceKernel, reuse: sparingly, read: together(task(snapshot.SourceKernel, &s.Kernel, system.ReadKernel), task(snapshot.SourceKernel, &s.System, system.ReadSystem))},
		{name: snapshot.SourceMachine, read: task(snapshot.SourceMachine, &s.Machine, system.ReadMachine)},
		{name: snapshot.SourceTPUEnv, reuse: sparingly, read: task(snapshot.SourceTPUEnv, &s.TPUEnv, network.ReadTPUEnv)},
		{name: snapshot.SourcePlace, reuse: sparingly, read: task(snapshot.SourcePlace, &s.Place, system.ReadPlace)},
		{name: snapshot.SourceSelf, read: task(snapshot.SourceSelf, &s.Self, system.ReadSelf)},
		{name: snapshot.SourceHugePages, read: task(snapshot.SourceHugePages, &s.HugePages, system.ReadHugePages)},
		{name: snapshot.SourceDisks, read: together(task(snapshot.SourceDisks, &s.Disks, system.ReadDisks), into(&s.LogDir, system.ReadLogDir))},
		{name: snapshot.SourceLimits, read: task(snapshot.SourceLimits, &s.Limits, system.ReadLimits)},
		{name: snapshot.SourceMemory, read: task(snapshot.SourceMemory, &s.Memory, system.ReadMemory)},
		{name: snapshot.SourceStorage, read: together(into(&s.Folders, system.ReadFolders), task(snapshot.SourceStorage, &s.CoreDumps, system.ReadCoreDumps))},
		{name: snapshot.SourceKernelLog, reuse: sparingly, read: logs.ReadKernelLog},
		{name: snapshot.SourceRuntimeLog, reuse: sparingly, read: task(snapshot.SourceRuntimeLog, &s.RuntimeLog, logs.ReadRuntimeLog)},

		{name: metadata, read: into(&s.Metadata, network.Metadata{Allowed: w.opts.Metadata}.Read)},
		{name: snapshot.SourceAgent, reuse: sparingly, read: into(&s.Agent, network.ReadAgent)},
		{name: listeners, after: sources{metadata}, reuse: sparingly, read: into(&s.Listeners, w.occupancy.Listeners.Read)},
		{name: lock, read: into(&s.Lock, procs.ReadLock)},
		{name: processes, after: sources{bus, metadata, listeners}, reuse: scanReuse, stale: procs.Outdated, read: into(&s.Processes, procs.ReadProcesses)},
		{name: snapshot.SourceStacks, after: sources{bus}, needs: holdersKnown, read: into(&s.Stacks, w.stacks.Read)},
		{name: snapshot.SourceStallFiles, reuse: sparingly, read: task(snapshot.SourceStallFiles, &s.StallFiles, system.ReadStallFiles)},

		{name: grpc, after: jobKnown, read: w.grpc.Read},
		{name: snapshot.SourcePrometheus, after: sources{bus, processes}, read: metrics.ReadExporters},
		{name: snapshot.SourceDevicePlugin, read: into(&s.DevicePlugin, metrics.DevicePlugin{Address: w.opts.DevicePlugin}.Read)},

		{name: software, reuse: sparingly, read: w.python.Read},
		{name: snapshot.SourceSockets, after: sources{metadata, software, processes}, reuse: sparingly, read: into(&s.Sockets, network.Sockets{Owners: procs.SocketOwners}.Read)},
		// Its own connections must not show among the sockets.
		{name: snapshot.SourcePeers, after: sources{bus, metadata, software, snapshot.SourceSockets}, reuse: sparingly, read: into(&s.Peers, network.Peers{Allowed: w.opts.Peers}.Read)},
		{name: snapshot.SourceImports, needs: sources{software}, reuse: sparingly, read: into(&s.Imports, importer.Read)},
		{name: snapshot.SourceSDK, after: sources{bus}, needs: safeSDK, read: w.loader.ReadSDK},
		// An initialised libtpu may listen on the metrics port too, and would be taken for a job.
		{name: snapshot.SourcePJRT, after: sources{bus, nodes, metadata, listeners, grpc}, needs: sources{software}, read: w.loader.ReadPlugin},
	}
}

// into is the reader of a source that is one field.
func into[T any](field *snapshot.Fact[T], read func(context.Context, *source.Input) snapshot.Fact[T]) reader {
	return func(ctx context.Context, in *source.Input) { *field = read(ctx, in) }
}

// task is into for a function that reads files and knows of no deadline.
func task[T any](name snapshot.Source, field *snapshot.Fact[T], read func(*source.Input, hostfs.FS) (T, error)) reader {
	return func(ctx context.Context, in *source.Input) {
		*field = source.ReadFact(ctx, in.FS, name, func(h hostfs.FS) (T, error) { return read(in, h) })
	}
}

// together runs readers side by side.
func together(readers ...reader) reader {
	return func(ctx context.Context, in *source.Input) {
		hostfs.SideBySide(readers, func(read reader) struct{} { read(ctx, in); return struct{}{} })
	}
}
