package health

import "github.com/tpuprobe/tpuprobe/health/internal/engine"

// A Tuning gives the threshold with that Name a Value, in the threshold's unit.
type Tuning = engine.Tuning

// ThresholdInfo describes a number that a rule compares with.
type ThresholdInfo struct {
	Name    string  `json:"name"`
	Unit    string  `json:"unit"` // number, percent, bytes or seconds
	Default float64 `json:"default"`
}

// Format writes the default as a config would.
func (t ThresholdInfo) Format() string { return engine.Format(engine.Unit(t.Unit), t.Default) }
