package render

import (
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func TestFindingsHasEveryResultThatCounts(t *testing.T) {
	got := string(Findings(health.Report{Results: []health.Result{
		{Rule: "chips-present", Status: health.Pass, Summary: "4 chips"},
		{Rule: "fault-repeats", Status: health.Warn, Summary: "it is back", Kind: triage.Kind{Code: "fault-repeats", Owner: triage.Hardware, Action: triage.Replace}},
		{Rule: "disk-space", Status: health.Fail, Summary: "full", Kind: triage.Kind{Code: "disk-full", Owner: triage.Host, Action: triage.FixHost}, Silenced: &health.Silence{}},
		{Rule: "job-hang", Status: health.Fail, Summary: "it hangs", Kind: triage.Kind{Code: "job-hung", Owner: triage.Job, Action: triage.Retry}},
	}}))
	const want = "fail job retry job-hung job-hang: it hangs\nwarn hardware replace fault-repeats fault-repeats: it is back\n"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInfoNamesASliceAlikeOnAllOfItsHosts(t *testing.T) {
	for _, tt := range []struct{ workers, want string }{
		{"10.0.0.2, 10.0.0.3", `slice="slice-64893f31",worker="1"`},
		{"localhost", `slice="tpu-b",worker="1"`},
		{"", `slice="tpu-b",worker="1"`},
	} {
		env := snapshot.Env{{Name: "TPU_WORKER_HOSTNAMES", Value: tt.workers}, {Name: "TPU_WORKER_ID", Value: "1"}}
		page, err := Outcome{Snapshot: &snapshot.Snapshot{Hostname: "tpu-b", Env: snapshot.Known(env, snapshot.Origin{})}}.Prometheus()
		if err != nil || !strings.Contains(string(page), tt.want) {
			t.Errorf("with the workers %q, want %s; got %v and:\n%s", tt.workers, tt.want, err, page)
		}
	}
}
