package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
)

func TestHelpLeadsWithFewFlagsAndGroupsTheRest(t *testing.T) {
	for _, c := range commands() {
		fs := flagSetOf(t.Context(), c)
		placed := strings.Fields(c.usual + " " + c.unused)
		for _, name := range placed {
			if fs.Lookup(name) == nil {
				t.Errorf("%q has no flag --%s", c.name, name)
			}
		}
		if usual := strings.Fields(c.usual); len(usual) > 6 || len(usual) == 0 && fs.HasFlags() {
			t.Errorf("the help of %q leads with %q", c.name, usual)
		}
		for _, s := range subjects {
			placed = append(placed, strings.Fields(s.flags)...)
		}
		text := string(help(c, fs, render.Style{}))
		fs.VisitAll(func(f *pflag.Flag) {
			synopsis, _ := describeFlag(f)
			listed := strings.Contains(text, "\n  "+synopsis+" ") || strings.Contains(text, "\n  "+synopsis+"\n")
			if listed == slices.Contains(strings.Fields(c.unused), f.Name) {
				t.Errorf("--%s of %q: listed is %v", f.Name, c.name, listed)
			}
			if !slices.Contains(placed, f.Name) {
				t.Errorf("--%s of %q has no subject", f.Name, c.name)
			}
		})
		for line := range strings.SplitSeq(text, "\n") {
			if len(line) > 80 {
				t.Errorf("the help of %q does not fit 80 columns: %s", c.name, line)
			}
		}
	}
}
