package render

import (
	"strings"
	"unicode/utf8"

	"github.com/fatih/color"
	"github.com/rivo/uniseg"
)

// An ink is the look of a piece of text, where there is colour.
type ink uint8

const (
	inkPlain ink = iota
	inkStrong
	inkFaint
	inkTitle
	inkGood
	inkWarn
	inkBad
	inkUnknown
	inkAccent
	inkCursor // reverse video, which is no colour
	inkCount
)

// A span is text in one ink. Escape sequences are added last, by
// [appendLine], so that text can be measured and cut.
type span struct {
	text string
	ink  ink
}

// A textLine is one line of output. A nil one is empty.
type textLine []span

func blanks(n int) span { return span{text: strings.Repeat(" ", n)} }

// textWidth returns how many columns of a terminal s takes.
func textWidth(s string) int {
	n := 0
	for _, r := range s {
		// Box lines and blocks are most of a frame, and take one column each.
		if r >= utf8.RuneSelf && (r < '─' || r > '▟') {
			return uniseg.StringWidth(s)
		}
		n++
	}
	return n
}

func (l textLine) width() int {
	n := 0
	for _, s := range l {
		n += textWidth(s.text)
	}
	return n
}

// clip cuts a line that is wider than columns, and marks the cut.
func (l textLine) clip(columns int) textLine {
	if l.width() <= columns {
		return l
	}
	var cut textLine
	room := columns - 1
	for _, s := range l {
		rest, state := s.text, -1
		for rest != "" {
			_, next, w, nextState := uniseg.FirstGraphemeClusterInString(rest, state)
			if w > room {
				return append(cut, span{s.text[:len(s.text)-len(rest)], s.ink}, span{"…", inkWarn})
			}
			rest, state, room = next, nextState, room-w
		}
		cut = append(cut, s)
	}
	return cut
}

// An inkSet holds the escape sequences before and after text in each ink.
// They are empty without colour.
type inkSet [inkCount]struct{ on, off string }

func newInkSet(st Style) *inkSet {
	var set inkSet
	if st.Terminal {
		set[inkCursor].on, set[inkCursor].off = "\x1b[7m", "\x1b[27m"
	}
	if !st.Color {
		return &set
	}
	for i, attributes := range [inkCount][]color.Attribute{
		inkStrong:  {color.Bold},
		inkFaint:   {color.Faint},
		inkTitle:   {color.Bold, color.FgCyan},
		inkGood:    {color.FgGreen},
		inkWarn:    {color.FgYellow},
		inkBad:     {color.Bold, color.FgRed},
		inkUnknown: {color.Bold, color.FgMagenta},
		inkAccent:  {color.FgCyan},
	} {
		if len(attributes) > 0 {
			set[i].on, set[i].off, _ = strings.Cut(st.Paint(" ", attributes...), " ")
		}
	}
	return &set
}

func (set *inkSet) appendLine(out []byte, l textLine) []byte {
	for _, s := range l {
		out = append(append(append(out, set[s.ink].on...), s.text...), set[s.ink].off...)
	}
	return out
}

// joinLines returns the lines as the bytes to write.
func joinLines(lines []textLine, st Style) []byte {
	set, out := newInkSet(st), make([]byte, 0, 64*len(lines))
	for _, l := range lines {
		out = append(set.appendLine(out, l), '\n')
	}
	return out
}
