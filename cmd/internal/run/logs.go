package run

import (
	"context"
	"io"
	"time"

	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/logs"
	"github.com/tpuprobe/tpuprobe/probe/logs/input"
)

// jobLogs are what is logged while a job runs: by itself, by libtpu and by the kernel.
type jobLogs struct {
	judging explain.Options
	reader  *logs.Reader
	start   input.Start
	streams []*logs.Writer // stderr is the last
	recent  recentOutput
}

// markLogs notes where the host's logs end, as the job before ours may have failed a moment ago.
func (l *Launch) markLogs(ctx context.Context) *jobLogs {
	ctx, cancel := context.WithTimeout(ctx, l.Gate.Timeout)
	defer cancel()
	env, _ := l.admitted.Snapshot.Env.Get()
	return &jobLogs{
		judging: explain.Options{Catalog: l.Gate.Config.Messages},
		reader:  logs.NewReader(logs.Options{Vocabulary: explain.Vocabulary(l.Gate.Config.Messages)}),
		start:   input.Mark(ctx, l.Gate.Options.Root, env.First("TPU_LOG_DIR").Value),
	}
}

// listen returns where a stream of the job's is copied to.
func (l *jobLogs) listen(stream string) io.Writer {
	w := l.reader.Open(logs.Source{Name: stream, Local: true, Live: true})
	l.streams = append(l.streams, w)
	return io.MultiWriter(&l.recent, w)
}

// progress is what the output of a job that still runs shows.
type progress struct {
	step *int
	// crashLine is zero, unless the job seems to have died of an exception. It changes with each further one.
	crashLine int
}

func (l *jobLogs) progress() (p progress) {
	for _, w := range l.streams {
		log := w.Log()
		state := explain.Glance(log, l.judging)
		if last := state.LastStep; last != nil && (p.step == nil || last.Step > *p.step) {
			p.step = &last.Step
		}
		for _, stream := range log.Streams {
			for _, r := range stream.Records {
				if state.Crashed && r.Kind == logs.Exception {
					p.crashLine = max(p.crashLine, r.At)
				}
			}
		}
	}
	return p
}

func (l *jobLogs) stderr() *logs.Writer { return l.streams[len(l.streams)-1] }

// toldToEnd marks the place in the job's output at which a signal from outside came, or we found it idle for too long.
func (l *jobLogs) toldToEnd(signal string, idle time.Duration) {
	for _, w := range l.streams {
		w.Asked(logs.Exit{Asked: signal, Idle: idle})
	}
}

// judge tells how the job ended. The host's logs are read only to explain a failure.
func (l *jobLogs) judge(ctx context.Context, e End) explain.Report {
	exit := logs.Exit{Status: e.ExitCode, Signal: e.Signal, Asked: e.Asked, Preempted: e.Preempted, Crashed: e.crashed}
	// A time limit or a person may have ended what we had only reported.
	if e.hung || e.idle > 0 && e.wasEnded() {
		exit.Idle = e.idle
	}
	l.stderr().Exit(exit)
	if !e.wentWell() {
		input.New(l.reader, input.Options{}).SinceMark(ctx, l.start)
	}
	return explain.Judge(l.reader.Logs(), l.judging)
}
