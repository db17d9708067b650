// Package gate decides whether a job may start: it probes the host, judges it,
// and on request waits for a pass and tests the chips.
package gate

import (
	"context"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A Gate says what a host has to pass.
type Gate struct {
	Config  health.Config
	Options probe.Options
	Strict  bool // a warning does not pass
	// Timeout limits the whole check or, with Wait, each step of a try.
	Timeout time.Duration
	// Wait is how long to try again.
	Wait time.Duration
	// Waiting, if set, is told what is waited for, whenever that changes.
	Waiting func(left time.Duration, why health.Result)
	// Active, if set, also has the chips compute.
	Active *Active
	// Memory gives the rules the host's past, if it has a folder or Observe is set.
	Memory *history.Memory
	// Observe is how long the host is sampled before it is judged.
	Observe time.Duration
}

// A Verdict is a report, with the snapshot that it rests on.
type Verdict struct {
	Snapshot *snapshot.Snapshot
	Report   health.Report
}

// Judge returns the verdict on a step of the check. That can lack evidence on
// purpose, such as the active test's, so no rule is required yet.
func (g Gate) Judge(s *snapshot.Snapshot) Verdict {
	g.Config.Require = nil
	return Verdict{s, health.Check(s, g.Config)}
}

// Check returns the verdict on this host. Timeout counts from began, so that it
// covers the caller's own preparations.
func (g Gate) Check(ctx context.Context, began time.Time) (Verdict, error) {
	if g.Observe > 0 {
		if err := g.observe(ctx); err != nil {
			return Verdict{}, err
		}
		began = time.Now()
	}
	v, err := g.check(ctx, began)
	if err == nil && len(g.Config.Require) > 0 {
		v.Report = health.Check(v.Snapshot, g.Config)
	}
	if err == nil && g.Memory.Writes() {
		g.Memory.Record(ctx, v.Snapshot, v.Report)
	}
	return v, err
}

func (g Gate) check(ctx context.Context, began time.Time) (Verdict, error) {
	var s *snapshot.Snapshot
	var err error
	if g.Wait > 0 {
		s, err = g.await(ctx)
		began = time.Now()
	}
	ctx, cancel := context.WithDeadline(ctx, began.Add(g.Timeout))
	defer cancel()
	if g.Wait <= 0 {
		s, err = g.probe(ctx)
	}
	if err != nil {
		return Verdict{}, err
	}
	v := g.Judge(s)
	if !g.testsChips() || s.Compute.Origin().Source == snapshot.SourceCompute {
		return v, nil // a try has made the test, if one is wanted
	}
	if err := g.Active.exerciseIfFit(ctx, g.Options, v); err != nil {
		return Verdict{}, err
	}
	return g.Judge(s), nil
}

// WorthRetrying reports whether a job that failed through an owner may do well elsewhere, or later.
func WorthRetrying(owner triage.Owner) bool {
	return slices.Contains([]triage.Owner{triage.Hardware, triage.Host, triage.Peer, triage.Platform}, owner)
}

// testsChips reports whether the active test is asked for, and a rule wants its result.
func (g Gate) testsChips() bool {
	return g.Active != nil && !slices.Contains(g.Config.Skip, "compute")
}
