package software

import (
	"github.com/tpuprobe/tpuprobe/health/compat"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
)

// Fit lists the rules that tell whether the installed versions fit each other and the chips.
var Fit = []*engine.HostRule{libtpuFound, libtpuCompat, frameworkChip}

// Support sums up the outcomes of [Fit], and of the rules that they depend on.
// The reason is the summary of the outcome that decides.
func Support(h *engine.Host, outcomes []engine.Finding) (support compat.Support, reason string) {
	software, _ := h.Software.Get()
	_, untried := untriedLibtpu(h)
	support = compat.Supported
	for _, o := range outcomes {
		compares := o.Rule == libtpuCompat.ID
		switch {
		case o.Status == engine.Fail, o.Status == engine.Warn && o.Kind != libtpuPathWrong:
			return compat.Unsupported, o.Summary
		case support != compat.Supported:
		case o.Status == engine.Unknown, compares && untried, compares && o.Status == engine.Skip && len(frameworks(software)) > 0:
			support, reason = compat.NotKnown, o.Summary
		case compares:
			reason = o.Summary
		}
	}
	return support, reason
}
