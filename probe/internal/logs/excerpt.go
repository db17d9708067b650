package logs

import (
	"io"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// maxOfLevel is how many errors are kept of a log, and how many lesser lines.
const maxOfLevel = 24

// started has libtpu's words for a TPU that has come up. What it logged before them it got past.
var started = [...]string{
	"Successfully started ICI network session", "Finished initializing TPU system", "Sufficient slices active",
}

type keptLine struct {
	text, shape string
	isError     bool
}

// excerpt returns the lines of a log that a judge needs, whichever messages it knows: those
// that are not mere information, and the last line, which shows how long the log went on.
func excerpt(log io.Reader) ([]string, error) {
	var kept []keptLine
	var level byte
	var last string
	err := hostfs.EachLine(log, func(line string) bool {
		own := levelOf(line)
		if own != 0 {
			level = own
		}
		switch {
		case own == 'I':
			last = line
			has := func(text string) bool { return strings.Contains(line, text) }
			if len(kept) > 0 && slices.ContainsFunc(started[:], has) {
				kept = kept[:0]
			}
		case strings.TrimSpace(line) == "", level == 'I' && (line[0] == ' ' || line[0] == '\t'):
		default:
			kept, last = keep(kept, keptLine{line, shapeOf(line), level == 'E' || level == 'F'}), ""
		}
		return true
	})
	var lines []string
	for _, k := range kept {
		lines = append(lines, shortened(k.text))
	}
	if len(lines) > 0 && last != "" {
		lines = append(lines, shortened(last))
	}
	return lines, err
}

// keep adds a line. Of its repeats only the first and the last stay, and of a flood of
// its level the first lines, which hold the cause, and the last.
func keep(kept []keptLine, line keptLine) []keptLine {
	repeats, ofLevel, drop := 0, 0, -1
	for i, k := range kept {
		if k.shape == line.shape {
			if repeats++; repeats == 2 {
				return append(slices.Delete(kept, i, i+1), line)
			}
		}
		if k.isError == line.isError {
			if ofLevel++; ofLevel == maxOfLevel/2+1 {
				drop = i
			}
		}
	}
	if ofLevel >= maxOfLevel {
		kept = slices.Delete(kept, drop, drop+1)
	}
	return append(kept, line)
}

// levelOf returns the letter of a line that starts as "I0331 18:56" does, with or without a year, or else 0.
func levelOf(line string) byte {
	date, _, _ := strings.Cut(line[:min(len(line), len("I20260331 "))], " ")
	if len(date) < len("I0331") || !strings.ContainsAny(date[:1], "IWEF") || strings.Trim(date[1:], "0123456789") != "" {
		return 0
	}
	return date[0]
}

// shapeOf is equal for lines that differ only in numbers.
func shapeOf(line string) string {
	return strings.Map(func(r rune) rune {
		if r == ' ' || '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, line)
}

// shortened keeps both ends of a long line, since a chain of messages has its cause last.
func shortened(line string) string {
	const end = 2000
	if line = snapshot.MaskSecrets(line); len(line) > 2*end {
		line = line[:end] + " ... " + line[len(line)-end:]
	}
	return facts.Sanitize(line)
}
