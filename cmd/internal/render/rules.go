package render

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/fatih/color"

	"github.com/tpuprobe/tpuprobe/health"
)

// levelWords returns a rule's level in readiness, preflight and cron.
func levelWords(l health.Levels) (words [3]string) {
	for i, s := range []health.Status{l.Readiness, l.Preflight, l.Cron} {
		if words[i] = "-"; s == health.Fail || s == health.Warn {
			words[i] = s.String()
		}
	}
	return words
}

// RuleList returns a line for each rule.
func RuleList(rules []health.RuleInfo, st Style) []byte {
	const row = "%-17s %-9s %-9s %-5s %s"
	var b bytes.Buffer
	fmt.Fprintln(&b, st.Paint(fmt.Sprintf(row, "RULE", "READINESS", "PREFLIGHT", "CRON", "ASKS"), color.Bold))
	for i, r := range rules {
		if i > 0 && r.Group != rules[i-1].Group {
			b.WriteByte('\n')
		}
		levels := levelWords(r.Levels)
		fmt.Fprintf(&b, row+"\n", r.ID, levels[0], levels[1], levels[2], r.Asks)
	}
	b.WriteString("\nFor one rule in full: tpuprobe rules ID\n")
	return b.Bytes()
}

func thresholdWords(r health.RuleInfo) (words []string) {
	for _, t := range r.Thresholds {
		words = append(words, t.Name+": "+t.Format())
	}
	return words
}

// Rule explains one rule.
func Rule(r health.RuleInfo, st Style) []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s (%s): %s\n\n", st.Paint(r.ID, color.Bold), r.Group, r.Asks)
	label := "Checks"
	for line := range strings.SplitSeq(r.Checks, "\n") {
		if item, ok := strings.CutPrefix(line, "- "); ok {
			indent := strings.Repeat(" ", labelWidth+1)
			b.WriteString(indent + "- " + hang(item, indent+"  ", st) + "\n")
		} else {
			b.WriteString(labelled(label, line, st))
		}
		label = ""
	}
	levels := levelWords(r.Levels)
	for _, f := range [][2]string{
		{"Why", r.Why},
		{"Levels", strings.ReplaceAll(fmt.Sprintf("readiness: %s, preflight: %s, cron: %s", levels[0], levels[1], levels[2]), "-", "not run")},
		{"Skips after", strings.Join(r.After, ", ")},
		{"Thresholds", strings.Join(thresholdWords(r), ", ")},
		{"Fix", r.Fix},
	} {
		b.WriteString(labelled(f[0], f[1], st))
	}
	label = "Findings"
	for _, k := range r.Findings {
		b.WriteString(labelled(label, fmt.Sprintf("%s (owner %s, action %s)", k.Code, k.Owner, k.Action), st))
		label = ""
	}
	return b.Bytes()
}
