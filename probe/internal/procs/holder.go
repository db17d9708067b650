package procs

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/network"
	"github.com/tpuprobe/tpuprobe/probe/internal/python"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// describeHolders leaves out the processes that have ended since the scan.
func describeHolders(ctx context.Context, in *source.Input, sc *scan, holdings map[int]holding) []snapshot.Holder {
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	holders := hostfs.SideBySide(slices.Sorted(maps.Keys(holdings)), func(pid int) snapshot.Holder {
		return describeHolder(ctx, in, sc, pid, holdings[pid])
	})
	return slices.DeleteFunc(holders, func(h snapshot.Holder) bool { return h.PID == 0 })
}

// describeHolder returns the zero Holder if the process has ended. Details
// that cannot be read are left out: the process is a holder all the same.
func describeHolder(ctx context.Context, in *source.Input, sc *scan, pid int, held holding) snapshot.Holder {
	dir := hostfs.ProcDir(pid)
	holder := snapshot.Holder{Nodes: held.nodes, Inferred: held.inferred}
	var err error
	holder.Process, err = hostfs.ReadWithDeadline(ctx, in.FS, dir, func(h hostfs.FS) (snapshot.Process, error) {
		p, err := describeProcess(in, h, pid)
		if facts.Absent(err) && h.Exists(dir) {
			err = nil
		}
		if p.State == "Z" && !p.Exiting && !sc.stillHolds(h, pid) {
			return p, unix.ESRCH // it ended after the scan, and waits to be reaped
		}
		return p, err
	})
	if facts.Absent(err) {
		return snapshot.Holder{}
	} else if err != nil {
		holder.Unread = facts.GapOf(err)
	}
	holder.PID = pid
	ports := in.MetricsPorts()
	holder.Endpoints, _ = hostfs.ReadWithDeadline(ctx, in.FS, dir+"/net", func(h hostfs.FS) ([]string, error) { return network.PodEndpoints(h, pid, ports) })
	if in.Request.Has(snapshot.SourceSoftware) {
		lib, _ := hostfs.ReadWithDeadline(ctx, in.FS, dir+"/maps", func(h hostfs.FS) (snapshot.Library, error) { return mappedLibrary(h, pid) })
		holder.Library, holder.LibraryVersion = lib.Path, lib.Version
	}
	return holder
}

func (sc *scan) stillHolds(h hostfs.FS, pid int) bool {
	// What cannot be read now was seen a moment ago, in a process that has since ended.
	open, _ := sc.openFilesOf(newFDScanner(h), pid)
	return len(open.nodes) > 0 || open.devices > 0
}

func describeProcess(in *source.Input, h hostfs.FS, pid int) (snapshot.Process, error) {
	p, id := snapshot.Process{PID: pid}, strconv.Itoa(pid)
	fs, err := hostfs.ConfinedProcfs(h, "/proc", id+"/stat", id+"/status", id+"/cgroup")
	if err != nil {
		return p, err
	}
	h.At.Store(new(hostfs.ProcDir(pid)))
	proc, err := fs.Proc(pid)
	if err != nil {
		return p, err
	}
	h.At.Store(new(hostfs.ProcDir(pid) + "/stat"))
	stat, err := proc.Stat()
	if err != nil {
		return p, err
	}
	p.Name, p.State = facts.Sanitize(stat.Comm), facts.Sanitize(stat.State)
	p.StartTicks, p.Ancestor = stat.Starttime, isAncestor(h, pid)
	_, p.Exiting = exitingThread(h, pid)
	h.At.Store(new(hostfs.ProcDir(pid) + "/status"))
	if status, err := proc.NewStatus(); err == nil {
		p.User, p.UID = in.Users.Name(h, status.UIDs[0]), new(uint32(status.UIDs[0]))
	}
	if boot, err := hostfs.BootTime(h); err == nil {
		const tick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go supports
		p.Started = boot.Add(time.Duration(stat.Starttime) * tick)
	}
	h.At.Store(new(hostfs.ProcDir(pid) + "/cgroup"))
	if groups, err := proc.Cgroups(); err == nil {
		for _, g := range groups {
			if p.Container == "" {
				p.Container, p.Pod = parseCgroup(g.Path)
				p.Runtime = runtimeOf(g.Path)
			}
			p.SlurmJob, p.Freezer = cmp.Or(p.SlurmJob, slurmJobOf(g.Path)), cmp.Or(p.Freezer, FreezerOf(h, g))
		}
	}
	p.WithCaller = withCaller(h, p)
	return p, nil
}

// withCaller reports whether the caller is in the container, pod or Slurm job of p.
func withCaller(h hostfs.FS, p snapshot.Process) (shared bool) {
	if p.Container+p.Pod+p.SlurmJob == "" {
		return false
	}
	same := func(ours, theirs string) bool { return ours != "" && ours == theirs }
	_ = h.Lines("/proc/self/cgroup", func(line string) bool { // there is none in the /proc of another pid namespace
		container, pod := parseCgroup(line)
		shared = same(container, p.Container) || same(pod, p.Pod) || same(slurmJobOf(line), p.SlurmJob)
		return !shared
	})
	return shared
}

// runtimeOf returns the program that manages a cgroup's container, where the path tells.
func runtimeOf(cgroup string) string {
	switch {
	case strings.Contains(cgroup, "/docker/") || strings.Contains(cgroup, "/docker-"):
		return "docker"
	case strings.Contains(cgroup, "/libpod-") && !strings.Contains(cgroup, "/user.slice/"): // only its user sees a rootless one
		return "podman"
	}
	return ""
}

// parseCgroup finds a container's id and a pod's UID in a cgroup's path, as the
// cgroupfs and systemd drivers write them:
//
//	/kubepods/burstable/podUID/ID
//	/kubepods.slice/kubepods-podU_I_D.slice/cri-containerd-ID.scope
func parseCgroup(cgroup string) (container, pod string) {
	for element := range strings.SplitSeq(cgroup, "/") {
		element = strings.TrimSuffix(strings.TrimSuffix(element, ".scope"), ".slice")
		if id := element[strings.LastIndexAny(element, "-:")+1:]; len(id) == 64 && strings.Trim(id, "0123456789abcdef") == "" {
			container = id[:12]
		}
		if i := strings.LastIndex(element, "pod"); i >= 0 {
			if uid := strings.ReplaceAll(element[i+3:], "_", "-"); len(uid) >= 32 && strings.Trim(uid, "-0123456789abcdef") == "" {
				pod = uid
			}
		}
	}
	return container, pod
}

// mappedLibrary finds the libtpu that a job runs with. It is reported, never loaded.
func mappedLibrary(h hostfs.FS, pid int) (snapshot.Library, error) {
	var file string
	var replaced bool
	err := h.Lines(hostfs.ProcDir(pid)+"/maps", func(line string) bool {
		if line, replaced = strings.CutSuffix(line, " (deleted)"); strings.HasSuffix(line, "/libtpu.so") {
			file = line[strings.IndexByte(line, '/'):]
		}
		return file == ""
	})
	lib := snapshot.Library{Path: facts.Sanitize(file)}
	// After an upgrade, the package on disk is not the one that the job has.
	if err != nil || replaced || file == "" {
		return lib, err
	}
	// The path is in the job's own mount namespace, which only the kernel's link leads to.
	if dir, err := h.Resolve(hostfs.ProcDir(pid)); err == nil && hostfs.IsProcfs(dir) {
		info, err := os.Stat(dir)
		if err != nil {
			return lib, err
		}
		h = h.Inside(dir+"/root", info.Sys().(*syscall.Stat_t).Uid)
	}
	lib.Package, lib.Version = python.OwnerOf(h, file)
	return lib, nil
}
