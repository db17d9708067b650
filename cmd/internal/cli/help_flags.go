package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// subjects sort the flags that do not lead a command's help. A test finds a flag that has none.
var subjects = []struct{ title, flags string }{
	{"As in tpu-info", "list_metrics filter rate version"},
	{"Look-up", "feature architecture"},
	{"Serving", "grpc-listen success-threshold failure-threshold"},
	{"Hangs and retries", "retry-code retry-term peer-wait warn-after kill-after grace interval"},
	{"Rules", "profile config skip require strict expect-chips min-cores"},
	{"Output", "output output-file quiet verbose if-changed drained-for pieces"},
	{"Tests that open the chips", "active active-for active-hbm"},
	{"Time and history", "state observe timeout"},
	{"Many hosts", "on on-flags sudo parallel"},
	{"More to read", "metadata peers imports device-plugin hlo"},
	{"Where to look", "from root python libtpu libtpu-mode no-sdk metrics-addr node-name slice-name"},
}

// A flagGroup is the flags under one heading of a command's help.
type flagGroup struct {
	title string
	flags []*pflag.Flag
}

// groupFlags returns the flags that mean something to c: first the usual ones, then the rest by subject.
// A flag that is alone in its subject needs no heading of its own, and comes last.
func (c command) groupFlags(fs *pflag.FlagSet) (groups []flagGroup) {
	placed := strings.Fields(c.unused)
	add := func(title string, names []string, least int) {
		names = slices.DeleteFunc(names, func(name string) bool { return fs.Lookup(name) == nil || slices.Contains(placed, name) })
		if len(names) < least {
			return
		}
		group := flagGroup{title: title}
		for _, name := range names {
			group.flags = append(group.flags, fs.Lookup(name))
		}
		groups, placed = append(groups, group), append(placed, names...)
	}
	add("Flags", strings.Fields(c.usual), 1)
	for _, s := range subjects {
		add(s.title, strings.Fields(s.flags), 2)
	}
	var all []string
	fs.VisitAll(func(f *pflag.Flag) { all = append(all, f.Name) })
	add("Other flags", all, 1)
	return groups
}
