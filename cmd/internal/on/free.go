package on

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/free"
	"github.com/tpuprobe/tpuprobe/cmd/internal/remote"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
)

// A freeQuestion has what free's own flags say. Every guard is the host's: its agent
// keeps the survey, and is told only to go ahead with that.
type freeQuestion struct {
	Flags       []string
	AllUsers    bool
	Grace, Wait time.Duration
	// Chips has the variables that narrow free to some chips. Lost on the way, they would widen it to all.
	Chips map[string]string
}

func (a *Agent) survey(ctx context.Context, q freeQuestion, tell func(string)) (reports.Free, error) {
	local, err := a.Parse(q.Flags)
	for name, value := range q.Chips {
		err = errors.Join(err, os.Setenv(name, value))
	}
	o := free.Options{Probe: local.Options, Timeout: local.Timeout, AllUsers: q.AllUsers, Grace: q.Grace, Wait: q.Wait, Tell: tell}
	if err == nil && q.AllUsers && os.Geteuid() != 0 {
		err = errors.New("--all-users is for root; add --sudo")
	}
	if err != nil {
		return reports.Free{}, err
	}
	report, err := o.Survey(ctx)
	if err == nil {
		a.surveyed = &survey{o.Release, report}
	}
	return report, err
}

func (a *Agent) release(ctx context.Context, _ struct{}, _ func(string)) (reports.Free, error) {
	if a.surveyed == nil {
		return reports.Free{}, errors.New("nothing was agreed to")
	}
	return a.surveyed.release(ctx, a.surveyed.report)
}

// Free surveys all hosts, and asks agree once. If that says yes, each host ends what it has listed.
// Of o it takes AllUsers, Grace, Wait and Tell.
func (h Hosts) Free(ctx context.Context, o free.Options, agree func(reports.SliceFree) bool) reports.SliceFree {
	q := freeQuestion{Flags: h.Flags, AllUsers: o.AllUsers, Grace: o.Grace, Wait: o.Wait, Chips: map[string]string{}}
	for _, name := range []string{"TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES"} {
		if value := os.Getenv(name); value != "" {
			q.Chips[name] = value
		}
	}
	all := reports.SliceFree{Schema: 1, Hosts: make([]reports.HostFree, len(h.Hosts))}
	note := func(i int, report reports.Free, err error) {
		if all.Hosts[i].Name = h.Hosts[i].Name; err != nil {
			all.Hosts[i].Error, all.Hosts[i].Free.Free = err.Error(), false
		} else {
			all.Hosts[i].Free = report
		}
	}
	var surveys sync.WaitGroup
	surveys.Add(len(h.Hosts))
	agreed := sync.OnceValue(func() bool {
		surveys.Wait()
		return ctx.Err() == nil && agree(all)
	})
	progress := h.progress()
	h.Each(ctx, func() {}, func(i int, c *remote.Conn, err error) {
		var report reports.Free
		if err == nil {
			report, err = remote.Ask[reports.Free](c, topicSurvey, q)
		}
		note(i, report, err)
		progress()
		surveys.Done()
		if agreed() && err == nil {
			c.Tell = func(step string) { o.Tell(h.Hosts[i].Name + ": " + step) }
			report, err = remote.Ask[reports.Free](c, topicRelease, struct{}{})
			note(i, report, err)
		}
	})
	all.Free = true
	for _, host := range all.Hosts {
		all.Free = all.Free && host.Free.Free
	}
	return all
}
