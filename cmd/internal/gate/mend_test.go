package gate

import (
	"slices"
	"testing"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

func TestWhatLasts(t *testing.T) {
	result := func(status health.Status, code string, action triage.Action) health.Result {
		found := health.Result{Rule: code, Status: status, Kind: triage.Kind{Code: code, Action: action}}
		for _, rule := range health.Rules() {
			if i := slices.IndexFunc(rule.Findings, func(k health.Kind) bool { return k.Code == code }); i >= 0 {
				found.Clears = rule.Findings[i].Clears
			}
		}
		return found
	}
	held, memory := result(health.Fail, "chips-held", triage.StopHolder), result(health.Fail, "host-memory-low", triage.FixHost)
	silenced := result(health.Fail, "chip-dead", triage.Reboot)
	silenced.Silenced = new(health.Silence)
	for name, tt := range map[string]struct {
		results []health.Result
		want    bool
	}{
		"a job":                      {[]health.Result{held}, false},
		"a stopped job":              {[]health.Result{result(health.Fail, "chips-held-stale", triage.StopHolder)}, true},
		"a job and a dead chip":      {[]health.Result{held, result(health.Fail, "chip-dead", triage.Reboot)}, true},
		"a job and a silenced fault": {[]health.Result{held, silenced}, false},
		"a job and a warning":        {[]health.Result{held, result(health.Warn, "huge-pages-off", triage.FixHost)}, false},
		"a job that has the memory":  {[]health.Result{held, memory}, false},
		"no memory, and no job":      {[]health.Result{memory}, true},
		"a slow read":                {[]health.Result{result(health.Unknown, "evidence-timed-out", triage.Retry)}, false},
		"a denied read":              {[]health.Result{result(health.Unknown, "evidence-denied", triage.FixEnvironment)}, true},
	} {
		report := health.Report{Status: tt.results[0].Status, LeadRule: tt.results[0].Rule, Results: tt.results}
		if got := (Gate{}).lasts(report, activity{}); got != tt.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
