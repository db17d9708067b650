package probe

import (
	"context"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/stacks"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A StackSampler reads the Python stacks of processes again and again. It never
// pauses or signals them. It is not safe for use by several goroutines.
type StackSampler struct{ reader stacks.Reader }

// NewStackSampler returns a sampler for the processes of this /proc, whatever root a probe has.
func NewStackSampler() *StackSampler { return new(StackSampler) }

// Sample reads the processes and their descendants. What it cannot read is a gap in a process or a thread.
func (s *StackSampler) Sample(ctx context.Context, pids ...int) snapshot.Stacks {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	h, _ := hostfs.New("") // only another root can fail
	return s.reader.Read(ctx, h, pids)
}
