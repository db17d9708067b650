package render

import (
	"fmt"
	"slices"
	"strings"
)

// A Screen is a stream in a terminal's window. It keeps the last frame, so
// that it can be drawn again for another size without a probe.
type Screen struct {
	stream  Stream
	inks    *inkSet
	frame   Frame
	history dutyHistory
	pager   pager
}

// NewScreen returns a screen that waits for its first frame.
func NewScreen(stream Stream) *Screen { return &Screen{stream: stream, inks: newInkSet(stream.Style)} }

// Show makes f the frame to draw.
func (sc *Screen) Show(f Frame) {
	sc.frame = f
	sc.history = sc.history.next(f.Snapshot.Usage())
}

// Press does what a key asks.
func (sc *Screen) Press(k Key) { sc.pager.scroll(k) }

// Text returns the last frame's tables, for after the screen has gone.
func (sc *Screen) Text() []byte {
	if sc.frame.Snapshot == nil {
		return nil
	}
	return sc.stream.View.Text(sc.frame.Snapshot, sc.stream.Style)
}

// Draw returns what overwrites a window of that size.
func (sc *Screen) Draw(columns, rows int) []byte {
	return sc.inks.overwrite(sc.window(columns, rows), columns)
}

func (sc *Screen) window(columns, rows int) []textLine {
	head, body := sc.content(columns)
	return sc.pager.window(head, body, keyHelp("q", "quit"), columns, rows)
}

// content returns the verdict, which stays on top, and what scrolls below it.
func (sc *Screen) content(columns int) (head, body []textLine) {
	head = []textLine{{{"Health: ", inkStrong}, {"probing…", inkFaint}}, {{sc.stream.rateText(), inkFaint}}}
	if sc.frame.Snapshot != nil {
		head[0] = verdictLine(sc.frame.Report, sc.stream.Style)
		head[1] = append(head[1], span{"   " + updateText(sc.frame), inkFaint})
		// As a note, this would come and go each minute and make the tables jump.
		if names, age := sc.stream.View.stale(sc.frame.Snapshot); len(names) > 0 {
			head[1] = append(head[1], span{fmt.Sprintf("   SDK read %.0fs ago", age.Seconds()), inkFaint})
		}
		body = sc.body(columns)
	}
	return head, body
}

// body puts what changes first, and the notes before the tables that a small
// window hides.
func (sc *Screen) body(columns int) []textLine {
	v, s, st := sc.stream.View, sc.frame.Snapshot, sc.stream.Style
	if v.Empty(s) {
		return v.lines(s, st)
	}
	tables := v.otherTables(s, st)
	prose := noteLines(v.lacks(s), st)
	var lines []textLine
	if v.Kind == ViewOverview {
		lines = []textLine{slices.Concat(
			fieldLine("Libtpu version: ", libtpuVersionText(s), st),
			fieldLine("   Accelerator type: ", acceleratorText(s), st))}
		lines = append(append(lines, nil), sc.history.table(s, columns).lines(st)...)
		prose = append([]textLine{coreUseLine(s)}, prose...)
		tables = append([]*dataTable{chipsTable(s)}, tables...)
	}
	for _, l := range prose {
		lines = append(lines, wrapLine(l, columns)...)
	}
	return append(lines, sideBySide(tables, columns, st)...)
}

// wrapLine breaks prose at spaces, and indents the lines after the first.
func wrapLine(l textLine, columns int) []textLine {
	if l.width() <= columns {
		return []textLine{l}
	}
	indent := 2 + len(l[0].text) - len(strings.TrimLeft(l[0].text, " "))
	lines, used := []textLine{nil}, 0
	for _, s := range l {
		for word := range strings.SplitAfterSeq(s.text, " ") {
			// The space after a word counts, or it would be marked as a cut.
			w := textWidth(word)
			if used+w > columns && used > indent {
				lines, used = append(lines, textLine{blanks(indent)}), indent
			}
			lines[len(lines)-1] = append(lines[len(lines)-1], span{word, s.ink})
			used += w
		}
	}
	return lines
}

// sideBySide fills the window's width with tables, in order, with an empty
// line above each band of them.
func sideBySide(tables []*dataTable, columns int, st Style) []textLine {
	const gutter = 2
	var lines []textLine
	start, used := 0, 0 // the band's first line, and its width so far
	for _, t := range tables {
		block := t.lines(st)
		width := block[1].width()
		if used == 0 || used+width > columns {
			lines = append(lines, nil)
			start, used = len(lines), 0
		}
		for i, l := range block {
			if start+i == len(lines) {
				lines = append(lines, nil)
			}
			left := lines[start+i]
			lines[start+i] = append(append(left, blanks(used-left.width())), l...)
		}
		used += width + gutter
	}
	return lines
}
