package render

import (
	"bytes"
	"strings"

	"github.com/fatih/color"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// StacksJSON is the JSON form of the stacks command.
type StacksJSON struct {
	Schema int `json:"schema"`
	snapshot.Stacks
}

// Stacks returns a dump in which the user's own frames stand out.
func Stacks(stacks snapshot.Stacks, s Style) []byte {
	var b bytes.Buffer
	for i, line := range stacks.Dump() {
		switch {
		case strings.HasPrefix(line, snapshot.OwnFrameMark):
			line = s.Paint(line, color.Bold)
		case strings.HasPrefix(line, snapshot.LibraryFrameMark):
			line = s.Paint(line, color.Faint)
		case i > 0 && !strings.HasPrefix(line, " "):
			b.WriteByte('\n')
		}
		b.WriteString(line + "\n")
	}
	return b.Bytes()
}
