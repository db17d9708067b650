package health

import (
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/trend"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A NodeState says whether a node belongs in service.
type NodeState string

// The states. Only NodeWell ends a drain, and only NodeDrain begins one.
const (
	NodeDrain   NodeState = "drain"   // its hardware or its host is at fault
	NodeUnknown NodeState = "unknown" // there is no verdict on it
	NodeHold    NodeState = "hold"    // nothing fails, and it has not proved to be well
	NodeWell    NodeState = "well"
)

// NodeAdvice is what a scheduler should do with a node, and why.
type NodeAdvice struct {
	State        NodeState
	Rule, Reason string // empty for NodeWell
}

// A Node is what a scheduler knows of a node that it asks about.
type Node struct {
	DrainedFor string // the id of the rule for which it is out of service, if any
	Strict     bool   // a warning about the machine drains it too
}

// Advise returns the advice that follows from r, which is the verdict on s under c.
func (n Node) Advise(s *snapshot.Snapshot, c Config, r Report) NodeAdvice {
	for _, step := range []struct {
		state   NodeState
		applies func(Result) bool
	}{
		{NodeDrain, func(f Result) bool { return f.Status == Fail && f.OfMachine() }},
		{NodeDrain, func(f Result) bool { return f.Status == Warn && f.Rule == trend.FaultRepeats.ID }},
		// What asks only for another try, such as an agent that has restarted, is over.
		{NodeDrain, func(f Result) bool { return n.Strict && f.Status == Warn && f.OfMachine() && f.Action != triage.Retry }},
		// A wrong setting can keep the rules on the hardware from running, and a job's failure hides an unknown verdict.
		{NodeUnknown, func(f Result) bool { return f.Status == Fail && f.Owner == triage.Environment }},
		{NodeUnknown, func(f Result) bool { return f.Status == Unknown && !f.Minor }},
		{NodeHold, func(f Result) bool { return f.Remembered || f.Action == triage.Replace }},
	} {
		if i := slices.IndexFunc(r.Results, func(f Result) bool { return f.Silenced == nil && step.applies(f) }); i >= 0 {
			return NodeAdvice{step.state, r.Results[i].Rule, r.Results[i].Summary + whatEnds(r.Results[i])}
		}
	}
	plan := c.hostPlan()
	h := engine.NewHost(s, plan)
	if rule := plan.Find(n.DrainedFor); rule != nil {
		if doubt := unproven(h, rule, r); doubt != "" {
			return NodeAdvice{NodeHold, rule.ID, "it has not passed since the drain: " + doubt}
		}
	}
	if fault, left := trend.Recovering(h); left > 0 {
		return NodeAdvice{NodeHold, snapshot.PlainText(fault.Rule), "the hardware must stay well for " + phrase.Span(left) + " more"}
	}
	return NodeAdvice{State: NodeWell}
}

// whatEnds tells an operator of a finding that will not end by itself on a drained node.
func whatEnds(f Result) string {
	switch {
	case f.Rule == trend.FaultRepeats.ID:
		return "; ends by --acknowledge"
	case engine.NeedsActive(f):
		return "; ends by --active or --acknowledge"
	}
	return ""
}

// unproven says why a rule cannot be taken to have passed, or returns "" if it can.
func unproven(h *engine.Host, rule *engine.HostRule, r Report) string {
	now, inProfile := r.Result(rule.ID)
	past, _ := h.Past.Get()
	ended, open := past.Repaired, false
	for _, e := range past.Episodes {
		if e.Rule == rule.ID && e.Status != Unknown.String() && engine.KindOf(e).OfMachine() {
			over := !e.End.IsZero() || r.Ends(&h.Snapshot, e)
			ofOneJob := e.Profile == string(Preflight) && !engine.IsFault(e)
			ended, open = ended || over, open || !over && !ofOneJob
		}
	}
	// With no record of the failure, nothing tells which source showed it.
	lost := slices.IndexFunc(rule.Optional, h.Failed)
	switch {
	case now.Silenced != nil:
		return ""
	case now.Status.Trips() && now.OfMachine():
		return now.Summary
	case ended && !open:
		return ""
	case !inProfile:
		return "it is not in this profile"
	case now.Status != Pass:
		return now.Summary
	case lost >= 0:
		return "its source " + string(rule.Optional[lost]) + " could not be read"
	}
	return ""
}
