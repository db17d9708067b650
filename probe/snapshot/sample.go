package snapshot

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"
)

// The metrics that a [Sample] is made of, beside HBM and the duty cycle.
const (
	metricQueue      = "hlo_queue_size"
	metricTiming     = "hlo_exec_timing"
	metricPrefetch   = "pygrain_dataset_prefetch_buffer_ready_count"
	metricSavesBegun = "orbax_write_start_count"
	metricSavesEnded = "orbax_write_success_count"
)

// UnseenJob is the name of a job that answers, and whose processes were not seen.
const UnseenJob = "unseen"

// A Sample is the part of a snapshot that is compared over time. What the
// snapshot does not tell is nil.
type Sample struct {
	Time time.Time `json:"time"`
	// Job changes when another job has the chips. It is empty when no job answers.
	Job string `json:"job,omitempty"`

	Duty   *float64 `json:"duty,omitempty"`   // the devices' mean, in percent
	HBM    *float64 `json:"hbm,omitempty"`    // the fullest device's, in percent
	Memory *float64 `json:"memory,omitempty"` // of the host or the cgroup, whichever is fuller, in percent

	Queued   *float64 `json:"queued,omitempty"`   // the longest queue of programs
	Programs *float64 `json:"programs,omitempty"` // how many have run to their end
	Longest  *float64 `json:"longest,omitempty"`  // seconds that the slowest of them take
	// Position is a hash of where each core stands, and is empty without their states.
	Position string `json:"position,omitempty"`

	// Prefetched over Fetches is how many batches PyGrain had ready. Both only
	// grow where it exports a histogram; for a gauge there are no Fetches.
	Prefetched *float64 `json:"prefetched,omitempty"`
	Fetches    *float64 `json:"fetches,omitempty"`
	Saving     bool     `json:"saving,omitempty"` // Orbax has begun more checkpoints than it has ended

	Errors []ErrorCount `json:"errors,omitempty"` // nil too where all counts are zero
	// Counted is set when the counters of PCIe errors could be read.
	Counted bool `json:"counted,omitempty"`
}

// An ErrorCount is how many PCIe errors a chip has had since boot.
type ErrorCount struct {
	Chip  string `json:"chip"`
	Count int    `json:"count"`
}

// SampleRequest returns what a probe must read for [Snapshot.Sample], and to
// tell which machine and boot the sample is of.
func SampleRequest() Request {
	return Request{
		Sources: []Source{SourceBus, SourceMachine, SourceMemory, SourcePCILinks, SourceProcesses, SourceGRPC, SourcePrometheus},
		Metrics: []string{MetricHBM, MetricDuty, MetricCoreState, metricQueue, metricTiming, metricPrefetch, metricSavesBegun, metricSavesEnded},
	}
}

// Sample returns the part of s that is compared over time.
func (s *Snapshot) Sample() Sample {
	x := Sample{Time: s.Time}
	x.Errors, x.Counted = s.errorCounts()
	if !s.Answered() {
		return x
	}
	x.Job = s.jobName()
	x.addUsage(s.Usage())
	x.addPrograms(s)
	x.addExporters(s)
	x.addMemory(s)
	return x
}

// jobName goes by the oldest holder, as workers come and go under it.
func (s *Snapshot) jobName() string {
	name, oldest := UnseenJob, time.Time{}
	for _, h := range s.Holders(s.Chips()...) {
		if oldest.IsZero() || h.Started.Before(oldest) {
			name, oldest = strconv.Itoa(h.PID), h.Started
		}
	}
	return name
}

func (s *Snapshot) errorCounts() (counts []ErrorCount, counted bool) {
	links, _ := s.PCILinks.Get()
	for _, c := range s.Chips() {
		total := 0
		for _, l := range links {
			if !strings.HasPrefix(l.Address, c.Address) {
				continue
			}
			for _, counter := range []Fact[int]{l.Fatal, l.NonFatal, l.PortFatal} {
				n, known := counter.Get()
				if !known && !counter.Gap().Absent() && counter.Gap().Reason != NotAsked {
					return nil, false
				}
				total, counted = total+n, counted || known
			}
		}
		if total > 0 {
			counts = append(counts, ErrorCount{c.Address, total})
		}
	}
	return counts, counted
}

// raise sets *most to v, unless it is higher already.
func raise(most **float64, v float64) {
	if *most == nil || v > **most {
		*most = &v
	}
}

func add(sum **float64, v float64) {
	if *sum != nil {
		v += **sum
	}
	*sum = &v
}

func (x *Sample) addUsage(usage []Usage) {
	duties := 0.0
	for _, u := range usage {
		if u.Duty != nil {
			add(&x.Duty, *u.Duty)
			duties++
		}
		if u.HBMUsed != nil && u.HBMTotal != nil && *u.HBMTotal >= 1 {
			raise(&x.HBM, 100**u.HBMUsed / *u.HBMTotal)
		}
	}
	if x.Duty != nil {
		*x.Duty /= duties
	}
}

func (x *Sample) addMemory(s *Snapshot) {
	m, _ := s.Memory.Get()
	for _, q := range []Quota{{Limit: m.Total, Used: m.Total - min(m.Available, m.Total)}, m.Cgroup} {
		if q.Limit > 0 {
			raise(&x.Memory, 100*float64(q.Used)/float64(q.Limit))
		}
	}
}

func (x *Sample) addPrograms(s *Snapshot) {
	queues, _ := s.Metric(metricQueue).Get()
	for _, p := range queues {
		if p.Value != nil {
			raise(&x.Queued, *p.Value)
		}
	}
	timings, _ := s.Metric(metricTiming).Get()
	for _, p := range timings {
		if d := p.Distribution; d != nil && (d.Count > 0 || len(d.Quantiles) == 0) { // the SDK gives quantiles with no count
			add(&x.Programs, d.Count)
			if micros, ok := d.Quantile(0.999); ok {
				raise(&x.Longest, micros/1e6)
			}
		}
	}
	states, _ := s.Cores.Get()
	var position uint64
	for _, c := range states.Cores {
		if len(queues) == 0 { // the gauge says it better
			raise(&x.Queued, float64(len(c.Queued)))
		}
		core := fnv.New64a()
		fmt.Fprint(core, c.ID, c.Type)
		for _, q := range c.Sequencers {
			fmt.Fprint(core, " ", q.PC, q.Tracemark, q.RunID)
		}
		position += core.Sum64() // a sum does not depend on the order
		x.Position = strconv.FormatUint(position, 36)
	}
}

func (x *Sample) addExporters(s *Snapshot) {
	prefetch, _ := s.Metric(metricPrefetch).Get()
	for _, p := range prefetch {
		if d := p.Distribution; d != nil && d.Mean != nil {
			add(&x.Prefetched, *d.Mean*d.Count)
			add(&x.Fetches, d.Count)
		} else if p.Value != nil {
			add(&x.Prefetched, *p.Value)
		}
	}
	total := func(name string) (sum float64) {
		points, _ := s.Metric(name).Get()
		for _, p := range points {
			if p.Value != nil {
				sum += *p.Value
			}
		}
		return sum
	}
	x.Saving = total(metricSavesBegun) > total(metricSavesEnded)
}
