package health

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A CustomRule is a site's own limit on a metric. It trips when any one value
// is above Above or below Below, and skips when the metric has no values.
//
// Limits are in the unit that the metric's table shows. For hbm_usage that is
// GiB in use; for the views of cores and sequencers, the number of rows.
type CustomRule struct {
	ID         string // letters, digits, "-", "_" and "."
	Metric     string // a listed name from [snapshot.Metrics]
	Percentile string // one of [snapshot.Metric.Percentiles]; libtpu's timings and latencies require it
	Above      *float64
	Below      *float64
	Levels     Levels
	Fix        string
	Owner      triage.Owner  // empty for the job, whose metrics these are
	Action     triage.Action // empty for fixing the job
}

func (c CustomRule) validate() error {
	m, ok := snapshot.MetricByName(c.Metric)
	percentiles := seq.Map(m.Percentiles(), func(p snapshot.Percentile) string { return p.Name })
	switch {
	case !phrase.MadeOf(c.ID, "-_."):
		return errors.New(`it needs an id made of letters, digits, "-", "_" and "."`)
	case !ok || m.Unlisted:
		return fmt.Errorf("there is no metric %q", c.Metric)
	case c.Percentile == "" && (m.Shape == snapshot.ShapeTiming || m.Shape == snapshot.ShapeLatency):
		return fmt.Errorf("%s needs a percentile: one of %s", m.Name, phrase.Brief(percentiles))
	case c.Percentile != "" && len(percentiles) == 0:
		return fmt.Errorf("%s has no percentiles", m.Name)
	case c.Percentile != "" && !slices.Contains(percentiles, c.Percentile):
		return fmt.Errorf("%s has no percentile %q: want one of %s", m.Name, c.Percentile, phrase.Brief(percentiles))
	case !slices.Contains(triage.Owners(), c.kind().Owner):
		return fmt.Errorf("%q is not an owner: want one of %v", c.Owner, triage.Owners())
	case !slices.Contains(triage.Actions(), c.kind().Action):
		return fmt.Errorf("%q is not an action: want one of %v", c.Action, triage.Actions())
	case c.Above == nil && c.Below == nil:
		return errors.New("it needs a limit: above or below")
	case !finite(engine.ValueOr(c.Above, 0)) || !finite(engine.ValueOr(c.Below, 0)):
		return errors.New("a limit must be a finite number")
	case c.Above != nil && c.Below != nil && *c.Below > *c.Above:
		return fmt.Errorf("every value is above %s or below %s, so it would always trip", phrase.Number(*c.Above), phrase.Number(*c.Below))
	case !c.Levels.Readiness.Trips() && !c.Levels.Preflight.Trips() && !c.Levels.Cron.Trips():
		return errors.New("it runs in no profile: give it the level warn or fail in one")
	}
	return nil
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// kind has the rule's id as its code.
func (c CustomRule) kind() Kind {
	return Kind{Code: c.ID, Owner: cmp.Or(c.Owner, triage.Job), Action: cmp.Or(c.Action, triage.FixJob)}
}

func (c CustomRule) rule() *engine.HostRule {
	m, _ := snapshot.MetricByName(c.Metric)
	r := &engine.HostRule{Kinds: []Kind{c.kind()}, ID: c.ID, Levels: c.Levels, Metrics: []string{c.Metric}, After: []string{"chips-present"}}
	if m.Wire == "" && len(m.SDK) > 0 {
		r.Needs = []snapshot.Source{snapshot.SourceSDK}
	}
	r.Check = func(h *engine.Host) engine.Finding { return c.check(h, m) }
	return engine.HeedsOnlyTheJob(r)
}

func (c CustomRule) check(h *engine.Host, m snapshot.Metric) engine.Finding {
	fact := h.Points(m.Name)
	if m.Shape.OfCores() {
		fact = coreRows(h, m.Shape)
	}
	points, ok := fact.Get()
	if !ok {
		return h.NoMetric(m.Name, fact.Gap())
	}
	name, unit := strings.TrimSpace(m.Name+" "+c.Percentile), string(m.Unit)
	switch {
	case m.Shape == snapshot.ShapeUsage:
		unit = " " + string(snapshot.GiB)
	case m.Shape.OfCores():
		name = "the number of rows in " + name
	case unit != "" && m.Unit != snapshot.Percent:
		unit = " " + unit
	}
	fix, command := c.Fix, ""
	if fix == "" {
		fix, command = "see the values", "tpuprobe --metric "+m.Name
	}
	var fs engine.Findings
	judged := 0
	for _, p := range points {
		where := ""
		if key := engine.PointName(p); key != "" {
			where = " for " + key
		}
		if d := p.Distribution; d != nil && len(d.Buckets)+len(d.Quantiles) == 0 && d.Count == 0 && (c.Percentile != "" || d.Mean == nil) {
			continue // no samples yet
		}
		v, ok := c.value(m, p)
		if !ok {
			fs.Add(h.Unreadable(name+where, engine.Malformed("the reply has no such value")))
			continue
		}
		judged++
		trip := func(side string, limit float64) {
			fs.Add(c.kind().Fail(fmt.Sprintf("%s is %s%s%s, %s %s%s", name, phrase.Number(v), unit, where, side, phrase.Number(limit), unit), fix).WithCommand(command))
		}
		if c.Above != nil && v > *c.Above {
			trip("above", *c.Above)
		} else if c.Below != nil && v < *c.Below {
			trip("below", *c.Below)
		}
	}
	if judged == 0 {
		return fs.Or(engine.Unchecked(m.Name + " has no values"))
	}
	return fs.Or(engine.Passed(name + " is within its limits"))
}

// value returns the number that c compares. Without a percentile, an exporter's
// histogram stands for its mean.
func (c CustomRule) value(m snapshot.Metric, p snapshot.Point) (float64, bool) {
	v := engine.ValueOr(p.Value, math.NaN())
	switch {
	case c.Percentile != "":
		i := slices.IndexFunc(m.Percentiles(), func(p snapshot.Percentile) bool { return p.Name == c.Percentile })
		if p.Distribution == nil || i < 0 {
			return 0, false
		}
		q, ok := p.Distribution.Quantile(m.Percentiles()[i].Q)
		return q, ok && finite(q)
	case m.Shape == snapshot.ShapeUsage:
		v /= 1 << 30
	case p.Value == nil && p.Distribution != nil:
		v = engine.ValueOr(p.Distribution.Mean, v)
	}
	return v, finite(v)
}

// coreRows returns, as one point, the number of rows in a view of the cores.
func coreRows(h *engine.Host, view snapshot.Shape) snapshot.Fact[[]snapshot.Point] {
	states, ok := h.Cores.Get()
	if !ok {
		return snapshot.Missing[[]snapshot.Point](h.Cores.Gap(), h.Cores.Origin())
	}
	rows := 0
	for _, core := range states.Cores {
		switch view {
		case snapshot.ShapeCores:
			rows++
		case snapshot.ShapeQueued:
			rows += len(core.Queued)
		default:
			rows += len(core.Sequencers)
		}
	}
	return snapshot.Known([]snapshot.Point{{Value: new(float64(rows))}}, h.Cores.Origin())
}
