package health

import (
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func TestVersionsAndTheirFixes(t *testing.T) {
	libtpu := func(version string) snapshot.Package { return libtpuAt("libtpu", version) }
	packages := func(all ...snapshot.Package) snapshot.Software { return snapshot.Software{Packages: all} }
	with := func(s snapshot.Software, dependent snapshot.Package) snapshot.Software {
		s.Dependents = []snapshot.Package{dependent}
		return s
	}
	current, jaxlib := jaxAt("0.10.2", "0.0.42.*"), pkg("jaxlib", "0.10.2")
	old := []snapshot.Package{current, jaxlib, libtpu("0.0.41")}
	xla := pkg("torch-xla", "2.8.0")
	for name, tt := range map[string]struct {
		software        snapshot.Software
		preflight, cron Status
		command         string // its start; empty where no install would do
	}{
		"newer than JAX's pin":       {packages(current, jaxlib, libtpu("0.0.44.1")), Pass, Pass, ""},
		"older than JAX's pin":       {packages(old...), Warn, Warn, `pip install "jax[tpu]==0.10.2"`},
		"patch of torch_xla's pin":   {packages(xla, libtpu("0.0.17.1")), Pass, Pass, ""},
		"newer than torch_xla's pin": {packages(xla, libtpu("0.0.18")), Warn, Warn, `pip install "torch_xla[tpu]==2.8.0"`},
		"one pin suits both":         {packages(pkg("jax", "0.5.3"), xla, libtpu("0.0.11.4")), Warn, Pass, `pip install "torch_xla[tpu]==2.8.0"`},
		"no pin suits both":          {packages(current, jaxlib, xla, libtpu("0.0.42")), Warn, Pass, ""},
		"libtpu has a dependent":     {with(packages(xla, libtpu("0.0.39")), pkg("tpu-inference", "1", "libtpu==0.0.39")), Warn, Warn, ""},
		"torch has a dependent":      {with(packages(xla, pkg("torch", "2.9.0"), libtpu("0.0.17")), pkg("torchvision", "1", "torch==2.9.0")), Warn, Warn, ""},
		"old jaxlib":                 {packages(current, pkg("jaxlib", "0.10.1"), libtpu("0.0.42")), Fail, Warn, `pip install "jax[tpu]==0.10.2"`},
		"old jaxlib, newer libtpu":   {packages(current, pkg("jaxlib", "0.10.1"), libtpu("0.0.44")), Fail, Warn, `pip install "jaxlib`},
		"no jaxlib":                  {packages(current, libtpu("0.0.42")), Fail, Warn, "pip install"},
		"nightly jaxlib":             {packages(current, pkg("jaxlib", "0.10.2.dev1"), libtpu("0.0.42")), Warn, Warn, "pip install"},
		"bare, new jaxlib":           {packages(pkg("jax", "0.10.1"), jaxlib, libtpu("0.0.42")), Fail, Warn, "pip install"},
		"bare, old jaxlib":           {packages(pkg("jax", "0.10.2"), pkg("jaxlib", "0.6.2"), libtpu("0.0.42")), Fail, Warn, "pip install"},
		"bare, jaxlib a patch back":  {packages(pkg("jax", "0.5.2"), pkg("jaxlib", "0.5.1"), libtpu("0.0.10")), Pass, Pass, ""},
		"with pip":                   {snapshot.Software{Packages: old, Kind: "venv", Python: "/a b/python", HasPip: true}, Warn, Warn, `'/a b/python' -m pip install "jax`},
		"without pip":                {snapshot.Software{Packages: old, Kind: "uv", Python: "/v/python"}, Warn, Warn, `uv pip install --python /v/python "jax`},
		"about to change":            {snapshot.Software{Packages: []snapshot.Package{current, libtpu("0.0.42")}, Changes: "uv syncs"}, Warn, Warn, "pip install"},
	} {
		for profile, want := range map[Profile]Status{Preflight: tt.preflight, Cron: tt.cron} {
			s := new(snapshot.Snapshot)
			installed(tt.software.Packages...)(s)
			s.Software = known(tt.software)
			plan := Config{Profile: profile}.hostPlan()
			f := plan.Find("libtpu-compat").Check(engine.NewHost(s, plan))
			if profile == Cron {
				f.Status = min(f.Status, engine.Warn) // the rule's level
			}
			if f.Status != want || want != Pass && (!strings.HasPrefix(f.Command, tt.command) || (f.Command == "") != (tt.command == "")) {
				t.Errorf("%s, in %s: got %+v; want %v and the command %q", name, profile, f, want, tt.command)
			}
		}
	}
}

func TestSoftwareCommandsSuitThePlace(t *testing.T) {
	inPod := env("TPU_SKIP_MDS_QUERY=true", "TPU_ACCELERATOR_TYPE=v6e-4")
	for _, tt := range []struct {
		place   snapshot.Place
		edit    edit
		command string
	}{
		{snapshot.OnVM, env("JAX_PLATFORMS=cpu"), "unset JAX_PLATFORMS"},
		{snapshot.InNotebook, env("JAX_PLATFORMS=cpu"), `import os; os.environ.pop("JAX_PLATFORMS", None)`},
		{snapshot.InNotebook, all(withTorch, env("PJRT_DEVICE=CPU")), `import os; os.environ["PJRT_DEVICE"] = "TPU"`},
		{snapshot.OnVM, env("TPU_WORKER_ID=one"), "unset TPU_WORKER_ID"},
		{snapshot.InKubernetes, all(inPod, env("TPU_WORKER_ID=one")), ""}, // no metadata would take its place
		{snapshot.OnVM, metadata(func(m *snapshot.Metadata) { m.Slice = known(variables("TPU_WORKER_ID=one")) }), ""},
	} {
		s := build("v6e x4", tt.edit)
		s.Place = known(tt.place)
		if got := resultOf(t, Check(s, Config{Profile: Preflight}), "tpu-env"); got.Status != Fail || got.Command != tt.command {
			t.Errorf("in %s: got %+v, want the command %q", tt.place, got, tt.command)
		}
	}
}

func TestNotableSoftwareResults(t *testing.T) {
	onSoftware := func(do func(*snapshot.Software)) edit { return func(s *snap) { change(&s.Software, do) } }
	off := func(s *snap) { lose(&s.Plugin, declined) }
	for name, tt := range map[string]struct {
		edit edit
		rule string
		want bool
	}{
		"the active Python": {all(), "libtpu-found", false},
		"the job's Python":  {onSoftware(func(s *snapshot.Software) { s.OfJob = true }), "libtpu-found", true},
		"a guess":           {onSoftware(func(s *snapshot.Software) { s.Doubt = "sudo" }), "libtpu-found", true},
		"no framework":      {installed(), "libtpu-found", true},
		"loading is off":    {off, "libtpu-loads", false},
		"root refuses":      {all(off, onLibrary(func(l *snapshot.Library) { l.Untrusted = true })), "libtpu-loads", true},
	} {
		if got := resultOf(t, Check(build("v6e x4", tt.edit), Config{Profile: Preflight}), tt.rule); got.Notable != tt.want {
			t.Errorf("%s: got %+v, want notable to be %v", name, got, tt.want)
		}
	}
}
