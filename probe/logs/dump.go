package logs

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// faultThread ends the line with which faulthandler begins a thread.
const faultThread = " (most recent call first):"

// dumpTexts are in the first lines of the dumps of faulthandler, of py-spy, and our own.
var dumpTexts = [...]string{faultThread, "Python v3.", " child of "}

// A dump is one that may go on.
type dump struct {
	record *Record
	ours   *snapshot.DumpReader // nil for another program's
	lines  int
}

// dumpLine takes the lines of a dump of stacks.
func (c cursor) dumpLine() bool {
	p, text := c.p, strings.TrimSpace(c.l.body)
	if p.dump == nil && (c.l.signs&formSign == 0 || !c.beginDump(text)) {
		return false
	}
	const mostLines = 4000
	d := p.dump
	if d.lines++; text != "" && (d.lines > mostLines || !d.add(safe(text, 2*briefText))) {
		c.w.endDump(p)
		return false
	}
	d.record.Last.At = c.w.at
	c.w.readOn()
	return true
}

func (c cursor) beginDump(text string) bool {
	d := new(dump)
	isOurs := shaped(text, "Process 9") && new(snapshot.DumpReader).Add(text)
	isSpys := strings.HasPrefix(text, dumpTexts[1]) && shaped(c.s.before.Text, "Process 9")
	isCrash := c.p.open != nil && c.p.open.Kind == Crash
	if !isOurs && !isSpys && (isCrash || !strings.HasSuffix(text, faultThread)) {
		return false
	}
	d.record = c.record(Dump)
	d.record.Text, d.record.Stacks = safe(text, briefText), new(snapshot.Stacks)
	if isOurs {
		d.ours = new(snapshot.DumpReader)
	} else if isSpys {
		d.add(c.s.before.Text)
	}
	c.p.dump, c.p.open = d, nil
	c.w.keep(c.s, d.record)
	return true
}

// add reads a line, and reports whether it is one of the dump's.
func (d *dump) add(text string) bool {
	if d.ours != nil {
		return d.ours.Add(text)
	}
	stacks := d.record.Stacks
	pid, rest, isProcess := cutNumber(strings.TrimPrefix(text, "Process "), 9)
	if isProcess = isProcess && shaped(text, "Process ") && shaped(rest, ":"); isProcess || len(stacks.Processes) == 0 {
		stacks.Processes = append(stacks.Processes, snapshot.ProcessStacks{PID: pid})
	}
	p := &stacks.Processes[len(stacks.Processes)-1]
	thread, isThread := parseThread(text)
	frame, isFrame := parseFrame(text)
	if !isFrame {
		frame, isFrame = parseSpyFrame(text)
	}
	switch {
	case isProcess, text == "<no Python frame>", text == "...":
	case shaped(text, "Python v9"):
		p.Python, _, _ = strings.Cut(text[len("Python v"):], " ")
	case shaped(text, "Parent Process 9"):
		p.Parent, _, _ = cutNumber(text[len("Parent Process "):], 9)
	case isThread:
		p.Threads = append(p.Threads, thread)
	case isFrame && len(p.Threads) > 0:
		t := &p.Threads[len(p.Threads)-1]
		t.Frames = append(t.Frames, frame)
	default:
		return false
	}
	return true
}

// parseThread reads `Thread 0x7f1 (most recent call first):` or `Thread 41 (idle): "MainThread"`.
func parseThread(text string) (t snapshot.Thread, ok bool) {
	if strings.HasSuffix(text, faultThread) {
		if _, name, named := strings.Cut(text, " ["); named { // from Python 3.14
			t.Name, _, _ = strings.Cut(name, "]")
		}
		return t, true
	}
	id, rest, found := strings.Cut(strings.TrimPrefix(text, "Thread "), " (")
	if !shaped(text, "Thread 9") || !found {
		return t, false
	}
	t.ID, _, _ = cutNumber(id, 9)
	state, name, _ := strings.Cut(rest, ")")
	t.Name, t.GIL = strings.Trim(name, `: "`), strings.Contains(state, "gil")
	if t.State = snapshot.ThreadWaiting; strings.HasPrefix(state, "active") {
		t.State = snapshot.ThreadRunning
	}
	return t, true
}

// parseSpyFrame reads py-spy's "get (queue.py:171)".
func parseSpyFrame(text string) (f snapshot.Frame, ok bool) {
	function, place, found := strings.Cut(text, " (")
	colon := strings.LastIndexByte(place, ':')
	if !found || colon < 0 || !strings.HasSuffix(place, ")") {
		return f, false
	}
	f.Line, _, ok = cutNumber(place[colon+1:], 9)
	f.File, f.Function = place[:colon], function
	return f, ok
}

// endDump completes a dump. A process's main thread is the one that no other started.
func (w *Writer) endDump(p *process) {
	d := p.dump
	if p.dump = nil; d == nil {
		return
	}
	if d.ours != nil {
		*d.record.Stacks = d.ours.Stacks()
	}
	for _, process := range d.record.Stacks.Processes {
		for i, t := range slices.Backward(process.Threads) { // faulthandler prints it last
			isMain := t.Name == "MainThread" || len(t.Frames) > 0 && t.Frames[len(t.Frames)-1].Function != "_bootstrap"
			if isMain && d.ours == nil {
				t.Main = true
				copy(process.Threads[1:], process.Threads[:i])
				process.Threads[0] = t
				break
			}
		}
	}
	w.spend(d.record.size())
}
