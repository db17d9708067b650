package logs

import (
	"cmp"
	"strings"
	"time"
)

var (
	// stepTexts are in the lines of most training loops.
	stepTexts = [...]string{
		"tep ", "tep:", "tep=", "tep'", `tep"`, "epoch ", "Epoch ", "epoch:", "Epoch:", "epoch=",
		", loss=", ": loss ", " loss: ", " Loss: ", "n_loss=", "n_loss:",
	}
	nanTexts = [...]string{
		"loss nan", "oss: nan", "loss=nan", "oss = nan", "oss': nan", `oss": NaN`, "oss: NaN", "loss=NaN",
	}
)

// A report is what a training loop's line tells.
type report struct {
	number int
	form   string // empty if it has no number that counts the job's steps
	nan    bool
}

// stepLine takes a line that shows work.
func (c cursor) stepLine() bool {
	l := c.l
	known := l.code != "" && l.use == Progress
	if l.signs&(stepSign|nanSign) == 0 || l.code != "" && !known {
		return false
	}
	r, isStep := readStep(l.body)
	if kind, _ := formOf(l); kind != Message || !known && (!isStep || l.level > Info) {
		return false
	}
	c.step(r)
	return true
}

func (c cursor) step(report report) {
	s := c.s
	for _, p := range s.processes {
		if p.trace != nil && c.w.at-p.trace.at > linesAfter {
			c.w.endProcess(s, p) // so that it stands before the steps that followed it
		}
	}
	if n := len(s.Records); n == 0 || s.Records[n-1].Kind != Steps {
		r := c.record(Steps)
		r.Run, r.Before = new(Run), Before{}
		c.w.keep(s, r)
	}
	r := s.Records[len(s.Records)-1]
	r.Run.add(report, c.time)
	r.Last, c.p.open, s.lastWords = Place{s.End.At, cmp.Or(c.time, s.End.Time)}, nil, s.lastWords[:0]
	c.w.steps, c.w.nan = r.Run.Count, r.Run.NaN.Form != ""
}

// readStep reports whether a line is a loop's report of work done: it has a loss, or a counter
// that it starts with or that has a measurement too.
func readStep(body string) (r report, isStep bool) {
	const longest = 1000 // a longer line is a dump of settings
	if len(body) > longest {
		return r, false
	}
	text := strings.ToLower(strings.TrimSpace(body))
	_, loss, _ := strings.Cut(text, "loss")
	loss = strings.TrimLeft(loss, `'":= `)
	r.nan = strings.HasPrefix(loss, "nan")
	hasLoss := r.nan || shaped(strings.TrimPrefix(loss, "-"), "9")

	at, number := counter(text, "step")
	if at < 0 {
		at, number = counter(text, "iter")
	}
	counts := at >= 0
	if !counts {
		at, _ = counter(text, "epoch")
	}
	switch {
	case hasLoss && (at >= 0 || !containsAny(text, "error", "config", "wandb:")): // a tracker's summary follows a failure too
	case at < 0, containsAny(text, "fail", "error", "checkpoint", "sav", "restor", "resum", "start", "compil", " : "):
		return r, false // Docker has steps too
	case !beginsClause(text[:at]) && !hasMeasurement(text[at:]): // it is in a sentence
		return r, false
	}
	if counts && !containsAny(text[:at], "eval", "valid", "test") {
		r.number, r.form = number, formOfStep(text[:at+len("step")])
	}
	return r, true
}

func beginsClause(before string) bool {
	before = strings.TrimSpace(before)
	return before == "" || strings.ContainsAny(before[len(before)-1:], "[]:|") || strings.HasSuffix(before, "completed")
}

func hasMeasurement(text string) bool {
	for i := range len(text) {
		if shaped(text[i:], "9.9") {
			return true
		}
	}
	return false
}

// counter finds a word that is followed by a number, as in "step 7", "step: 7" or "'global_step': 7".
func counter(text, word string) (at, number int) {
	for from := 0; ; {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return -1, 0
		}
		at, from = from+i, from+i+len(word)
		before := text[:at]
		isMainCount := strings.HasSuffix(before, "global_") || strings.HasSuffix(before, "train_")
		isWord := at == 0 || !isNameByte(text[at-1]) || isMainCount
		value := strings.TrimLeft(text[from:], `'":= `)
		number, rest, ok := cutNumber(value, 12)
		if ok && isWord && len(value) < len(text[from:]) && !shaped(rest, ".9") && (rest == "" || !isNameByte(rest[0])) {
			return at, number
		}
	}
}

// formOfStep returns the last letters before a step's number.
func formOfStep(before string) string {
	const most = 16
	var form [most]byte
	n := most
	for i := len(before) - 1; i >= 0 && n > 0; i-- {
		if c := before[i]; c >= 'a' && c <= 'z' {
			n--
			form[n] = c
		}
	}
	return string(form[n:])
}

// add counts a step, whose time is zero unless it is the line's own.
func (run *Run) add(r report, t time.Time) {
	run.Count++
	step := Step{r.number, r.form, t}
	if r.form == "" {
		return
	}
	if run.First.Form == "" {
		run.First = step
	}
	if run.Last.Form != "" && step.Number > run.Last.Number {
		run.Prior = run.Last
	}
	if !r.nan && step.Form == run.NaN.Form {
		run.NaN = Step{}
	} else if r.nan && run.NaN.Form == "" {
		run.NaN = step
	}
	run.Last = step
}

// isSaving reports whether a line is about a checkpoint's save, which goes on in the
// background after the job has failed. Orbax starts its lines with the process.
func isSaving(body string) bool {
	return strings.HasPrefix(body, "[process=") ||
		strings.Contains(body, "heckpoint") && containsAny(body, "sav", "Sav", "inaliz", "writ", "Writ")
}
