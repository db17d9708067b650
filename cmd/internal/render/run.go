package render

import (
	"fmt"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health/explain"
)

// JobEnd returns how a job ended and, if it failed, why. Package logs reads the first lines back from a saved log.
func JobEnd(r reports.Run, st Style) (text []byte) {
	if r.Asked != "" {
		text = fmt.Appendf(text, "tpuprobe: %s\n", reports.ToldToEnd(r.Asked))
	}
	if r.Preempted {
		text = append(text, "tpuprobe: the host is being preempted\n"...)
	}
	took := elapsedText(time.Duration(r.Seconds * float64(time.Second)))
	if r.Seconds >= 60 {
		took = (time.Duration(r.Seconds) * time.Second).String()
	}
	text = fmt.Appendf(text, "tpuprobe: %s after %s\n", r.Ending(), took)
	if r.Cause == nil {
		return text
	}
	if r.Cause.Code != explain.Unrecognized {
		r.Unread = nil // the cause is known without them
	}
	return append(text, Judgement(r.Report, st)...)
}

// Cause returns a cause that comes from no log, in the form of a job's.
func Cause(c explain.Finding, st Style) []byte {
	return Judgement(explain.Report{Attempt: explain.Attempt{Cause: &c}}, st)
}
