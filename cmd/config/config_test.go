package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tpuprobe/tpuprobe/health"
)

const full = `expect_chips: 4
min_cores: 2
skip: [hugepages, hot]
levels:
  hbm-pressure: {cron: fail, preflight: warn}
  pci-errors:
    readiness: off
thresholds:
  memlock_fail: 1MiB
  memlock_warn: 2MiB
  disk_free_bytes: 5GB
  disk_free_percent: 20%
  disk_inode_percent: 0
  hbm_percent: 90.5
  ici_fail_score: 8
  throttle_score: 2
  slow_factor: 4
  endpoint_grace: 90s
  idle_after: 1h 30m
  log_window: 10m
silences:
  - {rule: hot, hosts: pool-a-*, until: 2027-01-31, reason: a new fabric}
  - code: evidence-denied
    until: 2027-01-31 18:00:00+01:00
    reason: not root
rules:
  - id: hot
    metric: buffer_transfer_latency
    percentile: p95
    above: 500
    below: 1
    levels: {preflight: warn, cron: fail}
    fix: "1"
`

func TestParse(t *testing.T) {
	want := health.Config{
		ExpectChips: 4, MinCores: 2, Skip: []string{"hugepages", "hot"},
		Levels: []health.Level{
			{Rule: "hbm-pressure", Profile: health.Cron, Status: health.Fail},
			{Rule: "hbm-pressure", Profile: health.Preflight, Status: health.Warn},
			{Rule: "pci-errors", Profile: health.Readiness, Status: health.Skip},
		},
		Tunings: []health.Tuning{
			{Name: "memlock_fail", Value: 1 << 20}, {Name: "memlock_warn", Value: 2 << 20}, {Name: "disk_free_bytes", Value: 5e9},
			{Name: "disk_free_percent", Value: 20}, {Name: "disk_inode_percent"}, {Name: "hbm_percent", Value: 90.5},
			{Name: "ici_fail_score", Value: 8}, {Name: "throttle_score", Value: 2}, {Name: "slow_factor", Value: 4},
			{Name: "endpoint_grace", Value: 90}, {Name: "idle_after", Value: 5400}, {Name: "log_window", Value: 600},
		},
		Silences: []health.Silence{
			{Rule: "hot", Hosts: []string{"pool-a-*"}, Until: time.Date(2027, 2, 1, 0, 0, 0, 0, time.UTC), Reason: "a new fabric"},
			{Code: "evidence-denied", Until: time.Date(2027, 1, 31, 17, 0, 0, 0, time.UTC), Reason: "not root"},
		},
		Custom: []health.CustomRule{{
			ID: "hot", Metric: "buffer_transfer_latency", Percentile: "p95", Above: new(500.0), Below: new(1.0),
			Levels: health.Levels{Preflight: health.Warn, Cron: health.Fail}, Fix: "1",
		}},
	}
	for name, text := range map[string]string{
		"clean":       full,
		"CRLF":        strings.ReplaceAll(full, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(full, "\n", "\r"),
		"upper case":  strings.NewReplacer("POOL-A", "pool-a", "A NEW FABRIC", "a new fabric", "NOT ROOT", "not root").Replace(strings.ToUpper(full)),
		"blank lines": "\n---\n" + strings.ReplaceAll(full, "\n", "  \n\n# note\n") + "---\n",
	} {
		got, err := Read("f", strings.NewReader(text))
		if diff := cmp.Diff(want, got.Health, cmp.AllowUnexported(got.Health.Messages)); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestEmptyConfigsAreTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "{}", "skip:\nlevels:\nrules:\nthresholds:\n"} {
		got, err := Read("f", strings.NewReader(text))
		if diff := cmp.Diff(health.Config{}, got.Health, cmp.AllowUnexported(got.Health.Messages)); diff != "" || err != nil {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

const rule = "rules:\n- id: x\n  levels: {cron: warn}\n"

var mistakes = map[string]string{
	"\nexpect_chip: 4":                                `line 2: unknown key "expect_chip"; did you mean "expect_chips"?`,
	"expect-chips: 4":                                 `line 1: unknown key "expect-chips"; did you mean "expect_chips"?`,
	"expect_chips: four":                              `line 1: "four" is not a count`,
	"expect_chips: -1":                                `line 1: "-1" is not a count`,
	"expect_chips: 99999":                             "line 1: the expected number of chips is 99999",
	"expect_chips:":                                   "line 1: a value is missing",
	"expect_chips: [4]":                               "line 1: want a single value",
	"expect_chips: 4\nEXPECT_CHIPS: 8":                `line 2: "expect_chips" is given twice`,
	"skip:\n- memlock\n- huge-pages":                  `line 3: unknown rule "huge-pages"; did you mean "hugepages"?`,
	"levels:\n  memlok: {cron: warn}":                 `line 2: unknown rule "memlok"; did you mean "memlock"?`,
	"levels:\n  memlock: warn":                        `line 2: want "profile: value" pairs`,
	"levels:\n  memlock: {crom: warn}":                `line 2: unknown profile "crom"; did you mean "cron"?`,
	"levels:\n  memlock: {cron: false}":               `line 2: unknown level "false"`,
	"levels:\n  libtpu-loads: {readiness: fail}":      "line 2: level of \"libtpu-loads\": it cannot run in readiness",
	"thresholds:\n  hbm_percent: 98,5":                `line 2: "98,5" is not a number`,
	"thresholds:\n  hbm_percent: .nan":                "line 2: ",
	"thresholds:\n  hbm_percent: 101":                 "line 2: \"101\" is not between 0 and 100",
	"thresholds:\n  idle_after: 15":                   `line 2: "15" is not a duration`,
	"thresholds:\n  disk_free_bytes: 5G":              `line 2: "5G" is ambiguous`,
	"thresholds:\n  idle_after: 1m\n  slow_factor: 1": "line 3: threshold slow_factor is 1",
	rule + "  metric: hbm_usagee":                     `line 4: unknown metric "hbm_usagee"; did you mean "hbm_usage"?`,
	rule + "  metric: hbm_usage":                      "line 2: custom rule \"x\": it needs a limit",
	rule + "  metric: hlo_exec_timing\n  above: 1":    "needs a percentile",
	"rules:\n- id: Memlock":                           `line 2: there is already a rule "memlock"`,
	"skip: []\n---\nskip: []":                         "line 3: a second document",
	"skip:\n\t- memlock":                              "line 2 is indented with a tab",
	"expect_chips:\u00a04\nmin_cores: 1":              "line 1 has a no-break space",
	"```yaml\nexpect_chips: 4\n```":                   "line 1 is a Markdown fence",
	"- skip":                                          `line 1: want "key: value" pairs`,
	"skip: &a [*a]":                                   "line 1: ",
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for text, want := range mistakes {
		if _, err := Read("site.yaml", strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), "site.yaml: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestLimitOnRules(t *testing.T) {
	text := "rules:\n"
	for i := range maxCustomRules {
		text += fmt.Sprintf("- {id: r%d, metric: hbm_usage, above: 1, levels: {cron: warn}}\n", i)
	}
	if cfg, err := Read("f", strings.NewReader(text)); err != nil || len(cfg.Health.Custom) != maxCustomRules {
		t.Errorf("at the limit: %d rules, %v", len(cfg.Health.Custom), err)
	}
	if _, err := Read("f", strings.NewReader(text+"- {id: x}")); err == nil || !strings.Contains(err.Error(), "more than 1000 rules") {
		t.Errorf("over the limit: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if cfg, err := Read("f", strings.NewReader(text)); err == nil && cfg.Health.Validate() != nil {
			t.Errorf("accepted, though %v", cfg.Health.Validate())
		}
	})
}
