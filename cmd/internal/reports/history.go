package reports

import (
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A History is what a state folder remembers.
type History struct {
	Schema   int       `json:"schema"`
	Hostname string    `json:"hostname,omitempty"`
	From     time.Time `json:"from,omitzero"`
	To       time.Time `json:"to,omitzero"` // the last probe
	// Findings has each that was seen, with the most recent first.
	Findings []Recurrence `json:"findings"`
	Episodes []Past       `json:"episodes"` // oldest first
	Events   []Moment     `json:"events"`
	Jobs     []Attempt    `json:"jobs"` // oldest first
	Lost     []Loss       `json:"lost"`
	Damaged  int          `json:"damaged,omitempty"` // records that could not be read
}

// A Recurrence sums up the episodes of one code, in one profile.
type Recurrence struct {
	Profile string    `json:"profile"`
	Rule    string    `json:"rule"`
	Code    string    `json:"code"`
	Status  string    `json:"status"`
	Owner   string    `json:"owner"`
	Action  string    `json:"action"`
	Times   int       `json:"times"`
	Seconds float64   `json:"seconds"` // in all
	Last    time.Time `json:"last"`
	Ongoing bool      `json:"ongoing"`
}

// A Past is an episode as people and programs are told of it.
type Past struct {
	snapshot.Episode
	Seconds  float64 `json:"seconds"`
	Repaired bool    `json:"repaired,omitempty"`
	// Snapshot is the file that replays its start, and Before are those of the minutes before.
	Snapshot string   `json:"snapshot,omitempty"`
	Before   []string `json:"before,omitempty"`
	Flags    []string `json:"flags,omitempty"` // what check needs beside the profile, to judge them as it did
}

// A Moment is a start, a reboot or a repair.
type Moment struct {
	Kind EventKind `json:"kind"`
	Time time.Time `json:"time"`
	Note string    `json:"note,omitempty"`
}

// Of reports whether p is an episode of f.
func (p Past) Of(f Recurrence) bool {
	return p.Profile == f.Profile && p.Rule == f.Rule && p.Code == f.Code
}

// An EventKind is something that happened to the machine as a whole.
type EventKind string

// The kinds of event.
const (
	Started  EventKind = "start" // the records begin, as for a machine that was not known
	Rebooted EventKind = "reboot"
	Repaired EventKind = "repair"
)

// Transitions counts how often a rule has come to a status.
type Transitions struct {
	Profile string `json:"profile"`
	Rule    string `json:"rule"`
	Status  string `json:"status"`
	Count   int    `json:"count"`
}
