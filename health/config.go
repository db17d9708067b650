package health

import (
	"cmp"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/slice"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Config chooses and tunes the rules. The zero Config is the cron profile
// with every default.
type Config struct {
	Profile     Profile  // empty for Cron
	Skip        []string // ids of rules that report Skip, and are not probed for
	Require     []string // ids of rules that are Unknown, and count, where they could not be checked
	ExpectChips int      // the host must have this many chips; zero for no demand
	MinCores    int      // at least this many devices must be at work, in any profile
	Levels      []Level  // of two for one rule and profile, the later counts
	Custom      []CustomRule
	Tunings     []Tuning // any threshold of [Rules], by name
	Silences    []Silence
	Messages    catalog.Catalog // the built-in log messages, with the site's own
}

// costly are the sources that load libtpu or take longer on a busy host.
// Readiness runs every few seconds, so it never reads them.
var costly = []snapshot.Source{snapshot.SourcePJRT, snapshot.SourceSDK, snapshot.SourceProcesses, snapshot.SourceSockets, snapshot.SourcePeers, snapshot.SourceSoftware, snapshot.SourceImports}

// Needs returns what a probe must read for [Check] to judge it under c. For
// readiness that never includes loading libtpu, scanning processes or
// listing packages.
func (c Config) Needs() snapshot.Request {
	req := snapshot.Request{Sources: []snapshot.Source{snapshot.SourceBus, snapshot.SourceEnv, snapshot.SourcePlace}}
	plan := c.hostPlan()
	for _, r := range plan.Rules {
		if !plan.Runs(r.ID) {
			continue
		}
		optional := snapshot.Request{Sources: r.Optional}
		if c.Profile == Readiness {
			optional = optional.Without(snapshot.SourceKernelLog) // it takes a system call for each line
		}
		req = req.With(snapshot.Request{Sources: r.Needs}).With(optional)
		for _, name := range r.Metrics {
			if m, ok := snapshot.MetricByName(name); ok {
				req = req.With(m.Request())
			}
		}
	}
	if c.Profile == Readiness {
		return req.Without(costly...)
	}
	return req
}

func (c Config) settings() engine.Settings {
	return engine.Settings{
		Profile: cmp.Or(c.Profile, Cron), Skip: c.Skip, Require: c.Require, ExpectChips: c.ExpectChips, MinCores: c.MinCores,
		Levels: c.Levels, Tunings: c.Tunings, Silences: c.Silences, Messages: c.Messages,
	}
}

// hostPlan has the built-in rules, and then the custom ones.
func (c Config) hostPlan() engine.Plan[*engine.Host] {
	plan := engine.Plan[*engine.Host]{Settings: c.settings(), Call: engine.CheckHost}
	for _, g := range hostGroups {
		plan.Rules = append(plan.Rules, g.rules...)
	}
	for _, custom := range c.Custom {
		plan.Rules = append(plan.Rules, custom.rule())
	}
	return plan
}

func (c Config) slicePlan() engine.Plan[*slice.Slice] {
	return engine.Plan[*slice.Slice]{Settings: c.settings(), Rules: slice.Rules}
}
