package software

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/compat"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	jaxTooOld       = mendable("jax-too-old")
	torchXLATooOld  = mendable("torch-xla-too-old")
	tensorFlowNoTPU = mendable("tensorflow-without-tpu")
)

var frameworkChip = &engine.HostRule{
	ID:   "framework-chip",
	Asks: "Does the framework know the chip?",
	Checks: "Trips when jax or torch_xla is from before the first release that knows this host's chips, or when the " +
		"only framework is a TensorFlow that is not built for the TPU. Both are inferred from versions, so it " +
		"only warns.",
	Why:    "Such a release does not find the chips, or ends on their device kind. Such a TensorFlow has no kernel for ConfigureDistributedTPU.",
	Fix:    "Upgrade the framework, or install tensorflow-tpu in place of TensorFlow.",
	Levels: engine.Levels{Preflight: engine.Warn},
	Needs:  []snapshot.Source{snapshot.SourceSoftware},
	After:  []string{"chips-present", "libtpu-found"},
	Kinds:  []engine.Kind{jaxTooOld, torchXLATooOld, tensorFlowNoTPU},
	Check:  engine.OnChips(inEnvironment(checkFrameworkChip)),
}

func checkFrameworkChip(h *engine.Host) engine.Finding {
	software, ok := h.Software.Get()
	if !ok {
		return h.Unreadable("the installed packages", h.Software.Gap())
	}
	if len(frameworks(software)) == 0 {
		return checkTensorFlowBuild(h, software)
	}
	gen, _ := h.Generation()
	var fs engine.Findings
	for _, p := range frameworks(software) {
		lowest, tooOld := compat.TooOld(frameworkOf(p), p.Version, gen.Name)
		if !tooOld {
			continue
		}
		kind, name, wanted := jaxTooOld, usualName(p), phrase.Requirement(usualName(p)+"[tpu]>="+lowest)
		if p.Name == torchXLA {
			kind, wanted = torchXLATooOld, "torch "+wanted
		}
		summary := fmt.Sprintf("%s is too old for %s chips, which need %s %s or later", release(p), gen.Name, name, lowest)
		fix := byPip(h, "upgrade "+name+", and libtpu with it", pipInstall(h, "--upgrade "+wanted))
		fs.Add(warning(kind, summary, fix, "earlier releases do not have the chips' PCI id").AboutChips(chipAddresses(h)...))
	}
	return fs.Or(engine.Passed("no framework is known to be older than the chips"))
}

func checkTensorFlowBuild(h *engine.Host, software snapshot.Software) engine.Finding {
	builds := slices.DeleteFunc(importable(software.Packages), func(p snapshot.Package) bool { return !p.IsTensorFlow() })
	if len(builds) == 0 {
		return engine.Skipped("no TPU framework is installed here")
	}
	lib, ok := h.Library.Get()
	if !ok {
		return h.Unreadable("where libtpu.so is", h.Library.Gap())
	}
	// A VM image names its TPU build plain "tensorflow" too, and has the library outside any package.
	mayUseTPU := func(p snapshot.Package) bool {
		return takesChips(p) && lib.Path != "" && !lib.Outside && (lib.Package == "" || !compat.NeedsTPUBuild(p.Version))
	}
	if i := slices.IndexFunc(builds, mayUseTPU); i >= 0 {
		return engine.Unchecked("whether " + release(builds[i]) + " is a TPU build cannot be told")
	}
	p := builds[0]
	fix := byPip(h, "replace it with the TPU build", pipUninstall(h, seq.Map(builds, packageName)),
		pipInstall(h, phrase.Requirement("tensorflow-tpu=="+p.Version)+" -f https://storage.googleapis.com/libtpu-tf-releases/index.html"))
	if !compat.NeedsTPUBuild(p.Version) || strings.HasPrefix(p.Name, "tf-nightly") {
		fix = remedy{"look up the VM image that has its TPU build", "tpuprobe compat --framework tensorflow --framework-version " + phrase.Quote(p.Version)}
	}
	return warning(tensorFlowNoTPU, release(p)+" cannot use the TPU, as it is not a TPU build", fix, "neither tensorflow-tpu nor another framework is installed")
}
