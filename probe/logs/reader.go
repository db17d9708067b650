package logs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Use says what a line with a known phrase is good for.
type Use uint8

// The uses.
const (
	Notable  Use = iota // it gets a record
	Progress            // it counts as a step
	Harmless            // it matters only for the traceback that it may announce
)

// A Phrase is fixed text to look for.
type Phrase struct {
	Text string
	Use  Use
}

// A Vocabulary is the messages that the caller knows.
type Vocabulary struct {
	Phrases []Phrase
	// Name returns the code of a line in which the phrases with these indexes were found, or "".
	Name func(line string, found []int) (code string, use Use)
}

// Options say how to read.
type Options struct {
	Vocabulary Vocabulary
	// Since drops what is older. A line whose time is not known is kept.
	Since time.Time
	// Now gives a year to logs that have none. The zero value is the present.
	Now time.Time
}

// A Reader reads the logs of one job. Its writers may be used side by side.
type Reader struct {
	options Options

	mutex    sync.Mutex // guards what follows, and all writers
	lanes    [2]lane
	byName   map[string]*Writer
	writers  []*Writer
	spare    []byte // the buffer of the last writer that was closed
	budget   budget
	peers    []string // the last list that a log gave
	versions int      // how many the logs have given
}

// NewReader returns a reader that has read nothing yet.
func NewReader(o Options) *Reader {
	o.Now = cmp.Or(o.Now, time.Now()).UTC()
	return &Reader{options: o, byName: map[string]*Writer{}, budget: budget{records: maxRecords, text: maxText}}
}

// LibtpuPrefix starts the name of each of libtpu's logs.
const LibtpuPrefix = "tpu_driver."

// Open begins a log.
func (r *Reader) Open(source Source) *Writer {
	switch name := path.Base(source.Name); {
	case source.Kind != Output:
	case strings.HasPrefix(name, LibtpuPrefix):
		source.Kind = Libtpu
	case containsAny(name, "dmesg", "kmsg", "kern.log"):
		source.Kind = Kernel
	}
	// A time without a year is within the last year, unless Since asks for older ones.
	const zoneSlack = 48 * time.Hour
	guess := r.options.Now.Add(zoneSlack - halfYear)
	if since := r.options.Since; !since.IsZero() && since.Before(guess.Add(-halfYear)) {
		guess = since
	}
	w := &Writer{reader: r, log: Log{Source: source}, line: 1, at: 1, watch: firstLines, clock: clock{guess: guess}}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.writers, r.byName[source.Name] = append(r.writers, w), w
	return w
}

// Unread notes an input that could not be opened, or that turned out to hold nothing.
func (r *Reader) Unread(name string, err error) {
	r.mutex.Lock()
	w := r.byName[name]
	r.mutex.Unlock()
	if w == nil {
		w = r.Open(Source{Name: name})
		w.closed = true
	}
	w.Close(err)
}

// reason words an error without the path, which its log's name tells.
func reason(err error) string {
	if errors.Is(err, io.ErrUnexpectedEOF) { // as each library reports a file that was not saved whole
		return "it is cut short"
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err
	}
	return snapshot.PlainText(err.Error())
}

// Join makes one log of the closed ones with these names, which are its parts, oldest first.
func (r *Reader) Join(names ...string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var older *Writer
	for _, name := range names {
		w := r.byName[name]
		if w == nil || w == older || w.joined || w.earlier != nil {
			continue
		}
		if older != nil {
			w.earlier, older.joined = older, true
		}
		older = w
	}
}

// Logs returns all that was read, by name, and ends the reader's use. Only now can each stream
// get its worker and its year, since one log's name or date tells something about the others.
func (r *Reader) Logs() []Log {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	slices.SortStableFunc(r.writers, func(a, b *Writer) int { return strings.Compare(a.log.Name, b.log.Name) })
	var dated time.Time
	var paths, peers []string
	for _, w := range r.writers {
		if w.finish(); w.clock.known.After(dated) {
			dated = w.clock.known
		}
		if len(w.log.Peers) > len(peers) {
			peers = w.log.Peers
		}
		paths = append(paths, w.log.Name)
	}
	for i, named := range namesInPaths(paths) {
		w := r.writers[i]
		near := cmp.Or(w.clock.known, dated)
		for _, s := range w.streams {
			if w.clock.guessed && !near.IsZero() {
				s.eachTime(func(t time.Time) time.Time { return nearest(t, near) })
			}
			w.identify(s, named, peers)
		}
	}
	var all []Log
	for _, w := range r.writers {
		if !w.joined {
			all = append(all, w.whole())
		}
	}
	return all
}

// whole returns a writer's log, after its earlier parts.
func (w *Writer) whole() Log {
	log := w.log
	for _, s := range w.streams {
		s.Records = slices.DeleteFunc(s.Records, w.reader.tooOld)
		log.Streams = append(log.Streams, s.Stream)
	}
	if w.earlier != nil {
		log.prepend(w.earlier.whole())
	}
	return log
}

// tooOld reports whether a record is known to be older than the caller wants. One without a
// time of its own is as old as the next line that has one, or else as the last before it.
func (r *Reader) tooOld(record *Record) bool {
	t := later(record.Until, record.Last.Time)
	return !t.IsZero() && t.Before(r.options.Since)
}

// prepend puts an older part of a log before it.
func (l *Log) prepend(older Log) {
	offset := 0
	for _, s := range older.Streams {
		offset = max(offset, s.End.At)
	}
	index := map[string]int{}
	for i := range l.Streams {
		s := &l.Streams[i]
		index[s.label()] = i
		s.End.At += offset
		s.Routine.moveBy(offset)
		for _, r := range s.Records {
			r.moveBy(offset)
			r.Last.moveBy(offset)
			r.Routine.moveBy(offset)
		}
	}
	for _, old := range older.Streams {
		i, found := index[old.label()]
		if !found {
			l.Streams = append(l.Streams, old)
			continue
		}
		s := &l.Streams[i]
		s.Records, s.First = append(old.Records, s.Records...), cmp.Or(old.First, s.First)
		s.End.Time = cmp.Or(s.End.Time, old.End.Time)
	}
	if l.Packages == nil {
		l.Packages = maps.Clone(older.Packages)
	}
	if l.Peers == nil {
		l.Peers = older.Peers
	}
	if l.Lines += older.Lines; l.Unread == "" && older.Unread != "" {
		l.Unread = "its part " + path.Base(older.Name) + ": " + older.Unread
	}
}

func (p *Place) moveBy(lines int) {
	if p.At > 0 {
		p.At += lines
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
