package source

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// LogDir returns the folder that libtpu logs to, or why there is none.
func (in *Input) LogDir() (string, error) {
	dir := cmp.Or(in.Env.Get("TPU_LOG_DIR"), "/tmp/tpu_logs")
	if dir == "disabled" {
		return "", facts.NotPresent("TPU_LOG_DIR is disabled")
	}
	return Absolute(dir), nil
}

// AllowedVariables are the only ones that reach a snapshot: others can hold secrets.
var AllowedVariables = []string{
	"ALLOW_MULTIPLE_LIBTPU_LOAD", "JAX_PLATFORMS", "KAGGLE_KERNEL_RUN_TYPE", "MEGASCALE_COORDINATOR_ADDRESS",
	"MEGASCALE_NUM_SLICES", "MEGASCALE_PORT", "MEGASCALE_SLICE_ID", "PJRT_DEVICE", "TORCH_TPU_TOPOLOGY",
	"TPU_ACCELERATOR_TYPE", "TPU_CHIPS_PER_HOST_BOUNDS", "TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_HOST_BOUNDS",
	"TPU_LIBRARY_PATH", "TPU_LOAD_LIBRARY", "TPU_LOG_DIR", "TPU_NODE_ID", "TPU_PROCESS_ADDRESSES",
	"TPU_PROCESS_ADDRESSES_PATH", "TPU_PROCESS_BOUNDS",
	"TPU_PROCESS_PORT", "TPU_RUNTIME_METRICS_PORTS", "TPU_SKIP_MDS_QUERY", "TPU_TOPOLOGY", "TPU_VISIBLE_CHIPS",
	"TPU_VISIBLE_DEVICES", "TPU_WORKER_HOSTNAMES", "TPU_WORKER_ID", "VBAR_CONTROL_SERVICE_URL", "XLA_FLAGS",
}

// An Environment is a list of KEY=value, in which the last of a key counts.
type Environment []string

// Get returns a variable's value; of several, the last.
func (e Environment) Get(name string) string {
	for _, entry := range slices.Backward(e) {
		if rest, ok := strings.CutPrefix(entry, name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:]
		}
	}
	return ""
}

// Allowed returns the variables that a snapshot may hold.
func (e Environment) Allowed() snapshot.Env {
	var env snapshot.Env
	for _, name := range AllowedVariables {
		value := snapshot.PlainText(e.Get(name))
		if name == "XLA_FLAGS" {
			value = flagNames(value)
		}
		if value != "" {
			env = append(env, snapshot.Variable{Name: name, Value: value})
		}
	}
	return env
}

// flagNames keeps the names of XLA's and libtpu's flags, as a value can hold a
// secret. A word with another start could be a part of a quoted value.
func flagNames(flags string) string {
	var names []string
	for word := range strings.FieldsSeq(flags) {
		name, _, _ := strings.Cut(word, "=")
		family, _, _ := strings.Cut(name, "_")
		plain := strings.Trim(name, "-_0123456789abcdefghijklmnopqrstuvwxyz") == ""
		if plain && slices.Contains([]string{"--xla", "--megascale", "--deepsea"}, family) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

// MetricsPorts returns the ports on which a job in this environment serves.
func (in *Input) MetricsPorts() []int {
	list := in.Snapshot.Setting("TPU_RUNTIME_METRICS_PORTS").List()
	for flag := range strings.FieldsSeq(in.Env.Get("LIBTPU_INIT_ARGS")) {
		if port, ok := strings.CutPrefix(flag, "--runtime_metric_service_port="); ok {
			list = append(list, port)
		}
	}
	var ports []int
	for _, item := range list {
		if port, ok := ParsePort(item); ok && port != snapshot.AgentPort {
			ports = append(ports, port)
		}
	}
	if len(ports) == 0 {
		return []int{snapshot.MetricsPort}
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	return ports[:min(len(ports), MaxEndpoints)]
}

// With returns a copy with more variables.
func (e Environment) With(entries ...string) Environment { return slices.Concat(e, entries) }

// MaxEndpoints is the most metrics endpoints that are asked.
const MaxEndpoints = 64

// ParsePort reads a TCP port, which is never 0.
func ParsePort(s string) (int, bool) {
	port, err := strconv.ParseUint(s, 10, 16)
	return int(port), err == nil && port > 0
}
