package render

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// SliceStacks returns where each group of hosts stands, and then all the stacks of the first suspect.
func SliceStacks(r reports.SliceStacks, st Style) []byte { return joinLines(sliceStackLines(r), st) }

func sliceStackLines(r reports.SliceStacks) []textLine {
	lines := []textLine{{{r.Summary, inkStrong}}}
	for _, detail := range r.Details {
		lines = append(lines, textLine{{text: "  " + detail}})
	}
	var errs []string
	hostsWith, denied := map[string][]string{}, false
	for _, h := range r.Hosts {
		if h.Error != "" && hostsWith[h.Error] == nil {
			errs = append(errs, h.Error)
		}
		hostsWith[h.Error] = append(hostsWith[h.Error], h.Name)
		denied = denied || slices.ContainsFunc(h.Processes, func(p snapshot.ProcessStacks) bool { return p.Unread.Reason == snapshot.Denied })
	}
	for _, err := range errs {
		lines = append(lines, textLine{{shortened(strings.Join(hostsWith[err], ", "), 40) + ": " + err, inkWarn}})
	}
	if denied {
		lines = append(lines, textLine{{"fix: ", inkStrong}, {text: "add --sudo"}})
	}
	if len(r.Suspects) == 0 {
		return lines
	}
	suspect := r.Hosts[slices.IndexFunc(r.Hosts, func(h reports.HostStacks) bool { return h.Name == r.Suspects[0] })]
	lines = append(lines, nil, textLine{{"== " + suspect.Name, inkTitle}})
	for _, line := range suspect.Dump() {
		tint := inkPlain
		if strings.HasPrefix(line, snapshot.OwnFrameMark) {
			tint = inkStrong
		} else if strings.HasPrefix(line, snapshot.LibraryFrameMark) {
			tint = inkFaint
		}
		lines = append(lines, textLine{{line, tint}})
	}
	return lines
}
