package hardware

import (
	"cmp"
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var iciFailScore = &engine.Threshold{Name: "ici_fail_score", Unit: engine.Number, Default: unusableScore, Least: 1, Most: unusableScore}

// The SDK's scores of a link: from 1 a fault is transient, and from these it lasts or leaves the link unusable.
const lastingScore, unusableScore = 6, 10

var (
	linkDown     = engine.Kind{Code: "ici-link-down", Owner: triage.Hardware, Action: triage.Replace}
	linkDegraded = engine.Kind{Code: "ici-link-degraded", Owner: triage.Hardware, Action: triage.Replace}
	linkFlaky    = engine.Kind{Code: "ici-link-flaky", Owner: triage.Hardware, Action: triage.Wait}
)

var iciLinks = &engine.HostRule{
	ID:   "ici-links",
	Asks: "Are the links between chips up?",
	Checks: "Fails when libtpu's SDK scores a link between chips at ici_fail_score (10, the score of an unusable " +
		"link) or more, and warns of any other score above 0. Skips when the SDK is not read, errs or gives no " +
		"valid scores.",
	Why:        "Every collective crosses these links. One that is down stops the slice, and a flaky one slows it.",
	Fix:        "Scores of 1 to 5 are transient, so look again with tpuprobe --metric ici_link_health. For a lasting score, recreate the slice.",
	Levels:     engine.Levels{Preflight: engine.Fail, Cron: engine.Fail},
	Thresholds: []*engine.Threshold{iciFailScore},
	Kinds:      []engine.Kind{linkDown, linkDegraded, linkFlaky},
	Needs:      []snapshot.Source{snapshot.SourceSDK},
	Metrics:    []string{snapshot.MetricICI},
	After:      []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		return judgeScores(h, snapshot.MetricICI, "every link between chips is healthy", func(p snapshot.Point, score float64) engine.Findings {
			if score == 0 {
				return nil
			}
			const scale = "libtpu's scale: 0 is healthy, 1 to 5 transient, 6 to 9 lasting, 10 unusable"
			summary := "ICI link " + cmp.Or(p.Label, fmt.Sprintf("number %d", engine.ValueOr(p.Device, 0))) + " scores " + phrase.Number(score)
			f := linkFlaky.Warn(summary, "this may pass, so look again in a few minutes", scale).WithCommand("tpuprobe --metric " + snapshot.MetricICI)
			switch {
			case score >= unusableScore:
				f = linkDown.Warn(summary, otherHardware(h), scale)
			case score >= lastingScore:
				f = linkDegraded.Warn(summary, "between jobs, "+otherHardware(h), scale)
			}
			if score >= h.Number(iciFailScore) {
				f.Status = engine.Fail
			}
			return engine.Findings{f}
		})
	},
}
