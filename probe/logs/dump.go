package logs

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// faultThread ends the line with which faulthandler begins a thread.
const faultThread = " (most recent call first):"

// dumpTexts are in the first lines of faulthandler's and py-spy's dumps.
var dumpTexts = [...]string{faultThread, "Python v3."}

// A dump is one of faulthandler's or py-spy's that may go on.
type dump struct {
	record *Record
	frames int
}

// dumpLine takes the lines of a dump of stacks.
func (m moment) dumpLine() bool {
	p, text := m.p, strings.TrimSpace(m.l.body)
	if p.dump == nil {
		isCrash := p.open != nil && p.open.Kind == Crash
		begins := strings.HasSuffix(text, faultThread) || strings.HasPrefix(text, dumpTexts[1]) && shaped(m.s.before.Text, "Process 9")
		if m.l.signs&formSign == 0 || isCrash || !begins {
			return false
		}
		p.dump, p.open = &dump{record: m.record(Dump)}, nil
		p.dump.record.Text, p.dump.record.Stacks = safe(text, briefText), new(snapshot.Stacks)
		p.dump.add(m.s.before.Text)
	}
	if !p.dump.add(text) && text != "" {
		m.w.endDump(m.s, p)
		return false
	}
	m.w.watch = max(m.w.watch, linesAfter)
	return true
}

// add reads a line, and reports whether it is one of the dump's.
func (d *dump) add(text string) bool {
	const mostFrames = 2000
	stacks := d.record.Stacks
	pid, rest, isProcess := cutNumber(strings.TrimPrefix(text, "Process "), 9)
	if isProcess = isProcess && shaped(text, "Process ") && shaped(rest, ":"); isProcess || len(stacks.Processes) == 0 {
		stacks.Processes = append(stacks.Processes[:min(len(stacks.Processes), mostFrames/8)], snapshot.ProcessStacks{PID: pid})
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
		p.Python, _, _ = strings.Cut(safe(text[len("Python v"):], briefText), " ")
	case shaped(text, "Parent Process 9"):
		p.Parent, _, _ = cutNumber(text[len("Parent Process "):], 9)
	case (isThread || isFrame) && d.frames >= mostFrames:
	case isThread:
		p.Threads, d.frames = append(p.Threads, thread), d.frames+1
	case isFrame && len(p.Threads) > 0:
		t := &p.Threads[len(p.Threads)-1]
		t.Frames, d.frames = append(t.Frames, frame), d.frames+1
	default:
		return false
	}
	return true
}

// parseThread reads `Thread 0x7f1 (most recent call first):` or `Thread 41 (idle): "MainThread"`.
func parseThread(text string) (t snapshot.Thread, ok bool) {
	if strings.HasSuffix(text, faultThread) {
		if _, name, named := strings.Cut(text, " ["); named { // from Python 3.14
			name, _, _ = strings.Cut(name, "]")
			t.Name = safe(name, briefText)
		}
		return t, true
	}
	id, rest, found := strings.Cut(strings.TrimPrefix(text, "Thread "), " (")
	if !shaped(text, "Thread 9") || !found {
		return t, false
	}
	t.ID, _, _ = cutNumber(id, 9)
	state, name, _ := strings.Cut(rest, ")")
	t.Name, t.GIL = safe(strings.Trim(name, `: "`), briefText), strings.Contains(state, "gil")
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
	f.File, f.Function = safe(withFolder(place[:colon]), briefText), safe(function, briefText)
	return f, ok
}

// withFolder gives back the folder that py-spy takes off a path, where the name shows that the
// code is not the user's own.
func withFolder(file string) string {
	top, _, _ := strings.Cut(strings.TrimSuffix(file, ".py"), "/")
	standard := "threading queue selectors socket ssl subprocess runpy contextlib multiprocessing concurrent asyncio logging http urllib"
	installed := "jax jaxlib flax optax orbax grain torch torch_xla tensorflow numpy absl ray wandb tqdm datasets transformers vllm grpc"
	switch {
	case slices.Contains(strings.Fields(standard), top):
		return "…/lib/python3/" + file
	case slices.Contains(strings.Fields(installed), top):
		return "…/site-packages/" + file
	}
	return file
}

// endDump keeps a dump. Its main thread is the one that no other started.
func (w *Writer) endDump(s *stream, p *process) {
	d := p.dump
	if p.dump = nil; d == nil || d.frames == 0 {
		return
	}
	for _, process := range d.record.Stacks.Processes {
		isMain := func(t snapshot.Thread) bool {
			return t.Name == "MainThread" || len(t.Frames) > 0 && t.Frames[len(t.Frames)-1].Function != "_bootstrap"
		}
		for i, t := range slices.Backward(process.Threads) { // faulthandler prints it last
			if isMain(t) {
				t.Main = true
				copy(process.Threads[1:], process.Threads[:i])
				process.Threads[0] = t
				break
			}
		}
	}
	w.keep(s, d.record)
}
