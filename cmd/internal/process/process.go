// Package process finds and signals this host's processes, without ever taking
// a new process for an old one that had its pid.
package process

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
)

// An ID names one process for as long as the host runs.
type ID struct {
	PID        int
	StartTicks uint64
}

// ErrAncestor is the refusal to signal this process, or one above it.
var ErrAncestor = errors.New("this command runs under it")

func stat(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

// Find returns the ID of the process that has a pid now.
func Find(pid int) (ID, error) {
	s, err := stat(pid)
	return ID{pid, s.Starttime}, err
}

func (id ID) exists() bool {
	now, err := Find(id.PID)
	return err == nil && now == id
}

// IsStopped reports whether a signal has stopped a process.
func IsStopped(pid int) bool {
	s, err := stat(pid)
	return err == nil && s.State == "T"
}

// Signal sends a signal. It returns [os.ErrProcessDone] if the process has ended,
// whoever has its pid now.
func (id ID) Signal(sig syscall.Signal) error {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc is not of this pid namespace, so its pids mean other processes here")
	}
	if IsAncestor(id.PID) {
		return ErrAncestor
	}
	// This opens a pidfd, which stays with its process. So the test below still holds at the signal.
	p, err := os.FindProcess(id.PID)
	if err != nil {
		return err
	}
	defer p.Release() //nolint:errcheck // it only closes the pidfd
	if !id.exists() {
		return os.ErrProcessDone
	}
	return p.Signal(sig)
}

// IsAncestor reports whether a pid is this process's, or that of one above it.
func IsAncestor(pid int) bool {
	var line []int // pids that are used again could make a loop
	for at := os.Getpid(); at > 0 && !slices.Contains(line, at); {
		line = append(line, at)
		s, _ := stat(at) // a hidden parent ends the line
		at = s.PPID
	}
	return slices.Contains(line, pid)
}

// Children returns the children of all threads of a process, or none if it has ended.
func (id ID) Children() []ID {
	var children []ID
	tasks := fmt.Sprintf("/proc/%d/task/", id.PID)
	threads, _ := os.ReadDir(tasks) // here and below, what has ended has no children
	for _, thread := range threads {
		list, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(list)) {
			pid, _ := strconv.Atoi(field)
			if s, err := stat(pid); err == nil && s.PPID == id.PID {
				children = append(children, ID{pid, s.Starttime})
			}
		}
	}
	if !id.exists() {
		return nil
	}
	return children
}

// Trees returns those of the roots that still exist, and all below them. It calls
// visit for each process before it lists that one's children.
func Trees(roots []ID, visit func(ID)) []ID {
	var all []ID
	seen := make(map[ID]bool)
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !seen[id] && id.exists() {
			seen[id], all = true, append(all, id)
			visit(id)
			queue = append(queue, id.Children()...)
		}
	}
	return all
}

// A Stream names a pipe or a terminal, in a form that can be handed to another process.
type Stream string

// StreamOf returns the stream that a process has at a descriptor. It is empty for any other kind of file.
func StreamOf(pid, fd int) Stream {
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, fd)
	name, _ := os.Readlink(path)
	var st syscall.Stat_t
	// The name comes first, as another file may lie on a mount that hangs. Containers number their terminals alike.
	if !strings.HasPrefix(name, "pipe:") && !strings.HasPrefix(name, "/dev/pts/") || syscall.Stat(path, &st) != nil {
		return ""
	}
	return Stream(fmt.Sprint(name, "@", st.Dev))
}

// WritingTo returns the processes whose stdout or stderr is one of the streams.
func WritingTo(streams []Stream) (writers []ID) {
	all, _ := procfs.AllProcs() // without /proc, no process is found
	for _, p := range all {
		writes := func(fd int) bool {
			its := StreamOf(p.PID, fd)
			return its != "" && slices.Contains(streams, its)
		}
		if id, err := Find(p.PID); err == nil && (writes(1) || writes(2)) {
			writers = append(writers, id)
		}
	}
	return writers
}
