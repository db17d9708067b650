package reports

import (
	"time"

	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

// An Attempt is one start of a job under run, on one host.
type Attempt struct {
	// Job is the same for all attempts with one command line. It is a hash, as the line can hold secrets.
	Job     string    `json:"job"`
	Start   time.Time `json:"start"`
	Seconds float64   `json:"seconds"`
	// Outcome is no-end while the job runs, and for good if its host is lost.
	Outcome   explain.Outcome `json:"outcome"`
	Cause     *AttemptCause   `json:"cause,omitempty"`
	LastStep  *explain.Step   `json:"last_step,omitempty"`
	Preempted bool            `json:"preempted,omitempty"`

	// StepsGained is how far it got beyond the job's earlier attempts. It is nil if the steps are not known.
	StepsGained *int `json:"steps_gained,omitempty"`
	// LostSeconds is its time since it last gained a step, and then the wait for the next attempt.
	LostSeconds float64 `json:"lost_seconds,omitempty"`
}

// An AttemptCause is as much of a cause as is remembered.
type AttemptCause struct {
	Code    string         `json:"code"`
	Owner   triage.Owner   `json:"owner,omitempty"`
	Action  triage.Action  `json:"action,omitempty"`
	Summary string         `json:"summary"`
	Where   *explain.Where `json:"where,omitempty"`
}

// A Loss sums up the attempts that ended for one kind of cause.
type Loss struct {
	Code    string       `json:"code"`
	Owner   triage.Owner `json:"owner,omitempty"`
	Times   int          `json:"times"`
	Seconds float64      `json:"seconds"`
}
