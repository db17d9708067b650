package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
)

// SliceText returns a frame of the view of a slice, with no limit on its height.
func SliceText(f reports.SliceFrame, st Style) []byte {
	columns := cmp.Or(st.Width, 80)
	g := newGrid(len(f.Hosts), columns, len(f.Hosts))
	lines := slices.Concat(sliceHead(f), []textLine{nil}, g.lines(f.Hosts, -1), []textLine{g.legend()})
	if rows := oddRows(f.Hosts, len(f.Hosts)+1, -1); len(rows) > 0 {
		lines = slices.Concat(lines, []textLine{nil}, rows)
	}
	return joinLines(lines, st)
}

// sliceHead returns the verdict and the totals.
func sliceHead(f reports.SliceFrame) []textLine {
	verdict, totals := textLine{{"Health: ", inkStrong}}, ""
	if f.Health != nil {
		verdict = verdictLine(f.Health.Report, Style{Terminal: true})
		if f.Health.Accelerator != "" {
			totals = f.Health.Accelerator + ", "
		}
	} else {
		waiting := slices.DeleteFunc(slices.Clone(f.Hosts), func(h reports.SliceHost) bool { return h.Contact != reports.Connecting })
		verdict = append(verdict, span{"connecting to " + countOf(len(waiting), "host", "hosts") + "…", inkFaint})
	}
	if f.Answering < len(f.Hosts) {
		totals += strconv.Itoa(f.Answering) + " of "
	}
	totals += fmt.Sprintf("%s   duty %s   HBM %s", countOf(len(f.Hosts), "host", "hosts"), dutyText(f.Totals), hbmText(f.Totals))
	return []textLine{verdict, {{text: totals}, {"   " + f.Time.Format("15:04:05 MST"), inkFaint}}}
}

func dutyText(l reports.Load) string {
	if l.Duty == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", *l.Duty*100)
}

func hbmText(l reports.Load) string {
	if l.HBMUsed == nil || l.HBMTotal == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f/%.0f GiB", *l.HBMUsed/(1<<30), *l.HBMTotal/(1<<30))
}

// oddHosts returns the indexes of the hosts that differ, the most urgent first.
func oddHosts(hosts []reports.SliceHost) (odd []int) {
	for i, h := range hosts {
		if h.Differs {
			odd = append(odd, i)
		}
	}
	slices.SortStableFunc(odd, func(a, b int) int { return urgency(hosts[b]) - urgency(hosts[a]) })
	return odd
}

// oddRows returns a table of the hosts that differ, in at most so many lines. It includes the host at the cursor.
func oddRows(hosts []reports.SliceHost, room, cursor int) []textLine {
	odd := oddHosts(hosts)
	if len(odd) == 0 || room < 1 {
		return nil
	}
	shown := odd
	if len(odd) >= room {
		n := max(room-2, 0)
		last := max(slices.Index(odd, cursor)+1, n)
		shown = odd[last-n : last]
	}
	rows := [][]span{{{"HOST", inkStrong}, {"WORKER", inkStrong}, {"DUTY", inkStrong}, {"JOB", inkStrong}, {"FINDING", inkStrong}}}
	for _, i := range shown {
		rows = append(rows, hostRow(hosts[i], i == cursor))
	}
	var lines []textLine
	if len(shown) > 0 {
		lines = aligned(rows)
	}
	if left := len(odd) - len(shown); left > 0 {
		lines = append(lines, textLine{{countOf(left, "more host differs", "more hosts differ"), inkWarn}})
	}
	return lines
}

func hostRow(h reports.SliceHost, chosen bool) []span {
	row := []span{{text: shortened(h.Name, 32)}, {text: "-"}, {text: dutyText(h.Load)}, {text: shortened(cmp.Or(h.Job, "-"), 12)}, {text: h.Problem}}
	if h.Worker != nil {
		row[1].text = strconv.Itoa(*h.Worker)
	}
	switch {
	case h.Contact == reports.Silent:
		for i := range row {
			row[i].ink = inkFaint
		}
		row[4].text = "silent: " + h.Problem
	case h.Status == health.Fail:
		row[4].ink = inkBad
	default:
		row[4].ink = inkWarn
	}
	if chosen {
		row[0].ink = inkCursor
	}
	return row
}

// aligned pads all columns but the last to their widest cell.
func aligned(rows [][]span) []textLine {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, c := range row {
			widths[i] = max(widths[i], textWidth(c.text))
		}
	}
	lines := make([]textLine, len(rows))
	for n, row := range rows {
		for len(row) > 1 && row[len(row)-1].text == "" {
			row = row[:len(row)-1]
		}
		for i, c := range row {
			if lines[n] = append(lines[n], c); i < len(row)-1 {
				lines[n] = append(lines[n], blanks(widths[i]-textWidth(c.text)+2))
			}
		}
	}
	return lines
}

// OnEachHost returns a view of each host under its name: as tables, or as one JSON document.
func (v View) OnEachHost(hosts []health.SliceHost, st Style, asJSON bool) ([]byte, error) {
	type named struct {
		Name  string `json:"name"`
		Error string `json:"error,omitempty"`
		View  any    `json:"view,omitempty"`
	}
	doc := struct {
		Schema int     `json:"schema"`
		Hosts  []named `json:"hosts"`
	}{Schema: viewSchema}
	var lines []textLine
	for _, h := range hosts {
		if lines = append(lines, textLine{{"== " + h.Source, inkTitle}}); h.Err != nil {
			doc.Hosts, lines = append(doc.Hosts, named{Name: h.Source, Error: h.Err.Error()}), append(lines, textLine{{h.Err.Error(), inkBad}})
		} else {
			doc.Hosts, lines = append(doc.Hosts, named{Name: h.Source, View: v.object(h.Snapshot)}), append(lines, v.lines(h.Snapshot, st)...)
		}
	}
	if asJSON {
		return JSON(doc, st)
	}
	return joinLines(lines, st), nil
}

// HostProgress returns the line on a terminal that counts the hosts which are through. Once all are, it erases that line.
func HostProgress(done, of int) []byte {
	if done == of {
		return []byte("\r\x1b[K")
	}
	return fmt.Appendf(nil, "\r\x1b[Ktpuprobe: %d of %s", done, countOf(of, "host", "hosts"))
}
