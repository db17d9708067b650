package trend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	starvedDuty  = &engine.Threshold{Name: "starved_duty", Unit: engine.Percent, Default: 30}
	starvedAfter = &engine.Threshold{Name: "starved_after", Unit: engine.Seconds, Default: 25, Exclusive: true}
)

var starved = engine.Kind{Code: "input-starved", Owner: triage.Job, Action: triage.FixJob}

var inputStarved = &engine.HostRule{
	ID:   "input-starved",
	Asks: "Do the chips wait for input?",
	Checks: "Trips when a job has worked at a duty cycle under starved_duty for starved_after, while PyGrain's " +
		"prefetch buffer was empty or no program was queued. A vLLM server, which waits for requests, is left " +
		"alone.",
	Why:        "The chips wait for the host's input pipeline, and cost as much as when they compute.",
	Fix:        "Read and prepare the input in more workers, prefetch more, or keep the data in the slice's region.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Thresholds: []*engine.Threshold{starvedDuty, starvedAfter},
	Kinds:      []engine.Kind{starved},
	After:      []string{"chips-present"},
	Check:      ofJob(checkInput),
}

func checkInput(h *engine.Host, job series) engine.Finding {
	if now := job.last(); now.Duty == nil || now.Queued == nil && now.Prefetched == nil {
		return engine.Unchecked("the runtime reports no duty cycle, or no queue")
	} else if servesRequests(h) {
		return engine.Skipped("the job is a server, which waits for requests")
	}
	slow := job.while(func(x snapshot.Sample) bool {
		return x.Duty != nil && *x.Duty > 0 && *x.Duty < h.Number(starvedDuty) && (!x.Saving || job[0].Saving)
	})
	if !slow.lasts(h.Duration(starvedAfter)) {
		return engine.Passed("the chips are not kept waiting for input")
	}
	// A sample can catch the one program of a step.
	queued := slices.DeleteFunc(slices.Clone(slow), func(x snapshot.Sample) bool { return x.Queued != nil && *x.Queued == 0 })
	sign := "no program waits in the queue"
	if ready, known := batchesReady(slow); known && ready < 0.5 {
		sign = "PyGrain's prefetch buffer is empty"
	} else if 4*len(queued) >= len(slow) {
		return engine.Passed("the duty cycle is low, though work is queued")
	}
	return starved.Warn(fmt.Sprintf("the chips wait for input: the duty cycle is %s%%, and %s", phrase.Rounded(*slow.last().Duty), sign),
		"read and prepare the input in more workers, prefetch more, or keep the data in the slice's region", "it has been so for "+phrase.Span(slow.span()))
}

// batchesReady returns how many batches PyGrain had ready during s, on average.
func batchesReady(s series) (float64, bool) {
	first, last := s[0], s.last()
	switch {
	case first.Prefetched == nil || last.Prefetched == nil:
		return 0, false
	case first.Fetches != nil && last.Fetches != nil:
		fetches := *last.Fetches - *first.Fetches
		return (*last.Prefetched - *first.Prefetched) / max(fetches, 1), fetches > 0
	}
	sum := 0.0
	for _, x := range s {
		sum += engine.ValueOr(x.Prefetched, 0)
	}
	return sum / float64(len(s)), true
}

// servesRequests goes by the name that vLLM gives its engine's process.
func servesRequests(h *engine.Host) bool {
	return slices.ContainsFunc(h.Holders(h.Chips()...), func(p snapshot.Holder) bool { return strings.HasPrefix(strings.ToLower(p.Name), "vllm") })
}
