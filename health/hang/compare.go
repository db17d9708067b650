package hang

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Comparison is where the workers of a job stand. Workers are known by their indexes.
type Comparison struct {
	// Suspects hold up the others. There are none if all agree, or if nothing tells which side is wrong.
	Suspects []int
	// Activity and Where are those of the suspects, or else of most workers.
	Activity Activity
	Where    snapshot.Frame
	// Unread are the workers of which no stack is known.
	Unread []int

	workers []snapshot.Stacks
	groups  []*group // the suspects first, and then the largest
	blamed  int      // how many of the groups
}

// A member is a thread that stands for its worker. A host with a process for each chip has several.
type member struct {
	worker  int
	process snapshot.ProcessStacks
	thread  snapshot.Thread
}

// A group is the members at one place.
type group struct {
	place    string
	activity Activity
	members  []member
}

// Compare groups the workers' main threads by file and line, and finds those that
// the others wait for. It takes the job to stand still: of one that runs, it names
// whoever happens to be behind.
func Compare(workers []snapshot.Stacks) Comparison {
	c := Comparison{workers: workers}
	var mains []member
	for i, s := range workers {
		before := len(mains)
		for _, p := range leads(s) {
			if t := p.MainThread(); activityOf(p, t) != Unknown {
				mains = append(mains, member{i, p, t})
			}
		}
		if len(mains) == before {
			c.Unread = append(c.Unread, i)
		}
	}
	if len(mains) == 0 {
		return c
	}
	c.groups, c.blamed = blame(groupsOf(mains))
	if len(c.groups) == 1 {
		c.lookBeyond(mains)
	}
	c.Suspects = workersOf(c.groups[:c.blamed]...)
	c.Activity, c.Where = c.groups[0].activity, c.anchor(c.groups[0])
	return c
}

// Moved reports whether a job's main threads stand elsewhere in one sample than in another.
func Moved(a, b snapshot.Stacks) bool {
	return !slices.EqualFunc(leads(a), leads(b), func(p, q snapshot.ProcessStacks) bool {
		return placeOf(p.MainThread()) == placeOf(q.MainThread())
	})
}

// lookBeyond compares the other threads where the main ones agree, as under a
// launcher, in a Ray actor, or while all wait for a save in the background.
func (c *Comparison) lookBeyond(mains []member) {
	main := c.groups[0]
	inOwnCode := slices.ContainsFunc(main.members[0].thread.Frames, snapshot.Frame.Own)
	if inOwnCode && main.activity.mayAwaitPeers() {
		return
	}
	for _, peers := range c.sideThreads(mains) {
		groups, blamed := blame(groupsOf(peers))
		othersWait := blamed > 0 && groups[blamed].activity.mayAwaitPeers()
		if onAll := len(workersOf(groups...)) == len(c.workers)-len(c.Unread); onAll && othersWait {
			c.groups, c.blamed = groups, blamed
			return
		}
	}
}

// sideThreads returns the threads but the main ones, by the function that they began with.
func (c *Comparison) sideThreads(mains []member) (byEntry [][]member) {
	isMain := make(map[[2]int]bool)
	for _, m := range mains {
		isMain[[2]int{m.worker, m.process.PID}] = true
	}
	index := make(map[string]int)
	for i, s := range c.workers {
		for _, p := range s.Processes {
			for _, t := range p.Threads {
				frames := programFrames(t)
				if len(frames) == 0 || t.Main && isMain[[2]int{i, p.PID}] {
					continue
				}
				entry := path.Base(frames[len(frames)-1].File) + " " + name(frames[len(frames)-1])
				if _, seen := index[entry]; !seen {
					index[entry], byEntry = len(byEntry), append(byEntry, nil)
				}
				byEntry[index[entry]] = append(byEntry[index[entry]], member{i, p, t})
			}
		}
	}
	return byEntry
}

// programFrames leaves out those of Python and of JAX, in which workers that wait at one line differ.
func programFrames(t snapshot.Thread) []snapshot.Frame {
	isBelow := func(f snapshot.Frame) bool { return oneOf(f.Package(), "python jax jaxlib numpy") }
	return slices.DeleteFunc(slices.Clone(t.Frames), isBelow)
}

// lineOf leaves out the folder, which may differ between hosts.
func lineOf(f snapshot.Frame) string { return path.Base(f.File) + ":" + strconv.Itoa(f.Line) }

func placeOf(t snapshot.Thread) string {
	var lines strings.Builder
	for _, f := range programFrames(t) {
		lines.WriteString(lineOf(f) + " ")
	}
	return lines.String()
}

// groupsOf returns the largest group first.
func groupsOf(members []member) (groups []*group) {
	type key struct {
		place    string
		activity Activity
	}
	index := make(map[key]*group)
	for _, m := range members {
		doing := activityOf(m.process, m.thread)
		k := key{placeOf(m.thread), doing}
		switch {
		case doing.mayAwaitPeers(): // a first call of a step has frames of JAX, and a later one has none
			k.activity = Native
		case doing == Computing: // code that runs is at any line
			k.place = ""
		}
		g := index[k]
		if g == nil {
			g = &group{place: k.place, activity: doing}
			index[k], groups = g, append(groups, g)
		}
		if g.members = append(g.members, m); doing == Collective || g.activity == Native {
			g.activity = doing
		}
	}
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(len(b.members)-len(a.members), cmp.Compare(a.activity, b.activity), cmp.Compare(a.place, b.place))
	})
	return groups
}

func workersOf(groups ...*group) (workers []int) {
	for _, g := range groups {
		for _, m := range g.members {
			workers = append(workers, m.worker)
		}
	}
	slices.Sort(workers)
	return slices.Compact(workers)
}

// How likely an activity is to be the cause of a hang.
const (
	waitsForPeers = iota
	// Workers also wait for each other with locks, sleeps and sockets of their own.
	mayWaitForPeers
	hasLeft
	worksAlone
	standsStopped
)

func (a Activity) suspicion() int {
	switch a {
	case Stopped:
		return standsStopped
	case Loading, Compiling, File, GIL, Computing, Child:
		return worksAlone
	case Crashed, Exiting:
		return hasLeft
	case Collective, Device, Native, Unknown:
		return waitsForPeers
	}
	return mayWaitForPeers
}

// blame moves the groups that hold up the others to the front, and counts them. The largest group comes in first.
func blame(groups []*group) (_ []*group, blamed int) {
	suspects := suspectsAmong(groups)
	others := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return slices.Contains(suspects, g) })
	somebodyWaits := slices.ContainsFunc(others, func(g *group) bool { return g.activity != Computing })
	if len(suspects) == 0 || len(others) == 0 || !somebodyWaits && suspects[0].activity != Stopped {
		return groups, 0
	}
	return append(suspects, others...), len(suspects)
}

func suspectsAmong(groups []*group) []*group {
	total, doing := 0, make(map[Activity]int)
	for _, g := range groups {
		total += len(g.members)
		doing[g.activity] += len(g.members)
	}
	mostAgree := len(groups) > 1 && 2*len(groups[0].members) >= total && len(groups[0].members) > len(groups[1].members)
	anyAwaitsPeers := doing[Collective]+doing[Device]+doing[Native] > 0

	candidates := groups
	if mostAgree {
		// Most wait for the few, unless most are at work of their own and the few wait for them.
		most := groups[0].activity
		mostHoldUp := most == Stopped || most.suspicion() == worksAlone && most != Child && anyAwaitsPeers
		if !mostHoldUp {
			candidates = groups[1:]
		}
	}
	rank := func(g *group) int {
		if g.activity == Crashed && !anyAwaitsPeers && doing[Lock] == 0 {
			return waitsForPeers // the hook is a barrier, where those that have finished wait for the last
		}
		return g.activity.suspicion()
	}
	// Worker 0 logs and saves for all, so that it differs says less.
	isNotZero := func(g *group) int { return min(g.members[len(g.members)-1].worker, 1) }
	top := slices.MaxFunc(candidates, func(a, b *group) int { return cmp.Or(rank(a)-rank(b), isNotZero(a)-isNotZero(b)) })
	keep := func(holds func(*group) bool) []*group {
		return slices.DeleteFunc(slices.Clone(candidates), func(g *group) bool { return !holds(g) })
	}
	switch {
	case rank(top) > waitsForPeers:
		if tied := keep(func(g *group) bool { return rank(g) == rank(top) }); !mostAgree && len(tied) == len(groups) {
			return nil
		}
		return keep(func(g *group) bool { return g.activity == top.activity })
	case mostAgree:
		return keep(func(g *group) bool { return isNotZero(g) == isNotZero(top) })
	}
	// With no majority, a collective that is called by name is likelier to be the extra one than a step is.
	isStep := func(g *group) bool { return g.activity == Device || g.members[0].thread.Call == "futex" }
	if named := keep(func(g *group) bool { return g.activity == Collective }); len(named) == 1 && len(groups) == 2 {
		if other := groups[1-slices.Index(groups, named[0])]; isStep(other) {
			return named
		}
	}
	return nil
}
