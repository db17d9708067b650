package software

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/compat"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	libtpuUnloadable = mendable("libtpu-unloadable")
	libtpuNoPJRT     = mendable("libtpu-without-pjrt")
	libtpuSDKFails   = mendable("libtpu-sdk-fails")
	libtpuOtherChip  = mendable("libtpu-other-chip")
)

var libtpuLoads = &engine.HostRule{
	ID:   "libtpu-loads",
	Asks: "Does libtpu load?",
	Checks: "Loads libtpu.so. Trips when it cannot be loaded, crashes, hangs, or lacks GetPjrtApi, which only " +
		"TensorFlow before 2.15 can do without. Warns when just its monitoring SDK breaks, or when it names " +
		"another kind of chip than the PCI ids do. Skips when loading is off or was declined.",
	Why:      "A truncated download or a library for another system ends the job at its first import, often with no traceback.",
	Fix:      "Install the package again with pip install --force-reinstall. The result quotes the loader's error.",
	Levels:   engine.Levels{Preflight: engine.Fail, Cron: engine.Warn},
	Needs:    []snapshot.Source{snapshot.SourceSoftware, snapshot.SourcePJRT},
	Optional: []snapshot.Source{snapshot.SourceSDK},
	After:    []string{"libtpu-found"},
	Kinds:    []engine.Kind{libtpuUnloadable, libtpuNoPJRT, libtpuSDKFails, libtpuOtherChip},
	Check:    checkLibtpuLoads,
}

func checkLibtpuLoads(h *engine.Host) engine.Finding {
	lib, _ := h.Library.Get()
	plugin, ok := h.Plugin.Get()
	if gap := h.Plugin.Gap(); !ok && gap.Absent() {
		f := engine.Skipped("libtpu was not loaded: " + gap.String())
		if gap.Reason == snapshot.Declined && lib.Path != "" {
			f = engine.Unchecked(f.Summary)
		}
		if lib.Untrusted {
			return f.Noted()
		}
		return f
	} else if !ok {
		return h.Unreadable("libtpu's PJRT interface", gap)
	}
	where := "the library is " + cmp.Or(lib.Path, "at an unknown path")

	switch failed := plugin.Failure; {
	case failed == nil:
	case failed.Mismatch:
		return engine.Unchecked("version mismatch: this libtpu's PJRT is newer than tpuprobe can call: " + failed.Message)
	case failed.NoSymbol:
		return withoutPJRT(h, lib, where)
	default:
		// The loader starts its errors with the path, which would crowd the cause out of a short line.
		message := cmp.Or(strings.TrimPrefix(failed.Message, lib.Path+": "), "the failure left no message")
		return explainedForLibrary(failure(libtpuUnloadable, "libtpu does not load: "+message, replaceLibrary(h, lib), where), message)
	}

	var fs engine.Findings
	if sdk, _ := h.SDK.Get(); sdk.Failure != nil && !sdk.Failure.NoSymbol {
		without := remedy{"a job does not need the SDK, so check without it", "tpuprobe check --profile " + string(h.Profile) + " --no-sdk"}
		f := warning(libtpuSDKFails, "libtpu's monitoring SDK fails: "+sdk.Failure.Message, without, where)
		fs.Add(explainedForLibrary(f, sdk.Failure.Message))
	}
	if gen, ok := h.Generation(); ok && plugin.Kind != "" && !slices.Contains(gen.Kinds, plugin.Kind) {
		fs.Add(warning(libtpuOtherChip, fmt.Sprintf("libtpu describes a %q, and the PCI ids are those of %s", plugin.Kind, gen.Name),
			remedy{"see which libtpu suits this chip", "tpuprobe compat"},
			where, "the device kind should be "+strings.Join(gen.Kinds, " or ")).AboutChips(chipAddresses(h)...))
	}
	return fs.Or(engine.Passed("libtpu loads"+phrase.Optional(", with PJRT ", plugin.APIVersion), where))
}

func chipAddresses(h *engine.Host) []string {
	return seq.Map(h.Chips(), func(c snapshot.Chip) string { return c.Address })
}

// explainedForLibrary leaves out what the catalogue says of a job or its peers,
// such as a crash in general: only libtpu ran.
func explainedForLibrary(f engine.Finding, message string) engine.Finding {
	if e := engine.Explained(f, message); e.Owner == triage.Environment || e.Owner == triage.Host {
		return e
	}
	return f
}

func withoutPJRT(h *engine.Host, lib snapshot.Library, where string) engine.Finding {
	software, ok := h.Software.Get()
	if !ok {
		return h.Unreadable("the installed packages", h.Software.Gap())
	}
	if all := users(software); len(all) > 0 && !slices.ContainsFunc(all, needsPJRT) {
		return engine.Passed("libtpu loads; it has no GetPjrtApi, which "+release(all[0])+" does not need", where)
	}
	return failure(libtpuNoPJRT, "libtpu has no GetPjrtApi, through which a framework calls it", replaceLibrary(h, lib), where)
}

// replaceLibrary is the remedy for a libtpu.so that is of no use, which depends on who put it there.
func replaceLibrary(h *engine.Host, lib snapshot.Library) remedy {
	software, _ := h.Software.Get()
	switch all := frameworks(software); {
	case lib.Package != "":
		return reinstall(h, lib.Package, lib.Version)
	case lib.Via == snapshot.ViaOption:
		return remedy{fix: "replace the file, or leave --libtpu out to use the job's own library"}
	case lib.Via == snapshot.ViaVariable:
		return unset(h, "replace the file, or stop naming it", "TPU_LIBRARY_PATH")
	case lib.Via == snapshot.ViaBundle:
		p, _ := software.Package(torchXLA)
		return reinstall(h, "torch_xla", p.Version)
	case len(all) > 0:
		return install(h, all[0])
	}
	return byPip(h, "replace the file, or install a packaged one", pipInstall(h, "--force-reinstall libtpu"))
}

func needsPJRT(p snapshot.Package) bool {
	return !p.IsTensorFlow() || !compat.StreamExecutorOnly(p.Version)
}
