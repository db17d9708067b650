package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withPython returns files for a guest: an interpreter, with only the modules that it cannot start without.
func withPython(t *testing.T) (root string) {
	t.Helper()
	pythons := os.Getenv("STACKS_PYTHONS")
	if pythons == "" {
		t.Fatal("STACKS_PYTHONS is not set; .ci/stacks prints it")
	}
	root = t.TempDir()
	from, to := filepath.Join(pythons, "amd64-3.12"), filepath.Join(root, "usr/local")
	check(t, os.MkdirAll(to+"/bin", 0o755))
	check(t, os.MkdirAll(to+"/lib/python3.12/lib-dynload", 0o755))
	must(t, "strip", "-o", to+"/bin/python3.12", from+"/bin/python3.12")
	must(t, "cp", "-r", from+"/lib/python3.12/encodings", from+"/lib/python3.12/os.py", to+"/lib/python3.12")
	return root
}

func (v vm) testStacks(t *testing.T) {
	const (
		scope  = "/proc/sys/kernel/yama/ptrace_scope"
		python = `python3.12 -S -c 'import time; print(flush=True); time.sleep(3600)'`
		frame  = "> <string>:1 <module>"
	)
	v.change(t, "echo 1 >"+scope, "echo 0 >"+scope)
	t.Run("run reads its job", func(t *testing.T) {
		got := v.run(t, asNobody+" tpuprobe run --profile readiness --timeout 2m --hang-after 3s --kill-after 1s -- "+python)
		if got.Code != 124 || !strings.Contains(got.Stderr, frame) {
			t.Errorf("want exit 124 and the frame, got %v", got)
		}
	})

	pid := v.hold(t, asNobody+" sh -c 'exec 3</dev/vfio/$(ls /dev/vfio | head -1); exec \"$@\"' - "+python+" >/run/stacks.out 2>&1 & echo $!")
	v.until(t, "tpuprobe stacks "+pid+" | grep -q 'in sleep()'")

	t.Run("root finds the holder and reads it", func(t *testing.T) {
		contains(t, v.must(t, "tpuprobe stacks"), "Process "+pid+" ", "holds chips", frame)
	})
	t.Run("its own user is refused, and told what to do", func(t *testing.T) {
		got := v.run(t, asNobody+" tpuprobe stacks")
		if got.Code != 2 || strings.Contains(got.Stdout, frame) {
			t.Errorf("want exit 2 and no frame, got %v", got)
		}
		contains(t, got.Stdout, "use sudo", "tpuprobe run", "main, waiting")
	})
	t.Run("an ancestor may read", func(t *testing.T) {
		// The shell becomes tpuprobe once Python has printed its line.
		script := "mkfifo /tmp/stacks.fifo; " + python + " >/tmp/stacks.fifo 2>&1 & echo $! >/tmp/stacks.pid; read </tmp/stacks.fifo; exec tpuprobe stacks $!"
		t.Cleanup(func() { v.must(t, "kill -KILL $(cat /tmp/stacks.pid); rm /tmp/stacks.*") })
		contains(t, v.must(t, asNobody+" bash <<'END'\n"+script+"\nEND"), frame)
	})
	t.Run("under scope 0 its own user may read", func(t *testing.T) {
		contains(t, v.must(t, "echo 0 >"+scope+"; "+asNobody+" tpuprobe stacks"), frame)
	})
}
