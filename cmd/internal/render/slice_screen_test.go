package render

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
)

// sliceFrame has a slow host, a failing one and a silent one at its end.
func sliceFrame(hosts int) reports.SliceFrame {
	verdict := health.Report{Status: health.Fail, Accelerator: "v6e", LeadRule: "hosts-answer", Results: []health.Result{
		{Rule: "hosts-answer", Status: health.Fail, Summary: "no answer from a host"},
	}}
	f := reports.SliceFrame{Time: time.Unix(1.8e9, 0).UTC(), Health: &health.SliceReport{Report: verdict}, Answering: hosts - 1}
	f.Totals = reports.Load{Duty: new(0.88), HBMUsed: new(float64(hosts << 36)), HBMTotal: new(float64(hosts << 37))}
	for i := range hosts {
		h := reports.SliceHost{Name: fmt.Sprint("w", i), Worker: new(i), Contact: reports.Answering, Job: "python3", Status: health.Pass}
		switch h.Duty = new(0.85 + float64(i%16)/100); hosts - i {
		case 3:
			h.Duty, h.Differs = new(0.3), true
		case 2:
			h.Status, h.Problem, h.Differs = health.Fail, "ici-links: a link is down", true
		case 1:
			h = reports.SliceHost{Name: h.Name, Contact: reports.Silent, Problem: "Connection refused", Differs: true}
		}
		f.Hosts = append(f.Hosts, h)
	}
	return f
}

func sliceScreen(hosts int) *SliceScreen {
	screen := NewSliceScreen(Stream{}, func(reports.Focus) {})
	screen.Show(sliceFrame(hosts))
	return screen
}

func TestSliceScreen(t *testing.T) {
	for _, hosts := range []int{16, 256, 2048} {
		viewGolden(t, fmt.Sprintf("slice-%d-80x24.txt", hosts), joinLines(sliceScreen(hosts).window(80, 24), Style{}))
	}
}

func TestASliceFitsAnyWindow(t *testing.T) {
	for _, hosts := range []int{4, 65, 256, 2048} {
		screen := sliceScreen(hosts)
		for columns := 1; columns < 200; columns += 13 {
			for rows := 1; rows < 40; rows += 3 {
				screen.Press(Key{Lines: 1})
				lines := screen.window(columns, rows)
				for _, l := range lines {
					if l.width() > columns || len(lines) != rows {
						t.Fatalf("%d hosts in %dx%d: %d lines, one %d wide", hosts, columns, rows, len(lines), l.width())
					}
				}
				text := string(joinLines(lines, Style{}))
				if columns > 20 && rows > 3 && (!strings.Contains(text, "X") || !strings.Contains(text, "enter")) {
					t.Fatalf("%d hosts in %dx%d hide the failing one, or the keys:\n%s", hosts, columns, rows, text)
				}
			}
		}
	}
}
