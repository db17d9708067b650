package health

import (
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/health/compat"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// setupTables are set-ups that work, each beside a near one that does not.
func setupTables() []ruleTable {
	twoHosts := env("TPU_ACCELERATOR_TYPE=tpu7x-16", "TPU_TOPOLOGY=2x2x2", "TPU_WORKER_HOSTNAMES=w0,w1")
	worker := func(id string, more ...edit) edit { return all(twoHosts, env("TPU_WORKER_ID="+id), all(more...)) }
	fourProcesses := env("TPU_PROCESS_ADDRESSES=w0:8471,w0:8472,w1:8471,w1:8472")
	parent := env("TPU_ACCELERATOR_TYPE=v6e-16", "TPU_HOST_BOUNDS=2,2,1", "TPU_CHIPS_PER_HOST_BOUNDS=2,2,1")
	twoOfFour := all(parent, env("TPU_TOPOLOGY=2x4", "TPU_WORKER_HOSTNAMES=w2,w3", "TPU_WORKER_ID=1"))
	subslice := all(twoOfFour, env("TPU_PROCESS_BOUNDS=1,2,1", "TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1", "TPU_PROCESS_ADDRESSES=w2:8471,w3:8471"))
	rayOnChip1 := env("TPU_VISIBLE_CHIPS=1", "TPU_VISIBLE_DEVICES=2,3", "TPU_CHIPS_PER_HOST_BOUNDS=1,1,1", "TPU_HOST_BOUNDS=1,1,1")
	proxy := env("JAX_PLATFORMS=proxy")
	multiSliceError := func(kind string) edit {
		return all(job, series(snapshot.MetricJobHang, snapshot.Point{Value: new(1.0), Details: variables("error_type=" + kind)}))
	}
	return []ruleTable{
		{"tpu-env", Preflight, []scenario{
			{name: "7x by device", machine: "7x x4", edit: env("TPU_VISIBLE_CHIPS=0,1,2,3,4,5,6,7", "TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1"), want: Pass},
			{name: "7x by chip", machine: "7x x4", edit: env("TPU_VISIBLE_CHIPS=0,1,2,3", "TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1"), want: Pass},
			{name: "7x by neither", machine: "7x x4", edit: env("TPU_VISIBLE_CHIPS=1,2", "TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1"), want: Fail, code: "visible-chips-wrong"},
			{name: "7x beyond its devices", machine: "7x x4", edit: env("TPU_VISIBLE_CHIPS=8"), want: Fail, code: "visible-chips-wrong"},
			{name: "containers by address", machine: "7x x4", edit: worker("3", fourProcesses), want: Pass},
			{name: "containers by nodes", machine: "7x x4", edit: worker("3", noNodes(0, 1, 2, 3)), want: Pass},
			{name: "beyond the containers", machine: "7x x4", edit: worker("4", fourProcesses), want: Fail, code: "worker-id-wrong"},
			{name: "beyond whole hosts", machine: "7x x4", edit: worker("2"), want: Fail, code: "worker-id-wrong"},
			{name: "a process for each device", machine: "7x x4", edit: env("TPU_HOST_BOUNDS=2,2,1,2", "TPU_CHIPS_PER_HOST_BOUNDS=1,1,1,1", "TPU_WORKER_HOSTNAMES=localhost"), want: Pass},
			{name: "Ray's subslice", edit: subslice, want: Pass},
			{name: "Ray's subslice for TorchTPU", edit: all(twoOfFour, env("TORCH_TPU_TOPOLOGY=2,4,1")), want: Pass},
			{name: "beyond the subslice", edit: all(subslice, env("TPU_WORKER_ID=2")), want: Fail, code: "worker-id-wrong"},
			{name: "a subslice of another shape", edit: all(subslice, env("TPU_TOPOLOGY=2x2")), want: Fail, code: "accelerator-type-wrong"},
			{name: "half of the hosts, and no bounds", edit: twoOfFour, want: Fail, code: "accelerator-type-wrong"},
			{name: "Ray's name for 7x", machine: "7x x4", edit: all(worker("1"), env("TPU_ACCELERATOR_TYPE=v7x-16")), want: Pass},
			{name: "TorchTPU", edit: all(also(pkg("torch-tpu", "0.1.1")), env("JAX_PLATFORMS=cpu")), want: Pass},
			{name: "Pathways", edit: proxy, want: Pass},
			{name: "Pathways and cpu", edit: env("JAX_PLATFORMS=proxy,cpu"), want: Pass},
			{name: "metadata down", edit: func(s *snap) { lose(&s.Metadata, timedOut) }, want: Pass, names: "not compared"},
		}},
		{"devices-free", Preflight, []scenario{
			{name: "Ray beside a task on chip 0", machine: "7x x4", edit: all(rayOnChip1, holding(python(4112, "S", time.Hour), 0)), want: Pass},
			{name: "Ray on a held chip", machine: "7x x4", edit: all(rayOnChip1, holding(python(4112, "S", time.Hour), 1)), want: Fail, code: "chips-held"},
		}},
		{"framework-chip", Preflight, []scenario{
			{name: "torch_xla from before 7x", machine: "7x x4", edit: withTorch, want: Warn, code: "torch-xla-too-old", names: `"torch_xla[tpu]>=2.9.0"`},
			{name: "jax from before 8t", machine: "8t x4", edit: installed(pkg("jax", "0.11.0"), libtpuAt("libtpu", "0.0.44")), want: Warn, code: "jax-too-old", names: "0.11.1"},
		}},
		{"libtpu-compat", Preflight, []scenario{
			{name: "jax 0.12.0 takes the last jaxlib", edit: installed(pkg("jax", "0.12.0"), pkg("jaxlib", "0.11.2"), libtpuAt("libtpu", "0.0.50")), want: Pass},
			{name: "and none before it", edit: installed(pkg("jax", "0.12.0"), pkg("jaxlib", "0.11.1"), libtpuAt("libtpu", "0.0.50")), want: Fail, code: "jaxlib-version"},
			{name: "too old for Pallas", edit: installed(pkg("jax", "0.12.2"), libtpuAt("libtpu", "0.0.50")), want: Warn, code: "libtpu-version", names: "0.0.55"},
			{name: "TorchTPU's range", edit: installed(pkg("torch-tpu", "0.2.0", "libtpu>=0.0.50"), libtpuAt("libtpu", "0.0.48")), want: Warn, code: "libtpu-version"},
		}},
		{"chips-present", Preflight, []scenario{
			{name: "Pathways", machine: "v6e x0", edit: proxy, want: Skip, names: "Pathways"},
			{name: "Pathways in readiness", machine: "v6e x0", edit: proxy, config: Config{Profile: Readiness}, want: Fail, code: "no-tpu"},
			{name: "Pathways with chips expected", machine: "v6e x0", edit: proxy, config: Config{ExpectChips: 4}, want: Fail, code: "chips-gone"},
		}},
		{"job-hang", Cron, []scenario{
			{name: "cancelled", edit: multiSliceError("CANCELLED"), want: Warn, code: "multi-slice-error", names: "CANCELLED"},
		}},
		{"maintenance", Preflight, []scenario{
			{name: "server down", edit: func(s *snap) { lose(&s.Metadata, timedOut) }, want: Skip, names: "timed out"},
		}},
	}
}

func TestANewerLibtpuThanJAXWasBuiltForIsNotKnownToFit(t *testing.T) {
	jax, jaxlib := jaxAt("0.6.2", "0.0.17.*"), pkg("jaxlib", "0.6.2")
	newer := installed(jax, jaxlib, libtpuAt("libtpu", "0.0.42"))
	if fit := CheckFit(build("v6e x4", newer)); fit.Support != compat.NotKnown || !strings.Contains(fit.Reason, "0.0.17") || fit.Report.Status != Pass {
		t.Errorf("got %+v", fit)
	}
	for name, e := range map[string]edit{
		"a patch of the pin":      installed(jax, jaxlib, libtpuAt("libtpu", "0.0.17.1")),
		"a package asks for both": all(newer, also(pkg("tpu-inference", "1", "jax==0.6.2", "libtpu==0.0.42"))),
	} {
		if fit := CheckFit(build("v6e x4", e)); fit.Support != compat.Supported {
			t.Errorf("%s: got %+v", name, fit)
		}
	}
}

func TestASubsliceHasTheTypeOfItsOwnSize(t *testing.T) {
	s := build("v6e x4", env("TPU_ACCELERATOR_TYPE=v6e-64", "TPU_WORKER_HOSTNAMES=a,b,c,d", "TPU_PROCESS_BOUNDS=2,2,1", "TPU_CHIPS_PER_PROCESS_BOUNDS=2,2,1"))
	if got := s.AcceleratorType(); got != "v6e-16" {
		t.Errorf("got %s", got)
	}
}
