package logs

import (
	"strings"
	"time"
)

const (
	maxMoreLines = 16
	maxLastWords = 3
)

// messageLine takes a line that begins a message, or goes on with one.
func (c cursor) messageLine() bool {
	p, l := c.p, c.l
	if link := linkOf(l.body); link != NoLink {
		p.link, p.open = link, nil
		c.w.readOn()
		return true
	}
	kind, exit := formOf(l)
	if c.continues(kind) {
		c.extend()
		return true
	}
	p.open = nil
	if kind == Message && (l.code == "" || l.use != Notable) || isCode(l.body) {
		return false
	}
	r := c.quote(c.record(kind), l.body)
	if r.Exit = exit; exit != nil {
		r.Worker = max(r.Worker, exitWorker(l.body))
	}
	if kind == Fatal && r.Code == "" {
		prefix := strings.TrimSuffix(l.raw, l.body) // which names the source file
		r.Before = Before{Text: safe(prefix, briefText), Time: r.Before.Time}
	}
	if exit != nil && isReport(l.body) {
		r.Text, r.Code = exit.String(), ""
	}
	if kept := c.w.keep(c.s, r); kept == r && exit == nil {
		p.open = r
	}
	c.w.readOn()
	return true
}

// continues reports whether the line goes on with the open message: it has no prefix of its
// own, or the same one again, as vLLM writes them.
func (c cursor) continues(kind Kind) bool {
	r, l := c.p.open, c.l
	if r == nil || c.w.at-r.Last.At > linesAfter {
		return false
	}
	// Each of the kernel's lines is whole, and the lines of one message are written at once.
	if c.w.log.Kind == Kernel || r.Exact && c.time.Sub(r.Time) > time.Minute {
		return false
	}
	last := r.Text
	if n := len(r.More); n > 0 {
		last = r.More[n-1]
	}
	announced := strings.HasSuffix(last, ":")
	isReason := announced && isStatus(l.body)
	switch {
	case kind == Ended, kind == Crash, kind == Exception && !isReason:
		return false
	case kind == Fatal:
		return r.Kind == Fatal && l.level == NoLevel && strings.Contains(l.body, "stack trace")
	case l.level != NoLevel:
		return l.level == r.Level && len(r.Frames) > 0 && r.Kind == Exception && c.s.End.Time.Sub(r.Time) <= time.Second
	case r.Level == Info, r.Level == Warning:
		return announced || strings.TrimLeft(l.body, " \t") != l.body
	}
	return true
}

// extend adds the line to the open message.
func (c cursor) extend() {
	r, l := c.p.open, c.l
	text := strings.TrimSpace(l.body)
	frame, isFrame := parseNativeFrame(text)
	if !isFrame && r.Kind == Crash {
		// faulthandler prints the threads one by one, and marks the one that crashed.
		if frame, isFrame = parseFrame(text); strings.HasPrefix(text, "Current thread ") {
			r.Frames = nil
		}
	}
	const mostFrames = 24
	switch {
	case isFrame:
		if frame.Function != "" && len(r.Frames) < mostFrames && r.Kind != Exception {
			r.Frames = append(r.Frames, frame)
		}
	case text == "":
		return
	case isCode(text):
	case l.code != "" && l.use == Notable && len(r.Parts) < maxMoreLines/4:
		r.Parts = append(r.Parts, Part{l.code, c.w.line, c.excerpt(text)})
		fallthrough
	case len(r.More) < maxMoreLines:
		r.More = append(r.More, safe(text, c.w.reader.budget.text/4))
	default:
		c.p.open = nil
		if l.code != "" {
			c.messageLine()
		}
		return
	}
	r.Last.At = c.w.at
	c.w.readOn()
	c.w.spend(min(len(text), maxText))
}

// otherLine notes a line that belongs to no record.
func (c cursor) otherLine() {
	s, l := c.s, c.l
	isHarmless := l.code != "" && l.use == Harmless
	switch {
	case l.level == Info:
		if s.lastWords = s.lastWords[:0]; !isSaving(l.body) {
			s.Routine = s.End
		}
	case isHarmless, strings.TrimSpace(l.body) == "", l.level == NoLevel && (l.body[0] == ' ' || l.body[0] == '\t'):
	default:
		// The oldest one's memory is used again, as most lines pass through here.
		var r *Record
		if len(s.lastWords) < maxLastWords {
			r = new(Record)
		} else {
			r = s.lastWords[0]
			s.lastWords = append(s.lastWords[:0], s.lastWords[1:]...)
		}
		*r = Record{
			Kind: LastWords, Level: l.level, Worker: l.rank - 1, File: c.w.log.Name, Line: c.w.line, Text: c.w.brief(l.body),
			Place: s.End, Exact: !c.time.IsZero(), Routine: s.Routine,
		}
		s.lastWords = append(s.lastWords, r)
	}
}
