package render

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Holders lists the processes that are in a job's way, or returns nothing if there are none.
func Holders(r reports.Free, st Style) []byte { return holderTable([]reports.HostFree{{Free: r}}, st) }

// holderTable has a column for the host, if the hosts have names.
func holderTable(hosts []reports.HostFree, st Style) []byte {
	var b, spared bytes.Buffer
	table, listed := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0), 0
	if hosts[0].Name != "" {
		fmt.Fprint(table, "HOST\t")
	}
	fmt.Fprint(table, "PID\tNAME\tUSER\tSTARTED\tSTATE\tHOLDS\n")
	for _, host := range hosts {
		cell, where := "", ""
		if host.Name != "" {
			cell, where = host.Name+"\t", " on "+host.Name
		}
		for _, h := range host.Holders {
			fmt.Fprintln(table, cell+holderRow(h))
			if listed++; h.Spared != "" {
				fmt.Fprintln(&spared, hang(snapshot.PlainText(fmt.Sprintf("pid %d%s is left alone: %s", h.PID, where, h.Spared)), "  ", st))
			}
		}
	}
	if listed == 0 {
		return nil
	}
	_ = table.Flush() // into a buffer
	if listed > 1 {   // of one, the verdict tells
		b.Write(spared.Bytes())
	}
	return b.Bytes()
}

func holderRow(h reports.Holder) string {
	started, holds := "?", "the lock"
	if !h.Started.IsZero() {
		started = h.Started.UTC().Format("Jan 2 15:04 MST")
	}
	if len(h.Chips) == 1 {
		holds = "chip " + h.Chips[0]
	} else if len(h.Chips) > 1 {
		holds = countOf(len(h.Chips), "chip", "chips")
	}
	if h.SlurmJob != "" {
		holds += ", in Slurm job " + h.SlurmJob
	} else if h.Container != "" {
		holds += ", in container " + h.Container
	}
	return fmt.Sprintf("%d\t%s\t%s\t%s\t%s\t%s", h.PID, cmp.Or(snapshot.PlainText(h.Name), "?"), cmp.Or(snapshot.PlainText(h.User), "?"),
		started, holderState(h.Process), snapshot.PlainText(holds))
}

func holderState(p snapshot.Process) string {
	switch {
	case p.Exiting:
		return "ending"
	case p.Freezer != "":
		return "frozen"
	case strings.EqualFold(p.State, "T"):
		return "stopped"
	case p.State == "Z":
		return "zombie"
	}
	return "running"
}

// FreeQuestion asks for leave to free the chips, or is empty if nothing needs that.
func FreeQuestion(r reports.Free) string {
	switch targets := r.Targets(); {
	case len(targets) == 1:
		return "End " + snapshot.PlainText(targets[0].String()) + "?"
	case len(targets) > 1:
		return "End " + countOf(len(targets), "process", "processes") + "?"
	case r.StaleLock:
		return "Remove " + snapshot.LockPath + ", which nobody has locked and a job cannot open?"
	}
	return ""
}

// FreeVerdict says whether the chips are free, and if not, why.
func FreeVerdict(r reports.Free, st Style) []byte {
	const indent = "      "
	status, label, text := health.Fail, "BUSY", r.Reason
	if r.Free {
		status, label, text = health.Pass, "FREE", countOf(len(r.Chips), "chip is", "chips are")+" free"
		if r.Reason != "" {
			text += ", as far as can be seen: " + r.Reason
		}
	}
	out := fmt.Appendf(nil, "%s  %s\n", st.PaintStatus(status, label), hang(snapshot.PlainText(text), indent, st))
	if r.Command != "" {
		out = fmt.Appendf(out, "%srun: %s\n", indent, snapshot.PlainText(r.Command))
	}
	return out
}
