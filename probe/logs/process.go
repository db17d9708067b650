package logs

import (
	"cmp"
	"strings"
	"time"
)

const (
	maxStreams   = 16384 // in one log
	maxProcesses = 64    // of one stream, that are in the middle of a record
	maxMoreLines = 16
	maxLastWords = 3
)

// A stream is a Stream while it is read.
type stream struct {
	Stream
	origin
	processes []*process
	before    Before    // the last line; its text is not yet safe
	lastWords []*Record // the last unknown lines since any routine one; their text is not yet safe
	waiting   []*Record // that know no later time yet
}

// A process has the record that one process is in the middle of. Others write between its lines.
type process struct {
	name  string
	rank  int
	trace *traceback
	dump  *dump
	open  *Record       // the message that may go on
	link  Link          // of the next traceback
	exit  Exit          // what tpuprobe run has said of the coming exit
	idle  time.Duration // and for how long it saw no work
	// afterRun is set while the lines are those of an explanation by tpuprobe run.
	afterRun bool
}

func (w *Writer) streamOf(o origin) *stream {
	if len(w.streams) > 0 && w.streams[0].origin == o {
		return w.streams[0]
	}
	if s := w.byOrigin[o]; s != nil {
		return s
	}
	const longestName = 253
	if o != (origin{}) && (len(w.streams) >= maxStreams || len(o.host) > longestName) {
		return w.streamOf(origin{})
	}
	o.host = strings.Clone(o.host)
	s := &stream{origin: o, Stream: Stream{Worker: NoWorker, Labelled: o != origin{}}}
	if len(w.streams) > 0 {
		if w.byOrigin == nil {
			w.byOrigin = map[origin]*stream{}
		}
		w.byOrigin[o] = s
	}
	w.streams = append(w.streams, s)
	return s
}

func (w *Writer) processOf(s *stream, l *line) *process {
	name := l.process[:min(len(l.process), briefText)]
	for _, p := range s.processes {
		if p.name == name && p.rank == l.rank {
			return p
		}
	}
	if len(s.processes) == maxProcesses {
		w.endProcess(s, s.processes[0])
		s.processes = s.processes[1:]
	}
	p := &process{name: strings.Clone(name), rank: l.rank}
	s.processes = append(s.processes, p)
	return p
}

// add gives a line to the record that it belongs to, or begins one.
func (w *Writer) add(l *line) {
	s, t := w.streamOf(l.origin), w.clock.read(l.stamp)
	if w.log.Live {
		t = time.Now().UTC()
	}
	// Ray holds such a line back, so it is older than its place and shows no progress.
	heldBack := l.signs != 0 && l.process != "" && strings.Contains(l.body, " [repeated ")
	if l.signs&factSign != 0 {
		w.readFacts(l.body)
	}
	if l.signs != 0 && l.level == NoLevel && strings.Contains(l.body, "Warning: ") { // from Python's warnings
		l.level = Warning
	}
	if l.signs&formSign != 0 {
		l.body = cmp.Or(exceptionInLine(l), l.body)
	}
	s.before.Time = s.End.Time
	s.sawTime(t)
	s.End.At = w.at
	at := moment{w, s, w.processOf(s, l), l, t}
	if at.ownLine() || at.dumpLine() || at.tracebackLine() {
		return
	}
	if isStep := !heldBack && at.stepLine(); !isStep && !at.messageLine() {
		at.otherLine()
	}
	if strings.TrimSpace(l.body) != "" {
		s.before = Before{Text: w.brief(l.body), Code: l.code, Level: l.level}
	}
}

func (s *stream) sawTime(t time.Time) {
	if t.IsZero() {
		return
	}
	if s.End.Time = t; s.First.IsZero() {
		s.First = t
	}
	for _, r := range s.waiting {
		r.Until = later(r.Time, t)
	}
	s.waiting = nil
}

// A moment is a line with all that it may belong to. Each method that ends in Line reports
// whether it took the line.
type moment struct {
	w    *Writer
	s    *stream
	p    *process
	l    *line
	time time.Time // the line's own, or zero
}

// record returns a new record that begins at the line.
func (m moment) record(kind Kind) *Record {
	r := &Record{
		Kind: kind, Level: m.l.level, Worker: m.l.rank - 1, Process: m.p.name, File: m.w.log.Name, Line: m.w.line,
		Place: m.s.End, Exact: !m.time.IsZero(), Before: m.s.before.safe(), Routine: m.s.Routine,
	}
	if r.Exact {
		r.Time = m.time // in joined logs, a later line may be older
	}
	return r
}

// quote makes the line a record's text.
func (m moment) quote(r *Record, text string) *Record {
	r.Line, r.Text = m.w.line, m.excerpt(text)
	if m.l.use != Progress {
		r.Code = m.l.code
	}
	return r
}

// ownLine takes the lines of tpuprobe run.
func (m moment) ownLine() bool {
	if !m.l.fromRun {
		m.p.afterRun = m.p.afterRun && isRunsOpinion(m.l.body)
		return m.p.afterRun
	}
	m.w.watch = max(m.w.watch, linesAfter)
	if m.dumpLine() {
		return true
	}
	kind, exit := m.p.fromRun(m.l.body)
	switch kind {
	case Steps:
		m.step(report{})
	case Ended, Asked, Idle:
		r := m.record(kind)
		r.Text, r.Exit = safe(m.l.body, briefText), exit
		m.w.keep(m.s, r)
		m.w.processOf(m.s, &line{}).afterRun = kind == Ended
	default:
		return true
	}
	if m.l.rank > 0 {
		m.w.declare(m.l.rank - 1)
	}
	return true
}

// tracebackLine takes the lines of a traceback, up to its exception.
func (m moment) tracebackLine() bool {
	p, body := m.p, m.l.body
	if p.trace != nil && m.w.at-p.trace.at > maxGap {
		m.w.endProcess(m.s, p)
	}
	margin, isHeader := "", false
	if m.l.signs&formSign != 0 {
		margin, isHeader = cutHeader(body)
	}
	// What follows a crash is where it happened, and frames with no header begin a traceback that was cut.
	crashed := p.open != nil && p.open.Kind == Crash
	if isHeader || p.trace == nil && !crashed && isFrame(m.l) {
		// An unfinished traceback is dropped: two processes wrote at once, or one is nested.
		p.trace = &traceback{record: m.record(Exception), margin: strings.Clone(m.w.brief(margin)), at: m.w.at}
		p.trace.record.Whole, p.trace.record.Link = isHeader, p.link
		m.quote(p.trace.record, body)
		p.open, p.link, m.w.watch = nil, NoLink, max(m.w.watch, linesAfter)
		if isHeader {
			return true
		}
	}
	t := p.trace
	if t == nil || m.l.level != NoLevel && m.l.level != t.record.Level {
		return false
	}
	text := t.inside(body)
	isException, isStack := t.take(text)
	if isException || isStack {
		t.at, m.w.watch = m.w.at, max(m.w.watch, linesAfter)
	}
	if isException {
		r := m.quote(t.record, text)
		if r.Link == Follows && t.raises {
			r.Link = Wraps
		}
		p.trace, p.open, m.s.before = nil, m.w.keep(m.s, r), Before{}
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

// stepLine takes a line that shows work.
func (m moment) stepLine() bool {
	l := m.l
	known := l.code != "" && l.use == Progress
	if l.signs&(stepSign|nanSign) == 0 || l.code != "" && !known {
		return false
	}
	r, isStep := readStep(l.body)
	if kind, _ := formOf(l); kind != Message || !known && (!isStep || l.level > Info) {
		return false
	}
	m.step(r)
	return true
}

func (m moment) step(report report) {
	s := m.s
	for _, p := range s.processes {
		if p.trace != nil && m.w.at-p.trace.at > linesAfter {
			m.w.endProcess(s, p) // so that it stands before the steps that followed it
		}
	}
	if n := len(s.Records); n == 0 || s.Records[n-1].Kind != Steps {
		r := m.record(Steps)
		r.Run, r.Before = new(Run), Before{}
		m.w.keep(s, r)
	}
	r := s.Records[len(s.Records)-1]
	r.Run.add(report, m.time)
	r.Last, m.p.open, s.lastWords = Place{s.End.At, cmp.Or(m.time, s.End.Time)}, nil, s.lastWords[:0]
	m.w.steps, m.w.nan = r.Run.Count, r.Run.NaN.Form != ""
}

// messageLine takes a line that begins a message, or goes on with one.
func (m moment) messageLine() bool {
	p, l := m.p, m.l
	if link := linkOf(l.body); link != NoLink {
		p.link, p.open, m.w.watch = link, nil, max(m.w.watch, linesAfter)
		return true
	}
	kind, exit := formOf(l)
	if m.continues(kind) {
		m.extend()
		return true
	}
	p.open = nil
	if kind == Message && (l.code == "" || l.use != Notable) || isCode(l.body) {
		return false
	}
	r := m.quote(m.record(kind), l.body)
	if r.Exit = exit; exit != nil {
		r.Worker = max(r.Worker, exitWorker(l.body))
	}
	if kind == Fatal && r.Code == "" {
		r.Before = Before{Text: safe(strings.TrimSuffix(l.raw, l.body), briefText), Time: r.Before.Time} // names the source file
	}
	if isReport(l.body) {
		r.Text, r.Code = exit.String(), ""
	}
	if kept := m.w.keep(m.s, r); kept == r && exit == nil {
		p.open = r
	}
	m.w.watch = max(m.w.watch, linesAfter)
	return true
}

// continues reports whether the line goes on with the open message: it has no prefix of its
// own, or the same one again, as vLLM writes them.
func (m moment) continues(kind Kind) bool {
	r, l := m.p.open, m.l
	if r == nil || m.w.at-r.Last.At > linesAfter {
		return false
	}
	last := r.Text
	if n := len(r.More); n > 0 {
		last = r.More[n-1]
	}
	announced := strings.HasSuffix(last, ":")
	switch {
	case kind == Ended, kind == Crash, kind == Exception && !(announced && isStatus(l.body)):
		return false
	case kind == Fatal:
		return r.Kind == Fatal && l.level == NoLevel && strings.Contains(l.body, "stack trace")
	case l.level != NoLevel:
		return l.level == r.Level && len(r.Frames) > 0 && r.Kind == Exception && m.s.End.Time.Sub(r.Time) <= time.Second
	case r.Level == Info, r.Level == Warning:
		return announced || strings.TrimLeft(l.body, " \t") != l.body
	}
	return true
}

// extend adds the line to the open message.
func (m moment) extend() {
	r, l := m.p.open, m.l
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
		r.Parts = append(r.Parts, Part{l.code, m.w.line, m.excerpt(text)})
		fallthrough
	case len(r.More) < maxMoreLines:
		r.More = append(r.More, safe(text, m.w.reader.budget.text/4))
	default:
		m.p.open = nil
		if l.code != "" {
			m.messageLine()
		}
		return
	}
	r.Last.At, m.w.watch = m.w.at, max(m.w.watch, linesAfter)
	m.w.spend(min(len(text), maxText))
}

// otherLine notes a line that belongs to no record.
func (m moment) otherLine() {
	s, l := m.s, m.l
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
			Kind: LastWords, Level: l.level, Worker: l.rank - 1, File: m.w.log.Name, Line: m.w.line, Text: m.w.brief(l.body),
			Place: s.End, Exact: !m.time.IsZero(), Routine: s.Routine,
		}
		s.lastWords = append(s.lastWords, r)
	}
}

// endRecords keeps what a stream's processes were in the middle of, and its last words.
func (w *Writer) endRecords(s *stream) {
	for _, p := range s.processes {
		w.endProcess(s, p)
	}
	s.processes = nil
	if n := len(s.lastWords); n > 0 && s.lastWords[n-1].Level != Warning {
		last := s.lastWords[n-1]
		if exit := exitInLastLine(last.Text); exit != nil {
			last.Kind, last.Exit = Ended, exit
		}
	}
	w.keepLastWords(s)
}

// endProcess keeps a dump, or a traceback whose exception never came.
func (w *Writer) endProcess(s *stream, p *process) {
	if t := p.trace; t != nil {
		p.trace = nil
		w.keep(s, t.record).Last.At = t.at
	}
	w.endDump(p)
}

func (w *Writer) keepLastWords(s *stream) {
	words := s.lastWords
	s.lastWords = nil
	for _, r := range words {
		r.Text, r.Last = safe(r.Text, briefText), r.Place
		if r.Exact {
			r.Until = r.Time
		}
		w.store(s, r)
	}
}
