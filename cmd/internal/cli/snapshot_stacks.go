package cli

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/health/hang"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// addStacksFlags adds --stacks and --pid, and returns for how long the job is to be watched.
func addStacksFlags(fs *pflag.FlagSet, opts *probe.Options) *time.Duration {
	const glance = time.Second // tells a loop that runs from one that stands
	watch := new(glance)
	fs.Func("stacks", "add the job's Python stacks, after watching it for `DURATION`; with 10m, slice can fail a hang", func(s string) (err error) {
		if on, err := strconv.ParseBool(s); err == nil && len(s) > 1 { // as Python's module gives it
			opts.Stacks = on
			return nil
		}
		opts.Stacks = true
		if *watch, err = time.ParseDuration(s); err == nil && *watch < 0 {
			err = errors.New("it cannot be negative")
		}
		return err
	})
	fs.Lookup("stacks").NoOptDefVal = glance.String()
	fs.Func("pid", "take the stacks of `PID,...`, not of the chips' holders", func(list string) error {
		pids, err := parsePIDs(list)
		opts.Stacks, opts.PIDs = true, append(opts.PIDs, pids...)
		return err
	})
	return watch
}

// A stackWatch follows a job up to its snapshot.
type stackWatch struct {
	work  hang.Watch
	first *snapshot.Snapshot
	last  snapshot.Stacks
	moved bool
}

// watchStacks samples the job for a time, unless there is none.
func watchStacks(ctx context.Context, host *hostFlags, d time.Duration) (*stackWatch, error) {
	const (
		leastSamples = 4
		longestPause = 5 * time.Second
	)
	opts := host.options()
	if !opts.Stacks {
		return new(stackWatch), nil
	}
	opts.LibtpuMode = probe.LibtpuOff
	watcher, err := probe.NewWatcher(opts)
	if err != nil {
		return nil, err
	}
	defer watcher.Close()
	w, req := new(stackWatch), snapshot.SampleRequest().With(snapshot.Request{Sources: []snapshot.Source{snapshot.SourceStacks}})
	for end := time.Now().Add(d); time.Now().Before(end); {
		sampling, cancel := host.deadline(ctx, defaultTimeout)
		s, err := watcher.Probe(sampling, req)
		cancel()
		if err != nil || !w.add(s) {
			return new(stackWatch), err
		}
		// The time counts from the first sample, so that a watch of ten minutes can show ten minutes.
		end = w.first.Stacks.Origin().Time.Add(d + time.Millisecond)
		time.Sleep(min(d/leastSamples, longestPause, time.Until(end)))
	}
	return w, nil
}

// add takes the next sample, and reports whether it has stacks.
func (w *stackWatch) add(s *snapshot.Snapshot) bool {
	stacks, ok := s.Stacks.Get()
	if ok {
		w.work.Add(hang.Sample{Time: s.Stacks.Origin().Time, Stacks: stacks, Chips: s.Sample()})
		w.moved = w.moved || w.first != nil && hang.Moved(w.last, stacks)
		w.first, w.last = cmp.Or(w.first, s), stacks
	}
	return ok
}

// endWith takes s as the last sample, and adds to it what was seen.
func (w *stackWatch) endWith(s *snapshot.Snapshot) {
	if w.first == nil || !w.add(s) {
		return
	}
	origin := s.Stacks.Origin()
	s.Watch = snapshot.Known(snapshot.Watch{
		Seconds: origin.Time.Sub(w.first.Stacks.Origin().Time).Seconds(), IdleSeconds: w.work.Idle().Seconds(),
		Moved: w.moved, Chips: w.first.Sample(),
	}, origin)
}
