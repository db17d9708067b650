package main_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// timeCases say what cron finds after twelve steps of a minute each.
func timeCases() []hostCase {
	job := func(fault, rule, code string) hostCase {
		return on("v6e-4", fault, "C", warns("C", rule).coded(code).about("4112"))
	}
	fine := func(fault, rule string) hostCase { return on("v6e-4", fault, "C", passes("C", rule)) }
	const second = "0000:00:05.0"
	return []hostCase{
		job("job-stalls", "job-stalled", "job-stalled"), fine("long-program", "job-stalled"), fine("checkpointing", "job-stalled"), fine("job", "job-stalled"),
		job("input-starves", "input-starved", "input-starved"), fine("light-job", "input-starved"),
		job("duty-drops", "duty-drop", "duty-dropped"), fine("duty-dips", "duty-drop"),
		job("hbm-leaks", "memory-climbs", "hbm-climbs"), fine("hbm-jumps", "memory-climbs"),
		job("memory-leaks", "memory-climbs", "host-memory-climbs"),
		on("v6e-4", "pcie-errors-grow", "C", warns("C", "errors-grow").about("0000:00:04.0"), warns("C", "pci-errors")),
		on("v6e-4", "pcie-errors", "C", passes("C", "errors-grow"), warns("C", "pci-errors")),
		on("v6e-4", "chip-flaps", "C", warns("C", "rule-flaps").coded("hardware-flaps").about(second),
			warns("C", "fault-repeats").coded("hardware-unreliable")), fine("chip-blinks", "rule-flaps"),
		on("v6e-4", "fault-returns", "C", warns("C", "fault-repeats").about(second)), fine("chip-blinks", "fault-repeats"),
		on("v6e-8", "chips-vanish", "C", fails("C", "chips-count").coded("chip-missing").about("0000:80:00.0", "0000:80:01.0", "0000:80:02.0", "0000:80:03.0")),
	}
}

// replayWithState steps a host, and has check remember a snapshot of each step, a minute apart.
func replayWithState(t *testing.T, host *fakes.Host, dir string, steps int) (report health.Report, code int) {
	t.Helper()
	file, start := filepath.Join(t.TempDir(), "snapshot.json"), time.Now().UTC().Truncate(time.Second)
	for step := range steps {
		if step > 0 {
			must(t, host.Step())
		}
		s, err := probe.Run(t.Context(), snapshot.Everything(), probe.Options{Root: host.Root, Env: host.Env(), MetricsAddrs: []string{host.MetricsAddr}})
		must(t, err)
		s.Time = start.Add(time.Duration(step) * time.Minute)
		data, err := json.Marshal(s)
		must(t, err)
		must(t, os.WriteFile(file, data, 0o644))
		report, code = check(t, host, "--from", file, "--state", dir)
	}
	return report, code
}

func TestFaultsThatUnfold(t *testing.T) {
	t.Parallel()
	eachCase(t, timeCases(), func(t *testing.T, c hostCase) {
		host := start(t, c.accelerator, c.fault)
		report, code := replayWithState(t, host, t.TempDir(), 12)
		c.judge(t, host, 'C', report, code)
	})
}

func TestHistoryTellsAndReplaysAFaultThatCameBack(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v6e-4", "fault-returns"), filepath.Join(t.TempDir(), "new", "state")
	replayWithState(t, host, dir, 5)
	var told struct {
		Findings []struct {
			Rule    string
			Times   int
			Seconds float64
		}
		Episodes []struct{ Rule, Action, Snapshot string }
		Events   []struct{ Kind string }
	}
	must(t, json.Unmarshal([]byte(run(t, host, "history", "--state", dir, "-o", "json").stdout), &told))
	var actions []string
	for _, e := range told.Episodes {
		if e.Rule != "chip-status" {
			continue
		}
		replayed, _ := check(t, host, "--from", e.Snapshot)
		if actions = append(actions, e.Action); replayed.Status != health.Fail || string(replayed.Action) != e.Action {
			t.Errorf("%+v replays as %v, with the action %s", e, replayed.Status, replayed.Action)
		}
	}
	if !slices.Equal(actions, []string{"reboot", "replace"}) || len(told.Events) != 3 || told.Findings[len(told.Findings)-1].Times != 2 {
		t.Errorf("the history is %+v", told)
	}
	if r := run(t, host, "history", "--state", dir); !strings.Contains(r.stdout, "2 times") || !strings.Contains(r.stdout, "--from "+dir) {
		t.Errorf("people are told:\n%s%s", r.stdout, r.stderr)
	}
	if r := run(t, host, "history", "--state", dir, "--acknowledge", "--note", "a new tray"); r.code != 0 || !strings.Contains(r.stdout, "a new tray") {
		t.Errorf("exit %d:\n%s%s", r.code, r.stdout, r.stderr)
	}
	if report, _ := check(t, host, "--state", dir, "--timeout", patientTimeout); report.Status != health.Pass {
		t.Errorf("after the repair the verdict is %v, by %s", report.Status, report.LeadRule)
	}
}

func TestObserveSeesAStall(t *testing.T) {
	t.Parallel()
	host, config := start(t, "v6e-4", "job-stalls"), filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(config, []byte("thresholds: {stall_after: 1ms}\n"), 0o644))
	if report, _ := check(t, host, "--observe", "300ms", "--config", config, "--timeout", patientTimeout); report.LeadRule != "job-stalled" {
		t.Errorf("the verdict is %v, by %q", report.Status, report.LeadRule)
	}
}

func TestRunWarnsOfAStallOnce(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v6e-4", "job-stalls"), t.TempDir()
	config := filepath.Join(dir, "config.yaml")
	must(t, os.WriteFile(config, []byte("thresholds: {stall_after: 1ms}\n"), 0o644))
	// The job ends when the stall is on record.
	script := "until grep -qs job-stalled " + dir + "/state/journal; do sleep 0.05; done; sleep 0.3"
	r := run(t, host, running(script, "--profile", "cron", "--interval", "20ms", "--config", config, "--state", dir+"/state")...)
	if r.code != 0 || strings.Count(r.stderr, "warning: job-stalled") != 1 {
		t.Errorf("exit %d:\n%s", r.code, r.stderr)
	}
}

func TestAStateFolderThatIsNoneCostsNoVerdict(t *testing.T) {
	t.Parallel()
	r := run(t, start(t, "v6e-4", "dead-chip-config"), "check", "--state", "/dev/null/state", "--timeout", patientTimeout)
	if r.code != 1 || !strings.Contains(r.stderr, "not remembered") {
		t.Errorf("exit %d:\n%s%s", r.code, r.stdout, r.stderr)
	}
}
