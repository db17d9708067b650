package trend

import (
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A series is samples in the order of time. Its last is of the snapshot that is judged.
type series []snapshot.Sample

func (s series) last() snapshot.Sample { return s[len(s)-1] }

func (s series) span() time.Duration {
	if len(s) == 0 {
		return 0
	}
	return s.last().Time.Sub(s[0].Time)
}

// while returns the samples at the end of s of which all hold.
func (s series) while(holds func(snapshot.Sample) bool) series {
	start := len(s)
	for start > 0 && holds(s[start-1]) {
		start--
	}
	return s[start:]
}

// ofLastJob returns the samples since the job of the last one began. Readiness, and a user
// from whom the holders are hidden, see the same job as the node's other probes without its name.
func (s series) ofLastJob() series {
	name := snapshot.UnseenJob
	return s.while(func(x snapshot.Sample) bool {
		if name == snapshot.UnseenJob {
			name = x.Job
		}
		return x.Job != "" && (x.Job == name || x.Job == snapshot.UnseenJob)
	})
}

// lasts reports whether s shows something for at least that long. Two samples
// could agree by chance.
func (s series) lasts(d time.Duration) bool { return len(s) >= 3 && s.span() >= d }

// withPast returns check, for a rule that has nothing to judge unless something remembers the host.
func withPast(check func(*engine.Host, snapshot.Past) engine.Finding) func(*engine.Host) engine.Finding {
	return func(h *engine.Host) engine.Finding {
		past, ok := h.Past.Get()
		if gap := h.Past.Gap(); !ok && gap.Reason != snapshot.NotAsked {
			return engine.Unchecked("the host's past is not known: " + gap.String())
		} else if !ok {
			return needsPast()
		}
		return check(h, past)
	}
}

func needsPast() engine.Finding {
	return engine.NotAsked("it needs earlier snapshots, from --state, --observe, serve or run")
}

func seriesOf(h *engine.Host, past snapshot.Past) series {
	return append(slices.Clip(past.Samples), h.Sample())
}

// ofJob is withPast for a rule about the samples of the job that runs now.
func ofJob(check func(*engine.Host, series) engine.Finding) func(*engine.Host) engine.Finding {
	return withPast(func(h *engine.Host, past snapshot.Past) engine.Finding {
		all := seriesOf(h, past)
		switch silent := all.last().Job == ""; {
		case silent && !h.HostOccupancy().InUse():
			return engine.Skipped("no job reports its metrics")
		case len(past.Samples) == 0:
			return needsPast()
		case silent:
			return engine.Unchecked("no job reports its metrics")
		}
		job := all.ofLastJob()
		// Where the holders are hidden, only a count that starts again shows a new job.
		for i := len(job) - 1; i > 0; i-- {
			if engine.ValueOr(job[i].Programs, 0) < engine.ValueOr(job[i-1].Programs, 0) && job[i].Programs != nil {
				job = job[i:]
				break
			}
		}
		if len(job) < 3 {
			return engine.Unchecked("the job has been seen only " + phrase.Count(len(job), "time"))
		}
		f := check(h, job)
		return f.AboutPIDs(seq.Map(h.Holders(h.Chips()...), func(p snapshot.Holder) int { return p.PID })...)
	})
}
