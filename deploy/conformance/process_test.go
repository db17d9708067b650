package conformance

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

type result struct {
	code           int
	stdout, stderr string
}

func (r result) String() string {
	return fmt.Sprintf("exit %d\nstdout:\n%s\nstderr:\n%s", r.code, r.stdout, r.stderr)
}

// run runs cmd to its end, whatever its exit code.
func run(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatalf("%v: %v", cmd, err)
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// succeed returns the output of a command that has to exit 0.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	r := run(t, cmd)
	if r.code != 0 {
		t.Fatalf("%v: %v", cmd, r)
	}
	return r.stdout
}

func must(t *testing.T, name string, args ...string) string {
	t.Helper()
	return succeed(t, exec.Command(name, args...))
}

// command returns a command that has only env, and starts outside the checkout.
func command(env []string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append([]string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, env...)
	cmd.Dir = "/"
	return cmd
}

// daemon starts cmd. Its stop sends SIGTERM and returns the exit code; it is
// also called when the test ends, and a failed test shows the daemon's log.
func daemon(t *testing.T, cmd *exec.Cmd) (stop func() int) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	check(t, cmd.Start())
	stop = func() int {
		if cmd.ProcessState == nil {
			// The errors say only that it has ended, which the exit code does too.
			_ = cmd.Process.Signal(syscall.SIGTERM)
			defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
			_ = cmd.Wait()
		}
		return cmd.ProcessState.ExitCode()
	}
	t.Cleanup(func() {
		stop()
		if t.Failed() {
			text := read(t, log.Name())
			t.Logf("%v:\n%s", cmd, text[max(0, len(text)-3000):])
		}
	})
	return stop
}

// await polls until what get returns has each of the parts, and returns that.
// The callers under test offer no other way to learn of a change.
func await(t *testing.T, get func() string, parts ...string) string {
	t.Helper()
	deadline := time.After(90 * time.Second)
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	for {
		got := get()
		if hasAll(got, parts) {
			return got
		}
		select {
		case <-tick.C:
		case <-deadline:
			t.Fatalf("waited for %q, last got %q", parts, got[max(0, len(got)-6000):])
		}
	}
}

func hasAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	if !hasAll(text, parts) {
		t.Errorf("want %q in:\n%s", parts, text)
	}
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("want no %q in:\n%s", part, text)
	}
}

// fetch returns a function for await that gives the page at url, or the error.
func fetch(url string) func() string {
	return func() string {
		reply, err := (&http.Client{Timeout: 10 * time.Second}).Get(url)
		if err != nil {
			return err.Error()
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if err != nil {
			return err.Error()
		}
		return string(body)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

// write replaces a file in one step, as a daemon may be reading it.
func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path+".new", []byte(content), 0o644))
	check(t, os.Rename(path+".new", path))
}

// glob returns the matches of pattern, of which there have to be n.
func glob(t *testing.T, pattern string, n int) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	check(t, err)
	if len(paths) != n {
		t.Fatalf("%s matches %q, want %d files", pattern, paths, n)
	}
	return paths
}
