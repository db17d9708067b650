package software

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/compat"
	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	libtpuVersion    = mendable("libtpu-version")
	libtpuKnownBad   = mendable("libtpu-known-bad")
	jaxlibVersion    = mendable("jaxlib-version")
	torchVersion     = mendable("torch-version")
	tensorFlowTooOld = mendable("tensorflow-too-old")
)

var libtpuCompat = &engine.HostRule{
	ID:   "libtpu-compat",
	Asks: "Do the versions fit together?",
	Checks: "Trips when:\n" +
		"- libtpu does not suit an installed framework;\n" +
		"- jaxlib is outside the range that jax asks for;\n" +
		"- torch and torch_xla are of different minor versions;\n" +
		"- TensorFlow has no runtime for this chip.\n" +
		"A package's own metadata counts before our tables. A patch release of a pin suits, and JAX passes with " +
		"any newer libtpu, as vLLM runs it so; compat calls that pair not known. Where several frameworks share " +
		"one libtpu, only preflight warns of it. A jaxlib with which jax cannot be imported fails preflight. A " +
		"libtpu build that corrupts data across slices warns, and fails preflight when MEGASCALE_NUM_SLICES is " +
		"above 1.",
	Why:       "Each framework release is built against one libtpu. Another may work, or abort over the PJRT version, or miscompile.",
	Fix:       "Install the framework's TPU extra at the version that you have, which pins the rest. Frameworks that want different libtpus need an environment each.",
	Levels:    engine.Levels{Preflight: engine.Warn, Cron: engine.Warn},
	MayFailIn: engine.Preflight,
	Needs:     []snapshot.Source{snapshot.SourceSoftware},
	After:     []string{"libtpu-found"},
	Kinds:     []engine.Kind{libtpuVersion, libtpuKnownBad, jaxlibVersion, torchVersion, tensorFlowTooOld},
	Check:     inEnvironment(checkLibtpuCompat),
}

func checkLibtpuCompat(h *engine.Host) engine.Finding {
	var fs engine.Findings
	lib, ok := h.Library.Get()
	if !ok {
		fs.Add(h.Unreadable("libtpu's version", h.Library.Gap()))
	}
	software, ok := h.Software.Get()
	if !ok {
		fs.Add(h.Unreadable("the installed packages", h.Software.Gap()))
	}
	all := frameworks(software)
	canCompare := len(rivalOwners(software)) == 0 // or else the file's version is not known
	if h.Runs(frameworkClash.ID) && len(clash(h, software)) > 0 {
		// That rule has this TensorFlow replaced, and with it goes what it asks for.
		all = slices.DeleteFunc(all, snapshot.Package.IsTensorFlow)
		canCompare = canCompare && !strings.HasPrefix(lib.Version, "2.") // TensorFlow's own series
	}
	fs.Add(badBuild(h, lib, all)...)
	var compared []string
	summary := "the installed versions fit together"
	if canCompare {
		if doubt, untried := untriedLibtpu(h); untried {
			summary = doubt
		}
		var mismatch engine.Findings
		mismatch, compared = compareLibtpu(h, &fs, lib, all)
		if len(mismatch) > 0 && len(compared) > 1 && h.Profile == engine.Cron {
			// Stock notebook images are like this, and work for the framework that is used.
			summary = "several frameworks share one libtpu: " + mismatch[0].Summary
		} else {
			fs.Add(mismatch...)
		}
	}
	compared = slices.Concat(compared, compareJaxlib(h, &fs, software, lib), compareTorch(h, &fs, software))
	if gen, _ := h.Generation(); gen.VFIO && lib.Path != "" {
		for _, p := range users(software) {
			if !needsPJRT(p) {
				lookUp := remedy{
					"move to a TensorFlow with PJRT; look one up",
					"tpuprobe compat --framework tensorflow --framework-version 2.16.1 --accelerator " + gen.Name,
				}
				fs.Add(warning(tensorFlowTooOld, release(p)+" has no runtime for "+gen.Name, lookUp,
					"before 2.15 TensorFlow has only the stream executor, which is documented for v2 to v4").AboutChips(chipAddresses(h)...))
			}
		}
	}
	switch {
	case len(compared) > 0:
		return fs.Or(engine.Passed(summary, compared...))
	case len(all) > 0:
		return fs.Or(engine.Skipped("no version requirement is known that could be compared"))
	}
	return fs.Or(engine.Skipped("no TPU framework is installed here"))
}

func badBuild(h *engine.Host, lib snapshot.Library, all []snapshot.Package) engine.Findings {
	defect, bad := compat.KnownBad(lib.Version)
	if !bad {
		return nil
	}
	fix := byPip(h, "upgrade it", pipInstall(h, "--upgrade libtpu"))
	switch {
	case len(all) > 0 && all[0].Name == jax:
		fix = byPip(h, "upgrade jax, and libtpu with it", pipInstall(h, `--upgrade "jax[tpu]"`))
	case len(all) > 0 && all[0].Name == torchXLA:
		fix = byPip(h, "upgrade torch_xla, and libtpu with it", pipInstall(h, `--upgrade torch "torch_xla[tpu]"`))
	}
	f := warning(libtpuKnownBad, cmp.Or(lib.Package, "libtpu")+" "+lib.Version+" is known to be bad: "+defect, fix, "the library is "+lib.Path)
	env, _ := h.Env.Get()
	v := env.First(tpuenv.Slices)
	if n, _ := strconv.Atoi(strings.TrimSpace(v.Value)); n > 1 {
		f.Status, f.Evidence = engine.Fail, append(f.Evidence, "this job has several: "+v.String())
	}
	return engine.Findings{f}
}
