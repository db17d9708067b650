package snapshot

import (
	"strconv"
	"strings"
	"time"
)

// A Variable is one setting of the environment, or its twin in the metadata.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// String returns NAME=value, with the value quoted if it has spaces.
func (v Variable) String() string {
	if strings.ContainsAny(v.Value, " \"") {
		return v.Name + "=" + strconv.Quote(v.Value)
	}
	return v.Name + "=" + v.Value
}

// List returns the items of a comma-separated value.
func (v Variable) List() []string {
	var items []string
	for item := range strings.SplitSeq(v.Value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			if items == nil { // a host list can have thousands
				items = make([]string, 0, strings.Count(v.Value, ",")+1)
			}
			items = append(items, item)
		}
	}
	return items
}

// Env holds the variables that matter to a TPU job, from an allow-list.
type Env []Variable

// First returns the first of the named variables that is set and not empty,
// or else the zero Variable.
func (e Env) First(names ...string) Variable {
	for _, name := range names {
		for _, v := range e {
			if v.Name == name && v.Value != "" {
				return v
			}
		}
	}
	return Variable{}
}

// Metadata is what the Compute Engine metadata server says.
type Metadata struct {
	// Slice describes the slice, under the names of the matching variables.
	Slice       Fact[Env]    `json:"slice"`
	Maintenance Fact[string] `json:"maintenance"` // NONE when all is well
	Preempted   Fact[bool]   `json:"preempted"`
	Upcoming    Fact[string] `json:"upcoming"` // empty when nothing is announced
	// NodeChips is the count in a GKE node's label cloud.google.com/gke-accelerator-count.
	NodeChips Fact[int] `json:"node_chips,omitzero"`
	// Image is the name of the image that the VM was made from, where the server gives it.
	Image string `json:"image,omitempty"`
	// MachineType is the VM's, such as n2-standard-8, likewise.
	MachineType string `json:"machine_type,omitempty"`
	// WindowStart and Ongoing are from the notice in Upcoming, where it gives them.
	WindowStart time.Time `json:"window_start,omitzero"`
	Ongoing     bool      `json:"ongoing,omitempty"`
}

// Setting returns a variable from the environment, or else from the metadata.
func (s *Snapshot) Setting(name string) Variable {
	env, _ := s.Env.Get()
	if v := env.First(name); v.Value != "" {
		return v
	}
	meta, _ := s.Metadata.Get()
	slice, _ := meta.Slice.Get()
	return slice.First(name)
}

// WorkerID returns this host's index in its slice, if that is configured.
func (s *Snapshot) WorkerID() (int, bool) {
	id, err := strconv.Atoi(strings.TrimSpace(s.Setting("TPU_WORKER_ID").Value))
	return id, err == nil && id >= 0
}

// Subslice returns the number of chips in a job that takes only some hosts of its slice, and the variable
// that says so. Ray starts such a job with its own bounds and host list, under the whole slice's type.
func (s *Snapshot) Subslice() (chips int, by Variable, ok bool) {
	env, _ := s.Env.Get()
	by = env.First("TORCH_TPU_TOPOLOGY")
	shape, known := ParseBounds(by.Value)
	if !known {
		by = env.First("TPU_PROCESS_BOUNDS")
		processes, _ := ParseBounds(by.Value)
		each, hasEach := ParseBounds(env.First("TPU_CHIPS_PER_PROCESS_BOUNDS").Value)
		if !hasEach || processes.Times(nil).Size() <= 1 {
			return 0, Variable{}, false
		}
		shape = each.Times(processes)
	}
	chips = shape.Times(nil).Size()
	_, whole, _ := ParseAcceleratorType(s.Setting("TPU_ACCELERATOR_TYPE").Value)
	hosts := len(env.First("TPU_WORKER_HOSTNAMES").List())
	return chips, by, chips < whole && chips == hosts*len(s.Chips())
}

// AcceleratorType returns the configured type of the slice, or of the job's part of it, if it fits the
// chips, and otherwise the type of one host with these chips. It is empty on
// a host with none.
func (s *Snapshot) AcceleratorType() string {
	gen, ok := s.Generation()
	if !ok {
		return ""
	}
	if chips, _, ok := s.Subslice(); ok {
		return gen.AcceleratorType(chips)
	}
	configured := s.Setting("TPU_ACCELERATOR_TYPE").Value
	if g, _, ok := ParseAcceleratorType(configured); ok && g.Name == gen.Name {
		return strings.ToLower(strings.TrimSpace(configured))
	}
	return gen.AcceleratorType(len(s.Chips()))
}
