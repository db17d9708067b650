package gate

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe"
)

// Hopeless reports whether a glance shows the host to fail in a way that will
// outlast the job that has it now.
func (g Gate) Hopeless(ctx context.Context) (Verdict, bool) {
	v, err := g.Glance(ctx)
	return v, err == nil && g.lasts(v.Report, activity{job: true, boot: g.justBooted(ctx)})
}

// activity is what goes on in a host, and may mend it as it ends.
type activity struct{ job, boot bool }

// bootTakes is how long a host may need to bind its drivers and start its agent. It is our own choice.
const bootTakes = 5 * time.Minute

func (g Gate) justBooted(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	text, _ := probe.ReadFile(ctx, g.Options.Root, "/proc/uptime", 64) // without it, nothing shows a boot
	seconds, _, _ := strings.Cut(string(text), " ")
	up, err := time.ParseDuration(seconds + "s")
	return err == nil && up < bootTakes
}

// lasts reports whether something keeps a report from passing that time will not mend.
// now tells what the report may not show.
func (g Gate) lasts(report health.Report, now activity) bool {
	now.job = now.job || slices.ContainsFunc(report.Results, func(r health.Result) bool {
		return g.trips(r) && (r.Action == triage.StopHolder || r.Action == triage.Wait)
	})
	return !report.Passes(g.Strict) && slices.ContainsFunc(report.Results, func(r health.Result) bool {
		// A value that made no sense may have been read as it changed, but a denial stays.
		denied := r.Rule == report.LeadRule && r.Status == health.Unknown && r.Action == triage.FixEnvironment
		return denied || g.trips(r) && !r.MayClear(now.job, now.boot)
	})
}

// trips reports whether a result is a finding that keeps the host from passing.
func (g Gate) trips(r health.Result) bool {
	return r.Silenced == nil && (r.Status == health.Fail || r.Status == health.Warn && g.Strict)
}
