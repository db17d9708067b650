package render

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health"
)

const generatedNote = "<!-- Generated from the code: edit that, and run make generate. -->\n"

// TestDocs keeps the reference in step with the values that run.
func TestDocs(t *testing.T) {
	golden(t, "../../../docs/rules.md", ruleReference())
	golden(t, "../../../docs/troubleshooting.md", troubleshooting(t))
}

func markdown(s string) string {
	return strings.NewReplacer("*", `\*`, "<", `\<`, "|", `\|`, "$", `\$`, "__", `\_\_`).Replace(s)
}

// paragraphs sets the items of a list apart from the text around them.
func paragraphs(s string) string {
	lines := strings.Split(markdown(s), "\n")
	for i := 1; i < len(lines); i++ {
		if strings.HasPrefix(lines[i], "- ") != strings.HasPrefix(strings.TrimSpace(lines[i-1]), "- ") {
			lines[i] = "\n" + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

func ruleLink(page, id string) string { return fmt.Sprintf("[`%s`](%s#%[1]s)", id, page) }

func ruleReference() []byte {
	rules := slices.Concat(health.Rules(), health.SliceRules())
	b := bytes.NewBufferString(generatedNote + `# Rules

A level is the worst that a rule reports in a [profile](check.md#profiles); "-" means that it does not run there. Levels, and the thresholds named below, can be changed in the [config](config.md). A threshold is our own choice unless its rule gives a source. ` +
		"`tpuprobe rules ID` prints the same text, and a report has the fix for its own host.\n\n| rule | asks | readiness | preflight | cron |\n|---|---|---|---|---|\n")
	for _, r := range rules {
		levels := levelWords(r.Levels)
		fmt.Fprintf(b, "| %s | %s | %s |\n", ruleLink("", r.ID), r.Asks, strings.Join(levels[:], " | "))
	}
	b.WriteString("\nA rule that cannot read its evidence is unknown, with one of these findings.\n" + findingTable(health.GapKinds()))
	group := ""
	for _, r := range rules {
		if r.Group != group {
			group = r.Group
			fmt.Fprintf(b, "\n## %s%s\n", strings.ToUpper(group[:1]), group[1:])
		}
		fmt.Fprintf(b, "\n### %s\n\n%s\n\n- **Why:** %s\n- **Fix:** %s\n", r.ID, paragraphs(r.Checks), markdown(r.Why), markdown(r.Fix))
		if len(r.After) > 0 {
			fmt.Fprintf(b, "- **Skips after a failure of:** `%s`\n", strings.Join(r.After, "`, `"))
		}
		if len(r.Thresholds) > 0 {
			fmt.Fprintf(b, "- **Thresholds:** `%s`\n", strings.Join(thresholdWords(r), "`, `"))
		}
		if len(r.Findings) > 0 {
			b.WriteString(findingTable(r.Findings))
		}
	}
	return b.Bytes()
}

func findingTable(kinds []health.Kind) string {
	table := "\n| code | owner | action |\n|---|---|---|\n"
	for _, k := range kinds {
		table += fmt.Sprintf("| `%s` | %s | %s |\n", k.Code, k.Owner, k.Action)
	}
	return table
}
