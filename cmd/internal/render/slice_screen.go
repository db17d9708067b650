package render

import (
	"slices"
	"strconv"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
)

// A SliceScreen is the live view of a slice in a terminal's window.
type SliceScreen struct {
	stream  Stream
	inks    *inkSet
	refocus func(reports.Focus)
	frame   reports.SliceFrame
	focus   reports.Focus
	cursor  int
	grid    grid    // of the last drawing
	host    *Screen // the page of one host
	text    pager   // any other page
}

// NewSliceScreen returns a screen that waits for its first frame. It tells refocus which page the user turns to.
func NewSliceScreen(stream Stream, refocus func(reports.Focus)) *SliceScreen {
	return &SliceScreen{stream: stream, inks: newInkSet(stream.Style), refocus: refocus}
}

// Show makes f the frame to draw.
func (sc *SliceScreen) Show(f reports.SliceFrame) {
	if sc.frame = f; f.Focus == sc.focus && f.Opened != nil {
		sc.host.Show(Frame{Snapshot: f.Opened, Report: f.OpenedReport})
	}
}

// Press does what a key asks.
func (sc *SliceScreen) Press(k Key) {
	hosts := sc.frame.Hosts
	switch {
	case len(hosts) == 0:
	case sc.focus.Page != reports.SlicePage && (k.Back || k.Open):
		sc.turnTo(reports.Focus{})
	case k.Stacks && sc.focus.Page != reports.StacksPage:
		sc.turnTo(reports.Focus{Page: reports.StacksPage})
	case sc.focus.Page == reports.StacksPage:
		sc.text.scroll(k)
	case k.Open:
		sc.turnTo(reports.Focus{Page: reports.HostPage, Host: sc.cursor})
	case sc.focus.Page == reports.HostPage:
		sc.host.Press(k)
	case k.Next:
		if odd := oddHosts(hosts); len(odd) > 0 {
			sc.cursor = odd[(slices.Index(odd, sc.cursor)+1)%len(odd)]
		}
	default:
		sc.cursor = min(max(sc.cursor+k.Columns+(k.Lines+k.Pages)*sc.grid.perLine*sc.grid.hosts, 0), len(hosts)-1)
	}
}

func (sc *SliceScreen) turnTo(f reports.Focus) {
	sc.focus, sc.host, sc.text = f, NewScreen(sc.stream), pager{}
	sc.refocus(f)
}

// Draw returns what overwrites a window of that size.
func (sc *SliceScreen) Draw(columns, rows int) []byte {
	return sc.inks.overwrite(sc.window(columns, rows), columns)
}

func (sc *SliceScreen) window(columns, rows int) []textLine {
	back := keyHelp("esc", "back", "s", "stacks", "q", "quit")
	switch {
	case len(sc.frame.Hosts) == 0:
		return sc.text.window([]textLine{{{"connecting…", inkFaint}}}, nil, keyHelp("q", "quit"), columns, rows)
	case sc.focus.Page == reports.HostPage:
		h := sc.frame.Hosts[sc.focus.Host]
		title := textLine{{hostTitle(h), inkTitle}}
		if h.Contact == reports.Silent {
			return sc.text.window([]textLine{title}, wrapLine(textLine{{"silent: " + h.Problem, inkWarn}}, columns), back, columns, rows)
		}
		head, body := sc.host.content(columns)
		return sc.host.pager.window(append([]textLine{title}, head...), body, back, columns, rows)
	case sc.focus.Page == reports.StacksPage:
		return sc.text.window(sliceHead(sc.frame), sc.stacks(columns), keyHelp("esc", "back", "q", "quit"), columns, rows)
	}
	return sc.overview(columns, rows)
}

func (sc *SliceScreen) stacks(columns int) []textLine {
	if sc.frame.Stacks == nil {
		return []textLine{nil, {{"reading the stacks…", inkFaint}}}
	}
	lines := []textLine{nil}
	for _, line := range sliceStackLines(*sc.frame.Stacks) {
		lines = append(lines, wrapLine(line, columns)...)
	}
	return lines
}

func hostTitle(h reports.SliceHost) string {
	if h.Worker == nil {
		return h.Name
	}
	return h.Name + " (worker " + strconv.Itoa(*h.Worker) + ")"
}

// overview never scrolls: the cells shrink, and the rows are counted where they do not fit.
func (sc *SliceScreen) overview(columns, rows int) []textLine {
	hosts, head := sc.frame.Hosts, sliceHead(sc.frame)
	room := rows - len(head) - 1
	// The layout depends on the window alone, so that cells do not jump as hosts come to differ.
	const frills = 3 // a line above the cells, the legend, and a line below it
	roomy := room >= 12
	if roomy {
		room -= frills
	}
	sc.grid = newGrid(len(hosts), columns, room*2/3)
	cells := sc.grid.lines(hosts, sc.cursor)
	lines := slices.Concat(head, cells)
	if roomy {
		lines = slices.Concat(head, []textLine{nil}, cells, []textLine{sc.grid.legend(), nil})
	}
	lines = append(lines, oddRows(hosts, room-len(cells), sc.cursor)...)
	foot := append(keyHelp("enter", "open", "tab", "next odd", "s", "stacks", "q", "quit"), span{"   " + hostTitle(hosts[sc.cursor]), inkAccent})
	return fitted(lines, foot, columns, rows)
}
