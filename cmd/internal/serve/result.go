package serve

import (
	"slices"
	"sync"

	"github.com/tpuprobe/tpuprobe/cmd/internal/redact"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Result is what one probe found.
type Result struct {
	render.Outcome
	// Readiness is the verdict that /readyz goes by.
	Readiness health.Report
}

// Readiness returns the verdict of the readiness rules on an outcome of another
// profile, or else any failure of the hardware in it, or a required rule that
// could not be checked. What a job does wrong is in none of these.
func Readiness(o render.Outcome, config health.Config) health.Report {
	required := config.Require
	config.Profile, config.Require = health.Readiness, nil
	ready := health.Check(o.Snapshot, config)
	for _, r := range o.Report.Results {
		broken := r.Status == health.Fail && r.Owner == triage.Hardware
		lacking := r.Status == health.Unknown && slices.Contains(required, r.Rule)
		if (broken || lacking) && r.Silenced == nil && ready.Status != health.Fail {
			return health.Report{Status: r.Status, LeadRule: r.Rule, Results: []health.Result{r}}
		}
	}
	return ready
}

// A page is rendered at most once, and only if somebody asks.
type page func() ([]byte, error)

// documents are the pages that tell of users and peers.
type documents struct{ report, snapshot page }

// pages has all that is served of one result.
type pages struct {
	local, remote documents // for callers on loopback, and for the others
	metrics       page
}

func pagesOf(o render.Outcome) *pages {
	own := func() (redact.Served, error) { return redact.Served{Snapshot: o.Snapshot.Fit(), Report: o.Report}, nil }
	replaced := func() (redact.Served, error) {
		return redact.ForOtherHosts(redact.Served{Snapshot: o.Snapshot.Fit(), Report: o.Report})
	}
	return &pages{documentsOf(own), documentsOf(sync.OnceValues(replaced)), sync.OnceValues(o.Prometheus)}
}

func documentsOf(content func() (redact.Served, error)) documents {
	return documents{
		report:   jsonPage(content, func(s redact.Served) health.Report { return s.Report }),
		snapshot: jsonPage(content, func(s redact.Served) *snapshot.Snapshot { return s.Snapshot }),
	}
}

func jsonPage[T any](content func() (redact.Served, error), part func(redact.Served) T) page {
	return sync.OnceValues(func() ([]byte, error) {
		served, err := content()
		if err != nil {
			return nil, err
		}
		return render.JSON(part(served), render.Style{})
	})
}
