package gate

import (
	"context"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// probe reads what the rules need, with the host's past if it is remembered.
func (g Gate) probe(ctx context.Context) (*snapshot.Snapshot, error) {
	if !g.remembers() {
		return probe.Run(ctx, g.Config.Needs(), g.Options)
	}
	req, light := history.Request(g.Config), g.Config.Profile == health.Readiness && !g.Memory.Writes()
	if light { // it only looks up the node's faults, and takes no sample to compare
		req = g.Config.Needs().With(snapshot.Request{Sources: []snapshot.Source{snapshot.SourceMachine}})
	}
	s, err := probe.Run(ctx, req, g.Options)
	if err != nil {
		return nil, err
	}
	s = g.Memory.Recall(ctx, s)
	if past, ok := s.Past.Get(); ok && light {
		past.Samples = nil
		s.Past = snapshot.Known(past, s.Past.Origin())
	}
	return s, nil
}

func (g Gate) remembers() bool { return g.Memory.Dir != "" || g.Observe > 0 }

// Replay returns the verdict on a stored snapshot. If that is remembered, it is so at its own time.
func (g Gate) Replay(ctx context.Context, s *snapshot.Snapshot) Verdict {
	if !g.remembers() {
		return Verdict{s, health.Check(s, g.Config)}
	}
	s, report := g.Memory.Judge(ctx, s, g.Config)
	return Verdict{s, report}
}

// sampler returns a watcher that loads nothing, runs nothing and stays on this host.
func (g Gate) sampler() (*probe.Watcher, error) {
	return probe.NewWatcher(probe.Options{Root: g.Options.Root, Env: g.Options.Env, MetricsAddrs: g.Options.MetricsAddrs})
}

func (g Gate) sample(ctx context.Context, w *probe.Watcher, req snapshot.Request) (*snapshot.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	return w.Probe(ctx, req)
}

// observe takes evenly spaced samples for the length of Observe. The check's own probe is the last.
func (g Gate) observe(ctx context.Context) error {
	w, err := g.sampler()
	if err != nil {
		return err
	}
	defer w.Close()
	samples := max(6, g.Observe/(10*time.Second))
	for range samples {
		s, err := g.sample(ctx, w, snapshot.SampleRequest())
		if err != nil {
			return err
		}
		g.Memory.Observe(ctx, s)
		time.Sleep(g.Observe / samples)
	}
	return nil
}

// Watch runs the rules over time at each interval until ctx ends, and tells of each kind of trouble once.
func (g Gate) Watch(ctx context.Context, interval time.Duration, tell func(health.Result)) {
	w, err := g.sampler()
	if err != nil {
		return // the same options have worked before
	}
	defer w.Close()
	rules := health.Rules()
	overTime := func(id string) bool {
		ofOtherRules := id == "lasting-faults" || id == "fault-repeats" // they would pass, as those are skipped
		return !ofOtherRules && slices.ContainsFunc(rules, func(r health.RuleInfo) bool { return r.ID == id && r.Group == "trend" })
	}
	config := g.Config
	config.Profile, config.MinCores, config.Require = health.Cron, 0, nil
	config.Skip = slices.Concat(config.Skip, slices.DeleteFunc(config.RuleIDs(), overTime))
	var told []string
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		s, err := g.sample(ctx, w, history.Request(config))
		if err != nil || ctx.Err() != nil {
			continue
		}
		s = g.Memory.Recall(ctx, s)
		report := health.Check(s, config)
		g.Memory.Record(ctx, s, report)
		for _, r := range report.Results {
			if (r.Status == health.Warn || r.Status == health.Fail) && r.Silenced == nil && !slices.Contains(told, r.Code) {
				told = append(told, r.Code)
				tell(r)
			}
		}
	}
}
