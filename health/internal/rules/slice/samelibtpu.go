package slice

import (
	"cmp"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var libtpuDiffers = misconfigured("libtpu-differs")

var sameLibtpu = &engine.Rule[*Slice]{
	ID:     "same-libtpu",
	Asks:   "Is libtpu the same?",
	Checks: "The libtpu version differs between hosts. A running job's counts before the installed one.",
	Why:    whySame,
	Fix:    "Install one version on all hosts, and restart the job.",
	Levels: engine.Everywhere(engine.Fail),
	Kinds:  []engine.Kind{libtpuDiffers, notCompared},
	Check: comparison{
		kind: libtpuDiffers, label: "libtpu ", of: func(m *member) trait { return m.libtpu },
		remedy: func(odd string, usual trait) (string, string) {
			// A nightly build is not on PyPI, and has letters in its version.
			if strings.Trim(string(usual), "0123456789.") != "" {
				return "give " + odd + " the libtpu of the other hosts, and restart the job", ""
			}
			return "install the others' version in the job's environment, and restart the job; on " + odd, "pip install libtpu==" + string(usual)
		},
	}.acrossSlices,
}

// libtpuOf prefers what the running job has mapped, which may be in a container.
func libtpuOf(s *snapshot.Snapshot) trait {
	for _, h := range s.Holders(s.Chips()...) {
		if h.LibraryVersion != "" {
			return trait(h.LibraryVersion)
		}
	}
	lib, ok := s.Library.Get()
	if lib.Path != "" && s.LibtpuVersion() == "" {
		return traitOf("of no known version", ok)
	}
	return traitOf(cmp.Or(s.LibtpuVersion(), "(none)"), ok)
}
