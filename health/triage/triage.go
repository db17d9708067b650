// Package triage has the one type of finding, which rules and logs share: what
// was found, whose problem it is, what to do about it, and what it concerns.
package triage

// An Owner says whose problem a finding is.
type Owner string

// The owners.
const (
	Hardware    Owner = "hardware"    // a chip, a link or the machine
	Host        Owner = "host"        // a driver, a disk or another process
	Environment Owner = "environment" // packages, variables, limits or the network's set-up
	Job         Owner = "job"         // the user's code
	Peer        Owner = "peer"        // another host; this one only suffers
	Platform    Owner = "platform"    // preemption or maintenance
)

// Owners lists every owner.
func Owners() []Owner { return []Owner{Hardware, Host, Environment, Job, Peer, Platform} }

// An Action says what to do about a finding.
type Action string

// The actions.
const (
	None           Action = "none"
	Wait           Action = "wait"
	StopHolder     Action = "stop-holder"
	FixHost        Action = "fix-host"
	FixEnvironment Action = "fix-environment"
	FixJob         Action = "fix-job"
	CheckPeer      Action = "check-peer"
	Checkpoint     Action = "checkpoint"
	Retry          Action = "retry"
	Reboot         Action = "reboot"
	Replace        Action = "replace"
)

// Actions lists every action.
func Actions() []Action {
	return []Action{None, Wait, StopHolder, FixHost, FixEnvironment, FixJob, CheckPeer, Checkpoint, Retry, Reboot, Replace}
}

// Subjects are what a finding concerns.
type Subjects struct {
	Chips   []string `json:"chips,omitempty"` // PCI addresses
	PIDs    []int    `json:"pids,omitempty"`
	Workers []int    `json:"workers,omitempty"` // ids in the slice
	Slices  []int    `json:"slices,omitempty"`  // of those workers, in a job of several slices

	// In a verdict on a fleet, hosts and slices go by their names. Shared is what those
	// hosts have and the healthy ones lack, by image, kernel, libtpu, chip and booted.
	Hosts      []string          `json:"hosts,omitempty"`
	SliceNames []string          `json:"slice_names,omitempty"`
	Shared     map[string]string `json:"shared,omitempty"`
}
