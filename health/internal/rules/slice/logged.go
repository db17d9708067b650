package slice

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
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
	log, _ := s.RuntimeLog.Get()
	if !engine.Trips(o.Status) {
		return logged{}
	}
	for _, tail := range append([]snapshot.LogTail{{Modified: log.Modified, Lines: log.Lines}}, log.Earlier...) {
		for _, line := range tail.Lines {
			if !slices.Contains(o.Evidence, line) {
				continue
			}
			if e, ok := catalog.ForRules(line); ok && e.Code == o.Code {
				return logged{at: stampOf(line, tail.Modified), modified: tail.Modified, follows: e.Role == catalog.Follows, stale: tail.Modified.Before(jobStart)}
			}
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

// stampOf reads glog's "E0102 15:04:05.000000", which has no year, or the
// "E0000 00:00:UNIXTIME.MICROS" of early lines. Any other line has its file's time.
func stampOf(line string, modified time.Time) time.Time {
	date, rest, _ := strings.Cut(strings.TrimLeft(line, "IWEF"), " ")
	clock, _, _ := strings.Cut(rest, " ")
	if unix, err := strconv.ParseFloat(strings.TrimPrefix(clock, "00:00:"), 64); date == "0000" && err == nil {
		return time.UnixMicro(int64(unix * 1e6)).UTC()
	}
	// A day is added as the line's zone may be ahead of UTC.
	latest := modified.UTC().AddDate(0, 0, 1)
	for _, year := range []int{latest.Year(), latest.Year() - 1} {
		if t, err := time.Parse("20060102 15:04:05", strconv.Itoa(year)+date+" "+clock); err == nil && t.Before(latest) {
			return t
		}
	}
	return modified.UTC()
}
