package python

import (
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// readTOML fills v from a file. One that is missing says nothing, and uv refuses one that is damaged.
func readTOML[T any](u uvRun, file string) (v T) {
	_ = toml.Unmarshal([]byte(strings.Join(linesOf(u.h, file), "\n")), &v)
	return v
}

// A pyproject has uv's settings in a pyproject.toml.
type pyproject struct {
	Tool struct {
		UV struct {
			Managed   *bool
			Workspace *struct{ Members, Exclude []string }
		}
	}
}

// workspace returns the folder whose environment a project uses: its own, or
// that of the workspace that it is a member of. Outside a project it returns "".
func (u uvRun) workspace(start string) string {
	project := u.above(start, "pyproject.toml")
	if project == "" || u.isSet("UV_NO_PROJECT", "--no-project") {
		return ""
	}
	own := readTOML[pyproject](u, project+"/pyproject.toml").Tool.UV
	if own.Managed != nil && !*own.Managed {
		return ""
	}
	outer := u.above(path.Dir(project), "pyproject.toml")
	if outer == "" || own.Workspace != nil {
		return project
	}
	names := func(glob string) bool {
		matched, _ := path.Match(path.Join(outer, glob), project) // uv refuses a bad pattern
		return matched
	}
	around := readTOML[pyproject](u, outer+"/pyproject.toml").Tool.UV.Workspace
	if around != nil && slices.ContainsFunc(around.Members, names) && !slices.ContainsFunc(around.Exclude, names) {
		return outer
	}
	return project
}

// A uvLock has what we use of a uv.lock.
type uvLock struct {
	Package []struct {
		Name, Version string
		Source        struct{ Editable, Virtual string }
		Extras        map[string][]struct {
			Name  string
			Extra []string
		} `toml:"optional-dependencies"`
	}
}

// onlyOnRequest reports whether one of the project's own extras brings a package.
func (l uvLock) onlyOnRequest(name string) bool {
	for _, p := range l.Package {
		if p.Source.Editable == "" && p.Source.Virtual == "" {
			continue
		}
		for _, needs := range p.Extras {
			for _, need := range needs {
				if need.Name == name || isLibtpu(name) && slices.Contains(need.Extra, "tpu") {
					return true
				}
			}
		}
	}
	return false
}

// outOfSync names a package that matters, which the lock file has and the
// environment lacks at that version. It returns "" if there is none.
func (u uvRun) outOfSync(file, prefix string) string {
	var have []installed
	for _, site := range sitesUnder(u.h, prefix, "") {
		packages, _ := readSite(u.h, site, matters) // an error comes again when the packages are read
		have = append(have, packages...)
	}
	var locked, satisfied []string
	lock, withExtras := readTOML[uvLock](u, file), hasOption(u.options, "--extra", "--all-extras")
	for _, want := range lock.Package {
		if !matters(want.Name) {
			continue
		}
		present := slices.ContainsFunc(have, func(p installed) bool { return p.Name == want.Name })
		if present || withExtras || !lock.onlyOnRequest(want.Name) {
			locked = append(locked, want.Name)
		}
		fits := func(p installed) bool {
			return p.Name == want.Name && (p.Version == want.Version || want.Version == "")
		}
		if slices.ContainsFunc(have, fits) {
			satisfied = append(satisfied, want.Name)
		}
	}
	// A lock can hold several versions of a package, for several platforms.
	if i := slices.IndexFunc(locked, func(name string) bool { return !slices.Contains(satisfied, name) }); i >= 0 {
		return locked[i]
	}
	return ""
}
