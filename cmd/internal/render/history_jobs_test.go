package render

import (
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

func TestJobHistory(t *testing.T) {
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	failed := reports.Attempt{
		Job: "0a1b2c", Start: start, Seconds: 3600, Outcome: explain.Failed, LastStep: &explain.Step{Step: 90}, StepsGained: new(40),
		Cause: &reports.AttemptCause{Summary: "a chip\x1b is dead", Owner: triage.Hardware},
	}
	attempts := []reports.Attempt{failed, failed, {Job: "0a1b2c", Start: start, Outcome: explain.NoEnd}}
	const want = `STARTED       JOB     TOOK    OUTCOME   LAST STEP
Mar 1 12:00   0a1b2c  1h      failed    90 (+40)
  a chip is dead (hardware)
Mar 1 12:00   0a1b2c  1h      failed    90 (+40)
  the same
Mar 1 12:00   0a1b2c          no-end
  it still runs, or was lost with its host

time lost, from the last new step to the next start:
  12m     chip-dead (hardware), 2 times
`
	if got := jobHistory(attempts, []reports.Loss{{Code: "chip-dead", Owner: triage.Hardware, Times: 2, Seconds: 720}}, Style{}); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
