package render

import (
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

func TestJudgement(t *testing.T) {
	at := time.Date(2026, 3, 1, 3, 2, 11, 0, time.UTC)
	link := triage.Kind{Code: "ici", Owner: triage.Hardware}.Fail("a link is down", "replace it").WithCommand("tpuprobe check")
	lost := triage.Kind{Code: "lost"}.Warn("a peer is lost", "").AboutWorkers(0, 1, 3, 4, 5, 7)
	hang := triage.Kind{Code: "hang", Owner: triage.Job}.Fail("worker 2 waits", "", "worker 2    a.py:6", "worker 1    a.py:7")
	cause := &explain.Finding{Finding: link.AboutWorkers(2), File: "w2/log", Line: 14, Time: at, Text: "no \x1b]0;title\alink"}
	failed := explain.Attempt{Outcome: explain.Failed, Cause: cause, LastStep: &explain.Step{Step: 7}}
	hung := explain.Attempt{Outcome: explain.Hung, Cause: &explain.Finding{Finding: hang.AboutWorkers(2)}, LastStep: failed.LastStep, Silent: 600}
	for want, r := range map[string]explain.Report{
		`FAILED after step 7
CAUSE  Mar 1 03:02:11  worker 2  a link is down (hardware)
       w2/log:14  no ]0;titlelink
       fix: replace it
       run: tpuprobe check
THEN   03:03:11  workers 0-1, 3-5, 7  a peer is lost
GAP    w6/log: it is empty
`: {
			Attempt: failed, Followed: []explain.Finding{{Finding: lost, Time: at.Add(time.Minute)}},
			Unread: []explain.Unread{{File: "w6/log", Reason: "it is empty"}},
		},
		`HUNG   after step 7, silent for 10m
CAUSE  worker 2 waits (job)
       worker 2    a.py:6
       worker 1    a.py:7
OLDER  attempt 1 failed after step 7: Mar 1 03:02:11  worker 2  a link is down
       w2/log:14  no ]0;titlelink
`: {Attempt: hung, Attempts: []explain.Attempt{failed, hung}, Shown: 1},
		`OPEN   No failure is logged in 9 lines of 1 log. It ends after step 7, 12m ago.
       suspect: Mar 1 03:02:11  worker 2  a link is down
       w2/log:14  no ]0;titlelink
`: {Attempt: explain.Attempt{Outcome: explain.NoEnd, LastStep: failed.LastStep}, Suspect: cause, Age: 12 * time.Minute, Files: 1, Lines: 9},
	} {
		if got := string(Judgement(r, Style{})); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestJudgementFitsItsWidth(t *testing.T) {
	for width, most := range map[int]int{0: 120, 40: 40, 80: 80, 300: 120} {
		for _, word := range []string{"x", "some words ", "错误"} {
			for n := range 130 {
				long := strings.Repeat(word, n)
				f := explain.Finding{File: long, Text: long + long, Notes: []string{long}}
				f.Finding = triage.Kind{Code: explain.Unrecognized}.Fail(long, long+"END")
				out := string(Judgement(explain.Report{Attempt: explain.Attempt{Cause: &f}, Followed: []explain.Finding{f}}, Style{Width: width}))
				for line := range strings.SplitSeq(out, "\n") {
					if textWidth(line) > most {
						t.Fatalf("wider than %d: %q", most, line)
					}
				}
				if !strings.Contains(strings.Join(strings.Fields(out), ""), strings.ReplaceAll(f.Fix, " ", "")) {
					t.Fatalf("the fix is not whole:\n%s", out)
				}
			}
		}
	}
}
