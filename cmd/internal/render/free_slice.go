package render

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// SliceHolders lists the processes that are in a job's way on any host, and the hosts that did not tell.
func SliceHolders(r reports.SliceFree, st Style) []byte {
	out := holderTable(r.Hosts, st)
	if SliceFreeQuestion(r) == "" {
		return out // the verdict follows at once
	}
	for _, h := range r.Hosts {
		if h.Error != "" {
			out = fmt.Appendln(out, hang(h.Name+" is left alone: "+h.Error, "  ", st))
		}
	}
	return out
}

// SliceFreeQuestion asks for leave to free the chips of all hosts, or is empty if nothing needs that.
func SliceFreeQuestion(r reports.SliceFree) string {
	processes, hosts, locks := 0, 0, 0
	for _, h := range r.Hosts {
		if n := len(h.Targets()); n > 0 {
			processes, hosts = processes+n, hosts+1
		} else if h.StaleLock {
			locks++
		}
	}
	end := countOf(processes, "process", "processes") + " on " + countOf(hosts, "host", "hosts")
	lock := snapshot.LockPath + " on " + countOf(locks, "host", "hosts") + ", where nobody has locked it and a job cannot open it?"
	switch {
	case processes > 0 && locks > 0:
		return "End " + end + ", and remove " + lock
	case processes > 0:
		return "End " + end + "?"
	case locks > 0:
		return "Remove " + lock
	}
	return ""
}

// SliceFreeVerdict says whether the chips of all hosts are free, and for each host where they are not, why.
// unchanged is set if something could have been ended, and was not.
func SliceFreeVerdict(r reports.SliceFree, st Style, unchanged bool) (out []byte) {
	chips, busy := 0, 0
	for _, h := range r.Hosts {
		if chips += len(h.Chips); !h.Free.Free {
			busy++
		}
		listed := slices.ContainsFunc(h.Holders, reports.Holder.Endable) || h.Error != ""
		isTold := unchanged && listed
		if one := h.Free; one.Reason+h.Error != "" && !isTold {
			if one.Reason = h.Name + ": " + one.Reason; h.Error != "" {
				one.Reason = h.Name + ": not known: " + h.Error
			}
			out = append(out, FreeVerdict(one, st)...)
		}
	}
	hosts := countOf(len(r.Hosts), "host", "hosts")
	if r.Free {
		return fmt.Appendf(out, "%s  %s free, on %s\n", st.PaintStatus(health.Pass, "FREE"), countOf(chips, "chip is", "chips are"), hosts)
	}
	out = fmt.Appendf(out, "%s  the chips are not free on %d of %s", st.PaintStatus(health.Fail, "BUSY"), busy, hosts)
	if unchanged {
		out = append(out, "; nothing was changed, as that takes --yes"...)
	}
	return append(out, '\n')
}
