package snapshot

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The marks that begin a frame's line in a dump.
const (
	OwnFrameMark     = "    > "
	LibraryFrameMark = "    | "
)

// Words of a dump that are read back.
const (
	notRead    = "Not read: "
	holdsChips = "holds chips"
	mainThread = "main"
	holdsGIL   = "holds the GIL"
	innerCalls = "inner calls change too fast to read"
)

// Dump returns the stacks as lines of text, which a [DumpReader] reads back.
// Equal threads are shown once, and so are equal processes with no children.
func (s Stacks) Dump() (lines []string) {
	parents := make(map[int]bool)
	for _, p := range s.Processes {
		parents[p.Parent] = true
	}
	alike := func(p ProcessStacks) string {
		if parents[p.PID] {
			return strconv.Itoa(p.PID)
		}
		return fmt.Sprint(p.Name, p.traits(), p.Unread, mapped(p.Threads, Thread.likeness))
	}
	for _, same := range fold(s.Processes, alike) {
		p, others := same[0], ""
		if len(same) > 1 {
			pids := mapped(same[1:], func(p ProcessStacks) string { return strconv.Itoa(p.PID) })
			others = andMore(len(same)) + " (" + strings.Join(pids, " ") + ")"
		}
		lines = append(lines, fmt.Sprintf("Process %d (%s)%s: %s", p.PID, p.Name, others, p.traits()))
		if p.Unread != (Gap{}) {
			lines = append(lines, "  "+notRead+p.Unread.String())
		}
		for _, same := range fold(p.Threads, Thread.likeness) {
			t := same[0]
			name := onlyIf(t.Name != "", " "+strconv.Quote(PlainText(t.Name)))
			lines = append(lines, fmt.Sprintf("  Thread %d%s%s: %s", t.ID, name, andMore(len(same)), t.traits()))
			lines = append(lines, t.frameLines()...)
		}
	}
	return mapped(lines, PlainText)
}

func andMore(n int) string {
	if n == 1 {
		return ""
	}
	return fmt.Sprintf(" and %d more", n-1)
}

func (p ProcessStacks) traits() string {
	return joinSet(onlyIf(p.Python != "", "Python "+p.Python), "child of "+strconv.Itoa(p.Parent), onlyIf(p.Holder, holdsChips))
}

func (t Thread) likeness() string { return t.traits() + strings.Join(t.frameLines(), "\n") }

// traits ends with the path, which may hold a comma.
func (t Thread) traits() string {
	doing := strings.TrimSpace(string(t.State) + " " + t.InCall())
	return joinSet(onlyIf(t.Main, mainThread), onlyIf(t.GIL, holdsGIL), onlyIf(t.Partial, innerCalls), doing)
}

// InCall returns the thread's system call as "in read() on /mnt/data", or "".
func (t Thread) InCall() string {
	if t.Call == "" {
		return ""
	}
	on := t.Path
	if kind, _, numbered := strings.Cut(on, ":["); numbered && (kind == "pipe" || kind == "socket") {
		on = "a " + kind
	}
	return "in " + t.Call + "()" + onlyIf(on != "", " on "+on)
}

func (t Thread) frameLines() (lines []string) {
	if t.Unread != (Gap{}) {
		lines = append(lines, "    "+notRead+t.Unread.String())
	}
	for i := 0; i < len(t.Frames); {
		f, mark := t.Frames[i], LibraryFrameMark
		if f.Own() {
			mark = OwnFrameMark
		}
		lines = append(lines, fmt.Sprintf("%s%s:%d %s", mark, f.File, f.Line, f.Function))
		repeats := 0
		for i++; i < len(t.Frames) && t.Frames[i] == f; i++ {
			repeats++
		}
		if repeats > 0 {
			lines = append(lines, fmt.Sprintf("%s... %d more of the same", mark, repeats))
		}
	}
	if t.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("%s... %d more are left out of the middle", LibraryFrameMark, t.Omitted))
	}
	return lines
}

func onlyIf(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func joinSet(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", ")
}

func mapped[T any](items []T, text func(T) string) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = text(item)
	}
	return all
}

// fold groups the items that have one key, in the order of each group's first.
func fold[T any](items []T, key func(T) string) (groups [][]T) {
	index := make(map[string]int)
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

// A DumpReader reads what [Stacks.Dump] wrote. What was folded comes back once.
type DumpReader struct {
	processes []ProcessStacks
	lines     int
}

// Stacks returns what has been read.
func (d *DumpReader) Stacks() Stacks { return Stacks{Processes: d.processes} }

// Add takes the next line, with any indentation, and reports whether it is a line of a dump.
func (d *DumpReader) Add(line string) bool {
	const maxLines = 1 << 16
	line = strings.TrimSpace(line)
	if d.lines >= maxLines || !d.add(line) {
		return false
	}
	d.lines++
	return true
}

func (d *DumpReader) add(line string) bool {
	if p, ok := parseProcess(line); ok {
		d.processes = append(d.processes, p)
		return true
	}
	if len(d.processes) == 0 {
		return false
	}
	p := &d.processes[len(d.processes)-1]
	if t, ok := parseThread(line); ok {
		p.Threads = append(p.Threads, t)
		return true
	}
	why, isGap := strings.CutPrefix(line, notRead)
	if len(p.Threads) == 0 {
		if isGap {
			p.Unread = Gap{Reason: Declined, Detail: why} // which prints as it stood
		}
		return isGap
	}
	t := &p.Threads[len(p.Threads)-1]
	mark, rest, _ := strings.Cut(line, " ")
	switch f, isFrame := parseFrame(rest); {
	case isGap:
		t.Unread = Gap{Reason: Declined, Detail: why}
	case mark != ">" && mark != "|":
		return false
	case isFrame:
		t.Frames = append(t.Frames, f)
	default:
		return strings.HasPrefix(rest, "... ")
	}
	return true
}

// heading cuts "Thread 12 rest".
func heading(line, word string) (id int, rest string, ok bool) {
	line, begins := strings.CutPrefix(line, word+" ")
	if !begins {
		return 0, "", false
	}
	rest = strings.TrimLeft(line, "0123456789")
	id, err := strconv.Atoi(line[:len(line)-len(rest)])
	return id, strings.TrimPrefix(rest, " "), err == nil
}

func parseProcess(line string) (p ProcessStacks, ok bool) {
	pid, rest, ok := heading(line, "Process")
	colon := strings.LastIndex(rest, "): ")
	if !ok || colon < 0 || rest[0] != '(' {
		return p, false
	}
	p.PID, ok = pid, false
	p.Name, _, _ = strings.Cut(rest[1:colon], ") and ")
	for trait := range strings.SplitSeq(rest[colon+len("): "):], ", ") {
		if version, is := strings.CutPrefix(trait, "Python "); is {
			p.Python = version
		} else if parent, _, is := heading(trait, "child of"); is {
			p.Parent, ok = parent, true
		}
		p.Holder = p.Holder || trait == holdsChips
	}
	return p, ok
}

func parseThread(line string) (t Thread, ok bool) {
	id, rest, ok := heading(line, "Thread")
	quoted, _ := strconv.QuotedPrefix(rest) // a thread need not have a name
	more, traits, hasColon := strings.Cut(rest[len(quoted):], ":")
	if !ok || !hasColon || more != "" && !strings.HasSuffix(more, " more") {
		return t, false
	}
	t.ID = id
	t.Name, _ = strconv.Unquote(quoted)
	traits, t.Path, _ = strings.Cut(traits, "() on ")
	for trait := range strings.SplitSeq(strings.TrimSpace(traits), ", ") {
		switch trait {
		case mainThread:
			t.Main = true
		case holdsGIL:
			t.GIL = true
		case innerCalls:
			t.Partial = true
		default:
			state, call, _ := strings.Cut(trait, " in ")
			t.State, t.Call = ThreadState(state), strings.TrimSuffix(call, "()")
		}
	}
	return t, true
}

// parseFrame reads "/a b/c.py:12 name". Only the file can hold a colon.
func parseFrame(text string) (Frame, bool) {
	colon := strings.LastIndexByte(text, ':')
	number, function, _ := strings.Cut(text[colon+1:], " ")
	line, err := strconv.Atoi(number)
	if colon < 0 || err != nil {
		return Frame{}, false
	}
	return Frame{File: text[:colon], Line: line, Function: function}, true
}
