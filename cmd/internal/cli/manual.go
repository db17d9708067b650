package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// flagSetOf returns a command's flags without running it.
func flagSetOf(ctx context.Context, c command) (set *pflag.FlagSet) {
	a := &app{command: c, inspect: func(fs *pflag.FlagSet) { set = fs }}
	_ = c.run(a, ctx, nil) // it stops where it would parse
	return set
}

// flagsOf returns the flags that a command's help lists, in that order.
func flagsOf(ctx context.Context, c command) (flags []*pflag.Flag) {
	for _, group := range c.groupFlags(flagSetOf(ctx, c)) {
		flags = append(flags, group.flags...)
	}
	return flags
}

func (a *app) manual(ctx context.Context, args []string) error {
	if err := a.parseAlone(newFlags(), args); err != nil {
		return err
	}
	escaper := strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n\\&")
	roff := func(s string) string { return `\&` + escaper.Replace(s) }
	var b bytes.Buffer
	fmt.Fprintf(&b, ".TH TPUPROBE 1 \"\" \"tpuprobe %s\" \"User Commands\"\n", Version())
	b.WriteString(".SH NAME\ntpuprobe \\- tell whether a Cloud TPU host is fit to run a job\n.SH SYNOPSIS\n.nf\n")
	for _, c := range commands() {
		fmt.Fprintln(&b, roff(c.usage()))
	}
	b.WriteString(".fi\n")
	for _, c := range commands() {
		fmt.Fprintf(&b, ".SH %s\n%s\n.PP\n.RS\n.nf\n%s\n.fi\n.RE\n", strings.ToUpper(cmp.Or(c.name, "description")), roff(c.about), roff(c.example))
		for _, f := range flagsOf(ctx, c) {
			synopsis, usage := describeFlag(f)
			fmt.Fprintf(&b, ".TP\n.B %s\n%s\n", roff(synopsis), roff(usage))
		}
	}
	fmt.Fprintf(&b, ".SH ENVIRONMENT\n%s\nNO_COLOR turns colour off.\n", roff(variablesNote))
	b.WriteString(".SH FILES\n/etc/tpuprobe/config.yaml holds thresholds, levels and a site's own rules.\n")
	b.WriteString(".SH EXIT STATUS\n.TP\n0\npass or warn\n.TP\n1\nfail\n.TP\n2\nunknown, or a wrong flag or config\n")
	return a.emit(b.Bytes())
}
