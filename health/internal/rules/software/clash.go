package software

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	tensorFlowTakesChips = mendable("tensorflow-takes-chips")
	libtpuTwice          = mendable("libtpu-installed-twice")
)

var frameworkClash = &engine.HostRule{
	ID:   "framework-clash",
	Asks: "Do two frameworks clash?",
	Checks: "Trips when a TPU build of TensorFlow is installed beside JAX, when any TensorFlow but the CPU build is " +
		"installed beside PyTorch/XLA, or when two packages claim the file libtpu.so.",
	Why:    "Importing such a TensorFlow, even just for tf.data, takes the chips from the framework that should have them. Of two packages with one file, the last installed wins and the versions lie.",
	Fix:    "Replace TensorFlow with tensorflow-cpu. Uninstall both libtpu packages, and then install one.",
	Levels: engine.Levels{Preflight: engine.Warn},
	Needs:  []snapshot.Source{snapshot.SourceSoftware},
	After:  []string{"chips-present"},
	Kinds:  []engine.Kind{tensorFlowTakesChips, libtpuTwice},
	Check: inEnvironment(func(h *engine.Host) engine.Finding {
		software, ok := h.Software.Get()
		if !ok {
			return h.Unreadable("the installed packages", h.Software.Gap())
		}
		fs := clash(h, software)
		if owners := rivalOwners(software); len(owners) > 0 {
			commands := []string{pipUninstall(h, seq.Map(owners, packageName)), pipInstall(h, "libtpu")}
			if all := frameworks(software); len(all) > 0 {
				commands[1] = install(h, all[0]).command
			}
			fs.Add(warning(libtpuTwice, "libtpu/libtpu.so has more than one owner: "+phrase.Brief(seq.Map(owners, release)),
				byPip(h, "remove them all, and install one", commands...), "the one installed last wrote the file, so its version is not known"))
		}
		return fs.Or(engine.Passed("no two packages compete for the chips"))
	}),
}

// rivalOwners returns the packages that claim libtpu.so, if more than one does.
func rivalOwners(software snapshot.Software) []snapshot.Package {
	owners := slices.DeleteFunc(slices.Clone(software.Packages), func(p snapshot.Package) bool { return !p.OwnsLibtpu })
	// A copy of the same package in a later site is merely shadowed.
	if slices.ContainsFunc(owners[min(1, len(owners)):], func(p snapshot.Package) bool { return p.Name != owners[0].Name || p.Site == owners[0].Site }) {
		return owners
	}
	return nil
}

// clash has a warning if TensorFlow would take the chips from another framework.
func clash(h *engine.Host, software snapshot.Software) engine.Findings {
	rival, anyBuild := software.Package(torchXLA)
	if all := frameworks(software); !anyBuild && len(all) > 0 && !all[0].IsTensorFlow() {
		rival = all[0]
	}
	takers := slices.DeleteFunc(importable(software.Packages), func(p snapshot.Package) bool { return !takesChips(p) || !anyBuild && !p.TPUBuild })
	if rival.Name == "" || len(takers) == 0 {
		return nil
	}
	takers = seq.Sorted(takers, func(a, b snapshot.Package) int { return strings.Compare(a.Name, b.Name) })
	fix := byPip(h, "replace it with the CPU build", pipUninstall(h, seq.Map(takers, packageName)), pipInstall(h, "tensorflow-cpu"))
	return engine.Findings{warning(tensorFlowTakesChips, phrase.Brief(seq.Map(takers, release))+" would take the chips from "+release(rival), fix,
		"an import is enough, even one for tf.data or by another package")}
}

func packageName(p snapshot.Package) string { return p.Name }

func takesChips(p snapshot.Package) bool {
	return p.IsTensorFlow() && !strings.HasSuffix(p.Name, "-cpu")
}
