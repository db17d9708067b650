package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	explainWidth  = 120
	explainIndent = len("CAUSE  ")
	// explainMost is how many findings of one sort, or unread files, are listed.
	explainMost = 8
)

// Judgement returns how a job ended and why, for people. Only a command to paste may be wider
// than the terminal or than 120 columns.
func Judgement(r explain.Report, st Style) []byte {
	p := page{width: explainWidth}
	if st.Width >= 40 {
		p.width = min(st.Width, explainWidth)
	}
	if c := r.Cause; c != nil {
		p.day = c.Time
		p.outcome(r)
		p.cause(*c)
	}
	p.findings(span{"THEN", inkWarn}, r.Followed, "")
	p.attempts(r)
	if r.Cause == nil {
		p.findings(span{"NOTE", inkFaint}, r.Survived, "the job went on after this: ")
	}
	for _, note := range r.Notes {
		p.wrap(span{"NOTE", inkWarn}, note, inkPlain)
	}
	for i, u := range r.Unread {
		if i == explainMost {
			p.wrap(span{}, fmt.Sprintf("and %d more", len(r.Unread)-i), inkPlain)
			break
		}
		p.wrap(span{"GAP", inkUnknown}, u.File+": "+u.Reason, inkPlain)
	}
	if r.Cause == nil {
		p.noCause(r)
	}
	return joinLines(p.lines, st)
}

// A page is an explanation's lines so far.
type page struct {
	lines []textLine
	width int
	day   time.Time // that of the cause, which later times do not repeat
}

// outcome says how a job with a cause ended, where that adds to the cause.
func (p *page) outcome(r explain.Report) {
	text := whenItEnded(r.Attempt)
	switch {
	case r.Outcome == explain.Hung:
		p.wrap(span{"HUNG", inkBad}, cmp.Or(text, "before any step was logged"), inkStrong)
	case r.Outcome == explain.Stopped:
		p.wrap(span{"ENDED", inkWarn}, strings.TrimSpace("on request "+text), inkStrong)
	case text != "":
		p.wrap(span{"FAILED", inkBad}, text, inkStrong)
	}
}

// whenItEnded returns "after step 7, silent for 10m", as far as that is known.
func whenItEnded(a explain.Attempt) string {
	var parts []string
	if a.LastStep != nil {
		parts = append(parts, fmt.Sprintf("after step %d", a.LastStep.Step))
	}
	if a.Silent > 0 {
		parts = append(parts, "silent for "+roughly(time.Duration(a.Silent)*time.Second))
	}
	return strings.Join(parts, ", ")
}

// roughly writes a time as "75s", "10m", "5h" or "3d".
func roughly(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0fs", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0fm", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return fmt.Sprintf("%.0fd", d.Hours()/24)
}

func (p *page) cause(c explain.Finding) {
	p.wrap(span{"CAUSE", inkBad}, p.title(c, true), inkStrong)
	for _, line := range c.Evidence { // in columns, so it is cut and not wrapped
		p.lines = append(p.lines, textLine{blanks(explainIndent), {text: snapshot.PlainText(line)}}.clip(p.width))
	}
	if len(c.Evidence) == 0 {
		p.cite(c, 4)
		if c.Where != nil && !strings.HasSuffix(c.Summary, c.Where.String()) {
			p.wrap(span{}, "at "+c.Where.String(), inkPlain)
		}
	}
	for _, note := range c.Notes {
		p.wrap(span{}, note, inkPlain)
	}
	if c.Fix != "" {
		p.wrap(span{}, "fix: "+strings.TrimSuffix(c.Fix, ": "+c.Command), inkPlain)
	}
	if c.Command != "" {
		p.lines = append(p.lines, textLine{blanks(explainIndent), {text: "run: "}, {snapshot.PlainText(c.Command), inkAccent}})
	}
}

// attempts lists the last few of the other attempts.
func (p *page) attempts(r explain.Report) {
	if more := len(r.Attempts) - 1 - explainMost; more > 0 {
		p.wrap(span{"OLDER", inkFaint}, countOf(more, "attempt", "attempts")+" before these", inkPlain)
	}
	for i, a := range r.Attempts {
		if i == r.Shown || i < len(r.Attempts)-1-explainMost {
			continue
		}
		label := span{"OLDER", inkFaint}
		if i > r.Shown {
			label.text = "LATER"
		}
		outcome := string(a.Outcome)
		if a.Outcome == explain.NoEnd {
			outcome = "logged no end"
		}
		text := strings.TrimSpace(fmt.Sprintf("attempt %d %s %s", i+1, outcome, whenItEnded(a)))
		if a.Cause == nil {
			p.wrap(label, text, inkPlain)
			continue
		}
		p.wrap(label, text+": "+p.title(*a.Cause, false), inkPlain)
		p.cite(*a.Cause, 1)
	}
}

// noCause says what is known of a job whose logs show no failure.
func (p *page) noCause(r explain.Report) {
	when := strings.TrimRight(" "+whenItEnded(r.Attempt), " ")
	read := countOf(r.Lines, "line", "lines") + " of " + countOf(r.Files, "log", "logs")
	switch {
	case r.Outcome == explain.Finished && len(r.Unread) == 0:
		p.wrap(span{"OK", inkGood}, "The job finished"+when+". No failure is logged in "+read+".", inkPlain)
	case r.Outcome == explain.Finished:
		p.wrap(span{"ENDED", inkUnknown}, "The job finished"+when+", as far as its logs could be read.", inkPlain)
	case r.Outcome == explain.Stopped:
		p.wrap(span{"ENDED", inkFaint}, "The job was told to end"+when+". No failure is logged in "+read+".", inkPlain)
	default:
		if r.Age >= time.Minute {
			when = strings.TrimPrefix(when+", "+roughly(r.Age)+" ago", ",")
		}
		ends := " It ends"
		if r.Files > 1 {
			ends = " They end"
		}
		p.wrap(span{"OPEN", inkUnknown}, "No failure is logged in "+read+"."+ends+cmp.Or(when, " with no word on the job")+".", inkPlain)
	}
	if s := r.Suspect; s != nil {
		p.wrap(span{}, "suspect: "+p.title(*s, false), inkPlain)
		p.cite(*s, 2)
	}
}

func (p *page) findings(label span, findings []explain.Finding, lead string) {
	for i, f := range findings {
		if i == explainMost {
			p.wrap(span{}, fmt.Sprintf("and %d more", len(findings)-i), inkPlain)
			return
		}
		f.Summary = lead + f.Summary
		p.wrap(label, p.title(f, false), inkPlain)
		if f.Code == explain.Unrecognized || label.text != "THEN" {
			p.cite(f, 1)
		}
	}
}

// title says when, where and what.
func (p *page) title(f explain.Finding, isCause bool) string {
	var parts []string
	switch {
	case f.Time.IsZero(), len(f.Evidence) > 0:
	case !isCause && f.Time.Format(time.DateOnly) == p.day.Format(time.DateOnly):
		parts = append(parts, f.Time.Format(time.TimeOnly))
	default:
		parts = append(parts, f.Time.Format("Jan 2 15:04:05"))
	}
	if who := f.Who(); who != "" && len(f.Evidence) == 0 {
		parts = append(parts, who)
	}
	summary := f.Summary
	if isCause && (f.Owner != "" || f.Code == explain.Unrecognized) {
		summary += " (" + cmp.Or(string(f.Owner), f.Code) + ")"
	}
	return strings.Join(append(parts, summary), "  ")
}

// cite shows a finding's place and line, in at most so many lines beside those of the place.
func (p *page) cite(f explain.Finding, most int) {
	if f.File == "" {
		return
	}
	place := fmt.Sprintf("%s:%d", f.File, f.Line)
	end := len(p.lines) + textWidth(place)/(p.width-explainIndent) + most
	if p.wrap(span{}, place+"  "+f.Text, inkFaint); len(p.lines) > end {
		p.lines = p.lines[:end]
		p.lines[end-1] = append(p.lines[end-1], span{" …", inkFaint}).clip(p.width)
	}
}

// wrap adds text beside a label, broken at spaces, or inside a word that fills a line.
func (p *page) wrap(label span, text string, ink ink) {
	room := p.width - explainIndent
	for text = snapshot.PlainText(text); text != ""; label = (span{}) {
		part := text
		if cut := (textLine{{text: text}}).clip(room + 1); textWidth(text) > room {
			part = cut[0].text
			if len(cut) == 1 { // one column too wide, which clip lets pass
				part = cut.clip(room)[0].text
			}
			if i := strings.LastIndexByte(text[:min(len(part)+1, len(text))], ' '); i > len(part)/2 {
				part = part[:i]
			}
		}
		p.lines = append(p.lines, textLine{label, blanks(explainIndent - len(label.text)), {strings.TrimRight(part, " "), ink}})
		text = strings.TrimLeft(text[len(part):], " ")
	}
}

// ReadProgress returns what shows, on a terminal's last line, how much has been read.
// The total is too low where a pipe is read. With nothing done, it clears the line.
func ReadProgress(done, total int64) []byte {
	const clearLine = "\r\x1b[K"
	switch {
	case done == 0:
		return []byte(clearLine)
	case done > total:
		return fmt.Appendf(nil, "%sreading logs: %d MiB", clearLine, done>>20)
	}
	return fmt.Appendf(nil, "%sreading logs: %d%% of %d MiB", clearLine, 100*done/total, total>>20)
}
