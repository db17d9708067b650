package snapshot

import "time"

// SDKSpacing is the least time between two reads of libtpu's SDK on one node.
// Frequent reads can crash the control agent.
const SDKSpacing = time.Minute

// An SDKReading is one read of libtpu's SDK, as the probes of a node share it.
type SDKReading struct {
	Time    time.Time `json:"time"`
	Library string    `json:"library,omitempty"` // the path of the libtpu that SDK tells of
	SDK     Fact[SDK] `json:"sdk,omitzero"`
	Series  []Series  `json:"series,omitempty"`
	Job     bool      `json:"job,omitempty"` // a job's endpoint answered at the time
}

// Within reports whether r was read less than d ago. A time ahead of the clock says nothing.
func (r SDKReading) Within(d time.Duration, now time.Time) bool {
	age := now.Sub(r.Time)
	return age >= 0 && age < d
}

// Has reports whether the metric with that name was asked for.
func (r SDKReading) Has(metric string) bool {
	for _, s := range r.Series {
		if s.Name == metric {
			return true
		}
	}
	return false
}
