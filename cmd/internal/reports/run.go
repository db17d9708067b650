package reports

import (
	"fmt"

	"github.com/tpuprobe/tpuprobe/cmd/internal/explain"
	"github.com/tpuprobe/tpuprobe/health"
)

// A Run tells how a job ended and, if it failed, why. A cause that no log shows has no file.
type Run struct {
	explain.Report
	ExitCode int     `json:"exit_code"` // the job's; 128 and the number, after a signal
	Signal   string  `json:"signal,omitempty"`
	Seconds  float64 `json:"seconds"`
	// Host is what is wrong with the host now, and was not when the job started.
	Host []health.Result `json:"host,omitempty"`
	// Interrupted is set if the job ended by Ctrl-C or by a closed pipe, which needs no words.
	Interrupted bool `json:"interrupted,omitempty"`
	// Preempted is set if the metadata server says that the platform is taking the host.
	Preempted bool `json:"preempted,omitempty"`
	// Retry is set if run exits with the retry code.
	Retry bool `json:"retry,omitempty"`
}

// Ending says how the job ended, as "the job exited with code 3".
func (r Run) Ending() string {
	if r.Signal != "" {
		return "the job was ended by " + r.Signal
	}
	return fmt.Sprintf("the job exited with code %d", r.ExitCode)
}

// A Refusal tells why a job was not started. It is the gate's report, with a cause
// in the same place as that of a [Run].
type Refusal struct {
	health.Report
	Cause *explain.Finding `json:"cause"`
}
