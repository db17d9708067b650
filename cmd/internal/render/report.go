package render

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fatih/color"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// An Outcome is one run of the rules on one host.
type Outcome struct {
	Snapshot    *snapshot.Snapshot
	Report      health.Report
	Elapsed     time.Duration
	Strict      bool // a warning counts as a failure
	Transitions []reports.Transitions
}

// Table returns the report for people: what is wrong, worst first, and the
// verdict. Unless verbose, it leaves out the rules that passed or skipped.
func (o Outcome) Table(st Style, verbose bool) []byte {
	subject := cmp.Or(o.Report.Accelerator, o.Report.Hostname, "this host")
	return reportTable(o.Report, subject, st, verbose, " in "+elapsedText(o.Elapsed))
}

// SliceTable returns the verdict on a slice as [Outcome.Table] does for a host.
func SliceTable(r health.SliceReport, elapsed time.Duration, st Style, verbose bool) []byte {
	subject := countOf(r.Hosts, "host", "hosts")
	if r.Accelerator != "" {
		subject = r.Accelerator + ", " + subject
	}
	return append(workerRows(r.Groups), reportTable(r.Report, subject, st, verbose, " in "+elapsedText(elapsed))...)
}

func troubled(r health.Result) bool { return r.Status != health.Pass && r.Status != health.Skip }

// worstFirst sorts the results, and puts the one that explains the verdict at the top.
func worstFirst(r health.Report) []health.Result {
	lead, _ := r.Lead()
	order := []health.Status{health.Fail, health.Unknown, health.Warn}
	rank := func(res health.Result) int {
		if res.Rule == lead.Rule && res.Status == lead.Status {
			return -1
		} else if i := slices.Index(order, res.Status); i >= 0 && res.Silenced == nil {
			return i
		}
		if troubled(res) {
			return len(order)
		}
		return len(order) + 1
	}
	return slices.SortedStableFunc(slices.Values(r.Results), func(a, b health.Result) int { return rank(a) - rank(b) })
}

// A reportRow is a result, and the other rules that say just the same.
type reportRow struct {
	health.Result
	alike []string
}

// reportRows returns what the table shows. One gap in the evidence can leave
// twenty rules unknown, and is told once.
func reportRows(r health.Report, verbose bool) []reportRow {
	var rows []reportRow
	for _, res := range worstFirst(r) {
		same := slices.IndexFunc(rows, func(row reportRow) bool {
			return row.Status == res.Status && row.Summary == res.Summary && (row.Silenced == nil) == (res.Silenced == nil)
		})
		switch {
		case troubled(res) && same >= 0 && !verbose:
			rows[same].alike = append(rows[same].alike, res.Rule)
		case troubled(res) || res.Notable || verbose:
			rows = append(rows, reportRow{Result: res})
		}
	}
	return rows
}

// fixLines returns a fix with its command last. A command is never wrapped, as it is there to be pasted.
func fixLines(fix, command, indent string, st Style) string {
	const label = "fix: "
	more := indent + strings.Repeat(" ", len(label))
	text := fix
	if textWidth(more+fix) > lineWidth(st) {
		sentence := strings.TrimSpace(strings.TrimSuffix(fix, command))
		if text = hang(sentence, more, st) + "\n" + more + command; sentence == "" || command == "" {
			text = hang(sentence, more, st) + command
		}
	}
	return indent + st.Paint("fix:", color.Bold) + " " + text + "\n"
}

func silenceText(s *health.Silence) string {
	until := ""
	if !s.Until.IsZero() {
		until = " until " + s.Until.UTC().Format("2006-01-02 15:04 MST")
	}
	return "silenced" + until + ": " + snapshot.PlainText(s.Reason)
}

func reportTable(r health.Report, subject string, st Style, verbose bool, took string) []byte {
	rows := reportRows(r, verbose)
	statusWidth, ruleWidth := 0, 0
	for _, row := range rows {
		statusWidth, ruleWidth = max(statusWidth, len(row.Status.String())), max(ruleWidth, len(row.Rule))
	}
	indent := strings.Repeat(" ", statusWidth+ruleWidth+4)
	var b bytes.Buffer
	faint := func(line string) { fmt.Fprintf(&b, "%s%s\n", indent, st.Paint(hang(line, indent, st), color.Faint)) }
	for _, row := range rows {
		status, tint := fmt.Sprintf("%-*s", statusWidth, strings.ToUpper(row.Status.String())), row.Status
		if row.Silenced != nil {
			tint = health.Skip
		}
		fmt.Fprintf(&b, "%s  %-*s  %s\n", st.PaintStatus(tint, status), ruleWidth, row.Rule, hang(row.Summary, indent, st))
		if row.Silenced != nil {
			faint(silenceText(row.Silenced))
		}
		if len(row.alike) > 0 {
			faint("the same for " + strings.Join(row.alike, ", "))
		}
		if troubled(row.Result) || row.Notable {
			for _, e := range row.Evidence {
				faint(e)
			}
		}
		if row.Fix != "" {
			b.WriteString(fixLines(row.Fix, row.Command, indent, st))
		}
	}
	verdict := st.PaintStatus(r.Status, strings.ToUpper(r.Status.String()))
	fmt.Fprintf(&b, "%s: %s (%s)%s%s\n", subject, verdict, tally(r), took, notChecked(r))
	return b.Bytes()
}

// notChecked names the rules that lacked their evidence, but for those that have a row of their own as unknown.
func notChecked(r health.Report) string {
	ids := slices.DeleteFunc(slices.Clone(r.Unchecked), func(id string) bool {
		res, _ := r.Result(id)
		return res.Status == health.Unknown
	})
	if len(ids) == 0 {
		return ""
	}
	return ". Not checked: " + strings.Join(ids, ", ")
}

// lineWidth returns the most columns that a line of ours may take.
func lineWidth(st Style) int { return min(cmp.Or(st.Width, widestLine), widestLine) }

const widestLine = 120

// Alarm returns the one line that a view adds for a failure of the chips.
func Alarm(r health.Result, st Style) []byte {
	const status, more = "FAIL", "; see: tpuprobe check"
	line := r.Rule + ": " + r.Summary
	return []byte(st.PaintStatus(r.Status, status) + " " + shortened(line, max(lineWidth(st), 80)-len(status+" "+more)) + more + "\n")
}

// shortened cuts text to at most so many bytes, between two characters.
func shortened(text string, room int) string {
	if len(text) <= room {
		return text
	}
	cut := room - len("...")
	for !utf8.RuneStart(text[cut]) {
		cut--
	}
	return text[:cut] + "..."
}

// hang wraps text at the end of the line, with the further lines indented.
func hang(text, indent string, st Style) string {
	room := lineWidth(st) - len(indent)
	if room < 30 {
		return text
	}
	var b strings.Builder
	used := 0
	for word := range strings.SplitSeq(text, " ") {
		width := textWidth(word)
		if used > 0 && used+1+width > room {
			b.WriteString("\n" + indent)
			used = 0
		} else if b.Len() > 0 {
			b.WriteByte(' ')
			used++
		}
		b.WriteString(word)
		used += width
	}
	return b.String()
}

const labelWidth = 12

// labelled returns a line with a value beside its label, or nothing for no value.
func labelled(label, value string, st Style) string {
	if value == "" {
		return ""
	}
	return st.Paint(fmt.Sprintf("%-*s", labelWidth, label), color.Bold) + " " + hang(value, strings.Repeat(" ", labelWidth+1), st) + "\n"
}

func countStatus(r health.Report, s health.Status) (n int) {
	for _, res := range r.Results {
		if res.Status == s && res.Silenced == nil {
			n++
		}
	}
	return n
}

var tallied = []struct {
	status health.Status
	word   string
}{{health.Fail, "failed"}, {health.Unknown, "unknown"}, {health.Warn, "warned"}, {health.Pass, "passed"}, {health.Skip, "skipped"}}

func tally(r health.Report) string {
	var parts []string
	for _, t := range tallied {
		if n := countStatus(r, t.status); n > 0 && t.status != health.Skip {
			parts = append(parts, fmt.Sprintf("%d %s", n, t.word))
		}
	}
	if silenced := slices.DeleteFunc(slices.Clone(r.Results), func(res health.Result) bool { return res.Silenced == nil }); len(silenced) > 0 {
		parts = append(parts, fmt.Sprintf("%d silenced", len(silenced)))
	}
	return cmp.Or(strings.Join(parts, ", "), "no rule applies")
}

func elapsedText(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%d ms", max(d.Milliseconds(), 1))
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

// Reason returns the cause of the verdict as one phrase.
func Reason(r health.Report) string {
	if lead, ok := r.Lead(); ok {
		return lead.Rule + ": " + lead.Summary
	}
	return strings.Join(strings.Fields("ok: "+r.Accelerator+" passed "+string(r.Profile)), " ") + " (" + tally(r) + ")" + notChecked(r)
}

// Line returns [Reason] in at most 80 bytes with its newline, which is where
// node-problem-detector cuts a message.
func Line(r health.Report) []byte {
	return []byte(shortened(Reason(r), 79) + "\n")
}
