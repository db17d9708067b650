package reports

import (
	"fmt"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/explain"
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
	// Asked is the signal by which something outside had told the job to end.
	Asked string `json:"asked,omitempty"`
	// Preempted is set if the platform is taking the host.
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

// ToldToEnd says that a signal came from outside.
func ToldToEnd(signal string) string { return "the job was told to end by " + signal }

// A Refusal tells why a job was not started. It is the gate's report, with a cause
// in the same place as that of a [Run].
type Refusal struct {
	health.Report
	Cause *explain.Finding `json:"cause"`
}
