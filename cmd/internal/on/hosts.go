// Package on does for all hosts of a slice what the commands do for one. Each file has both
// ends of a topic: what is asked from here, and how the agent on a host answers.
package on

import (
	"context"
	"sync"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/cmd/internal/remote"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Hosts are those of a target, with what every question to them says.
type Hosts struct {
	*remote.Slice
	// Flags say how to read a host. Each host lays them over its own variables.
	Flags []string
	// Test, if set, has each snapshot include the test that opens the chips.
	Test *Test
	// Progress, if set, is told how many hosts are through.
	Progress func(done, of int)
}

func (h Hosts) each(ctx context.Context, work func(i int, c *remote.Conn, err error)) {
	h.Each(ctx, h.progress(), work)
}

// progress returns the function to call for each host that is through.
func (h Hosts) progress() func() {
	var mu sync.Mutex
	done := -1
	step := func() {
		mu.Lock()
		defer mu.Unlock()
		if done++; h.Progress != nil {
			h.Progress(done, len(h.Hosts))
		}
	}
	step()
	return step
}

// source returns a host's answer, or the lack of one, as the rules about a slice take it.
func source(host *remote.Host, s *snapshot.Snapshot, err error) health.SliceHost {
	src := health.SliceHost{Source: host.Name, Snapshot: s, Err: err}
	switch {
	case remote.Refused(err):
		src.Fix = "mend what the host reports, and ask again"
	case err != nil:
		src.Silent, src.Fix, src.Command = true, "see whether each is up and lets you in", host.Try
	}
	return src
}

// Local is how the agent reads its host.
type Local struct {
	Options probe.Options
	Timeout time.Duration   // of one probe
	Memory  *history.Memory // which writes nothing
}

// An Agent answers for the host that it runs on.
type Agent struct {
	// Parse reads [Hosts.Flags].
	Parse func(flags []string) (Local, error)

	flags    []string
	local    Local
	watcher  *probe.Watcher
	surveyed *survey
}

type survey struct {
	release func(context.Context, reports.Free) (reports.Free, error)
	report  reports.Free
}

// The topics.
const (
	topicLook    = "look"
	topicSurvey  = "survey"
	topicRelease = "release"
	topicStacks  = "stacks"
	topicLogs    = "logs"
)

// Handlers returns what the agent can answer.
func (a *Agent) Handlers() map[string]remote.Handler {
	return map[string]remote.Handler{
		topicLook:    remote.Handle(a.look),
		topicSurvey:  remote.Handle(a.survey),
		topicRelease: remote.Handle(a.release),
		topicStacks:  remote.Handle(a.stacks),
		topicLogs:    remote.Handle(a.logs),
	}
}
