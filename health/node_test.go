package health

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// fault is a failure of the hardware that began and ended so many minutes ago. With an end of 0 it is open.
func fault(rule string, began, ended time.Duration) snapshot.Episode {
	e := snapshot.Episode{
		Profile: "cron", Rule: rule, Status: "fail", Code: "chip-dead", Owner: "hardware", Action: "reboot",
		Summary: "it broke", Boot: "b", Start: taken.Add(-began * time.Minute),
	}
	if ended > 0 {
		e.End = taken.Add(-ended * time.Minute)
	}
	return e
}

func resting(basis string, e snapshot.Episode) snapshot.Episode {
	e.RestsOn = basis
	return e
}

func noLinks(s *snap) {
	s.Metrics = slices.DeleteFunc(s.Metrics, func(x snapshot.Series) bool { return x.Name == snapshot.MetricICI })
	gap := snapshot.Missing[[]snapshot.Point](snapshot.Gap{Reason: snapshot.NotPresent}, snapshot.Origin{})
	s.Metrics = append(s.Metrics, snapshot.Series{Name: snapshot.MetricICI, Points: gap})
}

func lastingTables() []ruleTable {
	hung := func(minutes time.Duration) edit {
		e := fault("chip-status", minutes, 0)
		e.Status, e.Code, e.Owner = "unknown", "evidence-timed-out", "host"
		return episodes(e)
	}
	hangs := func(s *snap) { lose(&s.ChipStates, timedOut) }
	twice := after(2, time.Minute, unchanged)
	dead := func(minutes ...time.Duration) edit {
		var list []snapshot.Episode
		for _, m := range minutes {
			list = append(list, fault("chip-status", m, m-5))
		}
		return episodes(list...)
	}
	return []ruleTable{
		{"lasting-faults", Cron, []scenario{
			{name: "a failed active test", edit: episodes(fault("compute", 9, 0)), want: Fail, code: "chip-dead", names: "compute: it broke"},
			{name: "one that passed since", edit: episodes(fault("compute", 9, 8)), want: Pass},
			{name: "before a launch", edit: episodes(fault("slice-error", 9, 0)), config: Config{Profile: Preflight}, want: Warn, code: "chip-dead"},
			{name: "silenced", edit: episodes(fault("compute", 9, 0)), config: Config{Silences: []Silence{{Rule: "compute", Reason: "known"}}}, want: Pass},
			{name: "files hang for 5 minutes", edit: all(hung(5), twice, hangs), want: Fail, code: "files-hang"},
			{name: "for 4", edit: all(hung(4), twice, hangs), want: Pass},
			{name: "in two runs", edit: all(hung(9), after(1, time.Minute, unchanged), hangs), want: Pass},
			{name: "no longer", edit: all(hung(9), twice), want: Pass},
			{name: "no past", want: Skip},
		}},
		{"fault-repeats", Cron, []scenario{
			{name: "3 in a day", edit: dead(1540, 700, 100), want: Warn, code: "hardware-unreliable"},
			{name: "3 in more", edit: dead(1541, 700, 100), want: Pass},
			{name: "2 that overlap", edit: dead(702, 700, 100), want: Pass},
		}},
	}
}

func TestNodeAdvice(t *testing.T) {
	dead := episodes(fault("ici-links", 90, 0))
	ofJob := episodes(resting("job", fault("slice-error", 90, 0)))
	unopened := resting("active", fault("compute", 90, 0))
	unopened.Profile, unopened.Owner = "preflight", "host"
	byLabel := episodes(resting("node-label", fault("chips-count", 9, 0)))
	ofAPod := func(s *snap) { s.Metadata = known(snapshot.Metadata{Slice: known(snapshot.Env{})}) } // 404 for every key
	repaired := func(s *snap) { s.Past = known(snapshot.Past{Repaired: true}) }
	for name, tt := range map[string]struct {
		edit   edit
		node   Node
		config Config
		want   string
	}{
		"healthy":                     {want: "well"},
		"never checked":               {edit: noLinks, want: "well"},
		"failed, and not checked":     {edit: all(dead, noLinks), want: "drain ici-links it broke; not checked since"},
		"failed, and needs a job":     {edit: ofJob, want: "drain slice-error it broke; not checked since; ends by --active or --acknowledge"},
		"the chips did not open":      {edit: episodes(unopened), want: "drain lasting-faults compute: it broke; not checked since; ends by --active"},
		"failed, and silenced":        {edit: all(dead, noLinks), config: Config{Silences: []Silence{{Rule: "ici-links", Reason: "known"}}}, want: "well"},
		"failed, and skipped":         {edit: dead, node: Node{DrainedFor: "ici-links"}, config: Config{Skip: []string{"ici-links"}}, want: "hold ici-links"},
		"passes for the first time":   {edit: dead, want: "hold ici-links the hardware must stay well for 30m more"},
		"well for 29 minutes":         {edit: episodes(fault("ici-links", 90, 29)), want: "hold ici-links"},
		"well for 30":                 {edit: all(episodes(fault("ici-links", 90, 30)), noLinks), node: Node{DrainedFor: "ici-links"}, want: "well"},
		"no memory, and not checked":  {edit: noLinks, node: Node{DrainedFor: "ici-links"}, want: "hold ici-links it has not passed"},
		"no memory, and no job":       {node: Node{DrainedFor: "slice-error"}, want: "hold slice-error"},
		"no memory, and passes":       {node: Node{DrainedFor: "ici-links"}, want: "well"},
		"no memory, and no metadata":  {edit: func(s *snap) { lose(&s.Metadata, timedOut) }, node: Node{DrainedFor: "chips-count"}, want: "hold chips-count"},
		"acknowledged":                {edit: all(repaired, noLinks), node: Node{DrainedFor: "ici-links"}, want: "well"},
		"a reason that names no rule": {node: Node{DrainedFor: "no verdict"}, want: "well"},
		"counted by the metadata":     {edit: all(episodes(resting("metadata", fault("chips-count", 9, 0))), ofAPod), want: "drain chips-count"},
		"counted by the label":        {edit: all(byLabel, ofAPod), want: "drain chips-count"},
		"the label's count is met":    {edit: all(byLabel, func(s *snap) { s.Metadata = known(snapshot.Metadata{NodeChips: known(4)}) }), want: "hold chips-count"},
		"counted by the site":         {edit: episodes(resting("expect-chips", fault("chips-count", 9, 0))), want: "drain chips-count"},
		"the site's count is met":     {edit: episodes(resting("expect-chips", fault("chips-count", 9, 0))), config: Config{ExpectChips: 4}, want: "hold chips-count"},
		"three failures in a day": {
			edit: episodes(fault("chip-status", 300, 290), fault("ici-links", 200, 190), fault("chip-status", 100, 90)),
			want: "drain fault-repeats the hardware failed 3 times",
		},
		"an unreadable bus": {edit: func(s *snap) { lose(&s.Bus, denied) }, want: "unknown chips-present"},
		"a warning":         {edit: values(snapshot.MetricThrottle, 3, 0, 0, 0), want: "well"},
		"a strict warning":  {edit: values(snapshot.MetricThrottle, 3, 0, 0, 0), node: Node{Strict: true}, want: "drain throttling"},
	} {
		s, c := scenario{edit: tt.edit, config: tt.config}.build(Cron)
		advice := tt.node.Advise(s, c, Check(s, c))
		if got := strings.Join([]string{string(advice.State), advice.Rule, advice.Reason}, " "); !strings.HasPrefix(got, tt.want) {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestUncheckedIsWhatAppliesAndLackedEvidence(t *testing.T) {
	for name, tt := range map[string]struct {
		machine   string
		edit      edit
		require   string
		unchecked []string
		want      Status
	}{
		"idle":                        {want: Pass},
		"no links":                    {edit: noLinks, unchecked: []string{"ici-links"}, want: Pass},
		"one chip has none":           {machine: "v6e x1", edit: noLinks, require: "ici-links", want: Pass},
		"required":                    {edit: noLinks, require: "ici-links", unchecked: []string{"ici-links"}, want: Unknown},
		"required, and there":         {require: "ici-links", want: Pass},
		"required, and no job":        {require: "slice-error", want: Pass},
		"required, and not asked for": {require: "fault-repeats", unchecked: []string{"fault-repeats"}, want: Unknown},
		"required of another profile": {require: "compute", unchecked: []string{"config"}, want: Unknown},
	} {
		s, c := scenario{machine: tt.machine, edit: tt.edit, config: Config{Require: strings.Fields(tt.require)}}.build(Cron)
		s.KernelEvents, s.Sockets = known([]snapshot.KernelEvent{}), known(snapshot.Sockets{})
		r := Check(s, c)
		if wellFormed(t, r); r.Status != tt.want || !slices.Equal(r.Unchecked, tt.unchecked) {
			t.Errorf("%s: %v with %v unchecked, want %v with %v", name, r.Status, r.Unchecked, tt.want, tt.unchecked)
		}
	}
}

func TestOnlyAPassEndsAFault(t *testing.T) {
	ofJob := fault("hbm-pressure", 9, 0)
	ofJob.Owner, ofJob.Status = "job", "warn"
	throttled := fault("throttling", 9, 0)
	throttled.Status = "warn"
	tested := func(chips int) edit {
		return func(s *snap) {
			run := snapshot.Compute{Chips: chips}
			for id := range chips {
				run.Devices = append(run.Devices, snapshot.Tested{Device: snapshot.Device{ID: id}})
			}
			s.Compute = known(run)
		}
	}
	needsJob, preflight := resting("job", fault("slice-error", 9, 0)), Config{Profile: Preflight}
	for name, tt := range map[string]struct {
		episode snapshot.Episode
		edit    edit
		config  Config
		ends    bool
	}{
		"a pass":                       {episode: fault("ici-links", 9, 0), ends: true},
		"a pass in another profile":    {episode: fault("ici-links", 9, 0), config: preflight, ends: true},
		"no evidence":                  {episode: fault("ici-links", 9, 0), edit: noLinks},
		"a skip":                       {episode: fault("ici-links", 9, 0), config: Config{Skip: []string{"ici-links"}}},
		"a profile without the rule":   {episode: fault("ici-links", 9, 0), config: Config{Profile: Readiness}},
		"a warning that is skipped":    {episode: throttled, config: Config{Skip: []string{"throttling"}}},
		"a job's own, as it ends":      {episode: ofJob, ends: true},
		"the hardware's, as it ends":   {episode: needsJob},
		"the active test":              {episode: needsJob, edit: tested(4), config: preflight, ends: true},
		"the active test of one chip":  {episode: needsJob, edit: tested(1), config: preflight},
		"the active test, for a cable": {episode: fault("ici-links", 9, 0), edit: all(tested(4), noLinks), config: preflight},
	} {
		s, c := scenario{edit: tt.edit, config: tt.config}.build(Cron)
		episodes(tt.episode)(s)
		if got := Check(s, c).Ends(s, tt.episode); got != tt.ends {
			t.Errorf("%s ends it: %t", name, got)
		}
	}
}
