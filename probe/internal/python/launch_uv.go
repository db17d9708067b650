package python

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// uvValued are the options of uv run that take a value, as of uv 0.13.
const uvValued = `--extra --no-extra --group --no-group --only-group --no-editable-package --env-file -w --with
	--with-editable --with-requirements --package --python-platform --index --default-index -i --index-url
	--extra-index-url -f --find-links --index-strategy --keyring-provider -P --upgrade-package --upgrade-group
	--resolution --prerelease --prerelease-package --fork-strategy --exclude-newer --exclude-newer-package
	--no-sources-package --reinstall-package --link-mode -C --config-setting --config-settings-package
	--no-build-isolation-package --no-build-package --no-binary-package --cache-dir --refresh-package -p --python
	--python-preference --color --allow-insecure-host --directory --project --config-file --preview-features
	--trusted-host --config-settings --preview-feature`

// A uvRun is a command line of uv run.
type uvRun struct {
	*launch
	options []option
}

func (l *launch) followUV(args []string) error {
	global, rest := splitOptions(args, uvValued)
	if len(rest) > 0 && rest[0] == "tool" {
		return elsewhereError("uv tool chooses the environment itself")
	} else if len(rest) == 0 || rest[0] != "run" {
		return fmt.Errorf("uv %w", errNoPython)
	}
	options, command := splitOptions(rest[1:], uvValued)
	if len(command) == 0 {
		return l.follow(nil)
	}
	u := uvRun{l, append(global, options...)}
	l.dir = l.abs(u.value("UV_WORKING_DIR", "--directory"))
	u.readEnvFiles()

	start := l.dir
	script := strings.HasSuffix(command[0], ".py") || hasOption(options, "-s", "--script")
	switch {
	case script && slices.Contains(linesOf(l.h, l.abs(command[0])), "# /// script"):
		return elsewhereError("uv builds an environment from the metadata in " + command[0])
	case u.isSet("UV_ISOLATED", "--isolated"):
		return elsewhereError("uv run --isolated builds a new environment")
	case hasOption(options, "-m", "--module"):
		command = append([]string{"python", "-m"}, command...)
	case script:
		start = path.Dir(l.abs(command[0]))
		fallthrough
	case command[0] == "-":
		command = append([]string{"python"}, command...)
	}
	if project := u.value("UV_PROJECT", "--project"); project != "" {
		start = l.abs(project)
	}
	if err := u.enter(start); err != nil {
		return err
	}
	for _, o := range u.options {
		adds := o.name == "-w" || o.name == "--with"
		if o.name == "--with-requirements" || o.name == "--with-editable" || adds && slices.ContainsFunc(strings.Split(o.value, ","), func(r string) bool { return matters(requirementName(r)) }) {
			l.changes = "uv run " + o.name + " adds packages first"
		}
	}
	if command[0] == "python" && l.which("python") == "" {
		command = append([]string{"python3"}, command[1:]...)
	}
	return l.follow(command)
}

// value returns an option, or else its variable.
func (u uvRun) value(variable string, names ...string) string {
	value, _ := lastOption(u.options, names...)
	return cmp.Or(value, u.env.Get(variable))
}

func (u uvRun) isSet(variable, name string) bool {
	return hasOption(u.options, name) || slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(u.env.Get(variable)))
}

// readEnvFiles adds the variables of --env-file, which yield to those that are set.
func (u uvRun) readEnvFiles() {
	if u.isSet("UV_NO_ENV_FILE", "--no-env-file") {
		return
	}
	var files []string
	for _, o := range u.options {
		if o.name == "--env-file" {
			files = append(files, o.value)
		}
	}
	if files == nil {
		files = strings.Fields(u.env.Get("UV_ENV_FILE"))
	}
	given := u.env
	for _, file := range files {
		for _, line := range linesOf(u.h, u.abs(file)) {
			words, _ := u.wordsOf(strings.TrimPrefix(line, "export ")) // uv too passes over a bad line
			u.assign(words)
		}
	}
	u.env = u.env.With(given...)
}

// enter activates the environment that uv finds from a folder.
func (u uvRun) enter(start string) error {
	request := u.value("UV_PYTHON", "-p", "--python")
	root := u.workspace(start)
	if root == "" {
		u.enterWithoutProject(request)
		return nil
	}
	prefix := cmp.Or(u.env.Get("UV_PROJECT_ENVIRONMENT"), ".venv")
	if !path.IsAbs(prefix) {
		prefix = path.Join(root, prefix)
	}
	if active := u.env.Get("VIRTUAL_ENV"); active != "" && hasOption(u.options, "--active") {
		prefix = active
	}
	prefix = u.abs(prefix)
	if !u.h.Exists(prefix+"/bin/python") && !u.h.Exists(prefix+"/pyvenv.cfg") {
		return elsewhereError("uv has yet to create " + prefix + "; run uv sync first")
	}
	if !u.isSet("UV_NO_SYNC", "--no-sync") {
		request = cmp.Or(request, u.pinnedPython(start, root))
		venv, _, _ := readVenv(u.h, prefix) // an error comes again when the packages are read
		if wanted := minorVersion(strings.TrimLeft(path.Base(request), "cpython-@=")); wanted != "" && venv.version != "" && wanted != venv.version {
			return elsewhereError("uv will create " + prefix + " again, for Python " + wanted)
		}
		if name := u.outOfSync(root+"/uv.lock", prefix); name != "" {
			u.changes = "uv run may first install the " + name + " of uv.lock"
		}
	}
	u.activate("VIRTUAL_ENV", prefix)
	return nil
}

// pinnedPython returns the request in the .python-version that is nearest to a folder, within its workspace.
func (u uvRun) pinnedPython(start, root string) string {
	dir := u.above(start, ".python-version")
	if dir == "" || !strings.HasPrefix(dir+"/", root+"/") || u.isSet("UV_NO_CONFIG", "--no-config") {
		return ""
	}
	for _, line := range linesOf(u.h, dir+"/.python-version") {
		if line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}

func (u uvRun) enterWithoutProject(request string) {
	conda := u.env.Get("CONDA_PREFIX")
	switch near := u.above(u.dir, ".venv/pyvenv.cfg"); {
	case strings.Contains(request, "/") && u.which(request) != "":
		u.activate("VIRTUAL_ENV", path.Dir(path.Dir(u.abs(request))))
	case strings.Contains(request, "/"):
		u.activate("VIRTUAL_ENV", u.abs(request))
	case request != "":
		u.doubt = "uv looks for a Python " + request + " itself"
	case u.env.Get("VIRTUAL_ENV") != "":
		u.activate("VIRTUAL_ENV", u.env.Get("VIRTUAL_ENV"))
	case conda != "" && u.env.Get("CONDA_DEFAULT_ENV") != "base":
		u.activate("CONDA_PREFIX", conda)
	case near != "":
		u.activate("VIRTUAL_ENV", path.Join(near, ".venv"))
	default:
		u.doubt = "uv finds no project or environment here, and may take a Python of its own"
	}
}
