// Package bugreport puts together what may be shown to strangers.
package bugreport

import (
	"errors"

	"github.com/tpuprobe/tpuprobe/cmd/internal/redact"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// New judges a host before a launch and as it runs, and returns that with the
// explanation of its logs. Names and addresses are replaced in all of it.
func New(s *snapshot.Snapshot, config health.Config, logs explain.Report) (render.BugReport, error) {
	var reports []health.Report
	for _, config.Profile = range []health.Profile{health.Preflight, health.Cron} {
		reports = append(reports, health.Check(s, config))
	}
	names := redact.New()
	learnErr := names.LearnSnapshot(s)
	// Each part can teach a name that stands in another, so they go as one value.
	report, err := redact.Value(names, render.BugReport{Snapshot: s, Reports: reports, Logs: logs})
	return report, errors.Join(learnErr, err)
}

// Snapshot returns s with its names and addresses replaced.
func Snapshot(s *snapshot.Snapshot) (*snapshot.Snapshot, error) {
	names := redact.New()
	if err := names.LearnSnapshot(s); err != nil {
		return nil, err
	}
	return redact.Value(names, s)
}
