package slice

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var frameworksDiffer = misconfigured("frameworks-differ")

var sameFrameworks = &engine.Rule[*Slice]{
	ID:     "same-frameworks",
	Asks:   "Are the frameworks the same?",
	Checks: "The set of TPU frameworks or a version differs between hosts.",
	Why:    whySame,
	Fix:    "Install the same packages on all hosts.",
	Levels: engine.Everywhere(engine.Fail),
	Kinds:  []engine.Kind{frameworksDiffer, notCompared},
	Check: comparison{
		kind: frameworksDiffer, of: func(m *member) trait { return m.frameworks },
		remedy: func(odd string, usual trait) (string, string) {
			return "give " + odd + " the packages of the other hosts: " + string(usual), ""
		},
	}.acrossSlices,
}

func frameworksOf(s *snapshot.Snapshot) trait {
	software, ok := s.Software.Get()
	var names []string
	for _, p := range software.Packages {
		if first, _ := software.Package(p.Name); !strings.HasPrefix(p.Name, "libtpu") && first.Site == p.Site {
			names = append(names, p.Name+" "+p.Version)
		}
	}
	slices.Sort(names)
	return traitOf(cmp.Or(strings.Join(names, ", "), "no framework"), ok)
}
