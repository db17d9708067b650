// Package history remembers a host from probe to probe, in this process or in a
// state folder, and tells what it saw.
package history

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/deadline"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// patience is the longest that a verdict waits for the folder, at each of its two visits.
const patience = 150 * time.Millisecond

// A Memory gives each snapshot the host's past, and takes in the verdict.
// Trouble with its folder costs a part of the past, and never a verdict.
type Memory struct {
	// Dir is the state folder. With none, nothing is written.
	Dir string
	// ReadOnly takes the past from Dir, and keeps what it is told in this process.
	ReadOnly bool
	// Flags are kept with each finding, for its replay.
	Flags []string
	// Warn is told of trouble with the folder, once until it changes.
	Warn func(error)
	// Patience, if set, replaces the short wait for the folder that suits a readiness probe.
	Patience time.Duration

	mu      sync.Mutex
	state   state // all there is without a folder, and else what was last in it
	ahead   bool  // it is read-only, and state has more than the folder
	trouble string
	busy    sync.Mutex // held while the folder is visited, which can outlast the wait
}

// Find returns the folder that the node's services keep under root, or "" if there
// is none, or this user may not read it. One that hangs counts, so that its gap is told.
func Find(root string) string {
	m := &Memory{Dir: filepath.Join(root, DefaultDir), Patience: 500 * time.Millisecond}
	readable := func(f folder) (bool, error) {
		open := func() (*os.File, error) { return os.OpenInRoot(root, "."+DefaultDir+"/.") } // no link may lead out of it
		if root == "" || root == "/" {
			open = func() (*os.File, error) { return os.Open(DefaultDir + "/.") }
		}
		dir, err := open()
		return err == nil && dir.Close() == nil && f.exists(), nil
	}
	if found, err := visit(context.Background(), m, readable); !found && err == nil {
		return ""
	}
	return m.Dir
}

// Writes reports whether m keeps what it is told in a folder.
func (m *Memory) Writes() bool { return m.Dir != "" && !m.ReadOnly }

// Request returns what a probe must read to judge a host that is remembered.
func Request(config health.Config) snapshot.Request {
	sample := snapshot.SampleRequest()
	if config.Profile == health.Readiness { // which scans no processes, and judges nothing by the job's exporters
		sample = sample.Without(snapshot.SourceProcesses, snapshot.SourcePrometheus)
	}
	return config.Needs().With(sample)
}

// Observe takes a sample of s, and judges nothing.
func (m *Memory) Observe(ctx context.Context, s *snapshot.Snapshot) {
	m.update(ctx, func(st *state, _ *folder) {
		st.arrive(s)
		st.addSample(s)
	})
}

// Recall returns a copy of s with the host's past in it.
func (m *Memory) Recall(ctx context.Context, s *snapshot.Snapshot) *snapshot.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	st, with := m.state.clone(), *s
	if m.Dir != "" && !m.ahead {
		// Files are replaced whole, so a reader needs no lock.
		if read, err := visit(ctx, m, folder.read); err == nil {
			st = read
		} else if st.present.Time.IsZero() { // and Record tells the user
			with.Past = snapshot.Missing[snapshot.Past](snapshot.Gap{Reason: snapshot.Malformed, Detail: err.Error()}, snapshot.Origin{})
			return &with
		}
	}
	st.arrive(s)
	past := st.past(s.Time)
	past.Folder = m.Dir
	with.Past = snapshot.Known(past, snapshot.Origin{})
	return &with
}

// Record takes in a snapshot and the verdict on it.
func (m *Memory) Record(ctx context.Context, s *snapshot.Snapshot, report health.Report) {
	flags := m.Flags
	m.update(ctx, func(st *state, f *folder) {
		st.arrive(s)
		st.addSample(s)
		begun := st.addVerdict(s, report, flags)
		if f != nil {
			st.keepSnapshots(*f, s, begun)
		}
	})
}

// Judge is Recall, then health.Check, then Record.
func (m *Memory) Judge(ctx context.Context, s *snapshot.Snapshot, config health.Config) (*snapshot.Snapshot, health.Report) {
	s = m.Recall(ctx, s)
	report := health.Check(s, config)
	m.Record(ctx, s, report)
	return s, report
}

// Tell reports whether a verdict has news of the host since the last one that it was asked about.
func (m *Memory) Tell(ctx context.Context, report health.Report) bool {
	var news atomic.Bool // a visit that is given up goes on
	m.update(ctx, func(st *state, _ *folder) { news.Store(st.tell(report) || news.Load()) })
	return news.Load()
}

// Transitions returns how often each rule has changed its status.
func (m *Memory) Transitions() []reports.Transitions {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.state.transitions)
}

func (m *Memory) update(ctx context.Context, change func(*state, *folder)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Dir != "" && m.ReadOnly && !m.ahead {
		m.state, _ = visit(ctx, m, folder.read) // without it, the past begins now
		m.ahead = true
	} else if m.Writes() {
		st, err := visit(ctx, m, func(f folder) (state, error) {
			return f.update(m.patience(), func(st *state) { change(st, &f) })
		})
		if m.report(err); err == nil {
			m.state = st
			return
		}
	}
	change(&m.state, nil)
}

func (m *Memory) patience() time.Duration { return max(m.Patience, patience) }

// visit gives up on a folder that hangs, and starts no second visit behind the first.
func visit[T any](ctx context.Context, m *Memory, work func(folder) (T, error)) (none T, _ error) {
	stuck := func() error { return fmt.Errorf("%s does not answer", m.Dir) }
	if !m.busy.TryLock() {
		return none, stuck()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.patience())
	defer cancel()
	return deadline.Run(ctx, func() (T, error) {
		defer m.busy.Unlock()
		return work(folder{m.Dir})
	}, stuck)
}

func (m *Memory) report(err error) {
	trouble := ""
	if err != nil {
		trouble = err.Error()
	}
	if trouble != m.trouble && err != nil && m.Warn != nil {
		m.Warn(fmt.Errorf("this result is not remembered: %w", err))
	}
	m.trouble = trouble
}
