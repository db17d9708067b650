package health

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

type snap = snapshot.Snapshot

// A scenario is a host on which one rule has the wanted status, and no other
// rule warns or fails.
type scenario struct {
	name    string
	machine string // "v6e x4" if empty
	edit    edit
	config  Config // the profile is the table's if empty
	want    Status
	code    string
	chips   []string // its subjects, if they are to be compared
	pids    []int
	names   string // facts that the result must give, separated by "|"
	also    string // other rules that may trip, separated by spaces
}

type ruleTable struct {
	rule      string
	profile   Profile
	scenarios []scenario
}

func (sc scenario) build(profile Profile) (*snap, Config) {
	sc.config.Profile = cmp.Or(sc.config.Profile, profile)
	if sc.edit == nil {
		sc.edit = all()
	}
	return build(cmp.Or(sc.machine, "v6e x4"), sc.edit), sc.config
}

func ruleTables() []ruleTable {
	return slices.Concat(hardwareTables(), hostTables(), softwareTables(), workloadTables(), customTables(), trendTables(), kernelTables(), kernelLogTables(), networkTables(), setupTables())
}

func TestRules(t *testing.T) {
	for _, table := range ruleTables() {
		for _, sc := range table.scenarios {
			t.Run(table.rule+"/"+sc.name, func(t *testing.T) {
				report := Check(sc.build(table.profile))
				wellFormed(t, report)
				got := resultOf(t, report, table.rule)
				if got.Status != sc.want {
					t.Errorf("got %+v, want %v", got, sc.want)
				}
				if sc.code != "" && got.Code != sc.code {
					t.Errorf("got %+v, want the code %s", got, sc.code)
				}
				if about := cmp.Or(got.Subjects, new(triage.Subjects)); sc.chips != nil && !slices.Equal(about.Chips, sc.chips) || sc.pids != nil && !slices.Equal(about.PIDs, sc.pids) {
					t.Errorf("it is about %+v, want the chips %v and the pids %v", about, sc.chips, sc.pids)
				}
				text := got.Summary + "\n" + strings.Join(got.Evidence, "\n") + "\n" + got.Fix
				for name := range strings.SplitSeq(sc.names, "|") {
					if !strings.Contains(text, name) {
						t.Errorf("%q is not in:\n%s", name, text)
					}
				}
				// A rule that skips may do so because of another's finding.
				for _, other := range report.Results {
					if other.Rule != table.rule && other.Status.Trips() && sc.want != Skip && !slices.Contains(strings.Fields(sc.also), other.Rule) {
						t.Errorf("another rule trips: %+v", other)
					}
				}
			})
		}
	}
}

func TestEveryRuleIsTested(t *testing.T) {
	for _, info := range Rules() {
		var seen []Status
		for _, table := range ruleTables() {
			if table.rule == info.ID {
				seen = append(seen, seq.Map(table.scenarios, func(sc scenario) Status { return sc.want })...)
			}
		}
		unread := slices.Contains(seen, Unknown) || slices.Contains(seen, Skip) // without an optional source, a rule skips
		if !slices.Contains(seen, Pass) || !unread || !slices.ContainsFunc(seen, Status.Trips) {
			t.Errorf("%s needs a pass, a trip and unreadable evidence, and has %v", info.ID, seen)
		}
	}
}

func TestEveryRuleIsDescribed(t *testing.T) {
	for _, info := range slices.Concat(Rules(), SliceRules()) {
		if !strings.HasSuffix(info.Asks, "?") || len(info.Asks) > 36 {
			t.Errorf("%s asks %q, which is no question that fits a line of tpuprobe rules", info.ID, info.Asks)
		}
		if info.Group == "" || info.Checks == "" || info.Why == "" || info.Fix == "" {
			t.Errorf("%s is not fully described: %+v", info.ID, info)
		}
	}
}

func resultOf(t *testing.T, r Report, id string) Result {
	t.Helper()
	i := slices.IndexFunc(r.Results, func(res Result) bool { return res.Rule == id })
	if i < 0 {
		t.Fatalf("%s is not in %+v", id, r)
	}
	return r.Results[i]
}

func wellFormed(t *testing.T, r Report) {
	t.Helper()
	for _, res := range r.Results {
		if res.Summary == "" || res.Status != Pass && res.Status != Skip && res.Fix == "" {
			t.Errorf("a summary or a fix is missing: %+v", res)
		}
		if text := res.Summary + res.Fix + strings.Join(res.Evidence, ""); text != snapshot.PlainText(text) {
			t.Errorf("control characters in %q", text)
		}
	}
	if lead, ok := r.Lead(); ok == (r.Status == Pass) || ok && lead.Status != r.Status {
		t.Errorf("the verdict %v is led by %+v", r.Status, lead)
	}
}
