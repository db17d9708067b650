package on

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// oddDuty is how far from the median a host's duty cycle is, as a ratio, when it gets a row. It is our choice.
const oddDuty = 0.25

// frame returns what is known now.
func (w *Watch) frame() reports.SliceFrame {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := reports.SliceFrame{Schema: 1, Time: time.Now().UTC(), Focus: w.focus}
	var loads []reports.Load
	var codes []string
	for _, m := range w.members {
		w.noteSilence(m)
		cell, code := m.cell()
		if f.Hosts, codes = append(f.Hosts, cell), append(codes, code); cell.Contact == reports.Answering {
			f.Answering, loads = f.Answering+1, append(loads, cell.Load)
		}
	}
	if w.canCount() {
		w.count()
	}
	f.Health, f.Totals = w.verdict, total(loads)
	markOdd(f, codes)
	if w.focus.Page == reports.HostPage {
		f.Opened, f.OpenedReport = w.members[w.focus.Host].page, w.members[w.focus.Host].report
	}
	if w.focus.Page == reports.StacksPage && (w.newDump || w.stacks == nil) {
		w.compareStacks()
	}
	f.Stacks = w.stacks
	return f
}

// compareStacks does nothing while a host's stacks are still on their way.
func (w *Watch) compareStacks() {
	dumps := make([]dump, len(w.members))
	for i, m := range w.members {
		switch {
		case m.err != nil:
			dumps[i] = noDump(m.err)
		case m.dump == nil:
			return
		default:
			dumps[i] = *m.dump
		}
	}
	w.stacks, w.newDump = new(compareStacks(w.Hosts.Hosts, dumps)), false
}

// cell returns what a frame says of a host, and the code of its first finding.
func (m *member) cell() (cell reports.SliceHost, code string) {
	cell = reports.SliceHost{Name: m.Name, Contact: reports.Connecting}
	if m.Worker >= 0 {
		cell.Worker = new(m.Worker)
	}
	switch {
	case m.err != nil:
		cell.Contact, cell.Problem = reports.Silent, m.err.Error()
	case m.judged != nil:
		cell.Contact, cell.Load, cell.Job, cell.Status = reports.Answering, m.seen.Load, snapshot.PlainText(m.seen.Job), m.report.Status
		if lead, ok := m.report.Lead(); ok {
			cell.Problem, code = lead.Rule+": "+lead.Summary, lead.Code
		}
	}
	return cell, code
}

// markOdd marks the hosts that are silent, that the verdict singles out, or that differ
// from most in their job, their first finding or their duty cycle.
func markOdd(f reports.SliceFrame, codes []string) {
	var jobs, findings []string
	var duties []float64
	for i, h := range f.Hosts {
		if h.Contact == reports.Answering {
			jobs, findings = append(jobs, h.Job), append(findings, codes[i])
		}
		if h.Duty != nil {
			duties = append(duties, *h.Duty)
		}
	}
	slices.Sort(duties)
	usualJob, usualCode := commonest(jobs), commonest(findings)
	oddLoad := func(duty *float64) bool {
		if duty == nil {
			return 2*len(duties) > f.Answering
		}
		median := duties[len(duties)/2]
		return math.Abs(*duty-median) > oddDuty || (*duty == 0) != (median == 0)
	}
	blamed := blamedWorkers(f)
	for i, h := range f.Hosts {
		var blame string
		if h.Worker != nil && h.Contact == reports.Answering {
			blame = blamed[*h.Worker]
		}
		unusual := h.Job != usualJob || codes[i] != usualCode || oddLoad(h.Duty)
		f.Hosts[i].Differs = h.Contact == reports.Silent || h.Contact == reports.Answering && (blame != "" || unusual)
		f.Hosts[i].Problem = cmp.Or(h.Problem, blame)
	}
}

// blamedWorkers returns, by worker, the finding of the slice's verdict that singles it out.
func blamedWorkers(f reports.SliceFrame) map[int]string {
	if f.Health == nil {
		return nil
	}
	blamed := map[int]string{}
	lead, _ := f.Health.Lead()
	for _, r := range slices.Concat([]health.Result{lead}, f.Health.Results) {
		about := r.About()
		// In a job of several slices, an id alone does not say which host is meant.
		isOfFew := 2*len(about.Workers) <= len(f.Hosts) && len(about.Slices) == 0
		if !isOfFew || r.Silenced != nil || r.Code == "" {
			continue
		}
		for _, worker := range about.Workers {
			blamed[worker] = cmp.Or(blamed[worker], r.Rule+": "+r.Summary)
		}
	}
	return blamed
}

// commonest returns the value that comes most often. Among equals it is the least, so no finding goes before any.
func commonest(values []string) (most string) {
	times := map[string]int{}
	for _, v := range values {
		times[v]++
	}
	for v, n := range times {
		if n > times[most] || n == times[most] && v < most {
			most = v
		}
	}
	return most
}

// total returns the mean duty cycle and the sum of memory, of the parts that know them.
func total(parts []reports.Load) (all reports.Load) {
	var duty, used, size float64
	duties, memories := 0, 0
	finite := func(v *float64) bool { return v != nil && !math.IsNaN(*v) && !math.IsInf(*v, 0) }
	for _, p := range parts {
		if finite(p.Duty) {
			duty, duties = duty+*p.Duty, duties+1
		}
		if finite(p.HBMUsed) && finite(p.HBMTotal) {
			used, size, memories = used+*p.HBMUsed, size+*p.HBMTotal, memories+1
		}
	}
	if duties > 0 {
		all.Duty = new(duty / float64(duties))
	}
	if memories > 0 {
		all.HBMUsed, all.HBMTotal = &used, &size
	}
	return all
}
