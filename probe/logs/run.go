package logs

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// What tpuprobe run writes to its output file, and says of a job that it refuses.
const (
	reportExit  = `"exit_code":`
	reportCause = `,"cause":{"`
	notStarted  = "the job was not started: "
)

// ownLine takes the lines of tpuprobe run.
func (c cursor) ownLine() bool {
	if !c.l.fromRun {
		c.p.afterRun = c.p.afterRun && isRunsOpinion(c.l.body)
		return c.p.afterRun
	}
	c.w.readOn()
	if c.dumpLine() {
		return true
	}
	kind, exit := c.p.fromRun(c.l.body)
	switch kind {
	case Steps:
		c.step(report{})
	case Ended, Asked, Idle:
		r := c.record(kind)
		r.Text, r.Exit = safe(c.l.body, 2*briefText), exit
		c.w.keep(c.s, r)
		c.w.processOf(c.s, &line{}).afterRun = kind == Ended
	default:
		return true
	}
	if c.l.rank > 0 {
		c.w.declare(c.l.rank - 1)
	}
	return true
}

// fromRun reads a line of tpuprobe run. What it saw is evidence, and what it made of that is not.
func (p *process) fromRun(text string) (Kind, *Exit) {
	pending := &p.exit
	wordAfter := func(before string) string {
		_, rest, _ := strings.Cut(text, before)
		word, unit, _ := strings.Cut(rest, " ")
		if unit == "s" || unit == "ms" {
			word += unit
		}
		return strings.TrimRight(word, ".,:;")
	}
	has := func(prefix string) bool { return strings.HasPrefix(text, prefix) }
	const exited, signalled = "the job exited with code ", "the job was ended by "
	const idle = "the job has shown no sign of work for "
	switch {
	case has(exited), has(signalled):
		exit, by := *pending, exitBySignal(wordAfter(signalled))
		if exit.Status, exit.Signal = by.Status, strings.Clone(by.Signal); has(exited) {
			exit.Status, _ = numberAfter(text, exited)
		}
		exit.Took, _ = time.ParseDuration(wordAfter(" after "))
		*pending = Exit{}
		return Ended, &exit
	case has(notStarted):
		return Ended, refusalIn(text[len(notStarted):])
	case has(idle):
		long, _ := time.ParseDuration(wordAfter(idle))
		p.idle = long
		return Idle, &Exit{Idle: long}
	case has("the job is stopped"):
		return Idle, new(Exit)
	case has("the job shows work again"), has("the job goes on"):
		return Steps, nil
	case has("ending the job, which has crashed"):
		pending.Crashed = true
	case has("ending the job"):
		pending.Idle = max(p.idle, time.Second)
		return Asked, new(*pending)
	case has("the job was told to end by "):
		pending.Asked = strings.Clone(wordAfter(" by "))
		return Asked, new(*pending)
	case has("the host is being preempted"):
		pending.Preempted = true
		return Asked, new(*pending)
	}
	return Message, nil
}

// String returns the line that tpuprobe run prints, and that a reader takes for this refusal.
func (r Refusal) String() string {
	return notStarted + r.Summary + " [" + strings.Join([]string{r.Code, r.Owner, r.Action}, "/") + "]"
}

func refusalIn(text string) *Exit {
	r := Refusal{Summary: text}
	if i := strings.LastIndex(text, " ["); i >= 0 {
		if kind := strings.Split(strings.Trim(text[i:], " []"), "/"); len(kind) == 3 {
			r = Refusal{kind[0], kind[1], kind[2], text[:i]}
		}
	}
	return r.exit()
}

func (r Refusal) exit() *Exit {
	for _, text := range []*string{&r.Code, &r.Owner, &r.Action, &r.Summary} {
		*text = safe(*text, briefText)
	}
	return &Exit{Status: UnknownStatus, Refusal: &r}
}

// isReport reports whether a line is a report of tpuprobe run, or the line of one that has the exit code.
func isReport(body string) bool {
	isWhole := shaped(body, `{"schema":9`) && containsAny(body, reportExit, reportCause)
	return isWhole || strings.HasPrefix(body, "  "+reportExit)
}

// exitInReport returns how the job of a report ended. Only that of a refusal has a profile.
func exitInReport(text string) *Exit {
	var report struct {
		Profile string
		Cause   *Refusal
	}
	if json.Unmarshal([]byte(text), &report) == nil && report.Profile != "" && report.Cause != nil {
		return report.Cause.exit()
	}
	return exitAfter(strings.ReplaceAll(text, " ", ""), reportExit)
}

// isRunsOpinion reports whether a line is of the explanation that an earlier release of
// tpuprobe run printed, without a prefix, after the exit.
func isRunsOpinion(body string) bool {
	label, _, _ := strings.Cut(body, " ")
	return slices.Contains([]string{"CAUSE", "THEN", "OLDER", "NOTE", "GAP"}, label) || shaped(body, "       ")
}
