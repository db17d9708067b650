package logs

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Writer takes the lines of one log, oldest first, as text in UTF-8 or as entries.
type Writer struct {
	reader *Reader
	log    Log
	closed bool
	// earlier is the part of the same log before this one, and joined says that there is one after.
	earlier *Writer
	joined  bool

	buffer []byte // the start of a line, with room for more
	entry  *Entry // the one that is being scanned, if any
	clock  clock
	line   int // the number of the line at hand in its file
	at     int // and in the log
	watch  int // how many more lines are parsed even if they have no phrase
	steps  int // how many came since any other record
	nan    bool
	found  []int // the vocabulary's phrases on the line at hand

	streams  []*stream
	byOrigin map[origin]*stream
	machine  string // from libtpu's header
	declared []int  // the first two worker ids that lines gave as their own
}

// An Entry is a line, or several, with what an export knows of it.
type Entry struct {
	Line  int // in the file
	Time  time.Time
	Host  string
	Level Level // only where it is the logger's own
	Text  string
}

// Write reads the next part of the log. It fails only on a closed writer.
func (w *Writer) Write(p []byte) (int, error) {
	w.reader.mutex.Lock()
	defer w.reader.mutex.Unlock()
	if w.closed {
		return 0, io.ErrClosedPipe
	}
	for rest := p; len(rest) > 0; {
		n := copy(w.room(), rest)
		w.buffer, rest = w.buffer[:len(w.buffer)+n], rest[n:]
		if len(w.buffer) == cap(w.buffer) {
			w.scanLines(cutLastLine(w.buffer))
		}
	}
	// A progress bar ends no line, and its step should not wait for one.
	if w.log.Live && bytes.ContainsAny(p, "\r\n") {
		end := bytes.LastIndexAny(w.buffer, "\r\n") + 1
		w.scanLines(w.buffer[:end], w.buffer[end:])
	}
	return len(p), nil
}

// room returns the free part of the buffer, which a writer gets only when it needs one.
func (w *Writer) room() []byte {
	if w.buffer == nil {
		w.buffer, w.reader.spare = w.reader.spare, nil
	}
	if w.buffer == nil {
		w.buffer = make([]byte, 0, bufferSize)
	}
	return w.buffer[len(w.buffer):cap(w.buffer)]
}

// scanLines reads a part of the buffer, and leaves the rest in it.
func (w *Writer) scanLines(text, rest []byte) {
	if len(text) > 0 {
		w.parse(w.reader.search(0, text))
	}
	w.buffer = append(w.buffer[:0], rest...)
}

// flush reads what is left in the buffer, as a whole line.
func (w *Writer) flush() {
	if n := len(w.buffer); n > 0 && w.buffer[n-1] != '\n' {
		w.buffer = append(w.buffer, '\n') // a full buffer has been read, so there is room
	}
	w.scanLines(w.buffer, nil)
}

// Entry reads the next entry of an export.
func (w *Writer) Entry(e Entry) {
	w.reader.mutex.Lock()
	defer w.reader.mutex.Unlock()
	if w.closed {
		return
	}
	w.flush()
	w.entry, w.line = &e, e.Line
	for text := strings.TrimSuffix(e.Text, "\n") + "\n"; text != ""; {
		part := text[:min(len(text), bufferSize)]
		if end := strings.LastIndexByte(part, '\n') + 1; end > 0 {
			part = part[:end]
		}
		w.parse(w.reader.search(0, []byte(part)))
		text = text[len(part):]
	}
	w.entry = nil
}

// Exit tells how the job whose output this is has ended.
func (w *Writer) Exit(e Exit) {
	w.addNow(&Record{Kind: Ended, Exit: &e}, e.Time)
}

// Asked tells that the job is now told to end, and why. What it logs from here on is no failure.
func (w *Writer) Asked(why Exit) {
	w.addNow(&Record{Kind: Asked, Exit: &why}, why.Time)
}

// Stacks adds the stacks of the job whose output this is, which shows no sign of work.
func (w *Writer) Stacks(stacks snapshot.Stacks) {
	w.addNow(&Record{Kind: Dump, Stacks: &stacks}, time.Time{})
}

// addNow adds a record that no line gave.
func (w *Writer) addNow(r *Record, t time.Time) {
	w.reader.mutex.Lock()
	defer w.reader.mutex.Unlock()
	w.flush()
	s := w.streamOf(origin{})
	r.Worker, r.Exact, r.Before, r.Routine = NoWorker, true, s.before.safe(), s.Routine
	r.Place = Place{w.at, cmp.Or(t, time.Now()).UTC()}
	s.sawTime(r.Time)
	if r.Kind == Ended {
		w.endRecords(s)
	}
	w.keep(s, r)
}

// Log returns what has been read so far. The writer may go on.
func (w *Writer) Log() Log {
	w.reader.mutex.Lock()
	defer w.reader.mutex.Unlock()
	log := Log{Source: w.log.Source, Lines: w.at - 1}
	for _, s := range w.streams {
		stream := s.Stream
		stream.Records = slices.Clone(s.Records)
		for i, r := range stream.Records {
			stream.Records[i] = new(*r)
			if r.Run != nil {
				stream.Records[i].Run = new(*r.Run)
			}
		}
		log.Streams = append(log.Streams, stream)
	}
	return log
}

// Close ends the log. err is why it was not read to its end, or nil.
func (w *Writer) Close(err error) {
	w.reader.mutex.Lock()
	defer w.reader.mutex.Unlock()
	if w.finish(); err != nil {
		w.log.Unread = reason(err)
	}
}

func (w *Writer) finish() {
	if w.closed {
		return
	}
	w.flush()
	if len(w.streams) == 0 {
		w.streamOf(origin{}) // an empty log still shows that its host said nothing
	}
	for _, s := range w.streams {
		w.endRecords(s)
		s.before = Before{}
		if w.log.Live {
			w.findVersions(s.Records)
		}
	}
	if w.buffer != nil {
		w.reader.spare = w.buffer[:0]
	}
	w.log.Lines, w.closed, w.buffer, w.byOrigin = w.at-1, true, nil, nil
}
