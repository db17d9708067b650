package gate

import (
	"context"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// await tries until the host passes, Wait is over or waiting cannot help, and
// returns the last try's snapshot.
func (g Gate) await(ctx context.Context) (*snapshot.Snapshot, error) {
	end := time.Now().Add(g.Wait)
	var told string
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		s, err := g.try(ctx)
		if err != nil {
			return nil, err
		}
		v, left := g.Judge(s), time.Until(end)
		lead, _ := v.Report.Lead()
		waits := false
		if v.Report.Passes(g.Strict) {
			lead, waits = g.suspectedHolder(v.Report)
		} else {
			waits = g.worthWaiting(ctx, v)
		}
		switch {
		case left <= 0 && waits && v.Report.Passes(g.Strict):
			return g.finish(ctx, s)
		case left <= 0 || !waits:
			return s, nil
		}
		if lead.Rule != told && g.Waiting != nil {
			told = lead.Rule
			g.Waiting(left, lead)
		}
		// What is waited for is most often a job's end, which resets the chips,
		// and a read of the SDK during a reset can crash the control agent.
		g.Options.NoSDK = true
		time.Sleep(min(pause, left))
	}
}

// try checks the host once, in steps that each have a Timeout of their own.
// Loading libtpu and importing are heavy, so they wait until the other rules pass,
// and are then part of a whole new probe. The active test comes last.
func (g Gate) try(ctx context.Context) (*snapshot.Snapshot, error) {
	v, err := g.Glance(ctx)
	if _, suspected := g.suspectedHolder(v.Report); err != nil || suspected || !v.Report.Passes(g.Strict) {
		return v.Snapshot, err
	}
	return g.finish(ctx, v.Snapshot)
}

// finish takes the heavy steps of a try, after a glance that passed.
func (g Gate) finish(ctx context.Context, s *snapshot.Snapshot) (_ *snapshot.Snapshot, err error) {
	needs := g.Config.Needs()
	if g.Options.Imports || g.Options.LibtpuMode != probe.LibtpuOff && (needs.Has(snapshot.SourcePJRT) || needs.Has(snapshot.SourceSDK)) {
		if s, err = g.read(ctx); err != nil {
			return nil, err
		}
	}
	if g.testsChips() && g.Judge(s).Report.Passes(g.Strict) {
		ctx, cancel := context.WithTimeout(ctx, g.Timeout)
		defer cancel()
		err = g.Active.Exercise(ctx, g.Options, s)
	}
	return s, err
}

// suspectedHolder returns the warning that a process which cannot be seen may have the chips.
// That is too little to refuse a job, and enough to wait for.
func (g Gate) suspectedHolder(report health.Report) (health.Result, bool) {
	for _, r := range report.Results {
		mayLetGo := r.Action == triage.StopHolder && r.MayClear(true, false)
		if g.Config.Profile == health.Preflight && r.Status == health.Warn && r.Counts() && mayLetGo {
			return r, true
		}
	}
	return health.Result{}, false
}

// light returns a gate that neither loads libtpu nor runs the job's Python.
func (g Gate) light() Gate {
	g.Options.LibtpuMode, g.Options.Imports, g.Options.Modules = probe.LibtpuOff, false, nil
	return g
}

func (g Gate) read(ctx context.Context) (*snapshot.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	return g.probe(ctx)
}

// Glance returns the verdict without loading libtpu or running Python, which is quick,
// and safe whatever a job is doing.
func (g Gate) Glance(ctx context.Context) (Verdict, error) {
	s, err := g.light().read(ctx)
	if err != nil {
		return Verdict{}, err
	}
	if g.Options.LibtpuMode != probe.LibtpuOff {
		s.Plugin, s.SDK = postponed(s.Plugin), postponed(s.SDK)
	}
	if g.Options.Imports {
		s.Imports = snapshot.Missing[[]snapshot.Import](snapshot.Gap{Reason: snapshot.Declined, Detail: "Python runs once the other rules pass"}, s.Imports.Origin())
	}
	return g.Judge(s), nil
}

// worthWaiting reports whether a later pass could come, and could be trusted.
func (g Gate) worthWaiting(ctx context.Context, v Verdict) bool {
	s := v.Snapshot
	if compute, ran := s.Compute.Get(); ran {
		// Chips that were busy may open next time. One that has computed a wrong
		// result is bad, even if it then computes the right one.
		return compute.Failure != nil && compute.Failure.Stage == "client" && !compute.Failure.Mismatch
	}
	if g.lasts(v.Report, activity{boot: g.justBooted(ctx)}) {
		return false
	}
	// No later try reads the SDK, so what only the SDK shows would seem to heal.
	blind := *s
	blind.SDK = snapshot.Missing[snapshot.SDK](snapshot.Gap{Reason: snapshot.Declined}, s.SDK.Origin())
	blind.Metrics = slices.Clone(s.Metrics)
	for i, series := range blind.Metrics {
		if origin := series.Points.Origin(); origin.Source == snapshot.SourceSDK {
			blind.Metrics[i].Points = snapshot.Missing[[]snapshot.Point](blind.SDK.Gap(), origin)
		}
	}
	return slices.EqualFunc(v.Report.Results, g.Judge(&blind).Report.Results, func(seen, unseen health.Result) bool {
		return seen.Status == unseen.Status || !g.trips(seen)
	})
}

// postponed corrects the reason of a source that only the waiting kept from being read.
func postponed[T any](f snapshot.Fact[T]) snapshot.Fact[T] {
	if f.Gap().Reason != snapshot.Declined {
		return f
	}
	return snapshot.Missing[T](snapshot.Gap{Reason: snapshot.Declined, Detail: "--wait loads it once the other rules pass"}, f.Origin())
}
