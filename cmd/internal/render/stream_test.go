package render

import (
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func warnedFrame(s *snapshot.Snapshot) Frame {
	return Frame{s, health.Report{Status: health.Warn, Results: []health.Result{
		{Rule: "hbm-pressure", Status: health.Warn, Summary: "device 8 is nearly full"},
	}}}
}

func watchedScreen() *Screen {
	screen := NewScreen(Stream{Style: Style{Terminal: true}, Rate: time.Second / 2})
	for _, duty := range []float64{0, 10, 35, 60, 100} {
		s := multiSliceView()
		setPoints(s, snapshot.MetricDuty, snapshot.Point{Device: new(8), Value: &duty}, snapshot.Point{Device: new(9), Value: new(0.0)})
		screen.Show(warnedFrame(s))
	}
	screen.Show(warnedFrame(idleView("v6e")))
	screen.Show(warnedFrame(multiSliceView()))
	return screen
}

func TestStreamGolden(t *testing.T) {
	viewGolden(t, "frame.txt", Stream{View: View{Kind: ViewProcesses}, Rate: time.Second}.Text(warnedFrame(busyView("v6e"))))
	screen := watchedScreen()
	viewGolden(t, "screen-120x36.txt", joinLines(screen.window(120, 36), Style{}))
	viewGolden(t, "screen-80x24.txt", joinLines(screen.window(80, 24), Style{}))
	screen.Press(Key{Pages: 9})
	viewGolden(t, "screen-50x12-end.txt", joinLines(screen.window(50, 12), Style{}))
}

func TestScreenFitsEveryWindow(t *testing.T) {
	for _, screen := range []*Screen{watchedScreen(), NewScreen(Stream{})} {
		for columns := 1; columns < 200; columns += 7 {
			for _, rows := range []int{1, 2, 3, 4, 24, 90} {
				out := string(screen.Draw(columns, rows))
				lines := strings.Split(strings.NewReplacer("\x1b[H", "", "\x1b[K", "").Replace(out), "\r\n")
				if len(lines) != rows {
					t.Fatalf("%dx%d: %d lines", columns, rows, len(lines))
				}
				for _, l := range lines {
					// Any other escape, such as one that clears the screen, would flicker.
					if uniseg.StringWidth(l) > columns || strings.Contains(l, "\x1b") {
						t.Fatalf("%dx%d: %q", columns, rows, l)
					}
				}
			}
		}
	}
}

func TestDutyHistoryIsBounded(t *testing.T) {
	var h dutyHistory
	for frame := range 1000 {
		h = h.next([]snapshot.Usage{{ID: -1, Duty: new(1.0)}, {ID: frame, Duty: new(1.0)}})
	}
	if len(h) != mostHistory+1 || len(h[-1]) != mostHistory {
		t.Errorf("%d devices, and %d values of one", len(h), len(h[-1]))
	}
}

func BenchmarkScreen(b *testing.B) {
	screen := watchedScreen()
	for b.Loop() {
		screen.Draw(120, 50)
	}
}
