package snapshot

import (
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Stacks say where the processes of a job were at one moment.
type Stacks struct {
	Processes []ProcessStacks `json:"processes"` // a parent before its children
}

// ProcessStacks is one process of a job. It has each thread that runs Python,
// or else its main thread alone, with no frames.
type ProcessStacks struct {
	PID    int    `json:"pid"`
	Parent int    `json:"parent"`
	Name   string `json:"name,omitempty"`
	Python string `json:"python"` // its version, or "" if it is not known to be Python
	// Holder is set when it is known to have a chip.
	Holder  bool     `json:"holder,omitempty"`
	Threads []Thread `json:"threads"` // the main one first
	// Work is that of all its threads, native ones too, and of the children that it has waited for.
	Work
	// Unread says why it has no frames, though it may be Python, and what to do.
	Unread Gap `json:"unread,omitzero"`
}

// Work is what a thread or a process has done since it started.
type Work struct {
	CPUSeconds    float64 `json:"cpu_seconds,omitempty"`
	SystemSeconds float64 `json:"system_seconds,omitempty"` // the part of CPUSeconds in the kernel
	Faults        uint64  `json:"faults,omitempty"`         // of pages, minor and major
	// ReadBytes and WrittenBytes passed through read and write calls. The kernel does not count send and recv.
	ReadBytes    uint64 `json:"read_bytes,omitempty"`
	WrittenBytes uint64 `json:"written_bytes,omitempty"`
	DiskBytes    uint64 `json:"disk_bytes,omitempty"` // to and from storage, also through mappings
}

// A Thread is what Python and the kernel know of one thread.
type Thread struct {
	ID    int         `json:"id"` // the kernel's, or 0 if that is not known
	Name  string      `json:"name"`
	Main  bool        `json:"main,omitempty"`
	State ThreadState `json:"state"`
	// Call is the system call that it is in, such as "read", and Path the file that the call is about.
	// A futex is "sem_wait" if it is one of Python's locks, and "take_gil" if it is the interpreter's.
	Call string `json:"call,omitempty"`
	Path string `json:"path,omitempty"`
	// Accepts is set when that call waits for a connection to a TCP port, among other things or not.
	Accepts bool `json:"accepts,omitempty"`
	// Timed is set when it waits for a lock or for an event loop's files, and gives up after a set time.
	Timed bool `json:"timed,omitempty"`
	// GIL is set when it holds the interpreter's lock, so that no other thread can run Python.
	GIL bool `json:"gil,omitempty"`
	Work
	Frames []Frame `json:"frames"` // innermost first
	// Omitted is the number of frames that are left out of the middle of a very deep stack.
	Omitted int `json:"omitted,omitempty"`
	// Partial is set when it runs, and the calls inside the first frame changed too fast to be read.
	Partial bool `json:"partial,omitempty"`
	// Unread says why it has no frames.
	Unread Gap `json:"unread,omitzero"`
}

// A ThreadState is what the kernel says of a thread. It is empty if that is not known.
type ThreadState string

// The states of a thread.
const (
	ThreadRunning   ThreadState = "running"
	ThreadWaiting   ThreadState = "waiting"
	ThreadDiskSleep ThreadState = "disk-sleep" // a wait that no signal ends
	ThreadStopped   ThreadState = "stopped"    // by a signal or a debugger
	ThreadEnded     ThreadState = "ended"
)

// A Frame is one call of a Python function.
type Frame struct {
	File     string `json:"file"`
	Line     int    `json:"line"`     // 0 if the instruction belongs to no line
	Function string `json:"function"` // with its class, from Python 3.11
}

// String returns the frame as "train.py:65 main".
func (f Frame) String() string {
	return path.Base(f.File) + ":" + strconv.Itoa(f.Line) + " " + f.Function
}

// Package returns the installed package that the frame is in, "python" for the
// standard library, or "" for the user's own code.
func (f Frame) Package() string {
	for _, folder := range []string{"site-packages/", "dist-packages/"} {
		if at := strings.LastIndex(f.File, folder); at >= 0 {
			name, _, _ := strings.Cut(f.File[at+len(folder):], "/")
			return strings.TrimSuffix(name, ".py")
		}
	}
	inLib := strings.Contains(f.File, "/lib/python3") || strings.Contains(f.File, "/lib64/python3")
	if inLib || strings.HasPrefix(f.File, "<frozen ") {
		return "python"
	}
	// py-spy prints a path from its package on, and JAX may run from a checkout.
	switch first, _, _ := strings.Cut(strings.TrimSuffix(f.File, ".py"), "/"); {
	case strings.Contains(f.File, "jax/_src/"):
		return "jax"
	case first != "" && strings.Contains(waitingModules, " "+first+" "):
		return "python"
	case first != "" && strings.Contains(f.File, "/") && strings.Contains(commonPackages, " "+first+" "):
		return first
	}
	return ""
}

// The modules of the standard library, and the packages, that the stacks of a training job mostly end in.
const (
	waitingModules = " asyncio concurrent contextlib functools gzip http importlib logging multiprocessing pathlib " +
		"queue runpy selectors shutil socket socketserver ssl subprocess threading urllib "
	commonPackages = " absl datasets etils flax fsspec gcsfs grain grpc jax jaxlib numpy optax orbax ray requests " +
		"tensorflow tensorstore torch torch_xla tqdm urllib3 wandb "
)

// Own reports whether the frame is in the user's own code.
func (f Frame) Own() bool { return f.Package() == "" }

// MainThread returns the thread that the process began with, or else its first.
func (p ProcessStacks) MainThread() Thread {
	if len(p.Threads) == 0 {
		return Thread{}
	}
	return p.Threads[max(0, slices.IndexFunc(p.Threads, func(t Thread) bool { return t.Main }))]
}

// A Watch is what a job did in the time before a snapshot with its stacks.
type Watch struct {
	Seconds float64 `json:"seconds"`
	// IdleSeconds is for how long it had shown no sign of work at the end.
	IdleSeconds float64 `json:"idle_seconds"`
	// Moved is set when its main thread was seen at another line than at the end.
	Moved bool `json:"moved,omitempty"`
	// Chips is how the chips stood at the start.
	Chips Sample `json:"chips"`
}

// A StallFile is one that libtpu leaves when an operation on the chips has not ended for five minutes.
// Its format is not published.
type StallFile struct {
	Path     string    `json:"path"`
	Modified time.Time `json:"modified"`
}
