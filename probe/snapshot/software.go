package snapshot

import (
	"slices"
	"strings"
)

// Software is the Python environment that a job would use.
type Software struct {
	Kind     string    `json:"kind,omitempty"`   // venv, uv, conda or system
	Prefix   string    `json:"prefix,omitempty"` // sys.prefix
	Packages []Package `json:"packages,omitempty"`
	// Python is the interpreter. It is empty when the job's is out of sight, or the host has none.
	Python string `json:"python,omitempty"`
	HasPip bool   `json:"has_pip,omitempty"`
	// OfJob is set when a job's command line was followed to find the environment.
	OfJob bool `json:"of_job,omitempty"`
	// Doubt says why the job's Python cannot be told. The rest is then a guess, or empty.
	Doubt string `json:"doubt,omitempty"`
	// Changes says what will alter the packages before the job starts.
	Changes string `json:"changes,omitempty"`
	// Dependents are the other packages that limit the version of libtpu, jaxlib
	// or torch. They are read only where a fix could lower one of those.
	Dependents []Package `json:"dependents,omitempty"`
	// Needs are the requirements of the [Software.Foundations], but for those of an
	// extra, and for jaxlib and libtpu.
	Needs   []Need `json:"needs,omitempty"`
	Machine string `json:"machine,omitempty"` // the processor, as a requirement's marker names it
}

// A Need is one requirement of a package, with what is installed under that name.
type Need struct {
	Of          string `json:"of"`
	Requirement string `json:"requirement"` // as a Requires-Dist line, whose marker may rule it out here
	Installed   bool   `json:"installed,omitempty"`
	Version     string `json:"version,omitempty"` // empty when not known
}

// A Package is an installed framework or libtpu.
type Package struct {
	Name    string `json:"name"` // normalised: lower case, with hyphens
	Version string `json:"version"`
	Site    string `json:"site"`
	// Requires holds its Requires-Dist lines for libtpu, jaxlib and torch.
	Requires   []string `json:"requires,omitempty"`
	OwnsLibtpu bool     `json:"owns_libtpu,omitempty"` // its RECORD lists libtpu/libtpu.so
	TPUBuild   bool     `json:"tpu_build,omitempty"`   // a TensorFlow that takes the chips on import
}

// IsTensorFlow reports whether p is some build of TensorFlow itself.
func (p Package) IsTensorFlow() bool {
	base := strings.TrimSuffix(strings.TrimSuffix(p.Name, "-cpu"), "-tpu")
	return base == "tensorflow" || base == "tf-nightly"
}

// Package returns the package that Python would find under a normalised name.
func (s Software) Package(name string) (Package, bool) {
	if i := slices.IndexFunc(s.Packages, func(p Package) bool { return p.Name == name }); i >= 0 {
		return s.Packages[i], true
	}
	return Package{}, false
}

// Frameworks returns the packages that run jobs on a TPU.
func (s Software) Frameworks() []Package {
	return slices.DeleteFunc(slices.Clone(s.Packages), func(p Package) bool {
		return p.Name != "jax" && p.Name != "torch-xla" && p.Name != "torch-tpu" && !p.TPUBuild
	})
}

// Foundations returns the packages that a job cannot start without, as Python
// would find them: the frameworks, jaxlib and torch, and a TensorFlow that is the
// only framework.
func (s Software) Foundations() []Package {
	frameworks := s.Frameworks()
	var found []Package
	for _, p := range s.Packages {
		same := func(other Package) bool { return other.Name == p.Name }
		matters := slices.ContainsFunc(frameworks, same) || p.Name == "jaxlib" || p.Name == "torch" || p.IsTensorFlow() && len(frameworks) == 0
		if matters && !slices.ContainsFunc(found, same) {
			found = append(found, p)
		}
	}
	return found
}

// Library is the result of the search for libtpu.so.
type Library struct {
	Path    string `json:"path,omitempty"`    // empty when there is none
	Via     string `json:"via,omitempty"`     // how it was found: a [Via] constant
	Package string `json:"package,omitempty"` // the package that owns the file
	Version string `json:"version,omitempty"` // that package's version
	// Missing is a path that the caller or TPU_LIBRARY_PATH names, where no file is.
	Missing string `json:"missing,omitempty"`
	// Outside is set when the file is in a site that the active environment cannot import from.
	Outside bool `json:"outside,omitempty"`
	// Untrusted is set when root found a file that another user could have written, and so does not load.
	Untrusted bool `json:"untrusted,omitempty"`
}

// How a library was found.
const (
	ViaOption   = "--libtpu"
	ViaVariable = "TPU_LIBRARY_PATH"
	ViaPackage  = "site-packages"
	ViaBundle   = "torch_xla"
	ViaSystem   = "system"
)

// A LoadFailure is a library's failure to load or to answer.
type LoadFailure struct {
	NoSymbol bool   `json:"no_symbol,omitempty"` // it loads, and lacks the entry point
	Mismatch bool   `json:"mismatch,omitempty"`  // its PJRT is newer than the probe could call
	Stage    string `json:"stage,omitempty"`
	Message  string `json:"message"`
}

// Plugin is what libtpu says of itself through PJRT.
type Plugin struct {
	Failure         *LoadFailure `json:"failure,omitempty"`
	APIVersion      string       `json:"api_version,omitempty"`
	Attributes      []Variable   `json:"attributes,omitempty"`
	Platform        string       `json:"platform,omitempty"`
	PlatformVersion string       `json:"platform_version,omitempty"`
	Build           string       `json:"build,omitempty"`    // the "Built on" line of the platform version
	Topology        string       `json:"topology,omitempty"` // the name that was asked for
	Kind            string       `json:"kind,omitempty"`
	// Devices are those of the described slice. In a slice of more than 256 they
	// are this host's alone, or a pod's snapshots would grow with its square.
	Devices      []Device `json:"devices,omitempty"`
	SliceDevices int      `json:"slice_devices,omitempty"`
	NoTopology   string   `json:"no_topology,omitempty"` // why there are no devices
}

// A Device is what a framework calls one.
type Device struct {
	ID         int   `json:"id"`
	Worker     int   `json:"worker"` // PJRT's process index
	Coords     []int `json:"coords,omitempty"`
	CoreOnChip int   `json:"core_on_chip"`
}

// SDK records that libtpu's monitoring SDK was asked. Its values are in Metrics.
type SDK struct {
	Failure *LoadFailure `json:"failure,omitempty"`
}

// LibtpuVersion returns the version of the package that owns the library, or
// else the library's own build stamp. It is empty when neither is known.
func (s *Snapshot) LibtpuVersion() string {
	if lib, _ := s.Library.Get(); lib.Version != "" {
		return lib.Version
	}
	plugin, _ := s.Plugin.Get()
	return plugin.Build
}
