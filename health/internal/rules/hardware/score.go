package hardware

import (
	"cmp"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// judgeScores applies judge to each value of a metric that only the SDK has.
func judgeScores(h *engine.Host, metric, fine string, judge func(snapshot.Point, float64) engine.Findings) engine.Finding {
	fact := h.Points(metric)
	points, ok := fact.Get()
	switch {
	case len(points) == 0 && metric == snapshot.MetricICI && len(h.Chips()) == 1:
		return engine.Skipped("a single chip has no links")
	case !ok && fact.Gap().Absent():
		return engine.Unchecked("nothing to read of " + metric + ": " + fact.Gap().String())
	case !ok:
		return h.Unreadable(metric, fact.Gap())
	case len(points) == 0:
		return engine.Unchecked("libtpu's SDK has no values for " + metric)
	}
	var fs engine.Findings
	for _, p := range points {
		if score := engine.ValueOr(p.Value, -1); score >= 0 {
			fs.Add(judge(p, score)...)
		} else {
			fs.Add(h.Unreadable(metric, engine.Malformed(cmp.Or(engine.PointName(p), "an entry")+" has no valid score")))
		}
	}
	return fs.Or(engine.Passed(fine))
}
