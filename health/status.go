package health

import (
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

// A Result is what one rule found. No text in it has line breaks or control characters.
type Result = triage.Finding

// A Kind is one thing that a rule can find, with its Code, Owner and Action.
type Kind = triage.Kind

// A Silence keeps findings from counting in a verdict.
type Silence = triage.Silence

// A Status is the outcome of one rule, or the verdict over all of them.
type Status = triage.Status

// The statuses.
const (
	Unknown = triage.Unknown // the rule applies, and its evidence could not be read
	Pass    = triage.Pass    // checked and fine
	Skip    = triage.Skip    // the rule does not apply
	Warn    = triage.Warn    // worth a look, though a job will probably run
	Fail    = triage.Fail    // a job will not run, or will run wrong
)

// A Profile is the question that a check asks of a host.
type Profile = engine.Profile

// The profiles.
const (
	Readiness = engine.Readiness // is the hardware there and alive?
	Preflight = engine.Preflight // would a job started now, by this user, get its chips?
	Cron      = engine.Cron      // are the host and its job doing well?
)

// Levels holds the worst status that a rule may report in Readiness, Preflight
// and Cron: Warn or Fail. With any other status the rule is not run there.
type Levels = engine.Levels

// A Level gives one Rule, in one Profile, another worst Status. Raising a rule
// that only ever warns to Fail makes each of its findings a failure.
type Level = engine.Level
