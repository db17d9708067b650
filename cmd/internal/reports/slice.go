package reports

import (
	"time"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A SliceFrame is one refresh of the view of a slice.
type SliceFrame struct {
	Schema int       `json:"schema"`
	Time   time.Time `json:"time"`
	// Health is nil until every host has answered or failed once.
	Health    *health.SliceReport `json:"health,omitempty"`
	Answering int                 `json:"answering"`
	Totals    Load                `json:"totals"` // of the hosts that answer
	Hosts     []SliceHost         `json:"hosts"`  // in the target's order

	// Focus is what the rest was read for.
	Focus Focus `json:"-"`
	// Opened and OpenedReport are of the host that the user has opened, once it has answered.
	Opened       *snapshot.Snapshot `json:"-"`
	OpenedReport health.Report      `json:"-"`
	// Stacks is set on their page, once every host has answered or failed.
	Stacks *SliceStacks `json:"-"`
}

// A Focus is what the user looks at in the view of a slice.
type Focus struct {
	Page Page
	Host int // its index, for [HostPage]
}

// A Page is one screen of the view of a slice.
type Page int

// The pages.
const (
	SlicePage Page = iota
	HostPage
	StacksPage
)

// Load is how busy some chips are. What is not known is null.
type Load struct {
	Duty     *float64 `json:"duty_cycle_ratio"` // the devices' mean
	HBMUsed  *float64 `json:"hbm_used_bytes"`
	HBMTotal *float64 `json:"hbm_total_bytes"`
}

// A Contact says whether a host is heard.
type Contact string

// The states of a connection.
const (
	Connecting Contact = "connecting"
	Answering  Contact = "answering"
	Silent     Contact = "silent"
)

// A SliceHost is one cell of the view of a slice.
type SliceHost struct {
	Name    string  `json:"name"`
	Worker  *int    `json:"worker,omitempty"`
	Contact Contact `json:"contact"`
	Load
	Job string `json:"job,omitempty"` // the name of a process that has chips, "none" or "unknown"
	// Status is the host's own verdict, and Problem its first finding or why it is silent.
	Status  health.Status `json:"status"`
	Problem string        `json:"problem,omitempty"`
	// Differs is set for a host that is not like most.
	Differs bool `json:"differs"`
}

// SliceFree is what free found, or did, on each host.
type SliceFree struct {
	Schema int        `json:"schema"`
	Free   bool       `json:"free"` // on every host
	Hosts  []HostFree `json:"hosts"`
}

// HostFree is one host's part of a [SliceFree]. With an Error its chips are not known to be free.
type HostFree struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
	Free
}
