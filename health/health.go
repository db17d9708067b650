// Package health judges whether a TPU host is fit to run a job.
//
// [Config.Needs] says what a probe must read, and [Check] turns the snapshot
// into a [Report]. The package reads nothing itself, not even the clock, so a
// saved snapshot gets the same verdict on any machine.
package health

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Check runs the rules of c's profile on s, which it does not change. A Config
// that [Config.Validate] refuses gives the verdict Unknown, with one result,
// "config", that says why.
func Check(s *snapshot.Snapshot, c Config) Report {
	plan := c.hostPlan()
	h := engine.NewHost(s, plan)
	report := Report{
		Schema:      schema,
		Profile:     plan.Profile,
		Hostname:    snapshot.PlainText(h.Hostname),
		Accelerator: snapshot.PlainText(h.AcceleratorType()),
		Time:        h.Time,
	}
	if err := c.Validate(); err != nil {
		return report.with([]Result{wrongConfig(err)})
	}
	return report.with(plan.At(h.Hostname, h.Time).Judge(h))
}

var configInvalid = Kind{Code: "config-invalid", Owner: triage.Environment, Action: triage.FixEnvironment}

func wrongConfig(err error) Result {
	f := configInvalid.Unknown("the configuration is wrong: "+err.Error(), "correct it; list the rules and their thresholds")
	f.Rule = "config"
	return f.WithCommand("tpuprobe rules")
}
