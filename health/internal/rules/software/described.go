package software

import (
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var sliceUndescribed = mendable("slice-undescribed")

var sliceDescribed = &engine.HostRule{
	ID:   "slice-described",
	Asks: "Can libtpu learn the slice's shape?",
	Checks: "Trips when no variable gives the accelerator type, and either TPU_SKIP_MDS_QUERY forbids libtpu to ask " +
		"the metadata server, or, with --metadata and on v5e or later, the server has no description of the " +
		"slice. That the job then fails is inferred, so it only warns.",
	Why:      "libtpu learns its slice from variables, or else from the attribute tpu-env, which a VM made directly in Compute Engine can lack. It asks 30 times and gives up.",
	Fix:      "Set TPU_ACCELERATOR_TYPE and the variables that go with it, or unset TPU_SKIP_MDS_QUERY on a TPU VM.",
	Levels:   engine.Levels{Preflight: engine.Warn},
	Optional: []snapshot.Source{snapshot.SourceMetadata},
	After:    []string{"chips-count", "tpu-env"},
	Kinds:    []engine.Kind{sliceUndescribed},
	Check:    withVariables(checkSliceDescribed),
}

func checkSliceDescribed(h *engine.Host, env snapshot.Env) engine.Finding {
	if v := env.First(tpuenv.Type); v.Value != "" {
		return engine.Passed(v.String() + " describes the slice")
	}
	meta, _ := h.Metadata.Get()
	described, asked := meta.Slice.Get()
	inMetadata := described.First(tpuenv.Type).Value != ""
	gen, _ := h.Generation()
	switch skip := env.First(tpuenv.NoMetadata); {
	case tpuenv.Enabled(skip):
		fix := describeThisHost(h)
		if inMetadata || !asked && h.Where() == snapshot.OnVM {
			fix = unset(h, "set "+tpuenv.Type+", or let libtpu read a TPU VM's metadata", skip.Name)
		}
		return warning(sliceUndescribed, "nothing describes the slice: "+skip.String()+", and "+tpuenv.Type+" is not set", fix,
			"with that variable, libtpu does not ask the metadata server")
	case !asked:
		return engine.NotAsked("no variable describes the slice, and the metadata was not read")
	case inMetadata:
		return engine.Passed("the metadata describes the slice")
	case !gen.VFIO:
		return engine.Skipped("the metadata does not describe the slice, without which " + gen.Name + " hosts are seen to work")
	}
	return warning(sliceUndescribed, "nothing describes the slice: the metadata has no tpu-env, and "+tpuenv.Type+" is not set", describeThisHost(h),
		"libtpu asks the metadata server 30 times for each key, and gives up")
}

// describeThisHost is the remedy that describes a slice of this host alone.
func describeThisHost(h *engine.Host) remedy {
	gen, _ := h.Generation()
	kind := gen.AcceleratorType(len(h.Chips()))
	bounds, ok := snapshot.HostBounds(len(h.Chips()))
	if !ok || kind == "" {
		return remedy{fix: "set " + tpuenv.Type + ", the bounds and the host list" + whereVariablesLive(h)}
	}
	return byVariables(h, "describe the slice in variables, as here for one of this host alone",
		snapshot.Variable{Name: tpuenv.Type, Value: kind}, snapshot.Variable{Name: tpuenv.HostChips, Value: commas(bounds)},
		snapshot.Variable{Name: tpuenv.HostBounds, Value: "1,1,1"}, snapshot.Variable{Name: tpuenv.Worker, Value: "0"},
		snapshot.Variable{Name: tpuenv.Hosts, Value: "localhost"}, snapshot.Variable{Name: tpuenv.NoMetadata, Value: "true"})
}

// commas writes bounds as a variable has them.
func commas(b snapshot.Bounds) string {
	return fmt.Sprintf("%d,%d,%d", b.Side(0), b.Side(1), b.Side(2))
}
