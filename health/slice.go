package health

import (
	"runtime"
	"sync"

	"github.com/tpuprobe/tpuprobe/health/internal/rules/slice"
)

// A SliceHost is what one source gave: a Snapshot, or an Err. Silent means that a host
// was asked and did not answer, which fails the slice. Any other error leaves the verdict unknown.
type SliceHost = slice.Source

// A SliceReport is the verdict on all hosts of a slice. Its results are the
// comparisons between hosts, and then each rule's worst status on any host.
type SliceReport struct {
	Report
	Hosts int `json:"hosts"` // those with a snapshot
	// Groups has a row for the workers that are equal in job, duty cycle, program and last error.
	Groups []WorkerGroup `json:"groups,omitempty"`
}

// A WorkerGroup is the workers of one slice that are in the same state.
type WorkerGroup = slice.WorkerGroup

// A SliceCheck is [CheckSlice] for more hosts than fit in memory: it judges each
// as it arrives, and keeps a digest.
type SliceCheck struct {
	all     *slice.Slice
	invalid error
}

// NewSliceCheck returns a check under c that has no hosts yet.
func NewSliceCheck(c Config) *SliceCheck {
	plan, hostPlan, err := c.slicePlan(), c.hostPlan(), c.Validate()
	if err != nil {
		plan.Rules, hostPlan.Rules = nil, nil
	}
	return &SliceCheck{slice.New(plan, hostPlan), err}
}

// Add judges one host, and does not keep its snapshot. Calls may run side by side.
func (c *SliceCheck) Add(h SliceHost) { c.all.Add(h) }

// Report returns the verdict, once every call of Add has returned.
func (c *SliceCheck) Report() SliceReport {
	outcomes := c.all.Outcomes()
	if c.invalid != nil {
		outcomes = []Result{wrongConfig(c.invalid)}
	}
	report := Report{Schema: schema, Profile: c.all.Profile, Accelerator: c.all.Accelerator(), Time: c.all.Time()}.with(outcomes)
	report.Unchecked = report.Unchecked[:0]
	for _, r := range report.Results {
		if r.Unchecked() || c.all.Unchecked(r.Rule) {
			report.Unchecked = append(report.Unchecked, r.Rule)
		}
	}
	if lead, ok := c.all.Lead(outcomes); ok {
		report.LeadRule, report.Owner, report.Action = lead.Rule, lead.Owner, lead.Action
	}
	return SliceReport{Report: report, Hosts: c.all.Hosts(), Groups: c.all.Groups()}
}

// CheckSlice runs c's rules on every host, and finds the odd one out. The
// order of the hosts changes nothing.
func CheckSlice(hosts []SliceHost, c Config) SliceReport {
	check, workers := NewSliceCheck(c), runtime.GOMAXPROCS(0)
	var wg sync.WaitGroup
	for first := range min(workers, len(hosts)) {
		wg.Go(func() {
			for i := first; i < len(hosts); i += workers {
				check.Add(hosts[i])
			}
		})
	}
	wg.Wait()
	return check.Report()
}
