package health

import (
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/hardware"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/host"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/network"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/slice"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/software"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/trend"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/workload"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
)

// hostGroups has the built-in rules about one host, in the order of a report.
var hostGroups = []struct {
	name  string
	rules []*engine.HostRule
}{
	{"hardware", hardware.Rules},
	{"host", host.Rules},
	{"software", software.Rules},
	{"network", network.Rules},
	{"workload", workload.Rules},
	{"trend", trend.Rules},
}

// RuleInfo describes a built-in rule.
type RuleInfo struct {
	ID     string   `json:"id"`
	Group  string   `json:"group"`  // hardware, host, software, network, workload, trend or slice
	Asks   string   `json:"asks"`   // its question, in a few words
	Checks string   `json:"checks"` // when it trips
	Why    string   `json:"why"`    // what goes wrong then
	Fix    string   `json:"fix"`    // in general; a [Result] has the fix for its host
	Levels Levels   `json:"levels"`
	After  []string `json:"after,omitempty"` // it skips when one of these rules failed

	Findings   []Kind          `json:"findings,omitempty"` // beside those of [GapKinds] and of package catalog
	Thresholds []ThresholdInfo `json:"thresholds,omitempty"`
}

// GapKinds returns the findings of any rule that cannot read its evidence.
func GapKinds() []Kind { return slices.Clone(engine.GapKinds) }

// Rules describes the built-in rules, in the order of a report.
func Rules() []RuleInfo {
	var infos []RuleInfo
	for _, g := range hostGroups {
		infos = append(infos, describe(g.name, g.rules)...)
	}
	return infos
}

// SliceRules describes the comparisons that [CheckSlice] adds to [Rules].
func SliceRules() []RuleInfo { return describe("slice", slice.Rules) }

func describe[T any](group string, rules []*engine.Rule[T]) []RuleInfo {
	return seq.Map(rules, func(r *engine.Rule[T]) RuleInfo {
		return RuleInfo{
			ID: r.ID, Group: group, Asks: r.Asks, Checks: r.Checks, Why: r.Why, Fix: r.Fix,
			Levels: r.Levels, After: slices.Clone(r.After),
			Findings:   slices.Clone(r.Kinds),
			Thresholds: seq.Map(r.Thresholds, func(t *engine.Threshold) ThresholdInfo { return ThresholdInfo{t.Name, string(t.Unit), t.Default} }),
		}
	})
}

// RuleIDs returns the ids of the built-in rules and of c's own.
func (c Config) RuleIDs() []string {
	ids := seq.Map(slices.Concat(Rules(), SliceRules()), func(r RuleInfo) string { return r.ID })
	return append(ids, seq.Map(c.Custom, func(r CustomRule) string { return r.ID })...)
}
