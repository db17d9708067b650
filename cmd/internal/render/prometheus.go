package render

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A promPage collects gauges, and counters whose names end in _total. What is not known has no series.
type promPage struct {
	families []*dto.MetricFamily
	seen     map[string]bool // one repeated series makes a collector reject the whole page
}

// add takes labels as name, value, name, value.
func (p *promPage) add(name, help string, value *float64, labels ...string) {
	id := name + "\x00" + strings.Join(labels, "\x00")
	if value == nil || p.seen[id] {
		return
	}
	p.seen[id] = true
	name = "tpuprobe_" + name
	i := slices.IndexFunc(p.families, func(f *dto.MetricFamily) bool { return f.GetName() == name })
	kind, m := dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: value}}
	if strings.HasSuffix(name, "_total") {
		kind, m = dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: value}}
	}
	if i < 0 {
		i = len(p.families)
		p.families = append(p.families, &dto.MetricFamily{Name: &name, Help: &help, Type: &kind})
	}
	for pair := range slices.Chunk(labels, 2) {
		m.Label = append(m.Label, &dto.LabelPair{Name: &pair[0], Value: new(snapshot.PlainText(pair[1]))})
	}
	p.families[i].Metric = append(p.families[i].Metric, m)
}

func promBool(b bool) *float64 {
	if b {
		return new(1.0)
	}
	return new(0.0)
}

// Prometheus returns the rules' states and libtpu's metrics in the text format, with no timestamps.
func (o Outcome) Prometheus() ([]byte, error) {
	p := promPage{seen: make(map[string]bool)}
	profile := string(o.Report.Profile)
	for _, t := range tallied {
		if t.status != health.Skip {
			p.add("status", "1 for the verdict of the last run.", promBool(o.Report.Status == t.status), "profile", profile, "status", t.status.String())
		}
	}
	for _, r := range o.Report.Results {
		for _, t := range tallied {
			p.add("rule_status", "1 for the status of a rule in the last run.", promBool(r.Status == t.status),
				"profile", profile, "rule", r.Rule, "status", t.status.String())
		}
	}
	for _, r := range o.Report.Results {
		if troubled(r) {
			p.add("finding", "1 for each result of the last run that is not a pass or a skip.", promBool(true), "profile", profile, "rule", r.Rule,
				"status", r.Status.String(), "code", r.Code, "owner", string(r.Owner), "action", string(r.Action), "silenced", strconv.FormatBool(r.Silenced != nil))
		}
	}
	for _, rule := range o.Report.Unchecked {
		p.add("unchecked", "1 for each rule that applies to the host, and lacked its evidence.", promBool(true), "profile", profile, "rule", rule)
	}
	p.add("last_run_timestamp_seconds", "When the host was last read.", new(float64(o.Snapshot.Time.UnixMilli())/1e3), "profile", profile)
	p.add("run_duration_seconds", "How long the last run took.", new(o.Elapsed.Seconds()), "profile", profile)
	if bus, ok := o.Snapshot.Bus.Get(); ok {
		p.add("chips", "TPU chips on the PCI bus.", new(float64(len(bus.Chips))))
	}
	for _, t := range o.Transitions {
		p.add("transitions_total", "How often a rule has changed to a status.", new(float64(t.Count)), "profile", t.Profile, "rule", t.Rule, "status", t.Status)
	}
	for _, r := range o.Snapshot.Reads {
		p.add("source_success", "1 if a source could be read, or has nothing to read.", promBool(!o.Snapshot.Failed(r.Source)), "source", string(r.Source))
		p.add("source_duration_seconds", "How long the last read of a source took.", new(r.Elapsed.Seconds()), "source", string(r.Source))
	}
	p.addInfo(o.Snapshot)
	p.addMetrics(o.Snapshot)

	var b bytes.Buffer
	for _, f := range p.families {
		if _, err := expfmt.MetricFamilyToText(&b, f); err != nil {
			return nil, err
		}
	}
	return b.Bytes(), nil
}

func (p *promPage) addMetrics(s *snapshot.Snapshot) {
	for _, m := range snapshot.Metrics() {
		if m.Exporter != "" { // those are Prometheus metrics already
			continue
		}
		name := strings.TrimSuffix(m.Name, "_percent")
		if _, unit := m.Unit.Base(0); unit != "" {
			name += "_" + unit
		}
		help := m.Heading() + ", from libtpu."
		fact := s.Metric(m.Name)
		points, _ := fact.Get()
		if m.Name == snapshot.MetricDuty { // for each device, where libtpu gives one for each chip
			points = nil
			for _, u := range s.Usage() {
				points = append(points, snapshot.Point{Device: &u.ID, Value: u.Duty})
			}
		}
		if _, known := fact.Get(); known && m.Shape == snapshot.ShapeEvent {
			raised := slices.ContainsFunc(points, func(x snapshot.Point) bool { return x.Value != nil && *x.Value != 0 })
			if raised || !slices.ContainsFunc(points, func(x snapshot.Point) bool { return x.Value == nil }) {
				p.add(name, "1 while the runtime reports a "+strings.ToLower(m.Heading())+".", promBool(raised))
			}
			continue
		}
		for _, point := range points {
			labels := []string{m.LabelName, pointKey(point)}
			if m.LabelName == "" {
				labels[0] = "device"
			} else if m.Shape == snapshot.ShapeLatency {
				labels[1] = point.Label
			}
			p.add(name, help, inBaseUnit(point.Value, m.Unit), labels...)
			p.add(strings.Replace(name, "usage", "capacity", 1), "TPU HBM capacity, from libtpu.", inBaseUnit(point.Total, m.Unit), labels...)
			for _, pc := range m.Percentiles() {
				p.add(name, help, inBaseUnit(quantileOf(point, pc.Q), m.Unit), append(labels[:2:2], "percentile", pc.Name)...)
			}
		}
	}
	plugin, _ := s.DevicePlugin.Get()
	for _, point := range plugin.HBMBandwidth {
		p.add("hbm_bandwidth_utilization_ratio", "The share of HBM's bandwidth in use, from GKE's device plugin.", inBaseUnit(point.Value, snapshot.Percent), "device", pointKey(point))
	}
	states, _ := s.Cores.Get()
	for _, c := range states.Cores {
		labels := []string{"core", strconv.Itoa(c.ID), "core_type", strings.ToLower(strings.TrimPrefix(c.Type, "TPU_CORE_TYPE_"))}
		p.add("core_error", "1 while a core's state carries an error.", promBool(c.Error != ""), labels...)
		p.add("queued_programs", "Programs that wait in a core's queue.", new(float64(len(c.Queued))), labels...)
	}
}
