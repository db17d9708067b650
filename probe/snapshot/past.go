package snapshot

import "time"

// Machine tells one machine, and one boot of it, from another. The ids are
// hashed, and are empty where they cannot be read.
type Machine struct {
	Product string `json:"product,omitempty"` // the firmware's id of the VM, which only root may read
	System  string `json:"system,omitempty"`  // /etc/machine-id, which an image can carry along
	CPUs    string `json:"cpus,omitempty"`    // these change with the machine's type
	Boot    string `json:"boot,omitempty"`
}

// Past is what was remembered of the host when a snapshot was taken. It travels
// with the snapshot, so that a replay gives the verdict that the host got.
type Past struct {
	Samples []Sample `json:"samples,omitempty"` // of earlier snapshots in this boot, oldest first
	// Chips are the addresses of the most chips that the machine was seen with.
	Chips    []string  `json:"chips,omitempty"`
	Episodes []Episode `json:"episodes,omitempty"` // those since the last repair, oldest first
	Repaired bool      `json:"repaired,omitempty"` // a repair has been acknowledged
	Folder   string    `json:"folder,omitempty"`   // the state folder that this is from, if any
}

// An Episode is a time in which one rule had one finding.
type Episode struct {
	Profile string    `json:"profile"`
	Rule    string    `json:"rule"`
	Status  string    `json:"status"`
	Code    string    `json:"code"`
	Owner   string    `json:"owner"`
	Action  string    `json:"action"`
	Summary string    `json:"summary,omitempty"`
	RestsOn string    `json:"rests_on,omitempty"` // what showed it, if a check can lack that
	Chips   []string  `json:"chips,omitempty"`
	Boot    string    `json:"boot,omitempty"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end,omitzero"` // zero while it lasts
}
