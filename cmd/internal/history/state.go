package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// The bounds of what is remembered.
const (
	maxAge      = 30 * 24 * time.Hour
	maxEpisodes = 500
	maxEvents   = 200
	maxSamples  = 48
	sampleAge   = 3 * time.Hour
	// longestStep is the most that one step of the host's clock ages the records,
	// so that a clock that jumps by years erases nothing.
	longestStep = 24 * time.Hour
)

// state is all that is remembered but for the snapshots.
type state struct {
	machine     identity
	present     present
	samples     []snapshot.Sample
	episodes    []Episode
	events      []Event
	transitions []reports.Transitions
	told        []notice          // what --if-changed printed last
	turn        sdkTurn           // only of its own file
	attempts    []reports.Attempt // the same
	damaged     int               // records that could not be read
}

// identity says which machine the records are of.
type identity struct {
	snapshot.Machine
	Hostname   string   `json:"hostname,omitempty"`
	Generation string   `json:"generation,omitempty"`
	Chips      []string `json:"chips,omitempty"` // the most that it was seen with
}

// present is the time of the last snapshot, by the host's clock and by ours.
type present struct {
	Time time.Time `json:"time"`
	// Clock counts the time that was seen to pass. It never goes back.
	Clock time.Duration `json:"clock"`
}

// An Episode is a time in which one rule had one finding.
type Episode struct {
	snapshot.Episode
	Flags []string `json:"flags,omitempty"` // those that chose its rules and their settings
	// Began and Ended are by the clock that never jumps.
	Began    time.Duration `json:"began"`
	Ended    time.Duration `json:"ended,omitempty"`
	Repaired bool          `json:"repaired,omitempty"`
	Kept     string        `json:"kept,omitempty"` // the folder of its snapshots
}

// An Event is a moment in the machine's history.
type Event struct {
	Kind  reports.EventKind `json:"kind"`
	Time  time.Time         `json:"time"`
	Note  string            `json:"note,omitempty"`
	Clock time.Duration     `json:"clock"`
}

func (st state) clone() state {
	st.samples, st.episodes, st.events, st.transitions = slices.Clone(st.samples), slices.Clone(st.episodes), slices.Clone(st.events), slices.Clone(st.transitions)
	return st
}

// differs reports whether two values are both known, and not the same.
func differs(a, b string) bool { return a != "" && b != "" && a != b }

// isOther reports whether o is another machine, or this one after a change of its type.
func (id identity) isOther(o identity) bool {
	// A pod has another host name than its node, so that counts only where nothing better is known.
	named := id.Product != "" && o.Product != "" || id.Boot != "" && id.Boot == o.Boot
	return differs(id.Product, o.Product) || differs(id.System, o.System) || differs(id.CPUs, o.CPUs) ||
		differs(id.Generation, o.Generation) || !named && differs(id.Hostname, o.Hostname)
}

func identityOf(s *snapshot.Snapshot) identity {
	machine, _ := s.Machine.Get()
	gen, _ := s.Generation()
	return identity{Machine: machine, Hostname: s.Hostname, Generation: gen.Name}
}

// arrive brings the state to the machine, the boot and the time of s.
func (st *state) arrive(s *snapshot.Snapshot) {
	seen := identityOf(s)
	if st.machine.isOther(seen) {
		*st = state{}
	}
	before := st.present
	if !before.Time.IsZero() {
		step := s.Time.Sub(before.Time)
		if step > -time.Minute && step < 0 {
			return // another writer's later snapshot got in first
		}
		st.present.Clock += min(max(step, 0), longestStep)
	}
	st.present.Time = s.Time
	switch {
	case before.Time.IsZero() && len(st.events) == 0:
		st.addEvent(reports.Started, "")
	case differs(st.machine.Boot, seen.Boot):
		st.samples = nil
		st.endEpisodes(before, func(e Episode) bool { return !e.ofMachine() }) // the others wait for their rules
		st.addEvent(reports.Rebooted, "")
	}
	id := &st.machine
	id.Product, id.System, id.CPUs, id.Boot = cmp.Or(seen.Product, id.Product), cmp.Or(seen.System, id.System), cmp.Or(seen.CPUs, id.CPUs), cmp.Or(seen.Boot, id.Boot)
	id.Hostname, id.Generation = cmp.Or(seen.Hostname, id.Hostname), cmp.Or(seen.Generation, id.Generation)
	if chips := s.Chips(); len(chips) >= len(id.Chips) {
		id.Chips = nil
		for _, c := range chips {
			id.Chips = append(id.Chips, c.Address)
		}
	}
	st.forget()
}

func (st *state) addEvent(kind reports.EventKind, note string) {
	st.events = append(st.events, Event{Kind: kind, Time: st.present.Time, Note: note, Clock: st.present.Clock})
}

// forget keeps the state within its bounds. What tells of the hardware goes last.
func (st *state) forget() {
	now := st.present
	st.samples = slices.DeleteFunc(st.samples, func(x snapshot.Sample) bool { return x.Time.After(now.Time) || now.Time.Sub(x.Time) > sampleAge })
	st.events = slices.DeleteFunc(st.events, func(e Event) bool { return now.Clock-e.Clock > maxAge })
	st.events = st.events[max(0, len(st.events)-maxEvents):]
	// While the advice to replace the machine stands, so does what led to it.
	condemned := slices.ContainsFunc(st.episodes, func(e Episode) bool { return e.End.IsZero() && e.Action == string(triage.Replace) })
	st.episodes = slices.DeleteFunc(st.episodes, func(e Episode) bool {
		old := !e.End.IsZero() && now.Clock-e.Ended > maxAge
		return old && (!condemned || !e.ofHardware() || e.Repaired)
	})
	for len(st.episodes) > maxEpisodes {
		i := slices.IndexFunc(st.episodes, func(e Episode) bool { return !e.End.IsZero() && !e.ofHardware() })
		if i < 0 {
			i = max(slices.IndexFunc(st.episodes, func(e Episode) bool { return !e.End.IsZero() }), 0)
		}
		st.episodes = slices.Delete(st.episodes, i, i+1)
	}
}

func (e Episode) ofHardware() bool { return e.Owner == string(triage.Hardware) }

// ofMachine reports whether something was known to be wrong with the hardware or the host.
func (e Episode) ofMachine() bool {
	return e.Status != health.Unknown.String() && triage.Kind{Owner: triage.Owner(e.Owner), Action: triage.Action(e.Action)}.OfMachine()
}

// addSample thins the samples so that their spacing grows with their age: rules
// look both at the last half minute and at the last hours.
func (st *state) addSample(s *snapshot.Snapshot) {
	if n := len(st.samples); n > 0 && !s.Time.After(st.samples[n-1].Time) {
		return
	}
	st.samples = append(st.samples, s.Sample())
	for len(st.samples) > maxSamples {
		densest, least := 1, 0.0
		for i := 1; i < len(st.samples)-1; i++ {
			gap := st.samples[i+1].Time.Sub(st.samples[i-1].Time).Seconds() / (s.Time.Sub(st.samples[i].Time).Seconds() + 10)
			if i == 1 || gap < least {
				densest, least = i, gap
			}
		}
		st.samples = slices.Delete(st.samples, densest, densest+1)
	}
}

func (st *state) endEpisodes(at present, ends func(Episode) bool) {
	for i, e := range st.episodes {
		if e.End.IsZero() && ends(e) {
			st.episodes[i].End, st.episodes[i].Ended = at.Time, at.Clock
		}
	}
}

func (st *state) count(profile, rule, status string) {
	i := slices.IndexFunc(st.transitions, func(t reports.Transitions) bool { return t.Profile == profile && t.Rule == rule && t.Status == status })
	if i < 0 {
		i, st.transitions = len(st.transitions), append(st.transitions, reports.Transitions{Profile: profile, Rule: rule, Status: status})
	}
	st.transitions[i].Count++
}

// past returns what rules compare a snapshot of that time with: all that tells
// of the hardware, what is not over, and what else is recent.
func (st *state) past(when time.Time) snapshot.Past {
	past := snapshot.Past{Chips: st.machine.Chips}
	past.Repaired = slices.ContainsFunc(st.events, func(e Event) bool { return e.Kind == reports.Repaired })
	past.Samples = slices.DeleteFunc(slices.Clone(st.samples), func(x snapshot.Sample) bool { return !x.Time.Before(when) })
	for _, e := range st.episodes {
		open, recent := e.End.IsZero(), st.present.Clock-e.Ended <= sampleAge
		if !open {
			e.Summary = "" // no rule quotes it, and every snapshot would carry it
		}
		if !e.Repaired && (e.ofHardware() || open || recent) {
			past.Episodes = append(past.Episodes, e.Episode)
		}
	}
	return past
}
