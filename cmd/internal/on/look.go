package on

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/gate"
	"github.com/tpuprobe/tpuprobe/cmd/internal/remote"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/cmd/internal/view"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A look asks a host to probe itself.
type look struct {
	Flags   []string `json:",omitempty"`
	Request snapshot.Request
	// Brief leaves the snapshot on the host. Hundreds of them each second would be too many to read here.
	Brief bool `json:",omitempty"`
	// Past adds what the node remembers, and what earlier such looks saw.
	Past bool  `json:",omitempty"`
	Test *Test `json:",omitempty"`
}

// A Test is what --active asks for.
type Test struct {
	HBM          int64
	For, Timeout time.Duration
}

// A sight is the answer to a look.
type sight struct {
	reports.Load
	Job       string
	Situation view.Situation
	Snapshot  json.RawMessage `json:",omitempty"`
}

func (a *Agent) look(ctx context.Context, q look, _ func(string)) (seen sight, err error) {
	if a.watcher == nil || q.Past && !slices.Equal(q.Flags, a.flags) {
		if a.flags = q.Flags; a.watcher != nil {
			a.watcher.Close()
		}
		if a.local, err = a.Parse(q.Flags); err != nil {
			return seen, err
		}
		if a.watcher, err = probe.NewWatcher(a.local.Options); err != nil {
			return seen, err
		}
	}
	limited, cancel := context.WithTimeout(ctx, a.local.Timeout)
	defer cancel()
	s, err := a.watcher.Probe(limited, q.Request)
	if err != nil {
		return seen, err
	}
	if q.Test != nil {
		limited, cancel := context.WithTimeout(ctx, q.Test.Timeout)
		defer cancel()
		test := gate.Active{Active: probe.Active{HBM: q.Test.HBM, For: q.Test.For}}
		if err := test.Exercise(limited, a.local.Options, s); err != nil {
			return seen, err
		}
	}
	if q.Past {
		s = a.local.Memory.Recall(ctx, s)
		a.local.Memory.Observe(ctx, s)
	}
	seen = sight{Job: jobOf(s), Situation: view.SituationOf(s)}
	var devices []reports.Load
	for _, u := range s.Usage() {
		device := reports.Load{HBMUsed: u.HBMUsed, HBMTotal: u.HBMTotal}
		if u.Duty != nil {
			device.Duty = new(*u.Duty / 100)
		}
		devices = append(devices, device)
	}
	if seen.Load = total(devices); !q.Brief {
		seen.Snapshot, err = json.Marshal(s.Fit())
	}
	return seen, err
}

func jobOf(s *snapshot.Snapshot) string {
	switch o := s.Occupancy(s.Chips()); {
	case len(o.Holders) > 0 && o.Holders[0].Name != "":
		return o.Holders[0].Name
	case o.InUse() || s.Answered() || !o.Scanned:
		return "unknown"
	}
	return "none"
}

// ask returns what a host sees, with its snapshot unless the look is brief.
func ask(c *remote.Conn, q look) (sight, *snapshot.Snapshot, error) {
	seen, err := remote.Ask[sight](c, topicLook, q)
	if err != nil || q.Brief {
		return seen, nil, err
	}
	s, err := snapshot.Decode(seen.Snapshot)
	if seen.Snapshot = nil; err != nil {
		return seen, nil, remote.Refusal{Err: err}
	}
	return seen, s, nil
}

// Snapshots has each host probe itself once, and calls add for each, side by side, with its index.
func (h Hosts) Snapshots(ctx context.Context, req snapshot.Request, add func(int, health.SliceHost)) {
	h.each(ctx, func(i int, c *remote.Conn, err error) {
		var s *snapshot.Snapshot
		if err == nil {
			_, s, err = ask(c, look{Flags: h.Flags, Request: req, Past: true, Test: h.Test})
		}
		add(i, source(h.Hosts[i], s, err))
	})
}

// All is [Hosts.Snapshots] for a caller that needs them together. They are in the target's order.
func (h Hosts) All(ctx context.Context, req snapshot.Request) []health.SliceHost {
	all := make([]health.SliceHost, len(h.Hosts))
	h.Snapshots(ctx, req, func(i int, host health.SliceHost) { all[i] = host })
	return all
}
