package logs

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	// maxGap is how many lines of others may come between two of a traceback's.
	maxGap = 200
	// innerFrames is how many of a stack's innermost frames are kept.
	innerFrames = 6
)

// A traceback is one of Python's that has not reached its exception yet.
type traceback struct {
	record *Record
	// margin is what stood before the header. If the next lines have it too, it is a
	// wrapper that parseLine does not know.
	margin     string
	at         int  // of its last line
	afterFrame bool // that line was part of the stack
	raises     bool // the innermost frame's code is a raise statement
}

// tracebackLine takes the lines of a traceback, up to its exception.
func (c cursor) tracebackLine() bool {
	p, body := c.p, c.l.body
	if p.trace != nil && c.w.at-p.trace.at > maxGap {
		c.w.endProcess(c.s, p)
	}
	margin, isHeader := "", false
	if c.l.signs&formSign != 0 {
		margin, isHeader = cutHeader(body)
	}
	// What follows a crash is where it happened, and frames with no header begin a traceback that was cut.
	crashed := p.open != nil && p.open.Kind == Crash
	if isHeader || p.trace == nil && !crashed && isFrame(c.l) {
		// An unfinished traceback is dropped: two processes wrote at once, or one is nested.
		p.trace = &traceback{record: c.record(Exception), margin: strings.Clone(c.w.brief(margin)), at: c.w.at}
		p.trace.record.Whole, p.trace.record.Link = isHeader, p.link
		c.quote(p.trace.record, body)
		p.open, p.link = nil, NoLink
		c.w.readOn()
		if isHeader {
			return true
		}
	}
	t := p.trace
	if t == nil || c.l.level != NoLevel && c.l.level != t.record.Level {
		return false
	}
	text := t.inside(body)
	isException, isStack := t.take(text)
	if isException || isStack {
		t.at = c.w.at
		c.w.readOn()
	}
	if isException {
		r := c.quote(t.record, text)
		if r.Link == Follows && t.raises {
			r.Link = Wraps
		}
		p.trace, p.open, c.s.before = nil, c.w.keep(c.s, r), Before{}
	}
	return isException || isStack
}

// isFrame reports whether a line is a frame, at little cost where it is none.
func isFrame(l *line) bool {
	if l.signs&formSign == 0 && !shaped(l.body, "File ") && !shaped(l.body, "Cell In") && !shaped(l.body, "[/") {
		return false
	}
	_, ok := parseFrame(l.body)
	return ok
}

// cutHeader reports whether a line begins a traceback, and returns what stands before the header.
func cutHeader(body string) (margin string, ok bool) {
	margin, rest, ok := strings.Cut(body, tracebackHeader)
	if !ok || strings.Trim(rest, ": ─╮") != "" || isCode(body) {
		return "", false
	}
	return margin, true
}

// exceptionInLine returns the exception of a whole traceback that stands on one line, as a logger
// of JSON or a paste leaves it, or "". Below the level of errors, such a line only quotes one.
func exceptionInLine(l *line) string {
	before, rest, _ := strings.Cut(l.body, tracebackHeader)
	end := max(strings.LastIndex(rest, "Error: "), strings.LastIndex(rest, "Exception: "))
	if end < 0 || l.level < Error && before != "" {
		return ""
	}
	start := strings.LastIndexAny(rest[:end], ` \`)
	if start >= 0 && rest[start] == '\\' {
		start++
	}
	return rest[start+1:]
}

// inside returns a line's text without the traceback's margin.
func (t *traceback) inside(body string) string {
	if len(body) < len(t.margin) {
		return body
	}
	for i := range len(t.margin) {
		if body[i] != t.margin[i] && (!isDigit(body[i]) || !isDigit(t.margin[i])) {
			return body
		}
	}
	return body[len(t.margin):]
}

// take reads a line. It reports whether the line is the exception's, or else one of the stack's.
func (t *traceback) take(text string) (isException, isStack bool) {
	if frame, ok := parseFrame(text); ok {
		t.record.Frames, t.afterFrame, t.raises = withInnermost(t.record.Frames, frame), true, false
		return false, true
	}
	indented := strings.HasPrefix(text, " ") || strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "│")
	named, certain := exceptionName(strings.TrimSpace(text))
	isSource := indented && t.afterFrame && t.record.Whole
	isBar := strings.Contains(text, "%|")
	if certain && !isSource || named && t.afterFrame && !indented && !isBar {
		return true, false
	}
	code := strings.TrimLeft(text, " ->0123456789")
	t.raises = t.raises || strings.HasPrefix(code, "raise ")
	hasArrow := shaped(text, "->") || shaped(text, "--") && strings.Contains(text, "-> ") // IPython's, at the line
	isStack = indented || hasArrow || t.afterFrame && text == ""
	t.afterFrame = isStack || t.afterFrame && isBar
	return false, isStack || isCode(text)
}

// withInnermost adds a frame. Of a deep stack it keeps the outermost, which tells whether any code
// caught the exception, the innermost few, and the last of the user's own between them.
func withInnermost(frames []snapshot.Frame, frame snapshot.Frame) []snapshot.Frame {
	frames = slices.Insert(frames, 0, frame)
	if len(frames) <= innerFrames+2 {
		return frames
	}
	drop := innerFrames + 1
	if frames[drop].Own() && !frames[innerFrames].Own() {
		drop = innerFrames
	}
	return slices.Delete(frames, drop, drop+1)
}

// parseFrame reads a frame as Python, faulthandler, IPython, Colab or rich print it.
func parseFrame(body string) (f snapshot.Frame, ok bool) {
	text := strings.TrimRight(strings.TrimLeft(body, " \t|>│"), " │")
	var place, function string
	switch {
	case strings.HasPrefix(text, `File "`): // File "a.py", line 3, in f
		f.File, place, ok = strings.Cut(text[len(`File "`):], `", line `)
		_, function, _ = strings.Cut(place, " in ")
	case strings.HasPrefix(text, "Cell In"): // Cell In[3], line 2, in f(x)
		f.File, place, ok = strings.Cut(text, ", line ")
		_, function, _ = strings.Cut(place, " in ")
	case strings.HasPrefix(text, "File "), shaped(text, "/"), shaped(text, "[/"), shaped(text, "[<"), shaped(text, "<ipython-"):
		// File /a.py:3, in f(x), or [/a.py](link) in f(x)
		place, function, ok = strings.Cut(strings.TrimPrefix(text, "File "), " in ")
		place, _, _ = strings.Cut(strings.TrimPrefix(place, "["), "](")
		f.File, place, _ = strings.Cut(strings.TrimSuffix(place, ","), ":")
		isFile := strings.HasSuffix(f.File, ".py") || strings.HasSuffix(f.File, ">")
		ok = ok && isFile && (place == "" || strings.Trim(place, "0123456789") == "")
	}
	if !ok {
		return snapshot.Frame{}, false
	}
	if !strings.HasPrefix(function, "<") {
		function, _, _ = strings.Cut(function, "(")
	}
	f.Line, _, _ = cutNumber(place, 9)
	f.File, f.Function = safe(f.File, briefText), safe(function, briefText/2)
	return f, true
}

// parseNativeFrame reads a frame as absl prints it: "@ 0x7f01 1888 xla::Compile()".
func parseNativeFrame(body string) (snapshot.Frame, bool) {
	rest, ok := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(body), "PC: "), "@ ")
	if !ok {
		return snapshot.Frame{}, false
	}
	_, rest, _ = strings.Cut(strings.TrimSpace(rest), " ")
	rest = strings.TrimPrefix(strings.TrimLeft(rest, " 0123456789"), "(unknown)")
	return snapshot.Frame{Function: safe(strings.TrimSuffix(rest, "(unknown)"), briefText/2)}, true
}

// linkOf reads the line that joins the traceback before it to the one after.
func linkOf(body string) Link {
	switch {
	case !strings.HasSuffix(body, ":"):
	case strings.Contains(body, "The above exception was the direct cause"):
		return Wraps
	case strings.Contains(body, "During handling of the above exception"):
		return Follows
	}
	return NoLink
}

func isNameByte(c byte) bool { return c == '_' || isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z' }

// cutClass splits a line such as "package.Name: message". pytest marks such a line with an E,
// and an exception group or a quotation has a margin.
func cutClass(text string) (name, rest string) {
	text = strings.TrimLeft(strings.TrimPrefix(text, "E  "), " |>`")
	end := 0
	for end < len(text) && (text[end] == '.' || isNameByte(text[end])) {
		end++
	}
	return text[:end], text[end:]
}

// Class returns the name of an exception's class without its package, or "".
func (r *Record) Class() string {
	if named, _ := exceptionName(r.Text); !named || r.Kind != Exception {
		return ""
	}
	name, _ := cutClass(r.Text)
	return name[strings.LastIndexByte(name, '.')+1:]
}

// exceptionName reports whether a line has the shape of an exception's, and whether the name
// alone shows it to be one.
func exceptionName(text string) (named, certain bool) {
	name, rest := cutClass(text)
	// Ray puts the remote type in brackets, as in RayTaskError(ValueError).
	if rest != "" && rest != ":" && !strings.HasPrefix(rest, ": ") && !strings.HasSuffix(name, "RayTaskError") {
		return false, false
	}
	dotted := strings.Contains(name, ".")
	name = strings.TrimPrefix(name[strings.LastIndexByte(name, '.')+1:], "_")
	if name == "" || isDigit(name[0]) || !dotted && (name[0] > 'Z' || name == strings.ToUpper(name)) {
		return false, false
	}
	isError := name != "Error" && strings.HasSuffix(name, "Error")
	return true, isError || strings.HasSuffix(name, "Exception") || name == "KeyboardInterrupt"
}

// isCode reports whether a line shows source code or a stack frame, which may quote
// a message that was never logged.
func isCode(body string) bool {
	text := strings.TrimSpace(strings.TrimPrefix(body, ">"))
	return strings.HasPrefix(text, `File "`) || strings.HasPrefix(text, "raise ") || strings.HasPrefix(text, "except ") ||
		strings.HasPrefix(text, "@  ") || strings.HasPrefix(text, `f"`)
}
