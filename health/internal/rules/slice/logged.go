package slice

import (
	"cmp"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/libtpulog"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// logged places a finding that rests on a line of libtpu's log. It is zero for any other.
type logged struct {
	at       time.Time // by the line's own stamp, which has no zone; the hosts of a slice share one
	modified time.Time // of its file
	follows  bool      // the message comes from a cause elsewhere
	stale    bool      // it is from before the job that runs on the host
}

func loggedIn(s *snapshot.Snapshot, o engine.Finding, jobStart time.Time) logged {
	if o.Rule != "runtime-log" || !engine.Trips(o.Status) {
		return logged{}
	}
	for _, f := range libtpulog.Failures(s, time.Time{}, catalog.Catalog{}) {
		if slices.Contains(o.Evidence, f.Raw) {
			return logged{at: f.Time, modified: f.Tail.Modified, follows: f.Follows(), stale: f.Tail.Modified.Before(jobStart)}
		}
	}
	return logged{}
}

// compareLogged puts the running job before earlier ones, causes before what follows from them, and then the earliest first.
func compareLogged(a, b logged) int {
	return cmp.Or(trueFirst(!a.stale, !b.stale), trueFirst(!a.follows, !b.follows), a.at.Compare(b.at))
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
