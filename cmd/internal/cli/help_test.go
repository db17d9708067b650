package cli

import (
	"strings"
	"testing"
)

func TestHelpLeadsWithFewFlagsAndGroupsTheRest(t *testing.T) {
	for _, c := range commands() {
		fs := flagSetOf(t.Context(), c)
		for name := range strings.FieldsSeq(c.usual + " " + c.unused) {
			if fs.Lookup(name) == nil {
				t.Errorf("%q has no flag --%s", c.name, name)
			}
		}
		for i, group := range c.groupFlags(fs) {
			switch {
			case i == 0 && (group.title != "Flags" || len(group.flags) > 6):
				t.Errorf("the help of %q leads with %d flags under %q", c.name, len(group.flags), group.title)
			case group.title == "Other flags":
				t.Errorf("--%s of %q has no subject", group.flags[0].Name, c.name)
			}
		}
	}
}
