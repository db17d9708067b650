// Package snapshot holds what a probe found on a TPU host, as plain data, and
// the tables of TPU generations and of metrics. It does no I/O but its own JSON.
package snapshot

import "time"

// Schema is the version of the JSON form that this release writes.
const Schema = 1

// Kind marks a JSON document as a snapshot.
const Kind = "tpuprobe-snapshot"

// A Snapshot is everything that one probe found. Each part is a value or a gap,
// and its tag names the [Source] that fills it.
type Snapshot struct {
	Kind     string    `json:"kind"`
	Schema   int       `json:"schema"`
	Time     time.Time `json:"time"`
	Hostname string    `json:"hostname,omitempty"`
	Slice    string    `json:"slice_name,omitempty"` // if one was given; see [Snapshot.SliceName]

	Bus        Fact[Bus]         `json:"bus,omitzero" source:"bus"`
	Nodes      Fact[[]Node]      `json:"nodes,omitzero" source:"nodes"`
	ChipStates Fact[[]ChipState] `json:"chip_states,omitzero" source:"chip-states"`
	PCILinks   Fact[[]PCILink]   `json:"pci_links,omitzero" source:"pci-links"`

	Env       Fact[Env]        `json:"env,omitzero" source:"env"`
	Metadata  Fact[Metadata]   `json:"metadata,omitzero" source:"metadata"`
	Kernel    Fact[string]     `json:"kernel,omitzero" source:"kernel"` // its release
	System    Fact[System]     `json:"system,omitzero" source:"kernel"`
	Machine   Fact[Machine]    `json:"machine,omitzero" source:"machine"`
	TPUEnv    Fact[Env]        `json:"tpu_env,omitzero" source:"tpu-env"` // the copy on a TPU VM's disk
	Place     Fact[Place]      `json:"place,omitzero" source:"place"`
	Self      Fact[Caller]     `json:"self,omitzero" source:"self"`
	Processes Fact[Processes]  `json:"processes,omitzero" source:"processes"`
	Listeners Fact[[]Listener] `json:"listeners,omitzero" source:"listeners"`
	Agent     Fact[AgentState] `json:"agent,omitzero" source:"agent"` // if the agent's address is set
	Sockets   Fact[Sockets]    `json:"sockets,omitzero" source:"sockets"`
	Peers     Fact[Peers]      `json:"peers,omitzero" source:"peers"`
	Lock      Fact[Lock]       `json:"lock,omitzero" source:"lock"`
	Disks     Fact[[]Disk]     `json:"disks,omitzero" source:"disks"`
	LogDir    Fact[File]       `json:"log_dir,omitzero" source:"disks"`
	HugePages Fact[string]     `json:"huge_pages,omitzero" source:"huge-pages"` // the transparent huge page mode

	Limits    Fact[Limits]    `json:"limits,omitzero" source:"limits"`
	Memory    Fact[Memory]    `json:"memory,omitzero" source:"memory"`
	Folders   Fact[[]Folder]  `json:"folders,omitzero" source:"storage"`
	CoreDumps Fact[CoreDumps] `json:"core_dumps,omitzero" source:"storage"`

	KernelLog    Fact[[]LogLine]     `json:"kernel_log,omitzero" source:"kernel-log"`    // crashes of the control agent
	KernelEvents Fact[[]KernelEvent] `json:"kernel_events,omitzero" source:"kernel-log"` // oldest first
	RuntimeLog   Fact[RuntimeLog]    `json:"runtime_log,omitzero" source:"runtime-log"`

	Software Fact[Software] `json:"software,omitzero" source:"software"`
	Library  Fact[Library]  `json:"library,omitzero" source:"software"`
	Imports  Fact[[]Import] `json:"imports,omitzero" source:"imports"`
	Plugin   Fact[Plugin]   `json:"plugin,omitzero" source:"pjrt"`
	SDK      Fact[SDK]      `json:"sdk,omitzero" source:"sdk"`
	Compute  Fact[Compute]  `json:"compute,omitzero"`

	Endpoints Fact[[]Endpoint] `json:"endpoints,omitzero" source:"grpc"`
	Metrics   []Series         `json:"metrics,omitempty"` // libtpu's; see [Snapshot.Metric]
	Cores     Fact[CoreStates] `json:"cores,omitzero" source:"grpc"`
	Orbax     Fact[[]Series]   `json:"orbax,omitzero" source:"prometheus"`
	PyGrain   Fact[[]Series]   `json:"pygrain,omitzero" source:"prometheus"`

	Stacks     Fact[Stacks]      `json:"stacks,omitzero" source:"stacks"`
	StallFiles Fact[[]StallFile] `json:"stall_files,omitzero" source:"stall-files"` // newest first
	// Watch is added by whatever sampled the stacks before this probe.
	Watch Fact[Watch] `json:"watch,omitzero"`

	DevicePlugin Fact[DevicePlugin] `json:"device_plugin,omitzero" source:"device-plugin"`

	// Past is not read from the host: whatever remembers the host adds it.
	Past Fact[Past] `json:"past,omitzero"`
	// Reads tells of this probe and not of the host, and is not saved.
	Reads []Read `json:"-"`
}
