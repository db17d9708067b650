// Package logs turns the lines of logs into records: the whole things that a process said,
// such as a traceback, a run of steps or an exit status. It judges none of them, and its
// memory does not grow with a log's size or with the length of a line.
//
// Package input opens the files. A line then meets the files here in this order:
//
//   - phrases.go finds the few lines that matter, and scan.go cuts them out;
//   - prefix.go and stamp.go take off what launchers and loggers put before the text;
//   - process.go offers it to run.go, dump.go, traceback.go, steps.go and message.go, until one takes it;
//   - keep.go stores the record, within a budget of memory;
//   - reader.go, once all logs are read, gives each its year and, with worker.go, its worker.
package logs

import (
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A SourceKind says who wrote a log.
type SourceKind uint8

// The kinds of source.
const (
	Output   SourceKind = iota // a job or its launcher
	Libtpu                     // libtpu, which starts new files in each process
	Kernel                     // the kernel, about all of the host's processes
	Notebook                   // a notebook's cells, one after the other
)

// A Source is what is known of a log apart from its lines.
type Source struct {
	Name     string     `json:"name"`
	Kind     SourceKind `json:"kind,omitempty"`
	Host     string     `json:"host,omitempty"`  // the pod or machine, if the container names it
	Local    bool       `json:"local,omitempty"` // it is this host's
	Live     bool       `json:"live,omitempty"`  // its lines are read as they are written
	Modified time.Time  `json:"modified,omitzero"`
}

// A Log is what one input held. It is plain data, which can be sent to another host.
type Log struct {
	Source
	Lines   int      `json:"lines"`
	Streams []Stream `json:"streams,omitempty"`
	// Peers are the slice's hosts in the order of their ids, if a line lists them.
	Peers []string `json:"peers,omitempty"`
	// Packages are the versions of Python packages, by the name that they are imported under.
	Packages map[string]string `json:"packages,omitempty"`
	// Unread says why it was not read to its end. What came before still counts.
	Unread string `json:"unread,omitempty"`
}

// NoWorker stands for a worker id that nothing tells.
const NoWorker = -1

// A Stream is the lines of one host in one log, or those that name no host.
type Stream struct {
	Host     string    `json:"host,omitempty"` // a host's or pod's name or an address
	Worker   int       `json:"worker"`
	Labelled bool      `json:"labelled,omitempty"` // each line named its host, so the log may hold others
	Records  []*Record `json:"records,omitempty"`
	First    time.Time `json:"first,omitzero"`
	End      Place     `json:"end"`              // its last line, and the last time on any
	Routine  Place     `json:"routine,omitzero"` // its last line that was logged as information
}

// A Place is a point in a log.
type Place struct {
	At   int       `json:"at,omitempty"` // counts lines, also across rotated files and within an export's entries
	Time time.Time `json:"time,omitzero"`
}

// A Kind is the form of a record.
type Kind uint8

// The kinds of record.
const (
	Message   Kind = iota // a line with a known phrase
	LastWords             // an unknown line that came just before an end
	Steps                 // a run of lines that show work
	Exception             // a Python exception or a status such as INTERNAL, with its traceback if it has one
	Fatal                 // a line after which a process aborts
	Crash                 // a process's own word on the signal that it got, with its stack
	Ended                 // a shell's or a launcher's word that a process is gone
	Asked                 // tpuprobe run's word that the job is told to end
	Idle                  // tpuprobe run's word that the job shows no sign of work
	Dump                  // the stacks of a job that still runs
)

// A Level is the severity that a logger gave a line.
type Level uint8

// The levels.
const (
	NoLevel Level = iota
	Info          // and below
	Warning
	Error
	FatalLevel
)

// A Link joins an exception to the one before it.
type Link uint8

// The links.
const (
	NoLink  Link = iota
	Wraps        // it was raised on purpose, because of the one before
	Follows      // it happened while the one before was handled
)

// A Record is one thing that a process said. Its text is safe to print, and has no secrets.
type Record struct {
	Kind  Kind   `json:"kind,omitempty"`
	Code  string `json:"code,omitempty"` // the vocabulary's name for its text
	Level Level  `json:"level,omitempty"`
	// Worker is the one that the line itself names, or else its rank.
	Worker int `json:"worker"`
	// Process is set if a launcher passed the line on from one of its processes, and so perhaps late.
	Process string `json:"process,omitempty"`

	File string   `json:"file,omitempty"`
	Line int      `json:"line,omitempty"`
	Text string   `json:"text,omitempty"` // without prefixes
	More []string `json:"more,omitempty"` // the message's further lines
	// Parts are those of its further lines that have a code of their own.
	Parts []Part `json:"parts,omitempty"`

	// Place has its own time if Exact, and else that of the last line before it that has one.
	Place
	Exact bool      `json:"exact,omitempty"`
	Until time.Time `json:"until,omitzero"` // a time by which it had been written
	Last  Place     `json:"last,omitzero"`  // its last line, or its last repeat
	// Before is the last line before it, or a fatal line's own prefix, which names the source
	// file. Routine is the last line that was logged as information.
	Before  Before `json:"before,omitzero"`
	Routine Place  `json:"routine,omitzero"`

	// Frames are innermost first, and lack the middle of a deep stack. A native one has only a function.
	Frames []snapshot.Frame `json:"frames,omitempty"`
	Whole  bool             `json:"whole,omitempty"` // the traceback has its header, and so its outermost frame
	Link   Link             `json:"link,omitempty"`

	Run    *Run             `json:"run,omitempty"`  // of Steps
	Exit   *Exit            `json:"exit,omitempty"` // of Ended, Asked and Idle
	Stacks *snapshot.Stacks `json:"stacks,omitempty"`
}

// A Part is a further line of a message.
type Part struct {
	Code string `json:"code"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// Before is the line before a record, which often says what the record is.
type Before struct {
	Text  string    `json:"text,omitempty"`
	Code  string    `json:"code,omitempty"`
	Level Level     `json:"level,omitempty"`
	Time  time.Time `json:"time,omitzero"` // the last that any line had
}

// A Run is the steps between two other records. Of a long one, the middle is not read.
type Run struct {
	Count int `json:"count"` // at least
	// First, Prior and Last are those with a number, and Prior is the last with a lower one than Last.
	First Step `json:"first,omitzero"`
	Prior Step `json:"prior,omitzero"`
	Last  Step `json:"last,omitzero"`
	NaN   Step `json:"nan,omitzero"` // the step since which the loss is no number
}

// A Step is a training loop's report.
type Step struct {
	Number int       `json:"number"`
	Form   string    `json:"form"` // the words before the number, which tell one counter from another
	Time   time.Time `json:"time,omitzero"`
}

// UnknownStatus is that of an exit of which a log says only that it was a failure.
const UnknownStatus = -1

// An Exit is how a job's process ended.
type Exit struct {
	Status int    `json:"status"`           // 128 and the number, after a signal
	Signal string `json:"signal,omitempty"` // such as "SIGKILL"
	// Asked is the signal by which somebody outside had told the job to end.
	Asked     string `json:"asked,omitempty"`
	Preempted bool   `json:"preempted,omitempty"`
	// Idle is how long the job had shown no sign of work, if it was ended for that.
	Idle time.Duration `json:"idle,omitempty"`
	// Crashed is set if it was ended because it had failed, and only waited for its peers.
	Crashed bool          `json:"crashed,omitempty"`
	Took    time.Duration `json:"took,omitempty"`
	Time    time.Time     `json:"-"` // the present, if zero
	// Refusal is set if tpuprobe run did not start it.
	Refusal *Refusal `json:"refusal,omitempty"`
}

// A Refusal is the finding for which tpuprobe run did not start a job.
type Refusal struct {
	Code    string `json:"code"`
	Owner   string `json:"owner,omitempty"`
	Action  string `json:"action,omitempty"`
	Summary string `json:"summary"`
}

// Message returns a record's line with its further lines.
func (r *Record) Message() string {
	return strings.Join(append([]string{r.Text}, r.More...), "\n")
}

// Shift moves all of a log's times, as for a host whose clock is known to be off.
func (l Log) Shift(d time.Duration) {
	for i := range l.Streams {
		l.Streams[i].eachTime(func(t time.Time) time.Time { return t.Add(d) })
	}
}

// SetWorker says whose log it is, whatever its lines tell.
func (l *Log) SetWorker(id int, host string) {
	l.Local, l.Host = false, host
	for i := range l.Streams {
		l.Streams[i].Worker, l.Streams[i].Host = id, host
	}
}

// eachTime lets change rewrite every time that is known.
func (s *Stream) eachTime(change func(time.Time) time.Time) {
	apply := func(times ...*time.Time) {
		for _, t := range times {
			if !t.IsZero() {
				*t = change(*t)
			}
		}
	}
	apply(&s.First, &s.End.Time, &s.Routine.Time)
	for _, r := range s.Records {
		apply(&r.Time, &r.Until, &r.Last.Time, &r.Before.Time, &r.Routine.Time)
		if run := r.Run; run != nil {
			apply(&run.First.Time, &run.Prior.Time, &run.Last.Time, &run.NaN.Time)
		}
	}
}
