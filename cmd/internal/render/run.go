package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/explain"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// JobEnd returns how a job ended and, if it failed, why.
func JobEnd(r reports.Run, st Style) []byte {
	took := elapsedText(time.Duration(r.Seconds * float64(time.Second)))
	if r.Seconds >= 60 {
		took = (time.Duration(r.Seconds) * time.Second).String()
	}
	heading := fmt.Appendf(nil, "tpuprobe: %s after %s\n", r.Ending(), took)
	if r.Cause == nil {
		return heading
	}
	if r.Cause.Code != explain.Unrecognized {
		r.Unread = nil // the cause is known without them
	}
	if r.Cause.File != "" {
		return append(heading, Explanation(r.Report, st)...)
	}
	p := page{width: lineWidth(st)}
	p.list(span{"THEN", inkWarn}, r.Followed, "")
	for _, u := range r.Unread[:min(len(r.Unread), explainMost)] {
		p.wrap(span{"GAP", inkUnknown}, u.File+": "+u.Reason, inkPlain)
	}
	return slices.Concat(heading, Cause(*r.Cause, st), joinLines(p.lines, st))
}

// Cause returns a cause that comes from no log, in the form of an [Explanation].
func Cause(c explain.Finding, st Style) []byte {
	p := page{width: lineWidth(st)}
	p.wrap(span{"CAUSE", inkBad}, p.headline(c, true), inkStrong)
	for _, note := range c.Notes {
		p.wrap(span{}, note, inkFaint)
	}
	if c.Fix != "" {
		p.wrap(span{}, "fix: "+strings.TrimSuffix(c.Fix, ": "+c.Command), inkPlain)
	}
	if c.Command != "" {
		p.lines = append(p.lines, textLine{blanks(explainIndent), {text: "run: "}, {snapshot.PlainText(c.Command), inkAccent}})
	}
	return joinLines(p.lines, st)
}
