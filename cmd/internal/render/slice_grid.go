package render

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
)

// A cell shows a percentage with a mark beside it, or where room is short one character.
const wideCell, spacedCell, tightCell = 5, 2, 1

// A grid is how the cells of a slice are laid out.
type grid struct {
	width   int // of a cell
	perLine int
	hosts   int // that one cell stands for; the one most in need of a look is shown
	margin  int // the width of the numbers at the left
}

// newGrid returns the roomiest layout for n hosts in so many columns and lines.
func newGrid(n, columns, lines int) grid {
	g := grid{hosts: 1, margin: len(strconv.Itoa(n-1)) + 1}
	room, lines := max(columns-g.margin, 1), max(lines, 1)
	for _, g.width = range []int{wideCell, spacedCell, tightCell} {
		most := max(room/g.width, 1)
		// Round numbers make the ids at the left easy to count from.
		for _, g.perLine = range []int{max(most&^7, min(most, 8)), most} {
			if g.perLine*lines >= n {
				return g
			}
		}
	}
	g.hosts = (n + g.perLine*lines - 1) / (g.perLine * lines)
	return g
}

// lines draws the cells. The cursor is the index of a host, or -1.
func (g grid) lines(hosts []reports.SliceHost, cursor int) (lines []textLine) {
	for first := 0; first < len(hosts); first += g.hosts {
		if first%(g.perLine*g.hosts) == 0 {
			lines = append(lines, textLine{{fmt.Sprintf("%*d ", g.margin-1, first), inkFaint}})
		}
		group := hosts[first:min(first+g.hosts, len(hosts))]
		cell := g.cell(slices.MaxFunc(group, func(a, b reports.SliceHost) int { return urgency(a) - urgency(b) }))
		gap := blanks(g.width - textWidth(cell.text))
		if first <= cursor && cursor < first+g.hosts {
			if cell.ink = inkCursor; gap.text != "" {
				gap = span{gap.text[1:] + ">", inkStrong}
			}
		}
		lines[len(lines)-1] = append(lines[len(lines)-1], gap, cell)
	}
	return lines
}

// urgency orders hosts by how much they need a look.
func urgency(h reports.SliceHost) int {
	switch {
	case !h.Differs:
		return 0
	case h.Status == health.Fail:
		return 4
	case h.Contact == reports.Silent:
		return 3
	case h.Status != health.Pass:
		return 2
	}
	return 1
}

// The duty cycles from which a cell is green, and from which it is cyan and not yellow.
const busyDuty, fairDuty = 0.6, 0.2

func (g grid) cell(h reports.SliceHost) span {
	text, mark, tint := "-", " ", inkPlain
	switch {
	case h.Contact == reports.Connecting:
		text, tint = "~", inkFaint
	case h.Contact == reports.Silent:
		text, tint = "?", inkFaint
	case h.Duty != nil:
		duty := min(max(*h.Duty, 0), 1)
		if text = strconv.Itoa(int(math.Round(duty * 100))); g.width != wideCell {
			text = strconv.Itoa(min(int(duty*10), 9))
		}
		if tint = inkWarn; duty >= busyDuty {
			tint = inkGood
		} else if duty >= fairDuty {
			tint = inkAccent
		}
	}
	switch {
	case h.Status == health.Fail:
		mark, tint = "X", inkBad
	case h.Differs && h.Contact == reports.Answering:
		mark = "!"
	}
	if g.width == wideCell {
		return span{text + mark, tint}
	} else if mark != " " {
		return span{mark, tint}
	}
	return span{text, tint}
}

// legend explains the cells.
func (g grid) legend() textLine {
	text := "duty cycle in %"
	if g.width != wideCell {
		text = "duty cycle in tenths"
	}
	if g.hosts > 1 {
		text = fmt.Sprintf("%d hosts a cell, tenths", g.hosts)
	}
	return textLine{{text + "   - no metrics   ! differs   X fails   ? silent", inkFaint}}
}
