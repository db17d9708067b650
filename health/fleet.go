package health

import "github.com/tpuprobe/tpuprobe/health/internal/rules/slice"

// A FleetCheck judges hosts that share no job, each as it arrives. Its report has one
// result for each cause, so a rule can have several, and compares no hosts as a slice's.
type FleetCheck struct {
	all    *slice.Fleet
	config Config
}

// NewFleetCheck returns a check under c that has no hosts yet.
func NewFleetCheck(c Config) *FleetCheck {
	hostPlan := c.hostPlan()
	if c.Validate() != nil {
		hostPlan.Rules = nil
	}
	return &FleetCheck{slice.NewFleet(c.slicePlan(), hostPlan), c}
}

// Add judges one host, and does not keep its snapshot. Calls may run side by side.
func (c *FleetCheck) Add(h SliceHost) { c.all.Add(h) }

// Report returns the verdict, once every call of Add has returned.
func (c *FleetCheck) Report() SliceReport {
	report := Report{Schema: schema, Profile: c.config.settings().Profile, Time: c.all.Time()}
	if err := c.config.Validate(); err != nil {
		return SliceReport{Report: report.with([]Result{wrongConfig(err)})}
	}
	report = report.with(c.all.Findings())
	report.Unchecked = []string{}
	for _, id := range c.config.RuleIDs() {
		if c.all.Unchecked(id) {
			report.Unchecked = append(report.Unchecked, id)
		}
	}
	return SliceReport{Report: report, Hosts: c.all.Hosts()}
}
