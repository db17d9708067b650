package conformance

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

var (
	dist    = flag.String("dist", "", "the folder that make dist filled")
	release = flag.String("release", "", "the version that make dist was given")
	inside  = flag.Bool("inside", false, "set by a test that runs itself again in its sandbox")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *dist == "" || *release == "" || os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "run these tests as root, with make conformance")
		os.Exit(2)
	}
	os.Exit(m.Run())
}

// parallel lets the test run beside others. In its sandbox it is alone, and
// stays free to set variables.
func parallel(t *testing.T) {
	if !*inside {
		t.Parallel()
	}
}

// sandboxed runs body in a sandbox that has our package installed. It starts
// the calling test again there, as a Go process cannot change namespaces whole.
func sandboxed(t *testing.T, tools []string, body func()) {
	t.Helper()
	if *inside {
		must(t, "dpkg", "--no-triggers", "-i", artifact(t, runtime.GOARCH, "deb"))
		body()
		return
	}
	self, err := os.Executable()
	check(t, err)
	args := []string{t.TempDir(), goEnv(t, "GOCACHE"), checkout(t), *dist, filepath.Dir(self), goEnv(t, "GOROOT"), goEnv(t, "GOMODCACHE")}
	for _, tool := range tools {
		path, err := exec.LookPath(tool)
		if err != nil {
			t.Fatalf("%v; .ci/callers installs it", err)
		}
		args = append(args, filepath.Dir(path))
	}
	args = append(args, "--", self, "-inside", "-dist", *dist, "-release", *release,
		"-test.v", "-test.parallel=8", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	cmd := exec.Command("./sandbox", args...)
	// The sandbox ends with the thread that started it, even after a kill.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	r := run(t, cmd)
	if r.code != 0 || !strings.Contains(r.stdout, "--- PASS: "+t.Name()+" ") {
		t.Fatalf("in the sandbox: %v", r)
	}
	t.Log(r.stdout)
}

// checkout returns the absolute path of a file in the repository.
func checkout(t *testing.T, elem ...string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", filepath.Join(elem...)))
	check(t, err)
	return path
}

// artifact returns the one file of its kind that make dist built.
func artifact(t *testing.T, arch, extension string) string {
	t.Helper()
	return glob(t, filepath.Join(*dist, "tpuprobe_*_linux_"+arch+"."+extension), 1)[0]
}

func goEnv(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(must(t, "go", "env", name))
}
