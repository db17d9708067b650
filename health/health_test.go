package health

import (
	"encoding/json"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var everyProfile = []Profile{Readiness, Preflight, Cron}

func TestHealthyHostsPass(t *testing.T) {
	for _, machine := range []string{"v2 x4", "v3 x4", "v4 x4", "v5e x1", "v5e x8", "v5p x4", "v6e x4", "7x x1", "7x x4", "8i x4"} {
		for _, profile := range everyProfile {
			hosts := []*snap{build(machine)}
			if profile != Preflight && machine != "8i x4" {
				hosts = append(hosts, build(machine, job, lockedBy(4112, true)))
			}
			for _, s := range hosts {
				r := Check(s, Config{Profile: profile})
				if r.Status != Pass || slices.ContainsFunc(r.Results, func(res Result) bool { return res.Status != Pass && res.Status != Skip }) {
					t.Errorf("%s in %s: %+v", machine, profile, r)
				}
			}
		}
	}
}

func TestVerdict(t *testing.T) {
	warns := onLink(func(l *snapshot.PCILink) { l.Fatal = known(1) })
	minorGap := func(s *snap) { lose(&s.RuntimeLog, denied) }
	gap := func(s *snap) { lose(&s.Disks, denied) }
	fails := values(snapshot.MetricICI, 10)
	for _, tt := range []struct {
		edit edit
		skip []string
		want Status
		lead string
	}{
		{minorGap, nil, Pass, ""},
		{all(minorGap, warns), nil, Warn, "pci-errors"},
		{all(minorGap, warns, gap), nil, Unknown, "disk-space"},
		{all(warns, gap, fails), nil, Fail, "ici-links"},
		{all(gap, fails), []string{"ici-links", "disk-space"}, Pass, ""},
		{all(job, hung), nil, Warn, "metrics-endpoint"},
	} {
		r := Check(build("v6e x4", tt.edit), Config{Skip: tt.skip})
		if lead, _ := r.Lead(); r.Status != tt.want || lead.Rule != tt.lead {
			t.Errorf("got %v led by %q, want %v led by %q", r.Status, lead.Rule, tt.want, tt.lead)
		}
	}
	for _, profile := range everyProfile {
		if r := Check(nil, Config{Profile: profile}); r.Status != Unknown || slices.ContainsFunc(r.Results, func(res Result) bool { return res.Status == Pass }) {
			t.Errorf("an empty snapshot gives %+v", r)
		}
	}
}

func TestProfilesHoldTheirRules(t *testing.T) {
	c := Config{Profile: Readiness, Skip: []string{"chip-status"}, Levels: []Level{{Rule: "pci-errors", Profile: Readiness, Status: Skip}, {Rule: "memlock", Profile: Readiness, Status: Warn}, {Rule: "job-hang", Profile: Cron, Status: Skip}}}
	r := Check(build("v6e x4"), c)
	got := strings.Join(seq.Map(r.Results, func(res Result) string { return res.Rule }), " ")
	if want := "chips-present chips-count driver-bound device-nodes chip-status memlock slice-error job-hang lasting-faults fault-repeats errors-grow rule-flaps job-stalled"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if res := resultOf(t, r, "chip-status"); res.Status != Skip || !strings.Contains(res.Summary, "request") {
		t.Errorf("a skipped rule reports %+v", res)
	}
	if req := c.Needs(); req.Has(snapshot.SourceChipStates) || req.Has(snapshot.SourcePCILinks) || !req.Has(snapshot.SourceSelf) {
		t.Errorf("it needs %v", req)
	}
}

func TestReadinessStaysCheap(t *testing.T) {
	c := Config{Profile: Readiness, MinCores: 4, Custom: []CustomRule{{ID: "a", Metric: snapshot.MetricHBM, Above: new(1.0), Levels: Levels{Readiness: Warn}}}}
	for _, info := range Rules() {
		c.Levels = append(c.Levels, Level{Rule: info.ID, Profile: Readiness, Status: Fail})
	}
	req := c.Needs()
	if req.Has(snapshot.SourcePJRT) || req.Has(snapshot.SourceSDK) || req.Has(snapshot.SourceProcesses) || req.Has(snapshot.SourceSoftware) || !req.Has(snapshot.SourceGRPC) {
		t.Errorf("readiness needs %v", req)
	}
}

func TestValidate(t *testing.T) {
	custom := func(do func(*CustomRule)) Config {
		r := CustomRule{ID: "a", Metric: snapshot.MetricDuty, Above: new(1.0), Levels: Levels{Readiness: Warn}}
		do(&r)
		return Config{Custom: []CustomRule{r}, Skip: []string{r.ID}}
	}
	if err := custom(func(*CustomRule) {}).Validate(); err != nil {
		t.Error(err)
	}
	for want, c := range map[string]Config{
		"not a profile":       {Profile: "nightly"},
		"chips is -1":         {ExpectChips: -1},
		"cores is -1":         {MinCores: -1},
		`skip "memlok"`:       {Skip: []string{"memlok"}},
		"no such rule":        {Levels: []Level{{Rule: "memlok", Profile: Cron, Status: Warn}}},
		"not a level":         {Levels: []Level{{Rule: "memlock", Profile: Cron, Status: Pass}}},
		`"" is not a profile`: {Levels: []Level{{Rule: "memlock", Profile: "", Status: Warn}}},
		"processes source":    {Levels: []Level{{Rule: "devices-free", Profile: Readiness, Status: Warn}}},
		"hbm_percent is NaN":  {Tunings: []Tuning{{Name: "hbm_percent", Value: math.NaN()}}},
		"slow_factor is 1":    {Tunings: []Tuning{{Name: "slow_factor", Value: 1.0}}},
		"idle_after is -1s":   {Tunings: []Tuning{{Name: "idle_after", Value: -1}}},
		"memlock_warn":        {Tunings: []Tuning{{Name: "memlock_fail", Value: 2}, {Name: "memlock_warn", Value: 1}}},
		"another rule":        custom(func(r *CustomRule) { r.ID = "memlock" }),
		"needs an id":         custom(func(r *CustomRule) { r.ID = "a b" }),
		"no metric":           custom(func(r *CustomRule) { r.Metric = snapshot.MetricSliceError }),
		"sdk source":          custom(func(r *CustomRule) { r.Metric = snapshot.MetricTensorCore }),
		"needs a percentile":  custom(func(r *CustomRule) { r.Metric = "hlo_exec_timing" }),
		"no percentiles":      custom(func(r *CustomRule) { r.Percentile = "p50" }),
		`no percentile "p99"`: custom(func(r *CustomRule) { r.Metric, r.Percentile = "hlo_exec_timing", "p99" }),
		"needs a limit":       custom(func(r *CustomRule) { r.Above = nil }),
		"finite":              custom(func(r *CustomRule) { r.Above = new(math.Inf(1)) }),
		"always trip":         custom(func(r *CustomRule) { r.Below = new(2.0) }),
		"no profile":          custom(func(r *CustomRule) { r.Levels = Levels{} }),
	} {
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if r := Check(build("v6e x4"), c); r.Status != Unknown {
			t.Errorf("with the error %q the verdict is %v", want, r.Status)
		}
	}
}

func TestReportJSON(t *testing.T) {
	data, err := json.Marshal(Check(build("v6e x0"), Config{}))
	const want = `{"schema":1,"status":"fail","profile":"cron","hostname":"w0","time":"2026-03-01T12:00:00Z","results":[{"rule":"chips-present","status":"fail","summary":`
	if err != nil || !strings.HasPrefix(string(data), want) {
		t.Errorf("got %s, %v", data, err)
	}
	var back Report
	if err := json.Unmarshal(data, &back); err != nil || back.Status != Fail || back.Results[1].Status != Skip {
		t.Errorf("read back as %+v, %v", back, err)
	}
	if err := json.Unmarshal([]byte(`{"status":"fine"}`), &back); err == nil {
		t.Error(`"fine" is taken for a status`)
	}
}

func TestQuotedWordsSurviveAShell(t *testing.T) {
	for _, word := range []string{"/dev/vfio/0", "", "a b", "it's", "$(echo no)`echo no`", `"\`, "*;~", "jax[tpu]>=1"} {
		for _, quoted := range []string{phrase.Quote(word), phrase.Requirement(word)} {
			if out, err := exec.Command("sh", "-c", "printf '[%s]' "+quoted).Output(); err != nil || string(out) != "["+word+"]" {
				t.Errorf("%s reaches a command as %s, %v", quoted, out, err)
			}
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	s := build("v6e x8", job)
	for _, profile := range everyProfile {
		b.Run(string(profile), func(b *testing.B) {
			for b.Loop() {
				Check(s, Config{Profile: profile})
			}
		})
	}
}
