package input

import (
	"cmp"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// A quote is a line that tail, head or grep took from one of several files.
type quote struct {
	file string // empty if the line names none
	line int    // in that file, if it is told
	text string
}

// A splitter reads the next line of such output. It reports false for the tool's own lines.
type splitter func(line string) (quote, bool)

// splitterOf returns the splitter for a text that quotes several files, or nil.
func splitterOf(head string) splitter {
	if slices.ContainsFunc(firstLines(head), func(line string) bool { return tailHeader(withoutLineEnd(line)) != "" }) {
		return splitTail()
	}
	// A number after the name is grep's only if it rises: it could also be a task, or an hour.
	lines, named, numbered := 0, 0, true
	var last quote
	for line := range strings.Lines(head) {
		if len(head) == headSize && !strings.HasSuffix(line, "\n") {
			break
		}
		q := cutGrep(line, last.file, true)
		if q.file != "" {
			named++
			numbered = numbered && q.line > 0 && (q.file != last.file || q.line > last.line)
			last = q
		}
		if lines++; lines > 8 && named == 0 {
			break
		}
	}
	if named*2 <= lines {
		return nil
	}
	return func(line string) (quote, bool) {
		last = cutGrep(line, last.file, numbered)
		return last, line != "--"
	}
}

// tailHeader returns the name in "==> NAME <==", or "".
func tailHeader(line string) string {
	name, starts := strings.CutPrefix(line, "==> ")
	if name, ends := strings.CutSuffix(name, " <=="); starts && ends {
		return name
	}
	return ""
}

func splitTail() splitter {
	file := ""
	return func(line string) (quote, bool) {
		name := tailHeader(line)
		if name != "" {
			file = name
		}
		return quote{file: file, text: line}, name == ""
	}
}

// cutGrep reads "FILE:text" or "FILE:LINE:text". A line of context has dashes for the colons.
func cutGrep(line, lastFile string, numbered bool) quote {
	end := strings.IndexAny(line, ": \t")
	if end < 0 {
		end = len(line) - 1
	}
	for i := range min(end+1, maxName) {
		file, mark := line[:i], line[i]
		isName := mark == ':' && isLogName(file, true) || mark == '-' && (file == lastFile && i > 0 || isLogName(file, false))
		if !isName {
			continue
		}
		q := quote{file: file, text: line[i+1:]}
		count, text, ok := strings.Cut(q.text, string(mark))
		if n, err := strconv.Atoi(count); numbered && ok && err == nil && count[0] != '0' {
			q.line, q.text = n, text
		}
		return q
	}
	return quote{text: line}
}

const maxName = 1 << 10

// isLogName tells the name of a log from what else stands before a colon, such as a source file or a logger.
func isLogName(name string, certainEnd bool) bool {
	inUse, _ := cutRotation(name)
	base := path.Base(inUse)
	switch path.Ext(base) {
	case ".log", ".txt", ".out", ".err", ".INFO", ".WARNING", ".ERROR", ".FATAL":
		return true
	case "":
		return certainEnd && slices.Contains([]string{"log", "out", "err", "output", "stdout", "stderr"}, base) && base != inUse
	}
	return certainEnd && strings.HasPrefix(base, logs.LibtpuPrefix)
}

// readQuoted makes a log of each file that a text quotes, and one of its other lines.
func (in *Input) readQuoted(src logs.Source, text io.Reader, split splitter) error {
	type log struct {
		*logs.Writer
		lines int
	}
	open := map[string]*log{}
	err := eachPiece(text, lineSize, func(n int, line []byte) {
		q, isQuote := split(withoutLineEnd(string(line)))
		if open[q.file] == nil && len(open) >= maxQuoted {
			q.file = ""
		}
		if open[q.file] == nil && (q.file != "" || isQuote && q.text != "") {
			one := src
			if q.file != "" {
				one = member(src, q.file)
			}
			open[q.file] = &log{Writer: in.open(one)}
		}
		if l := open[q.file]; l != nil && isQuote {
			if l.lines++; q.file != "" {
				n = cmp.Or(q.line, l.lines)
			}
			in.reported++
			l.Entry(logs.Entry{Line: n, Text: q.text})
		}
	})
	for _, l := range open {
		l.Close(nil)
	}
	return err
}

// maxQuoted is how many files are told apart in such a text.
const maxQuoted = 1 << 14
