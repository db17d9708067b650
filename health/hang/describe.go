package hang

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	mostGroups  = 6
	mostHelpers = 3
	mostCallers = 3
)

// Describe returns one sentence, and lines that say where each group stands.
// who names workers by their sorted indexes, such as "workers 0-1, 3".
func (c Comparison) Describe(who func(indexes []int) string) (summary string, details []string) {
	var rows [][2]string
	for i, g := range c.groups[:min(len(c.groups), mostGroups)] {
		rows = append(rows, [2]string{c.label(g, who), c.trail(g)})
		if i < c.blamed || len(c.groups) == 1 {
			for _, line := range c.helpers(g) {
				rows = append(rows, [2]string{"", line})
			}
		}
	}
	if rest := c.groups[min(len(c.groups), mostGroups):]; len(rest) > 0 {
		rows = append(rows, [2]string{who(workersOf(rest...)), "at " + phrase.Count(len(rest), "other place")})
	}
	if len(c.Unread) > 0 {
		rows = append(rows, [2]string{who(c.Unread), "no stack" + phrase.Optional(": ", whyUnread(c.workers[c.Unread[0]]))})
	}
	width := 0
	for _, row := range rows {
		width = max(width, len(row[0]))
	}
	for _, row := range rows {
		details = append(details, snapshot.PlainText(fmt.Sprintf("%-*s   %s", width, row[0], row[1])))
	}
	return snapshot.PlainText(c.summary(who)), details
}

func (c Comparison) summary(who func([]int) string) string {
	does := func(n int, a Activity) string {
		one, many := a.verbs()
		return phrase.OneOrMany(n, one, many)
	}
	switch all := workersOf(c.groups...); {
	case len(c.groups) == 0:
		return "no stack could be read"
	case c.blamed > 0:
		others, n := c.groups[c.blamed].activity, 0
		for _, g := range c.groups[c.blamed:] {
			n += len(g.members)
		}
		suspects, rest := who(c.Suspects), phrase.OneOrMany(n, "the other", "the others")
		if others == Native { // where the others of a hang wait with no frame, it is nearly always that
			others = Device
		}
		if c.Activity == others || c.Activity == Native && others == Device {
			return suspects + phrase.OneOrMany(len(c.Suspects), " waits", " wait") + " at another line than " + rest
		}
		return suspects + " " + does(len(c.Suspects), c.Activity) + ", while " + rest + " " + does(n, others)
	case len(c.groups) > 1:
		return "the workers stand at " + phrase.Count(len(c.groups), "place") + ", and nothing tells which holds up the others"
	case len(all) == 1:
		return who(all) + " " + does(1, c.Activity) + ", at " + lineOf(c.Where)
	case len(c.Unread) > 0:
		return who(all) + " " + does(len(all), c.Activity) + ", at " + lineOf(c.Where) +
			"; there is no stack of " + who(c.Unread)
	default:
		return "all workers " + does(len(all), c.Activity) + ", at " + lineOf(c.Where)
	}
}

// label names a group, with the pid where its one worker is in another group too.
func (c Comparison) label(g *group, who func([]int) string) string {
	m := g.members[0]
	shared := slices.ContainsFunc(c.groups, func(o *group) bool { return o != g && slices.Contains(workersOf(o), m.worker) })
	if len(g.members) == 1 && shared {
		return fmt.Sprintf("%s, pid %d", who([]int{m.worker}), m.process.PID)
	}
	return who(workersOf(g))
}

func whyUnread(s snapshot.Stacks) string {
	for _, p := range s.Processes {
		if gap := cmp.Or(p.Unread, p.MainThread().Unread); gap != (snapshot.Gap{}) {
			return gap.String()
		}
	}
	return ""
}

// anchor is the frame that matters: the user's innermost, unless another group is there too.
func (c Comparison) anchor(g *group) snapshot.Frame {
	other := c.groups[min(c.blamed, len(c.groups)-1)]
	if other == g {
		other = c.groups[0]
	}
	t := g.members[0].thread
	apart := slices.DeleteFunc(programFrames(t), func(f snapshot.Frame) bool {
		isSame := func(o snapshot.Frame) bool { return lineOf(o) == lineOf(f) }
		return slices.ContainsFunc(other.members[0].thread.Frames, isSame)
	})
	return innermost(apart, programFrames(t), t.Frames)
}

// innermost returns the user's innermost frame, or else any, of the first list that has one.
func innermost(lists ...[]snapshot.Frame) snapshot.Frame {
	for _, frames := range lists {
		if len(frames) > 0 {
			return frames[max(0, slices.IndexFunc(frames, snapshot.Frame.Own))]
		}
	}
	return snapshot.Frame{}
}

// trail writes a group's place as "train.py:65 main > loader > Queue.get": the line, how it came there, and what it calls.
func (c Comparison) trail(g *group) string {
	t, at := g.members[0].thread, c.anchor(g)
	if len(t.Frames) == 0 {
		return string(t.State)
	}
	i := slices.Index(t.Frames, at)
	calls := []string{at.Function}
	for _, f := range t.Frames[i+1:] {
		if len(calls) < mostCallers && f.Package() == at.Package() && f.Function != "<module>" && f.Function != calls[0] {
			calls = slices.Insert(calls, 0, f.Function)
		}
	}
	if i > 0 {
		calls = append(calls, t.Frames[i-1].Function)
	}
	return lineOf(at) + " " + strings.Join(calls, " > ") + kernelNote(t)
}

// kernelNote leaves out the calls that every wait ends in.
func kernelNote(t snapshot.Thread) (note string) {
	if oneOf(string(t.State), "stopped disk-sleep ended") {
		note = ", " + string(t.State)
	}
	if t.GIL && !t.Partial && t.State != snapshot.ThreadStopped {
		note += ", holds the GIL"
	}
	if !oneOf(t.Call, "futex sem_wait take_gil restart_syscall") && t.State != snapshot.ThreadStopped {
		note += phrase.Optional(", ", t.InCall())
	}
	return note
}

// helpers describes the threads and children that a group's first member may be
// waiting for: those that stand where none of a healthy worker does.
func (c Comparison) helpers(g *group) (lines []string) {
	m := g.members[0]
	if g.activity == Stopped || g.activity == Crashed {
		return nil
	}
	usual, least := make(map[string]bool), inOwnCode
	if c.blamed > 0 {
		least = pauses
		if healthy := c.groups[c.blamed].members[0]; healthy.worker != m.worker {
			for _, o := range threadsOf(c.workers[healthy.worker]) {
				usual[o.likeness()] = true
			}
		}
	}
	if waitsForNoHelper := g.activity.mayAwaitPeers() || g.activity == GIL || g.activity == Computing; waitsForNoHelper {
		least = stuck
	}
	isCompared := func(o member) bool {
		return slices.ContainsFunc(c.groups, func(g *group) bool {
			return slices.ContainsFunc(g.members, func(n member) bool { return n.worker == m.worker && n.isThread(o) })
		})
	}
	// Those above the member only wait for it.
	others := slices.DeleteFunc(threadsOf(below(c.workers[m.worker], m.process.PID)), func(o member) bool {
		seen := usual[o.likeness()]
		usual[o.likeness()] = true
		return seen || o.interest() < least || isCompared(o)
	})
	slices.SortStableFunc(others, func(a, b member) int { return b.interest() - a.interest() })
	for _, o := range others[:min(len(others), mostHelpers)] {
		label := fmt.Sprint("thread ", cmp.Or(o.thread.Name, fmt.Sprint(o.thread.ID)))
		switch {
		case o.process.PID == m.process.PID:
		case o.thread.Main:
			label = fmt.Sprint("process ", o.process.PID)
		default:
			label = fmt.Sprint("process ", o.process.PID, ", ", label)
		}
		place := o.process.Name
		if len(o.thread.Frames) > 0 {
			place = innermost(programFrames(o.thread), o.thread.Frames).String()
		}
		lines = append(lines, label+": "+place+kernelNote(o.thread))
	}
	return lines
}

func (m member) isThread(o member) bool {
	return m.process.PID == o.process.PID && m.thread.ID == o.thread.ID && slices.Equal(m.thread.Frames, o.thread.Frames)
}

func (m member) likeness() string {
	return fmt.Sprint(m.process.Name, placeOf(m.thread), m.interest() == stuck)
}

// How much a thread has to say about a wait for it.
const (
	dull   = iota
	pauses // as a heartbeat does
	inOwnCode
	stuck
)

func (m member) interest() int {
	switch t := m.thread; {
	case t.State == snapshot.ThreadStopped, t.State == snapshot.ThreadDiskSleep, t.GIL && !t.Partial, isOnFile(t):
		return stuck
	case t.State == snapshot.ThreadEnded, len(t.Frames) == 0 && m.process.Python == "":
		return inOwnCode // a child that has died, or another program
	case !slices.ContainsFunc(t.Frames, func(f snapshot.Frame) bool { return f.Own() && f.File != "<string>" }):
		return dull
	case waitOf(t) == Sleeping, waitOf(t) == Serving:
		return pauses
	}
	return inOwnCode
}

func threadsOf(s snapshot.Stacks) (all []member) {
	for _, p := range s.Processes {
		for _, t := range p.Threads {
			all = append(all, member{process: p, thread: t})
		}
	}
	return all
}

// below returns a process and its descendants.
func below(s snapshot.Stacks, pid int) (tree snapshot.Stacks) {
	inside := make(map[int]bool)
	for _, p := range s.Processes {
		if p.PID == pid || inside[p.Parent] {
			inside[p.PID], tree.Processes = true, append(tree.Processes, p)
		}
	}
	return tree
}
