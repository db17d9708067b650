package snapshot

import (
	"strings"
	"time"
)

// Compute is the result of running programs on every chip.
type Compute struct {
	Failure *LoadFailure `json:"failure,omitempty"`
	// FailedChip is the chip that was at work when the run failed, if any.
	FailedChip string   `json:"failed_chip,omitempty"`
	Chips      int      `json:"chips"` // how many were to be opened
	HBMTested  int64    `json:"hbm_tested"`
	Devices    []Tested `json:"devices,omitempty"`
	// Exchanges are made only if each device passes on its own.
	Exchanges []Exchange `json:"exchanges,omitempty"`
	Untested  []Untested `json:"untested,omitempty"`
	Rounds    int        `json:"rounds,omitempty"` // that were begun
}

// Tested is the result for one device.
type Tested struct {
	Device
	Kind       string        `json:"kind"`
	Chip       string        `json:"chip,omitempty"` // its PCI address, by position
	HBM        int64         `json:"hbm,omitempty"`
	Elapsed    time.Duration `json:"elapsed_ns"`
	HBMElapsed time.Duration `json:"hbm_elapsed_ns"`
	Wrong      string        `json:"wrong,omitempty"` // the first wrong element
	Error      string        `json:"error,omitempty"`
	Speeds     Speeds        `json:"speeds,omitzero"`
}

// Speeds are a device's, by the wall clock. One that was not measured is zero.
type Speeds struct {
	Compute    float64 `json:"compute_tflops,omitzero"` // in bfloat16
	HBM        float64 `json:"hbm_gb_per_s,omitzero"`   // read and written
	ToDevice   float64 `json:"to_device_gb_per_s,omitzero"`
	FromDevice float64 `json:"from_device_gb_per_s,omitzero"`
}

// An Exchange is what came of sending numbers over the link between two chips, or among all.
type Exchange struct {
	AllReduce bool     `json:"all_reduce,omitempty"`
	Chips     []string `json:"chips,omitempty"` // the link's two ends, where they could be told
	Wrong     string   `json:"wrong,omitempty"` // the first wrong number
	Error     string   `json:"error,omitempty"`
}

// Name says what the exchange tested.
func (x Exchange) Name() string {
	switch {
	case x.AllReduce:
		return "the all-reduce among the chips"
	case len(x.Chips) == 2:
		return "the link between chips " + strings.Join(x.Chips, " and ")
	}
	return "a link between two chips"
}

// Untested is a test whose program the library would not compile.
type Untested struct {
	Test string `json:"test"`
	Why  string `json:"why"`
}

// Fault words the first thing that went wrong with the chips, and is empty if nothing did.
func (c Compute) Fault() string {
	for _, d := range c.Devices {
		if d.Wrong+d.Error != "" {
			return "chip " + d.Chip + ": " + d.Wrong + d.Error
		}
	}
	for _, x := range c.Exchanges {
		if x.Wrong+x.Error != "" {
			return x.Name() + ": " + x.Wrong + x.Error
		}
	}
	if c.Failure != nil && !c.Failure.Mismatch {
		return c.Failure.Message
	}
	return ""
}
