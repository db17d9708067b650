package render

import (
	"fmt"
	"strings"
)

// HelpRow returns a name and its description in two columns. A name that is wider than its column has its own line.
func HelpRow(name string, width int, text string, st Style) string {
	indent := strings.Repeat(" ", width+3)
	if len(name) > width {
		return "  " + name + "\n" + indent + hang(text, indent, st) + "\n"
	}
	return fmt.Sprintf("  %-*s %s\n", width, name, hang(text, indent, st))
}

// Paragraph wraps text at the end of the line.
func Paragraph(text string, st Style) string { return hang(text, "", st) + "\n" }
