package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
)

const variablesNote = "A flag that sets an option is also a variable: --output is TPUPROBE_OUTPUT."

func (c command) usage() string {
	return strings.Join(strings.Fields("tpuprobe "+c.name+" [flags] "+c.args), " ")
}

func help(c command, fs *pflag.FlagSet, st render.Style) []byte {
	st.Width = cmp.Or(st.Width, 80) // a pipe often ends in a pager
	var b bytes.Buffer
	fmt.Fprintf(&b, "%s\nUsage:\n  %s\n", render.Paragraph(c.about, st), c.usage())
	if c.name == "" {
		b.WriteString("  tpuprobe COMMAND [flags]\n\nCommands:\n")
		for _, sub := range commands()[1:] {
			b.WriteString(render.HelpRow(sub.name, 10, sub.summary, st))
		}
	}
	fmt.Fprintf(&b, "\nExamples:\n  %s\n", strings.ReplaceAll(c.example, "\n", "\n  "))
	groups := c.groupFlags(fs)
	for _, group := range groups {
		fmt.Fprintf(&b, "\n%s:\n", group.title)
		for _, f := range group.flags {
			synopsis, usage := describeFlag(f)
			b.WriteString(render.HelpRow(synopsis, 24, usage, st))
		}
	}
	if len(groups) > 0 {
		b.WriteString("\n" + render.Paragraph(variablesNote, st))
	}
	return b.Bytes()
}

// describeFlag returns "-o, --output FORMAT" and what the flag does.
func describeFlag(f *pflag.Flag) (synopsis, usage string) {
	value, usage := pflag.UnquoteUsage(f)
	synopsis = strings.TrimSpace("--" + f.Name + " " + value)
	if f.NoOptDefVal != "" && value != "" {
		synopsis = "--" + f.Name + "[=" + value + "]"
	}
	if f.Shorthand != "" {
		synopsis = "-" + f.Shorthand + ", " + synopsis
	}
	switch f.DefValue {
	case "", "0", "0s", "false", "[]":
		return synopsis, usage
	}
	return synopsis, usage + " (default " + strings.Replace(f.DefValue, "m0s", "m", 1) + ")"
}
