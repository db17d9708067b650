package procs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// ReadProcesses scans all processes for those that hold a chip.
func ReadProcesses(ctx context.Context, in *source.Input) snapshot.Fact[snapshot.Processes] {
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	procs, err := scanProcesses(ctx, in)
	return facts.Of(snapshot.SourceProcesses, procs, err)
}

// Outdated reports whether the scan in an earlier snapshot no longer tells who has the chips.
func Outdated(ctx context.Context, in *source.Input, earlier *snapshot.Snapshot) bool {
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	last, _ := earlier.Processes.Get()
	return last.Changed || firstEnded(ctx, in, last.Holders) != 0
}

// firstEnded returns the pid of a holder that has ended or is ending, or 0.
func firstEnded(ctx context.Context, in *source.Input, holders []snapshot.Holder) int {
	if len(holders) == 0 {
		return 0
	}
	pid, _ := hostfs.ReadWithDeadline(ctx, in.FS, "holders", func(h hostfs.FS) (int, error) { // a stuck read shows no end
		for _, holder := range holders {
			stat, _ := readThreadStat(h, hostfs.ProcDir(holder.PID))
			if _, exiting := exitingThread(h, holder.PID); exiting || stat.ended() && stat.threads <= 1 || !h.Exists(hostfs.ProcDir(holder.PID)) {
				return holder.PID, nil
			}
		}
		return 0, nil
	})
	return pid
}

// A scan is shared by workers that can outlive the deadline.
type scan struct {
	pids    []int
	names   nodeNames
	sockets map[string]uint64 // "socket:[INODE]" of each listener
	hunches atomic.Int64      // that are left

	mu   sync.Mutex
	seen scanned
}

// scanned is what the descriptors of all processes showed.
type scanned struct {
	snapshot.Processes
	open  map[int]openFiles // of those with a chip's node or anything of VFIO
	empty []int             // processes with no descriptors
}

// A holding is what one process has of the chips.
type holding struct {
	nodes    []string
	inferred bool
}

func scanProcesses(ctx context.Context, in *source.Input) (snapshot.Processes, error) {
	functions, err := in.Functions()
	if err != nil {
		return snapshot.Processes{}, err
	}
	sc, err := hostfs.ReadWithDeadline(ctx, in.FS, "/proc", func(h hostfs.FS) (*scan, error) { return newScan(h, functions) })
	if err != nil {
		return snapshot.Processes{}, err
	}
	listeners, _ := in.Snapshot.Listeners.Get()
	for _, l := range listeners {
		sc.sockets[fmt.Sprintf("socket:[%d]", l.Inode)] = l.Inode
	}
	scanErr := sc.eachProcess(ctx, in.FS, "scan", sc.descriptorReader)
	sc.mu.Lock()
	seen := sc.seen
	seen.open = maps.Clone(seen.open)
	seen.Sockets = slices.Compact(slices.Sorted(slices.Values(seen.Sockets)))
	sc.mu.Unlock()

	holdings := make(map[int]holding)
	for pid, open := range seen.open {
		if len(open.nodes) > 0 {
			holdings[pid] = holding{nodes: open.nodes}
		}
	}
	procs := seen.Processes
	procs.Holders = describeHolders(ctx, in, sc, holdings)

	// This comes after the scan, so that a job that is killed meanwhile shows in one of the two.
	var unheld unheldChips
	unheld, procs.Enabled = readUnheld(ctx, in.FS, functions, heldNodes(procs.Holders))
	nodeless, err := findNodeless(ctx, in, sc, seen, functions, unheld)
	procs.Holders = slices.DeleteFunc(procs.Holders, func(h snapshot.Holder) bool { return nodeless[h.PID].nodes != nil })
	procs.Holders = append(procs.Holders, describeHolders(ctx, in, sc, nodeless)...)
	slices.SortFunc(procs.Holders, func(a, b snapshot.Holder) int { return a.PID - b.PID })
	if err := cmp.Or(scanErr, err); err != nil {
		procs.Unfinished = facts.GapOf(err)
	}
	return procs, nil
}

func newScan(h hostfs.FS, functions []snapshot.Function) (*scan, error) {
	names, err := h.List("/proc")
	if err != nil {
		return nil, err
	}
	sc := &scan{sockets: map[string]uint64{}, seen: scanned{open: map[int]openFiles{}}}
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			sc.pids = append(sc.pids, pid)
		}
	}
	if len(sc.pids) == 0 {
		return nil, errors.New("/proc lists no process: it is not mounted")
	}
	proc, err := h.Resolve("/proc")
	if hostfs.IsProcfs(proc) {
		sc.hunches.Store(hunchesPerScan)
	}
	sc.seen.Partial, sc.names = seesPartOfProcesses(h), readNodeNames(h, functions)
	return sc, err
}

// seesPartOfProcesses goes by the kernel's own pid 2, which is out of sight in a pid namespace, and under hidepid.
func seesPartOfProcesses(h hostfs.FS) bool {
	name, _ := h.Word("/proc/2/comm")
	return name != "kthreadd"
}

// eachProcess shares the processes out among workers, each with a reader of
// its own, for half of the time that is left. It returns the first error.
func (sc *scan) eachProcess(ctx context.Context, h hostfs.FS, task string, newReader func(hostfs.FS) func(pid int) error) error {
	// At least two, so that one stuck process hides no other; at most eight, to leave the cores to the job.
	workers := make([]string, min(max(runtime.GOMAXPROCS(0), 2), 8))
	for i := range workers {
		workers[i] = task + " " + strconv.Itoa(i)
	}
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	// Workers stop a little sooner, so that a scan that is only long is not taken for a stuck one.
	deadline, _ := ctx.Deadline()
	workCtx, cancel := context.WithTimeout(ctx, time.Until(deadline)/10*9)
	defer cancel()
	var next atomic.Int64
	return cmp.Or(hostfs.SideBySide(workers, func(name string) error {
		_, err := hostfs.ReadWithDeadline(ctx, h, name, func(h hostfs.FS) (struct{}, error) { return struct{}{}, sc.work(workCtx, &next, newReader(h)) })
		return err
	})...)
}

// work reads processes until none is left, and returns the first odd error.
func (sc *scan) work(ctx context.Context, next *atomic.Int64, read func(pid int) error) (failure error) {
	yielded := time.Now()
	for i := next.Add(1) - 1; int(i) < len(sc.pids); i = next.Add(1) - 1 {
		if ctx.Err() != nil {
			return fmt.Errorf("the scan reached %d of %d processes: %w", i, len(sc.pids), ctx.Err())
		}
		// Go preempts a goroutine after 10 ms, and then wakes its monitor fifty times in a row.
		if time.Since(yielded) > 4*time.Millisecond {
			runtime.Gosched()
			yielded = time.Now()
		}
		failure = cmp.Or(failure, read(sc.pids[i]))
	}
	return failure
}

// descriptorReader returns a function that adds one process's descriptors to the scan.
func (sc *scan) descriptorReader(h hostfs.FS) func(pid int) error {
	scanner := newFDScanner(h)
	return func(pid int) error {
		open, err := sc.openFilesOf(scanner, pid)
		sc.mu.Lock()
		defer sc.mu.Unlock()
		seen := &sc.seen
		if len(open.nodes) > 0 || open.usesVFIO() {
			seen.open[pid] = open
		}
		seen.Sockets = append(seen.Sockets, open.sockets...)
		switch {
		case err == nil:
			if seen.Scanned++; open.count == 0 {
				seen.empty = append(seen.empty, pid)
			}
		case errors.Is(err, fs.ErrPermission):
			seen.Denied++
		case !facts.Absent(err): // a process that has ended holds nothing
			return hostfs.PathError(hostfs.ProcDir(pid)+"/fd", err)
		}
		return nil
	}
}
