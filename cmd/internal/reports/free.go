package reports

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Free says whether the chips are free, and who is or was in the way.
type Free struct {
	Schema int      `json:"schema"`
	Free   bool     `json:"free"`
	Chips  []string `json:"chips"` // PCI addresses
	// Reason says why the chips are not free, or else how far that could be seen.
	Reason  string   `json:"reason,omitempty"`
	Command string   `json:"command,omitempty"` // that helps, if there is one
	Holders []Holder `json:"holders"`
	// StaleLock is set if the lock file is unlocked and in the way.
	StaleLock   bool `json:"stale_lock,omitempty"`
	LockRemoved bool `json:"lock_removed,omitempty"`

	Unseen  bool `json:"-"` // the chips have a holder that cannot be seen
	Passing bool `json:"-"` // the host could not be read in time
}

// A Holder is a process that has chips, or libtpu's lock.
type Holder struct {
	snapshot.Process
	Chips   []string `json:"chips,omitempty"`
	Spared  string   `json:"spared,omitempty"`  // why it is not ended
	Signals []string `json:"signals,omitempty"` // that were sent
}

func (h Holder) String() string { return strings.TrimSpace(fmt.Sprintf("%s (pid %d)", h.Name, h.PID)) }

// Endable reports whether a signal is both allowed and needed.
func (h Holder) Endable() bool { return h.Spared == "" && !h.Exiting }

// Targets returns the holders that free would signal.
func (r Free) Targets() []Holder {
	return slices.DeleteFunc(slices.Clone(r.Holders), func(h Holder) bool { return !h.Endable() })
}
