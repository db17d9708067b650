package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/triage"
)

func TestMessages(t *testing.T) {
	f, err := Read("f", strings.NewReader(`
Messages:
- {code: shard, phrases: [no such shard, lost shard], also: data, unless: [retry], details: '(?P<pid>\d+)',
   owner: Environment, action: retry, meaning: m, fix: f, command: c, source: s}
- {code: beat, role: progress, phrases: still alive, meaning: m}
`))
	want := []catalog.Entry{
		{
			Code: "shard", Role: catalog.Cause, Phrases: []string{"no such shard", "lost shard"}, Also: []string{"data"},
			Unless: []string{"retry"}, Details: []string{`(?P<pid>\d+)`}, Owner: triage.Environment, Action: triage.Retry,
			Meaning: "m", Fix: "f", Command: "c", Source: "s",
		},
		{Code: "beat", Role: catalog.Progress, Phrases: []string{"still alive"}, Meaning: "m"},
	}
	if diff := cmp.Diff(want, f.Health.Messages.Entries()[:2]); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestMistakesInMessages(t *testing.T) {
	const good = "- {code: a, phrases: some text, meaning: m"
	for text, want := range map[string]string{
		"- {code: a, meaning: m}":                                    `line 2: message "a": it has no phrase`,
		good + ", owner: hardwar}":                                   `line 2: unknown owner "hardwar"`,
		good + ", phrase: x}":                                        `line 2: unknown key "phrase"`,
		good + ", details: '('}":                                     "line 2: message \"a\": error parsing regexp",
		good + "}\n" + good + "}":                                    `line 3: there is already a message "a"`,
		good + ", also: [" + strings.Repeat("x,", maxTexts+1) + "]}": "more than 32 items",
		good + ", fix: " + strings.Repeat("x", maxTextSize+1) + "}":  "longer than 1024 bytes",
	} {
		if _, err := Read("f", strings.NewReader("messages:\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}
