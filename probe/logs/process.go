package logs

import (
	"cmp"
	"strings"
	"time"
)

const (
	maxStreams   = 16384 // in one log
	maxProcesses = 64    // of one stream, that are in the middle of a record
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
	at := cursor{w, s, w.processOf(s, l), l, t}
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

// A cursor is a line with all that it may belong to. Each method that ends in Line reports
// whether it took the line.
type cursor struct {
	w    *Writer
	s    *stream
	p    *process
	l    *line
	time time.Time // the line's own, or zero
}

// record returns a new record that begins at the line.
func (c cursor) record(kind Kind) *Record {
	r := &Record{
		Kind: kind, Level: c.l.level, Worker: c.l.rank - 1, Process: c.p.name, File: c.w.log.Name, Line: c.w.line,
		Place: c.s.End, Exact: !c.time.IsZero(), Before: c.s.before.safe(), Routine: c.s.Routine,
	}
	if r.Exact {
		r.Time = c.time // in joined logs, a later line may be older
	}
	return r
}

// quote makes the line a record's text.
func (c cursor) quote(r *Record, text string) *Record {
	r.Line, r.Text = c.w.line, c.excerpt(text)
	if c.l.use != Progress {
		r.Code = c.l.code
	}
	return r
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
