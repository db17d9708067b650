package render

import (
	"fmt"
	"slices"
)

// A Key is what a key press asks of a screen.
type Key struct {
	Lines, Pages, Columns    int // down or right, and else negative
	Open, Back, Next, Stacks bool
}

// A pager scrolls the body of a window.
type pager struct {
	top  int // the first line of the body that is in view
	page int // how many lines of the body the last drawing had room for
}

func (p *pager) scroll(k Key) { p.top += k.Lines + k.Pages*p.page }

// window returns a line for each row: the head on top, the keys at the bottom, and as much of the body as fits between.
func (p *pager) window(head, body []textLine, keys textLine, columns, rows int) []textLine {
	p.page = max(rows-len(head)-1, 0)
	p.top = max(min(p.top, len(body)-p.page), 0)
	shown := body[p.top:min(p.top+p.page, len(body))]
	if len(shown) < len(body) {
		keys = append(keys, span{"  ↑↓", inkStrong}, span{" scroll", inkFaint},
			span{fmt.Sprintf("  %d of %d lines do not fit", len(body)-len(shown), len(body)), inkWarn})
	}
	if slices.ContainsFunc(shown, func(l textLine) bool { return l.width() > columns }) {
		keys = append(keys, span{"  cut at the right", inkWarn})
	}
	return fitted(slices.Concat(head, shown), keys, columns, rows)
}

// fitted returns exactly a window's lines, with the foot in the last if the others leave room for it.
func fitted(lines []textLine, foot textLine, columns, rows int) []textLine {
	lines = slices.Concat(lines, make([]textLine, max(rows-len(lines)-1, 0)), []textLine{foot})[:rows]
	for i := range lines {
		lines[i] = lines[i].clip(columns)
	}
	return lines
}

// keyHelp returns a line of keys, from each key and then what it does.
func keyHelp(pairs ...string) (line textLine) {
	for pair := range slices.Chunk(pairs, 2) {
		if line != nil {
			line = append(line, blanks(2))
		}
		line = append(line, span{pair[0], inkStrong}, span{" " + pair[1], inkFaint})
	}
	return line
}

// overwrite returns what draws a window's lines. Nothing is cleared before it is redrawn, which is what would flicker.
func (set *inkSet) overwrite(lines []textLine, columns int) []byte {
	out := append(make([]byte, 0, 8<<10), "\x1b[H"...)
	for i, l := range lines {
		if i > 0 {
			out = append(out, "\r\n"...)
		}
		out = set.appendLine(out, l)
		// After a full line the cursor is still on its last cell, and erasing would take that too.
		if l.width() < columns {
			out = append(out, "\x1b[K"...)
		}
	}
	return out
}
