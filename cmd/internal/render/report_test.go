package render

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func troubledOutcome() Outcome {
	return Outcome{Snapshot: multiSliceView(), Elapsed: 9 * time.Millisecond, Report: health.Report{
		Status: health.Fail, Profile: health.Preflight, Accelerator: "v6e-4",
		Results: []health.Result{
			{Rule: "chips-present", Status: health.Pass, Summary: "4 v6e chips"},
			{Rule: "hugepages", Status: health.Warn, Summary: "huge pages are off", Evidence: []string{"mode madvise"}, Fix: "echo always | sudo tee FILE",
				Kind: triage.Kind{Code: "huge-pages-off", Owner: triage.Host, Action: triage.FixHost}, Silenced: &health.Silence{Reason: "a test pool", Until: time.Unix(1.8e9, 0)}},
			{Rule: "memlock", Status: health.Unknown, Summary: "cannot read the limit", Fix: "run as root", Kind: triage.Kind{Code: "evidence-denied", Owner: triage.Environment, Action: triage.FixEnvironment}},
			{Rule: "log-dir", Status: health.Unknown, Summary: "cannot read the limit", Fix: "run as root", Kind: triage.Kind{Code: "evidence-denied", Owner: triage.Environment, Action: triage.FixEnvironment}},
			{
				Rule: "devices-free", Status: health.Fail, Summary: "4 of 4 chips are held by python3 (pid 4112, user bob, started 3h ago)",
				Evidence: []string{"pid 4112 holds /dev/vfio/0"}, Fix: "wait for that job, or stop it: sudo kill 4112",
				Command: "sudo kill 4112", Kind: triage.Kind{Code: "chips-held", Owner: triage.Host, Action: triage.StopHolder},
			},
			{Rule: "lockfile", Status: health.Skip, Summary: "not checked"},
		},
	}}
}

func TestReportGolden(t *testing.T) {
	o := troubledOutcome()
	page, err := o.Prometheus()
	if err != nil {
		t.Fatal(err)
	}
	for name, got := range map[string][]byte{
		"table.txt":    o.Table(Style{}, false),
		"narrow.txt":   o.Table(Style{Width: 60}, true),
		"line.txt":     Line(o.Report),
		"nagios.txt":   o.Nagios(),
		"metrics.prom": page,
	} {
		golden(t, "testdata/report/"+name, got)
	}
}

func TestLineFitsEightyBytes(t *testing.T) {
	for n := range 100 {
		summary := strings.Repeat("x", n) + "訓練訓練"
		line := string(Line(health.Report{Status: health.Fail, Results: []health.Result{{Rule: "r", Status: health.Fail, Summary: summary}}}))
		whole := "r: " + summary + "\n"
		if len(line) > 80 || !utf8.ValidString(line) || (line == whole) != (len(whole) <= 80) || !strings.HasSuffix(line, "\n") {
			t.Errorf("%d: %q", n, line)
		}
	}
}

// Whatever snapshot is accepted, every output can be made from it.
func FuzzAnySnapshot(f *testing.F) {
	saved, err := os.ReadFile("../../tpuprobe/testdata/schema1/snapshot.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(saved)
	for _, s := range []*snapshot.Snapshot{idleView("7x"), multiSliceView()} {
		s.Kind, s.Schema, s.Time = snapshot.Kind, snapshot.Schema, time.Unix(1.7e9, 0)
		data, _ := json.Marshal(s)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := snapshot.Decode(data)
		if err != nil {
			return
		}
		o := Outcome{Snapshot: s, Report: health.Check(s, health.Config{})}
		page, _ := o.Prometheus()
		slice := health.CheckSlice([]health.SliceHost{{Snapshot: s}, {Snapshot: multiSliceView()}}, health.Config{})
		out := slices.Concat(page, o.Table(Style{}, true), o.Nagios(), Line(o.Report), SliceTable(slice, 0, Style{}, true),
			TopologyOf(s).Text(Style{}), View{}.Text(s, Style{}), View{Kind: ViewProcesses}.Text(s, Style{}))
		if i := slices.Index(out, 0x1b); i >= 0 {
			t.Errorf("an escape got through: %q", out[max(0, i-40):i+1])
		}
	})
}
