package logs

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A stream keeps up to maxRecords, and maxText of a message's line. Both are halved, down
// to the least, each time that all records together take more than allBytes.
const (
	maxRecords, minRecords = 128, 3
	maxText, minText       = 2 << 10, 128
	allBytes               = 12 << 20
	briefText              = 256 // of a frame, or of a line that is only context
)

// A budget shares a fixed amount of memory among a reader's streams, however many come.
type budget struct {
	records, text int // the present limits
	spent         int // at least what all records take, as it counts those that were dropped since the last look
}

// keep adds a record to its stream, and returns it or the earlier one that it repeats.
func (w *Writer) keep(s *stream, r *Record) *Record {
	if r.Kind == Fatal || r.Kind == Crash || r.Kind == Ended {
		w.keepLastWords(s)
	}
	s.lastWords, w.steps = s.lastWords[:0], 0
	r.Last = Place{w.at, later(r.Time, s.End.Time)}
	if r.Exact && len(r.Frames) == 0 {
		r.Last.Time = r.Time
	}
	if old := s.repeated(r); old != nil {
		old.Last = r.Last
		return old
	}
	if r.Exact {
		r.Until = r.Time
	} else if r.Kind != Steps && len(s.waiting) < w.reader.budget.records {
		s.waiting = append(s.waiting, r)
	}
	w.store(s, r)
	return r
}

// repeated returns the record that says the same as r, if only messages came between them.
func (s *stream) repeated(r *Record) *Record {
	isPlain := func(r *Record) bool { return r.Kind == Message || r.Kind == Exception && len(r.Frames) == 0 }
	if !isPlain(r) {
		return nil
	}
	const lookBack = 8
	for i := len(s.Records) - 1; i >= max(0, len(s.Records)-lookBack) && isPlain(s.Records[i]); i-- {
		old := s.Records[i]
		if old.Kind == r.Kind && old.Code == r.Code && old.Level == r.Level && (r.Level == Info || old.Text == r.Text) {
			return old
		}
	}
	return nil
}

func (w *Writer) store(s *stream, r *Record) {
	s.trim(w.reader.budget.records - 1)
	s.Records = append(s.Records, r)
	w.spend(r.size())
}

// trim drops records until so many are left: first messages that steps have followed, then the
// oldest, if two runs of steps have, and then those between the first failures and the last.
func (s *stream) trim(most int) {
	for len(s.Records) > most {
		last, prior := -1, -1
		for i := len(s.Records) - 1; i >= 0 && prior < 0; i-- {
			if s.Records[i].Kind == Steps && last < 0 {
				last = i
			} else if s.Records[i].Kind == Steps {
				prior = i
			}
		}
		drop := slices.IndexFunc(s.Records[:max(last, 0)], func(r *Record) bool { return r.Kind == Message })
		if drop < 0 && prior >= 0 {
			drop = 0
		} else if drop < 0 {
			drop = len(s.Records) * 2 / 3
		}
		s.Records = slices.Delete(s.Records, drop, drop+1)
		s.joinRuns(drop)
	}
}

// joinRuns makes one of the runs of steps that meet at an index.
func (s *stream) joinRuns(i int) {
	if i == 0 || i == len(s.Records) || s.Records[i-1].Kind != Steps || s.Records[i].Kind != Steps {
		return
	}
	first, next := s.Records[i-1], s.Records[i]
	if next.Run.Last.Form != "" {
		first.Run.Prior, first.Run.Last, first.Run.NaN = next.Run.Prior, next.Run.Last, next.Run.NaN
	}
	first.Run.Count, first.Last = first.Run.Count+next.Run.Count, next.Last
	s.Records = slices.Delete(s.Records, i, i+1)
}

// spend counts bytes that were kept, and lowers the limits if all records take too many.
func (w *Writer) spend(bytes int) {
	b := &w.reader.budget
	if b.spent += bytes; b.spent < allBytes+allBytes/4 {
		return
	}
	for w.reader.fit() > allBytes && (b.records > minRecords || b.text > minText) {
		b.records, b.text = max(b.records/2, minRecords), max(b.text/2, minText)
	}
	b.spent = min(b.spent, allBytes) // at the least limits, another look would free nothing
}

// fit cuts all records to the present limits, and returns what they take.
func (r *Reader) fit() int {
	b := &r.budget
	b.spent = 0
	for _, w := range r.writers {
		for _, s := range w.streams {
			s.trim(b.records)
			for _, record := range s.Records {
				record.Text = shortened(record.Text, b.text)
				for i := range record.More {
					record.More[i] = shortened(record.More[i], b.text/4)
				}
				if record.Stacks != nil && b.records == minRecords {
					record.Stacks = mainThreads(*record.Stacks)
				}
				b.spent += record.size()
			}
		}
	}
	return b.spent
}

// mainThreads returns the little of a dump that comparing it with others needs.
func mainThreads(stacks snapshot.Stacks) *snapshot.Stacks {
	const processes, frames = 2, 16
	kept := slices.Clone(stacks.Processes[:min(len(stacks.Processes), processes)])
	for i, p := range kept {
		t := p.MainThread()
		if n := len(t.Frames); n > frames {
			t.Frames = slices.Concat(t.Frames[:frames/2], t.Frames[n-frames/2:])
		}
		kept[i].Threads = []snapshot.Thread{t}
	}
	return &snapshot.Stacks{Processes: kept}
}

// size returns about how many bytes a record takes.
func (r *Record) size() int {
	const own, frame = 512, 160
	n := own + len(r.Text) + len(r.Before.Text) + frame*len(r.Frames)
	for _, line := range r.More {
		n += 2 * len(line) // it may be a part too
	}
	if r.Stacks != nil {
		for _, p := range r.Stacks.Processes {
			for _, t := range p.Threads {
				n += frame * (1 + len(t.Frames))
			}
		}
	}
	return n
}

// excerpt returns a safe copy of the line's text, or of the part of a long one that has its phrase.
func (c cursor) excerpt(text string) string {
	size := c.w.reader.budget.text
	for _, i := range c.w.found {
		phrase := c.w.reader.options.Vocabulary.Phrases[i].Text
		if len(text) <= size || c.l.code == "" || strings.Index(text, phrase) <= size/2 {
			continue
		}
		masked := snapshot.MaskSecrets(text) // while it still has the words before a secret
		return safe(masked[max(0, strings.Index(masked, phrase)):], size)
	}
	return safe(text, size)
}

// safe returns the start of a text as a copy that can be printed, with its secrets masked.
func safe(text string, size int) string {
	text = strings.TrimSpace(text)
	return strings.Clone(shortened(snapshot.PlainText(text[:min(len(text), 2*size)]), size))
}

func shortened(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:size], ""))
}

// brief returns the start of a line. Where many streams each hold one, it lets go of the rest.
func (w *Writer) brief(text string) string {
	const few = 4
	if len(w.streams) > few || w.entry != nil {
		return shortened(text, briefText)
	}
	return text[:min(len(text), briefText)]
}

func (b Before) safe() Before {
	b.Text = safe(b.Text, briefText/2)
	return b
}
