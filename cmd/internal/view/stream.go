package view

import (
	"context"
	"errors"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// ErrNoChips ends a stream whose first frame finds nothing to watch.
var ErrNoChips = errors.New("no TPU chips found")

// A Streamer makes the frames of --streaming.
type Streamer struct {
	render.Stream
	Config  health.Config
	Watcher *probe.Watcher
	Timeout time.Duration // of each probe
	// JudgeEvery spaces out the verdict, whose sources cost more than the view's.
	JudgeEvery time.Duration

	memory history.Memory
}

// A Situation is what calls for a new verdict as soon as it changes.
type Situation struct {
	Chips, Holders  int
	InUse, Answered bool
}

// SituationOf returns a host's situation.
func SituationOf(s *snapshot.Snapshot) Situation {
	o := s.Occupancy(s.Chips())
	return Situation{len(s.Chips()), len(o.Holders), o.InUse(), s.Answered()}
}

// Run hands each frame to show, until ctx ends or show fails. A frame that
// takes longer than the rate delays the next; frames never pile up.
func (st *Streamer) Run(ctx context.Context, show func(render.Frame) error) error {
	// These tell the situation. The scan is kept for the verdict, which needs the listeners' owners from it.
	request := st.View.Request().With(snapshot.Request{Sources: []snapshot.Source{snapshot.SourceGRPC, snapshot.SourceProcesses, snapshot.SourceListeners}})
	var judged Situation
	var judgedAt time.Time // zero is long ago
	var report health.Report
	for first := true; ; first = false {
		next := time.After(st.Rate)
		var s *snapshot.Snapshot
		var err error
		if time.Since(judgedAt) < st.JudgeEvery {
			s, err = st.probe(ctx, request)
		}
		if err == nil && (s == nil || SituationOf(s) != judged) {
			if s, err = st.probe(ctx, request.With(history.Request(st.Config))); err == nil {
				judged, judgedAt = SituationOf(s), time.Now()
				_, report = st.memory.Judge(ctx, s, st.Config)
			}
		}
		switch {
		case ctx.Err() != nil:
			return nil // the gaps of an interrupted probe say nothing of the host
		case err != nil:
			return err
		case first && st.View.Err(s) != nil:
			return st.View.Err(s)
		}
		request = request.With(followUp(st.View, s))
		if err := show(render.Frame{Snapshot: s, Report: report}); err != nil {
			return err
		}
		if first && st.View.Empty(s) {
			return ErrNoChips
		}
		select {
		case <-ctx.Done():
			return nil
		case <-next:
		}
	}
}

func (st *Streamer) probe(ctx context.Context, request snapshot.Request) (*snapshot.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, st.Timeout)
	defer cancel()
	return st.Watcher.Probe(ctx, request)
}
