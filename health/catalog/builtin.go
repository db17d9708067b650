package catalog

import (
	"embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tpuprobe/tpuprobe/health/triage"
)

// Each file is a topic, and reads like this:
//
//	= The topic's title
//
//	[ROLE OWNER ACTION FLAG...]      holds for the entries below it; only the role is required
//
//	the-code: what the message means
//	  phrases "one" "or another"     lists are quoted as in Go,
//	          "and may go on below"
//	  fix     what to do             and the rest is plain text
//
// A YAML library would take ten times as long to read them as a small log takes to explain.
//
//go:embed messages/*.txt
var files embed.FS

// A Topic is the built-in entries on one subject.
type Topic struct {
	Title   string
	Entries []Entry
}

// Topics returns the built-in entries by subject. The caller must not change them.
func Topics() []Topic { return topics() }

var topics = sync.OnceValue(readTopics)

func readTopics() (all []Topic) {
	names, _ := files.ReadDir("messages") // what is embedded can be read
	for _, name := range names {
		text, _ := files.ReadFile("messages/" + name.Name())
		topic, err := parseTopic(string(text))
		if err != nil {
			panic(name.Name() + ": " + err.Error()) // no test passes with such a file
		}
		all = append(all, topic)
	}
	return all
}

func parseTopic(text string) (t Topic, err error) {
	const keyWidth = len("  phrases ")
	var group Entry
	var key string
	t.Entries = make([]Entry, 0, strings.Count(text, "\n  source "))
	for line := range strings.SplitSeq(text, "\n") {
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '=':
			t.Title = line[len("= "):]
		case line[0] == '[':
			group, err = parseGroup(strings.Trim(line, "[]"))
		case line[0] != ' ':
			group.Code, group.Meaning, _ = strings.Cut(line, ": ")
			t.Entries = append(t.Entries, group)
		default:
			if line[2] != ' ' {
				key = strings.TrimSpace(line[:keyWidth])
			}
			err = t.Entries[len(t.Entries)-1].set(key, line[keyWidth:])
		}
		if err != nil {
			return t, fmt.Errorf("%q: %w", line, err)
		}
	}
	return t, nil
}

func parseGroup(words string) (e Entry, err error) {
	for word := range strings.FieldsSeq(words) {
		switch {
		case e.Role == "":
			e.Role = Role(word)
		case slices.Contains(triage.Owners(), triage.Owner(word)):
			e.Owner = triage.Owner(word)
		case slices.Contains(triage.Actions(), triage.Action(word)):
			e.Action = triage.Action(word)
		case word == "general":
			e.General = true
		case word == "last-resort":
			e.General, e.LastResort = true, true
		case word == "survivable":
			e.Survivable = true
		case word == "stops":
			e.Stops = true
		default:
			return e, fmt.Errorf("%q is no owner, action or flag", word)
		}
	}
	return e, nil
}

func (e *Entry) set(key, value string) (err error) {
	switch key {
	case "phrases":
		e.Phrases, err = appendQuoted(e.Phrases, value)
	case "also":
		e.Also, err = appendQuoted(e.Also, value)
	case "unless":
		e.Unless, err = appendQuoted(e.Unless, value)
	case "frames":
		e.Frames, err = appendQuoted(e.Frames, value)
	case "details":
		e.Details = append(e.Details, value)
	case "fix":
		e.Fix = value
	case "needs":
		e.FixNeeds = value
	case "else":
		e.FixWithout = value
	case "command":
		e.Command = value
	case "rule":
		e.Rule = value
	case "source":
		e.Source = value
	default:
		return fmt.Errorf("there is no key %q", key)
	}
	return err
}

func appendQuoted(list []string, texts string) ([]string, error) {
	for texts != "" {
		quoted, err := strconv.QuotedPrefix(texts)
		if err != nil {
			return nil, err
		}
		text, _ := strconv.Unquote(quoted)
		list, texts = append(list, text), strings.TrimPrefix(texts[len(quoted):], " ")
	}
	return list, nil
}
