// Package stacks reads the Python stacks of other processes from their memory.
// It never attaches to one, pauses it, signals it or writes to it.
package stacks

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const maxProcesses = 4096

// A Reader keeps what does not change about a process from one read to the next.
type Reader struct {
	known map[int]process
}

// A process is what is kept of one.
type process struct {
	image string
	build *build // nil unless it is a Python that can be read
	// innerIDs has each thread's id in the process's own pid namespace, if that is not ours.
	innerIDs map[int]int
	// listening tells, by inode, whether a socket that it has waited on listens.
	listening map[string]bool
}

// Read returns the stacks of the processes and their descendants, but for the caller's own.
func (r *Reader) Read(ctx context.Context, h hostfs.FS, pids []int) snapshot.Stacks {
	all := snapshot.Stacks{Processes: []snapshot.ProcessStacks{}}
	self, _ := h.Readlink("/proc/self")
	samePids := self == strconv.Itoa(os.Getpid()) && hostfs.IsProcfs(h.Root+"/proc")
	family, known := tree{fs: h}, make(map[int]process)
	var visit func(pid int, named bool)
	visit = func(pid int, named bool) {
		if _, seen := known[pid]; seen || len(known) == maxProcesses || !named && samePids && pid == os.Getpid() {
			return
		}
		st, err := readStat(h, hostfs.ProcDir(pid))
		if err != nil {
			if named {
				all.Processes = append(all.Processes, snapshot.ProcessStacks{PID: pid, Threads: []snapshot.Thread{}, Unread: gapOf(err)})
			}
			return
		}
		t := target{fs: h, pid: pid, stat: st, threads: numbersIn(h, hostfs.ProcDir(pid)+"/task"), reachable: samePids}
		if t.kept = r.known[pid]; t.kept.image != st.image {
			t.kept = process{image: st.image}
		}
		got := t.readWithin(ctx)
		if hasEnded := got.Unread.Reason == snapshot.NotPresent; hasEnded && !named {
			return
		}
		all.Processes, known[pid] = append(all.Processes, got.ProcessStacks), got.kept
		for _, child := range family.children(pid, t.threads) {
			visit(child, false)
		}
	}
	for _, pid := range eldestFirst(h, pids) {
		visit(pid, true)
	}
	r.known = known
	return all
}

// eldestFirst puts a parent before its children, and takes a thread's id for its process.
func eldestFirst(h hostfs.FS, ids []int) []int {
	started := make(map[int]uint64)
	for _, id := range ids {
		status, _ := h.Word(hostfs.ProcDir(id) + "/status") // the visit tells what is wrong
		pid := cmp.Or(lastNumber(status, "Tgid"), id)
		st, _ := readStat(h, hostfs.ProcDir(pid))
		started[pid] = st.started
	}
	return slices.SortedFunc(maps.Keys(started), func(a, b int) int { return cmp.Or(cmp.Compare(started[a], started[b]), a-b) })
}

// A target is a process that is about to be read.
type target struct {
	fs        hostfs.FS
	pid       int
	stat      stat
	threads   []int
	reachable bool // its pid is the same to our system calls as in its /proc
	kept      process
}

type result struct {
	snapshot.ProcessStacks
	kept process
}

// readWithin leaves time for the other processes, as a read of memory waits
// while its owner is stuck in the kernel with its map locked.
func (t target) readWithin(ctx context.Context) result {
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	dir := hostfs.ProcDir(t.pid)
	got, err := hostfs.ReadWithDeadline(ctx, t.fs, dir, func(h hostfs.FS) (result, error) {
		t := t // this may outlive the call
		t.fs = h
		return t.read(), nil
	})
	if err != nil {
		got.Work, got.Unread = t.stat.withChildren, facts.GapOf(err)
		got.Threads = []snapshot.Thread{{ID: t.pid, Main: true, State: t.stat.state, Frames: []snapshot.Frame{}}}
	}
	got.PID, got.Parent, got.Name = t.pid, t.stat.parent, facts.Sanitize(t.stat.name)
	return got
}

var memories = sync.Pool{New: func() any { return new(memory) }}

func (t *target) read() (got result) {
	got.Work = withBytes(t.fs, hostfs.ProcDir(t.pid), t.stat.withChildren)
	stacks, err := t.readPython(&got.Python)
	if err != nil && !errors.Is(err, errNotPython) {
		got.Unread = gapOf(err)
	}
	got.Threads = t.describe(stacks)
	got.kept = t.kept
	return got
}

func (t *target) readPython(version *string) ([]stack, error) {
	switch {
	case t.stat.state == snapshot.ThreadEnded && len(t.threads) <= 1:
		return nil, nil
	case !t.reachable:
		return nil, facts.Declined("the /proc under the root is not that of tpuprobe's own pids; in a container, use the host's pids")
	}
	m := memories.Get().(*memory)
	defer memories.Put(m)
	m.open(remote(t.pid))
	if t.kept.build == nil {
		bases, named, err := mappedPythons(t.fs, hostfs.ProcDir(t.pid))
		if err != nil {
			return nil, err
		}
		b, err := m.identify(bases)
		switch *version = b.version; {
		case errors.Is(err, errNotPython) && named:
			return nil, unsupported("it does not export CPython's symbols")
		case errors.Is(err, fs.ErrPermission) && !named: // a shell or a copy would only add noise
			return nil, errNotPython
		case err != nil:
			return nil, err
		}
		t.kept.build = &b
	}
	*version = t.kept.build.version
	return (&python{memory: m, build: t.kept.build}).stacks()
}

// describe joins the stacks with what the kernel knows of their threads.
func (t *target) describe(stacks []stack) []snapshot.Thread {
	ids := t.threadIDs(len(stacks) > 0)
	var threads []snapshot.Thread
	for i, s := range stacks {
		id := cmp.Or(ids[s.pythonsID], ids[s.libcsID])
		// A native thread keeps its state between two calls into Python, and a new one has its creator's ids.
		if len(s.frames) == 0 && !s.hasGIL() && (s.err == nil || id == 0) {
			continue
		}
		thread := snapshot.Thread{Main: i == 0 && len(stacks) == 1, Frames: []snapshot.Frame{}}
		if id != 0 {
			thread = t.readThread(id, s.gil)
		}
		thread.Name, thread.GIL, thread.Omitted, thread.Partial = s.name, s.hasGIL(), s.omitted, s.partial
		if thread.Frames = append(thread.Frames, s.frames...); s.err != nil {
			thread.Unread = gapOf(s.err)
		}
		threads = append(threads, thread)
	}
	main := slices.IndexFunc(threads, func(t snapshot.Thread) bool { return t.Main })
	if main < 0 {
		return slices.Insert(threads, 0, t.readThread(t.pid, gil{}))
	}
	return slices.Concat(threads[main:main+1], threads[:main], threads[main+1:])
}

// threadIDs maps the ids that the process knows its threads by to ours.
func (t *target) threadIDs(needed bool) map[int]int {
	if !needed {
		return nil
	}
	innerID := func(id int) (inner int, nested bool) {
		status, _ := t.fs.Word(hostfs.ProcDir(t.pid) + "/task/" + strconv.Itoa(id) + "/status")
		return lastNumber(status, "NSpid"), len(values(status, "NSpid")) > 1
	}
	earlier, nested := t.kept.innerIDs, t.kept.innerIDs != nil
	if !nested {
		_, nested = innerID(t.pid)
	}
	ours, inner := make(map[int]int), make(map[int]int)
	for _, id := range t.threads {
		if inner[id] = id; nested {
			if inner[id] = earlier[id]; inner[id] == 0 {
				inner[id], _ = innerID(id)
			}
		}
		ours[inner[id]] = id
	}
	if nested {
		t.kept.innerIDs = inner
	}
	maps.DeleteFunc(ours, func(inner, _ int) bool { return inner == 0 })
	return ours
}

// gapOf says what to do about an error.
func gapOf(err error) snapshot.Gap {
	gap := facts.GapOf(err)
	switch {
	case errors.Is(err, fs.ErrPermission):
		gap.Detail = "this user may not read its memory; use sudo, give the container SYS_PTRACE, or start the job with tpuprobe run"
	case facts.Absent(err):
		gap.Detail = "there is no such process"
	case errors.Is(err, unix.ENOSYS):
		gap = snapshot.Gap{Reason: snapshot.Denied, Detail: "this kernel or sandbox has no process_vm_readv; try py-spy"}
	}
	return gap
}
