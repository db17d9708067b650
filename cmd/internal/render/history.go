package render

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	historyTime   = "Jan 2 15:04"
	timelineCells = 48
	// episodesShown is how many of one finding's episodes are listed.
	episodesShown = 3
)

// History returns a host's past for people: a timeline, and then each finding with its last episodes.
func History(r reports.History, st Style) []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s, from %s to %s UTC\n", snapshot.PlainText(cmp.Or(r.Hostname, "this host")), r.From.UTC().Format(historyTime), r.To.UTC().Format(historyTime))
	if len(r.Findings) == 0 {
		b.WriteString("no rule has failed or warned\n")
	} else {
		b.WriteString("\n" + timeline(r, st))
	}
	for _, f := range r.Findings {
		b.WriteString("\n" + findingHistory(r, f, st))
	}
	events := slices.DeleteFunc(slices.Clone(r.Events), func(e reports.Moment) bool { return e.Kind == reports.Started })
	if len(events) > 0 {
		b.WriteByte('\n')
	}
	for _, e := range events[max(0, len(events)-2*episodesShown):] {
		fmt.Fprintln(&b, hang(strings.TrimSpace(snapshot.PlainText(fmt.Sprintf("%s  %s  %s", e.Time.UTC().Format(historyTime), e.Kind, e.Note))), "  ", st))
	}
	if len(r.Jobs) > 0 {
		b.WriteString("\n" + jobHistory(r.Jobs, r.Lost, st))
	}
	if r.Damaged > 0 {
		fmt.Fprintf(&b, "\n%s could not be read\n", countOf(r.Damaged, "damaged record", "damaged records"))
	}
	return b.Bytes()
}

func statusNamed(name string) (s health.Status) {
	_ = s.UnmarshalText([]byte(name)) // a name that is none leaves it unknown
	return s
}

// timeline has a row for each rule, in which # is a failure, + a warning and ? an unknown.
func timeline(r reports.History, st Style) string {
	cell := func(t time.Time) int {
		share := float64(t.Sub(r.From)) / float64(max(r.To.Sub(r.From), time.Second))
		return min(max(int(share*timelineCells), 0), timelineCells-1)
	}
	var labels []string
	var rows [][]byte
	mark := func(label string, from, to time.Time, sign byte) {
		i := slices.Index(labels, label)
		if i < 0 {
			i, labels, rows = len(labels), append(labels, label), append(rows, bytes.Repeat([]byte("."), timelineCells))
		}
		for c := cell(from); c <= max(cell(from), cell(to)); c++ {
			if rows[i][c] != '#' {
				rows[i][c] = sign
			}
		}
	}
	for _, e := range r.Episodes {
		sign := byte('?')
		if status := statusNamed(e.Status); status == health.Fail {
			sign = '#'
		} else if status == health.Warn {
			sign = '+'
		}
		mark(snapshot.PlainText(e.Rule), e.Start, cmp.Or(e.End, r.To), sign)
	}
	for _, e := range r.Events {
		if e.Kind != reports.Started {
			mark(snapshot.PlainText(string(e.Kind))+"s", e.Time, e.Time, '|')
		}
	}
	width := len(slices.MaxFunc(labels, func(a, b string) int { return len(a) - len(b) }))
	var b strings.Builder
	for i, label := range labels {
		fmt.Fprintf(&b, "%-*s  %s\n", width, label, rows[i])
	}
	return b.String() + strings.Repeat(" ", width+2) + st.Paint("# failed  + warned  ? unknown", color.Faint) + "\n"
}

func findingHistory(r reports.History, f reports.Recurrence, st Style) string {
	const indent = "      "
	var b strings.Builder
	line := func(text string) { b.WriteString(indent + hang(snapshot.PlainText(text), indent+"  ", st) + "\n") }
	status := statusNamed(f.Status)
	head := fmt.Sprintf("%s in %s: %s, %s in all (%s, owner %s, action %s)", f.Rule, f.Profile, countOf(f.Times, "time", "times"), lasted(f.Seconds), f.Code, f.Owner, f.Action)
	fmt.Fprintf(&b, "%s  %s\n", st.PaintStatus(status, strings.ToUpper(status.String())), hang(snapshot.PlainText(head), indent, st))
	episodes := slices.DeleteFunc(slices.Clone(r.Episodes), func(e reports.Past) bool { return !e.Of(f) })
	var replay []string
	for _, e := range episodes {
		if e.Snapshot != "" {
			replay = slices.Concat([]string{"--profile", f.Profile}, e.Flags, []string{"--from", e.Snapshot})
		}
	}
	if earlier := len(episodes) - episodesShown; earlier > 0 {
		line(fmt.Sprintf("%d earlier; -o json lists all", earlier))
		episodes = episodes[earlier:]
	}
	for _, e := range episodes {
		length := "for " + lasted(e.Seconds)
		if e.End.IsZero() {
			length += " so far"
		} else if e.Repaired {
			length += ", repaired"
		}
		line(e.Start.UTC().Format(historyTime) + " " + length + ": " + e.Summary)
	}
	if replay != nil {
		for i, word := range replay {
			replay[i] = shellWord(word)
		}
		fmt.Fprintf(&b, "%sreplay: tpuprobe check %s\n", indent, strings.Join(replay, " "))
	}
	return b.String()
}

// lasted writes a length of time as 45s, 12m or 3h20m.
func lasted(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	if d < time.Minute {
		return d.Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

// shellWord makes s one word for a shell.
func shellWord(s string) string {
	if s = snapshot.PlainText(s); s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
