package snapshot

import "time"

// Well-known places of libtpu.
const (
	LockPath    = "/tmp/libtpu_lockfile"
	MetricsPort = 8431
	AgentPort   = 8353
)

// Caller describes the process that probed, which stands for the job it is
// about to launch.
type Caller struct {
	UID     int    `json:"uid"`
	User    string `json:"user"`
	Memlock uint64 `json:"memlock"`  // the soft limit in bytes; unlimited is the largest uint64
	IPCLock bool   `json:"ipc_lock"` // CAP_IPC_LOCK is effective
	// UserNamespace is set outside the initial user namespace, where no capability lifts a limit.
	UserNamespace bool `json:"user_namespace,omitempty"`
}

// A Process is another process on the host. It carries no arguments, which
// can hold secrets.
type Process struct {
	PID       int       `json:"pid"`
	Name      string    `json:"name,omitempty"`
	User      string    `json:"user,omitempty"`
	State     string    `json:"state,omitempty"` // as in ps: R, S, D, T, Z
	Started   time.Time `json:"started,omitzero"`
	Container string    `json:"container,omitempty"` // the first 12 digits of its id
	Pod       string    `json:"pod,omitempty"`       // the pod's UID
	SlurmJob  string    `json:"slurm_job,omitempty"`
	UID       *uint32   `json:"uid,omitempty"` // the real one
	// StartTicks is the start time in /proc/PID/stat, which tells the process
	// from a later one with its pid.
	StartTicks uint64 `json:"start_ticks,omitempty"`
	// Ancestor is set for the caller and the processes above it, which no fix may end.
	Ancestor bool `json:"ancestor,omitempty"`
	// Runtime is "docker" or "podman", where one of them is known to manage the container.
	Runtime string `json:"runtime,omitempty"`
	// WithCaller is set when the caller is in the same container, pod or Slurm job, which no fix may end either.
	WithCaller bool `json:"with_caller,omitempty"`
	// Exiting is set when all its threads have ended, and the kernel is still closing its files.
	Exiting bool `json:"exiting,omitempty"`
	// Freezer is the file that thaws a frozen process: a cgroup's cgroup.freeze, or its freezer.state under v1.
	Freezer string `json:"freezer,omitempty"`
}

// A Holder is a process that keeps a job from opening a chip: it has the node
// or the device open or mapped, or it has ended and is still letting go.
type Holder struct {
	Process
	Nodes []string `json:"nodes"` // as in [Function], whatever name it opened
	// Inferred is set when the kernel does not say which devices the process
	// has. Nodes are then those in use that no other process accounts for.
	Inferred       bool   `json:"inferred,omitempty"`
	Library        string `json:"library,omitempty"` // the libtpu.so that it has mapped
	LibraryVersion string `json:"library_version,omitempty"`
	// Endpoints are its metrics addresses, if it is in another network namespace.
	Endpoints []string `json:"endpoints,omitempty"`
	// Unread says why no more of the process is known than its pid.
	Unread Gap `json:"unread,omitzero"`
}

// Processes is the result of a scan of every process's descriptors.
type Processes struct {
	Holders []Holder `json:"holders,omitempty"` // by pid
	Scanned int      `json:"scanned"`
	Denied  int      `json:"denied,omitempty"` // processes whose descriptors are closed to this user
	// Partial is set when not even the list of processes is whole: in a
	// container with its own pids, or under hidepid.
	Partial bool `json:"partial,omitempty"`
	// Unfinished says why the scan did not reach every process.
	Unfinished Gap `json:"unfinished,omitzero"`
	// Sockets are the inodes of those Listeners that a visible process has open.
	Sockets []uint64 `json:"sockets,omitempty"`
	// Enabled are the nodes of the VFIO devices that the kernel has enabled, as it does while one is open.
	Enabled []string `json:"enabled,omitempty"`
	// Changed is set when a job came or went between two reads of one probe.
	Changed bool `json:"changed,omitempty"`
}

// Hidden reports whether a holder could have escaped the scan.
func (p Processes) Hidden() bool { return p.Denied > 0 || p.Partial }

// A Listener is a TCP socket that listens on a metrics port or on [AgentPort].
type Listener struct {
	Port  int    `json:"port"`
	User  string `json:"user"`
	Inode uint64 `json:"inode"`
}

// Lock is the state of libtpu's lock file.
type Lock struct {
	File
	Locked bool `json:"locked"`
	// By has no pid above zero for a lock from outside the caller's pid
	// namespace, or on an open file description.
	By Process `json:"by,omitzero"`
	// Visible is set when the descriptors of the locking process can be read,
	// so that the scan tells whether it holds a chip.
	Visible bool `json:"visible,omitempty"`
	// Shared is set for a read lock, which libtpu never takes.
	Shared bool `json:"shared,omitempty"`
	// Linked is set when the file has another name, under which any program may lock it.
	Linked bool `json:"linked,omitempty"`
	// Tested is set when the file itself was asked for locks, which shows those of every namespace.
	Tested bool `json:"tested,omitempty"`
}

// ByLibtpu reports whether the file is locked as libtpu locks it. Any other
// lock keeps a job from starting, but says nothing of who has the chips.
func (l Lock) ByLibtpu() bool { return l.Locked && !l.Shared && !l.Linked }

// A Disk is a file system that libtpu writes to.
type Disk struct {
	Paths      []string `json:"paths"`
	Bytes      uint64   `json:"bytes"`
	FreeBytes  uint64   `json:"free_bytes"`
	Inodes     uint64   `json:"inodes"` // zero where the file system does not count them
	FreeInodes uint64   `json:"free_inodes"`
}

// A LogLine is one line of a log.
type LogLine struct {
	Time time.Time `json:"time,omitzero"`
	Text string    `json:"text"`
}

// RuntimeLog is what matters in the tail of libtpu's newest log.
type RuntimeLog struct {
	Path     string    `json:"path"`
	Modified time.Time `json:"modified"`
	Lines    []string  `json:"lines,omitempty"` // as in a LogTail
	// Earlier are the logs before it that have such lines, newest first. A restart begins a new log.
	Earlier []LogTail `json:"earlier,omitempty"`
}

// Tails returns the newest log and the earlier ones.
func (l RuntimeLog) Tails() []LogTail {
	return append([]LogTail{{l.Path, l.Modified, l.Lines}}, l.Earlier...)
}

// A LogTail is the warnings and errors near the end of one of libtpu's logs, with the log's last line.
type LogTail struct {
	Path     string    `json:"path"`
	Modified time.Time `json:"modified"`
	Lines    []string  `json:"lines"`
}
