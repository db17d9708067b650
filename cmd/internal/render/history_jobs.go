package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const attemptsShown = 12

// jobHistory lists the last attempts, and the time that each kind of cause has cost.
func jobHistory(attempts []reports.Attempt, losses []reports.Loss, st Style) string {
	var b strings.Builder
	line := func(indent, text string) {
		b.WriteString(indent + hang(snapshot.PlainText(strings.TrimRight(text, " ")), indent, st) + "\n")
	}
	const row = "%-12s  %-6s  %-6s  %-8s  %s"
	line("", fmt.Sprintf(row, "STARTED", "JOB", "TOOK", "OUTCOME", "LAST STEP"))
	if earlier := len(attempts) - attemptsShown; earlier > 0 {
		line("", fmt.Sprintf("%d earlier; -o json lists all", earlier))
		attempts = attempts[earlier:]
	}
	var lastCause string
	for _, a := range attempts {
		took, step, cause := lasted(a.Seconds), "", ""
		if a.LastStep != nil {
			step = fmt.Sprintf("%d (+%d)", a.LastStep.Step, *cmp.Or(a.StepsGained, new(0)))
		}
		switch {
		case a.Outcome == explain.NoEnd:
			took, cause = "", "it still runs, or was lost with its host"
		case a.Cause != nil:
			cause = withOwner(a.Cause.Summary, string(a.Cause.Owner))
		}
		line("", fmt.Sprintf(row, a.Start.UTC().Format(historyTime), a.Job, took, a.Outcome, step))
		switch cause {
		case "":
		case lastCause:
			line("  ", "the same")
		default:
			line("  ", cause)
		}
		lastCause = cause
	}
	if len(losses) > 0 {
		b.WriteString("\ntime lost, from the last new step to the next start:\n")
	}
	for _, l := range losses {
		line("  ", fmt.Sprintf("%-6s  %s, %s", lasted(l.Seconds), withOwner(l.Code, string(l.Owner)), countOf(l.Times, "time", "times")))
	}
	return b.String()
}

func withOwner(text, owner string) string {
	if owner == "" {
		return text
	}
	return text + " (" + owner + ")"
}
