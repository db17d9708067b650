package reports

import "github.com/tpuprobe/tpuprobe/probe/snapshot"

// SliceStacks tells where the job stands on each host, and who holds up the others.
type SliceStacks struct {
	Schema  int      `json:"schema"`
	Summary string   `json:"summary"`
	Details []string `json:"details"` // where each group of hosts stands
	// Moving is set if most hosts stood elsewhere a moment later. Nobody is then a suspect.
	Moving   bool     `json:"moving"`
	Suspects []string `json:"suspects"` // the hosts' names
	// Where is the line of the suspects, or else of most hosts.
	Where snapshot.Frame `json:"where,omitzero"`
	Hosts []HostStacks   `json:"hosts"`
}

// HostStacks are the stacks of one host, or why there are none.
type HostStacks struct {
	Name   string `json:"name"`
	Worker *int   `json:"worker,omitempty"`
	Error  string `json:"error,omitempty"`
	snapshot.Stacks
}

// Whole reports whether every process of every host was read.
func (r SliceStacks) Whole() bool {
	for _, h := range r.Hosts {
		for _, p := range h.Processes {
			if p.Unread != (snapshot.Gap{}) {
				return false
			}
		}
		if h.Error != "" {
			return false
		}
	}
	return true
}
