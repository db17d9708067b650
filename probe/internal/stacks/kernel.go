package stacks

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const ticksPerSecond = 100 // USER_HZ

// A stat is what is used of the stat file of a process or a thread.
type stat struct {
	name    string
	state   snapshot.ThreadState
	parent  int
	started uint64 // in ticks since boot
	// own leaves out the children that it has waited for. Neither has the counts of bytes.
	own, withChildren snapshot.Work
	// image changes when the pid is used again, and with an exec.
	image string
}

func readStat(h hostfs.FS, dir string) (stat, error) {
	line, err := h.Word(dir + "/stat")
	if err != nil {
		return stat{}, err
	}
	// The name can hold any character.
	open, end := strings.IndexByte(line, '('), strings.LastIndexByte(line, ')')
	fields := strings.Fields(line[end+1:])
	if open < 0 || end < open || len(fields) < 26 {
		return stat{}, fmt.Errorf("%s/stat is cut short", dir)
	}
	number := func(i int) uint64 {
		n, _ := strconv.ParseUint(fields[i], 10, 63) // a zero claims nothing
		return n
	}
	work := func(user, system, faults uint64) snapshot.Work {
		return snapshot.Work{
			CPUSeconds: float64(user+system) / ticksPerSecond, SystemSeconds: float64(system) / ticksPerSecond, Faults: faults,
		}
	}
	user, system, faults := number(11), number(12), number(7)+number(9)
	return stat{
		name: line[open+1 : end], state: stateOf(fields[0]), parent: int(number(1)), started: number(19),
		own: work(user, system, faults), withChildren: work(user+number(13), system+number(14), faults+number(8)+number(10)),
		image: strings.Join([]string{fields[19], fields[23], fields[24], fields[25]}, " "), // start time, code and stack
	}, nil
}

func stateOf(letter string) snapshot.ThreadState {
	switch letter {
	case "R":
		return snapshot.ThreadRunning
	case "D":
		return snapshot.ThreadDiskSleep
	case "T", "t":
		return snapshot.ThreadStopped
	case "Z", "X":
		return snapshot.ThreadEnded
	}
	return snapshot.ThreadWaiting
}

// values returns the words after "key:" in a file such as status.
func values(text, key string) []string {
	_, rest, _ := strings.Cut("\n"+text, "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// lastNumber returns the last value of a key, or 0.
func lastNumber(text, key string) (n int) {
	if words := values(text, key); len(words) > 0 {
		n, _ = strconv.Atoi(words[len(words)-1])
	}
	return n
}

// withBytes adds the counts of a process's or a thread's io file.
func withBytes(h hostfs.FS, dir string, w snapshot.Work) snapshot.Work {
	counts, _ := h.Word(dir + "/io") // closed to other users, and absent from some kernels
	w.ReadBytes, w.WrittenBytes = uint64(lastNumber(counts, "rchar")), uint64(lastNumber(counts, "wchar"))
	w.DiskBytes = uint64(lastNumber(counts, "read_bytes") + lastNumber(counts, "write_bytes"))
	return w
}

// readThread returns what the kernel knows of a thread.
func (t *target) readThread(id int, lock gil) snapshot.Thread {
	h, pid := t.fs, t.pid
	thread := snapshot.Thread{ID: id, Main: id == pid, Frames: []snapshot.Frame{}}
	dir := hostfs.ProcDir(pid) + "/task/" + strconv.Itoa(id)
	st, err := readStat(h, dir)
	if err != nil {
		return thread
	}
	thread.State, thread.Work = st.state, withBytes(h, dir, st.own)
	if thread.State == snapshot.ThreadRunning {
		return thread
	}
	line, _ := h.Word(dir + "/syscall") // "0 0x3 0x7f10 0x400 ...", which Yama guards as it does memory
	fields := strings.Fields(line)
	if len(fields) < 5 {
		return thread
	}
	number, err := strconv.ParseUint(fields[0], 10, 16)
	if err != nil { // -1 is outside any call
		return thread
	}
	var about subject
	thread.Call, about = systemCall(int(number))
	first, _ := strconv.ParseUint(fields[1], 0, 64) // a zero finds nothing
	second, _ := strconv.ParseUint(fields[2], 0, 64)
	timeout, _ := strconv.ParseUint(fields[4], 0, 64) // futex's is a pointer, and epoll_wait's milliseconds or -1
	fd := strconv.Itoa(int(int32(first)))
	switch {
	case about == descriptor:
		thread.Path, _ = h.Readlink(hostfs.ProcDir(pid) + "/fd/" + fd) // touches no file system
		thread.Accepts = thread.Call == "accept" && t.listens(strings.Trim(thread.Path, "socket:[]"))
	case about == pathAt && t.reachable:
		thread.Path = readPath(remote(pid), second)
	case thread.Call == "futex" && lock.waitsOn(first):
		thread.Call = "take_gil"
	case thread.Call == "futex" && t.reachable && isSemaphore(remote(pid), first, second):
		thread.Call, thread.Timed = "sem_wait", timeout != 0
	case thread.Call == "epoll_wait":
		thread.Timed = int32(timeout) > 0
		thread.Accepts = t.listens(polledInodes(h, hostfs.ProcDir(pid)+"/fdinfo/"+fd)...)
	}
	thread.Path = facts.Sanitize(thread.Path)
	return thread
}

// isSemaphore tells the wait for a lock of Python's, which is a POSIX semaphore,
// from those of native code. glibc keeps a semaphore's value, the number of its
// waiters and a flag for sharing side by side, and waits on the first while it is 0.
func isSemaphore(mem io.ReaderAt, address, operation uint64) bool {
	const (
		command    = 0x7f
		waitBitset = 9
		private    = 0x80
	)
	var data [12]byte
	if operation&command != waitBitset || address%8 != 0 {
		return false
	}
	_, err := mem.ReadAt(data[:], int64(address))
	value, waiters, shared := binary.LittleEndian.Uint32(data[:]), binary.LittleEndian.Uint32(data[4:]), binary.LittleEndian.Uint32(data[8:])
	return err == nil && value == 0 && waiters > 0 && waiters <= maxThreads && uint64(shared) == operation&private^private
}

func readPath(mem io.ReaderAt, address uint64) string {
	var text []byte
	for range 2 { // the next page may not be mapped, and is read only if the path goes on there
		part := make([]byte, pageSize-address%pageSize)
		if _, err := mem.ReadAt(part, int64(address)); err != nil {
			break
		}
		text, address = append(text, part...), address+uint64(len(part))
		if path, _, ends := strings.Cut(string(text), "\x00"); ends {
			return path
		}
	}
	return ""
}

// polledInodes returns those of the files in an epoll set.
func polledInodes(h hostfs.FS, fdinfo string) (inodes []string) {
	const most = 1 << 10
	_ = h.Lines(fdinfo, func(line string) bool { // "tfd: 5 events: 19 data: 5  pos:0 ino:1a2b sdev:9"; none, if it is closed
		_, rest, _ := strings.Cut(line, " ino:")
		hex, _, _ := strings.Cut(rest, " ")
		if inode, err := strconv.ParseUint(hex, 16, 64); err == nil {
			inodes = append(inodes, strconv.FormatUint(inode, 10))
		}
		return len(inodes) < most
	})
	return inodes
}

// listens reports whether one of the inodes is a TCP socket that listens. The
// kernel's table is slow to read, so it is asked only about new ones.
func (t *target) listens(inodes ...string) bool {
	isNew := func(inode string) bool { _, known := t.kept.listening[inode]; return !known }
	if slices.ContainsFunc(inodes, isNew) {
		listening := make(map[string]bool)
		const mostKept = 1 << 12
		if len(t.kept.listening) < mostKept {
			maps.Copy(listening, t.kept.listening)
		}
		for _, inode := range inodes {
			listening[inode] = false
		}
		for _, table := range []string{"/net/tcp", "/net/tcp6"} {
			_ = t.fs.Lines(hostfs.ProcDir(t.pid)+table, func(line string) bool { // a kernel may lack either
				fields := strings.Fields(line)
				isListener := len(fields) > 9 && fields[3] == "0A"
				if isListener {
					listening[fields[9]] = true
				}
				return isListener || slices.Contains(fields, "st") // they come first, after the heading
			})
		}
		t.kept.listening = listening
	}
	return slices.ContainsFunc(inodes, func(inode string) bool { return t.kept.listening[inode] })
}
