package run

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/process"
	"github.com/tpuprobe/tpuprobe/health/hang"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A sampler reads all that can show whether a job works.
type sampler struct {
	job     *job
	output  *recentOutput
	stacks  *probe.StackSampler
	traffic process.Traffic
	chips   *probe.Watcher // nil if they are not to be asked
}

func (s *sampler) sample(ctx context.Context, now time.Time) hang.Sample {
	x := hang.Sample{Time: now}
	x.Printed, x.Output = s.output.take() // first, so that the counts of bytes cover these lines
	var roots []int
	for _, id := range s.job.roots() {
		roots = append(roots, id.PID)
	}
	x.Stacks = s.stacks.Sample(ctx, roots...)
	x.Stacks.Processes = slices.DeleteFunc(x.Stacks.Processes, func(p snapshot.ProcessStacks) bool {
		return p.MainThread().State == snapshot.ThreadEnded
	})
	_ = s.traffic.Update(pidsIn(x.Stacks)) // without the counts, the other signs have to do
	x.Sent, x.Received, x.Listening = s.traffic.Sent, s.traffic.Received, s.traffic.Listening
	return x
}

// sampleChips asks the job's metrics, and loads nothing.
func (s *sampler) sampleChips(ctx context.Context) snapshot.Sample {
	if s.chips == nil {
		return snapshot.Sample{}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	host, err := s.chips.Probe(ctx, snapshot.SampleRequest())
	if err != nil {
		return snapshot.Sample{} // the same options have worked before
	}
	return host.Sample()
}

func pidsIn(s snapshot.Stacks) (pids []int) {
	for _, p := range s.Processes {
		pids = append(pids, p.PID)
	}
	return pids
}

// recentOutput counts the job's output, and keeps its last lines.
type recentOutput struct {
	mu    sync.Mutex
	bytes uint64
	tail  []byte
}

func (r *recentOutput) Write(p []byte) (int, error) {
	const kept = 4 << 10
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes += uint64(len(p))
	if r.tail = append(r.tail, p[max(0, len(p)-2*kept):]...); len(r.tail) >= 2*kept {
		tail := r.tail[len(r.tail)-kept:]
		if end := bytes.IndexAny(tail[:kept/2], "\r\n"); end >= 0 { // half a line would always be a new one
			tail = tail[end:]
		}
		r.tail = append(r.tail[:0], tail...)
	}
	return len(p), nil
}

func (r *recentOutput) count() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bytes
}

func (r *recentOutput) take() (count uint64, lines string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines, r.tail = string(r.tail), r.tail[:0]
	return r.bytes, lines
}
