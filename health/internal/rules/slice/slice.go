package slice

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Source is a file or a URL, with the snapshot or the error that it gave.
type Source struct {
	Source   string
	Snapshot *snapshot.Snapshot
	Err      error
	Silent   bool // a host was asked, and did not answer
	// Fix and Command, if set, are the advice for Err, from whoever knows how the host was asked.
	Fix, Command string
}

// A Slice is the hosts of one job, which may span several slices.
type Slice struct {
	engine.Plan[*Slice]
	hostPlan engine.Plan[*engine.Host]
	lastList atomic.Pointer[hostList]
	frames   sharedFrames

	mu      sync.Mutex
	members []*member // by slice and worker, once all are there
	lost    []Source
	tallies []tally // one for each rule about a host
}

// New returns a slice with no hosts yet.
func New(plan engine.Plan[*Slice], hostPlan engine.Plan[*engine.Host]) *Slice {
	return &Slice{Plan: plan, hostPlan: hostPlan}
}

// Add judges a host, and keeps only a digest of it. Calls may run side by side.
func (s *Slice) Add(src Source) {
	if src.Snapshot == nil || src.Err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		src.Snapshot = nil
		s.lost = append(s.lost, src)
		return
	}
	h, m := engine.NewHost(src.Snapshot, s.hostPlan), digest(src.Source, src.Snapshot, s.hostListOf(src.Snapshot))
	outcomes := s.hostPlan.At(h.Hostname, h.Time).Judge(h)
	m.hang = s.hangSignsOf(h, m.job)
	logs := seq.Map(outcomes, func(o engine.Finding) logged { return loggedIn(h, m, o) })
	m.lastError, m.unserved = lastErrorOf(outcomes, logs, s.hostPlan), unservedRules(h, s.hostPlan, outcomes)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = append(s.members, m)
	if s.tallies == nil {
		s.tallies = make([]tally, len(outcomes)) // one config gives every host the same rules
	}
	for i, o := range outcomes {
		s.tallies[i].add(m, o, logs[i])
	}
}

// Outcomes returns the comparisons, and then one outcome for each rule about a
// host. The order in which the hosts came changes nothing.
func (s *Slice) Outcomes() []engine.Finding {
	slices.SortFunc(s.members, compareMembers)
	slices.SortFunc(s.lost, func(a, b Source) int { return strings.Compare(a.Source, b.Source) })
	plan := s.At("", s.Time())
	if len(s.members) == 0 { // whatever is skipped, no host is no pass
		plan = engine.Plan[*Slice]{Settings: engine.Settings{Profile: s.Profile}, Rules: []*engine.Rule[*Slice]{hostsAnswer}}
	}
	for _, t := range s.tallies {
		t.blame(s.Messages)
	}
	outcomes := plan.Judge(s)
	for _, t := range s.tallies {
		outcomes = append(outcomes, t.merge(s.Profile))
	}
	return outcomes
}

// Unchecked reports whether a rule about a host lacked its evidence on any of them.
func (s *Slice) Unchecked(rule string) bool {
	return slices.ContainsFunc(s.tallies, func(t tally) bool {
		return t[0].Rule == rule && slices.ContainsFunc(t, func(b *bucket) bool { return b.Unchecked() })
	})
}

// Hosts returns how many hosts gave a snapshot.
func (s *Slice) Hosts() int { return len(s.members) }

// Accelerator returns the accelerator type that most members have, or only the
// generation if each of several knows no more than its own chips.
func (s *Slice) Accelerator() string {
	name := commonest(s.members, func(m *member) string { return m.accelerator })
	if gen, _, ok := snapshot.ParseAcceleratorType(name); ok && len(s.members) > 1 && unsized(s.members) {
		return gen.Name
	}
	return snapshot.PlainText(name)
}

// Time returns the time of the newest snapshot.
func (s *Slice) Time() (newest time.Time) {
	for _, m := range s.members {
		if m.time.After(newest) {
			newest = m.time
		}
	}
	return newest
}
