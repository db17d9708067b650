package logs

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
)

// Most lines are only searched for phrases and counted. Those with a phrase are parsed, and a
// few around them for their times.
const (
	// bufferSize fits a core's cache, so that each pass over it is cheap.
	bufferSize = 128 << 10
	// overlap is how much of an overlong line is searched twice, so that no phrase is cut.
	overlap = 1 << 10

	firstLines  = 16 // are parsed at the start of a log
	linesBefore = 8  // before a phrase, and at the end of the buffer
	linesAfter  = 10 // after a record's last line

	// Once a run has longRun steps, only the lastSteps in each buffer are parsed.
	longRun, lastSteps = 48, 8
	// secondLaneAfter is the size from which a log repays the making of a second finder.
	secondLaneAfter = 4 << 20
)

// cutLastLine splits a full buffer into what can be scanned and what begins the next.
func cutLastLine(buffer []byte) (text, rest []byte) {
	if end := bytes.LastIndexByte(buffer, '\n') + 1; end > 0 {
		return buffer[:end], buffer[end:]
	}
	return buffer, bytes.Clone(buffer[len(buffer)-overlap:])
}

// parse reads the lines of a text that its hits call for, and counts the others.
func (w *Writer) parse(text []byte, hits []hit) {
	// Where each line names its host, one that only goes quiet matters too.
	everyLine := w.entry != nil || namesHosts(text)
	for at, until := 0, 0; at < len(text); {
		if !everyLine && w.watch <= 0 && at >= until {
			var from int
			from, until = w.nextLines(text, at, hits)
			w.count(text[at:from])
			at = from
		}
		end := at + bytes.IndexByte(text[at:], '\n') + 1
		if end == at {
			end = len(text)
		}
		for len(hits) > 0 && hits[0].at < at {
			hits = hits[1:]
		}
		n := 0
		for n < len(hits) && hits[n].at < end {
			n++
		}
		w.watch--
		w.see(string(text[at:end]), hits[:n])
		w.count(text[at:end])
		at, hits = end, hits[n:]
	}
}

// readOn has the next few lines parsed, as they may belong to the record at hand.
func (w *Writer) readOn() { w.watch = max(w.watch, linesAfter) }

// nextLines returns the next part of a text, from at on, that must be parsed.
func (w *Writer) nextLines(text []byte, at int, hits []hit) (from, until int) {
	isStep := func(h hit) bool { return h.sign == stepSign || h.sign == nanSign && w.nan }
	steps, other := 0, len(text)-1
	var step [lastSteps]int // where the last few are
	for _, h := range hits {
		if h.sign == harmlessSign {
			continue
		}
		isAlone := isStep(h) && w.steps < longRun || h.sign == factSign && steps == 0
		if isAlone { // it needs no lines before it
			return startOfLine(text, at, h.at, 0), h.at + 1
		}
		if !isStep(h) {
			other = h.at
			break
		}
		step[steps%lastSteps] = h.at
		steps++
	}
	from = startOfLine(text, at, other, linesBefore)
	if steps == 0 {
		return from, other + 1
	}
	oldest := step[max(steps-lastSteps, 0)%lastSteps]
	if oldest >= from {
		return from, other + 1
	}
	return startOfLine(text, at, oldest, 0), oldest + 1
}

// startOfLine returns the start of the line that is some lines before a place, or else floor.
func startOfLine(text []byte, floor, place, lines int) int {
	for ; place > floor && lines >= 0; lines-- {
		place = floor + bytes.LastIndexByte(text[floor:place], '\n')
	}
	if lines >= 0 {
		return floor
	}
	return place + 1
}

func (w *Writer) count(text []byte) {
	n := bytes.Count(text, []byte{'\n'})
	if w.at += n; w.entry == nil {
		w.line += n
	}
}

// namesHosts reports whether any of the last few lines of a text names its host.
func namesHosts(text []byte) bool {
	const lines, longestPrefix = 4, 256
	for last := range bytes.Lines(text[startOfLine(text, 0, len(text), lines):]) {
		if parseLine(string(last[:min(len(last), longestPrefix)])).origin != (origin{}) {
			return true
		}
	}
	return false
}

// see reads a line. A carriage return starts a new message but no new line: a progress
// bar rewrites itself with them, and the wrapper stands only before the first.
func (w *Writer) see(text string, hits []hit) {
	var signs sign
	w.found = w.found[:0]
	for _, h := range hits {
		if signs |= h.sign; h.known >= 0 && !slices.Contains(w.found, h.known) {
			w.found = append(w.found, h.known)
		}
	}
	var wrapper line
	for part := range strings.SplitSeq(strings.TrimRight(text, "\r\n"), "\r") {
		l := parseLine(part)
		l.inherit(wrapper)
		wrapper = l
		if signs != 0 {
			l.findGlog()
		}
		if e := w.entry; e != nil {
			if l.within(e); l.level == FatalLevel {
				signs |= formSign
			}
		}
		if l.signs, l.raw = signs, part; len(w.found) > 0 {
			l.code, l.use = w.reader.options.Vocabulary.Name(part, w.found)
		}
		w.add(&l)
	}
}

// A lane is what one goroutine needs to search a part of a log.
type lane struct {
	finder *finder
	buffer []byte
	hits   []hit
}

// search cleans a text in place, and returns it with its hits, which the lane's next search overwrites.
func (r *Reader) search(index int, text []byte) ([]byte, []hit) {
	l := &r.lanes[index]
	if l.finder == nil {
		l.finder = newFinder(append(formPhrases(), vocabularyPhrases(r.options.Vocabulary)...))
	}
	text = plainSpaces(dropEscapes(text))
	l.hits = l.finder.find(l.hits[:0], text)
	return text, l.hits
}

// dropEscapes removes a terminal's colour and cursor codes, in place.
func dropEscapes(text []byte) []byte {
	const escape = 0x1b
	i := bytes.IndexByte(text, escape)
	if i < 0 {
		return text
	}
	out := text[:0]
	for ; i >= 0; i = bytes.IndexByte(text, escape) {
		out, text = append(out, text[:i]...), text[i+1:]
		if len(text) > 0 && text[0] == '[' {
			text = bytes.TrimLeft(text[1:], "0123456789;:?")
			if len(text) > 0 && text[0] >= '@' && text[0] <= '~' {
				text = text[1:]
			}
		}
	}
	return append(out, text...)
}

// plainSpaces undoes, in place, what a web page does to the spaces of a pasted log.
func plainSpaces(text []byte) []byte {
	if noBreak := []byte("\u00a0"); bytes.Contains(text, noBreak) {
		return append(text[:0], bytes.ReplaceAll(text, noBreak, []byte(" "))...)
	}
	return text
}

// A relay lets two lanes share a log. They take turns to read a part and to parse it, and
// search side by side. So each part stays in the cache of the core that read it.
type relay struct {
	writer *Writer

	reading sync.Mutex // guards what follows, and the writer's buffer
	in      io.Reader
	total   int64
	err     error
	parsed  chan struct{} // is closed when the last part that was read has been parsed
}

// ReadFrom is Write without the copy, and on two cores if the log is long. Unless the log is
// live, the reader's other writers wait meanwhile.
func (w *Writer) ReadFrom(in io.Reader) (int64, error) {
	if w.log.Live {
		return io.Copy(struct{ io.Writer }{w}, in)
	}
	w.reader.mutex.Lock()
	defer w.reader.mutex.Unlock()
	r := &relay{writer: w, in: in, parsed: make(chan struct{})}
	close(r.parsed)
	for more := true; more && r.total < secondLaneAfter; {
		more = r.step(0)
	}
	if r.err == nil {
		var other sync.WaitGroup
		other.Go(func() { r.drain(1) })
		r.drain(0)
		other.Wait()
	}
	if errors.Is(r.err, io.EOF) {
		return r.total, nil
	}
	return r.total, r.err
}

func (r *relay) drain(lane int) {
	for more := true; more; {
		more = r.step(lane)
	}
}

// step takes the next part through a lane, and reports whether there was one.
func (r *relay) step(lane int) bool {
	r.reading.Lock()
	text, before, parsed := r.read(&r.writer.reader.lanes[lane]), r.parsed, make(chan struct{})
	r.parsed = parsed
	r.reading.Unlock()

	defer close(parsed)
	if text == nil {
		return false
	}
	text, hits := r.writer.reader.search(lane, text)
	<-before
	r.writer.parse(text, hits)
	return true
}

// read fills the writer's buffer and trades it for the lane's. It returns the whole lines,
// or nil if the input ends first.
func (r *relay) read(l *lane) []byte {
	w := r.writer
	for len(w.room()) > 0 {
		if r.err != nil {
			return nil
		}
		var n int
		n, r.err = r.in.Read(w.room())
		w.buffer, r.total = w.buffer[:len(w.buffer)+n], r.total+int64(n)
	}
	if l.buffer == nil {
		l.buffer = make([]byte, 0, bufferSize)
	}
	text, rest := cutLastLine(w.buffer)
	w.buffer, l.buffer = l.buffer, w.buffer
	w.buffer = append(w.buffer[:0], rest...)
	return text
}
