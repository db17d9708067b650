package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestMakeInstall(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"make"}, func() {
		// What is installed has to do without the package.
		must(t, "dpkg", "--no-triggers", "--remove", "tpuprobe")
		prefix := filepath.Join(t.TempDir(), "R&D tools")
		must(t, "make", "-C", checkout(t), "install", "PREFIX="+prefix, "VERSION="+*release)
		complete(t, prefix, prefix)
		works(t, *release, prefix+"/bin/tpuprobe")
		loadsLibtpu(t, prefix+"/bin/tpuprobe")
		// The script finds the binary beside it, and keeps the node's history even if Slurm does not answer.
		h := startHost(t, "v6e-4")
		env := h.with("TPUPROBE_STATE="+h.state(), "SLURM_CONF=/dev/null")
		r := run(t, command(env, prefix+"/share/tpuprobe/slurm/healthcheck"))
		contains(t, r.stderr, "cannot read the state of ")
		glob(t, h.state()+"/journal", 1)
		must(t, "make", "-C", checkout(t), "uninstall", "PREFIX="+prefix)
		if left := files(t, prefix); len(left) > 0 {
			t.Errorf("make uninstall leaves %q", left)
		}

		stage := t.TempDir()
		must(t, "make", "-C", checkout(t), "install", "DESTDIR="+stage, "VERSION="+*release)
		complete(t, stage+"/usr/local", "/usr/local")

		// Not every shell expands this.
		r = run(t, exec.Command("make", "-C", checkout(t), "install", "PREFIX=~/.local", "VERSION="+*release))
		contains(t, r.String(), "exit 2", "PREFIX must be an absolute path")
	})
}

// Only the sandbox's module cache learns of the made-up release.
func TestGoInstall(t *testing.T) {
	parallel(t)
	sandboxed(t, []string{"git"}, func() {
		const module, version = "github.com/tpuprobe/tpuprobe", "0.99.1"
		origin, bin := t.TempDir(), t.TempDir()
		t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(t.TempDir(), "gitconfig"))
		must(t, "git", "config", "--global", "url.file://"+origin+".insteadOf", "https://"+module)
		must(t, "git", "init", "--quiet", "--bare", origin)
		for _, args := range [][]string{{"add", "--all"}, {"commit", "--message=release"}, {"tag", "v" + version}} {
			must(t, "git", append([]string{"--git-dir", origin, "--work-tree", checkout(t),
				"-c", "user.name=test", "-c", "user.email=test@localhost"}, args...)...)
		}

		install := exec.Command("go", "install", module+"/cmd/tpuprobe@latest")
		install.Dir = "/"
		// The dependencies are those that the build has already fetched and verified.
		install.Env = append(os.Environ(), "GOBIN="+bin, "GOPRIVATE="+module, "GOSUMDB=off",
			"GOPROXY=file://"+goEnv(t, "GOMODCACHE")+"/cache/download")
		// The build cache would remember which files this version had in an earlier run.
		install.Env = append(install.Env, "GODEBUG=goindex=0")
		succeed(t, install)
		works(t, version, bin+"/tpuprobe")
		loadsLibtpu(t, bin+"/tpuprobe")
	})
}
