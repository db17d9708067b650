package main_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAJobOrTheActiveTestChoosesPreflight(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "job")
	for args, want := range map[string]int{
		"check -- echo launched": 1, "check --wait 1ms -- echo launched": 1, "check --active": 1, "check --profile cron -- echo launched": 0,
	} {
		r := run(t, host, strings.Fields(args)...)
		if refused := strings.Contains(r.stdout+r.stderr, "devices-free"); r.code != want || refused != (want == 1) || refused == (r.stdout == "launched\n") {
			t.Errorf("%s: got %+v, want exit %d", args, r, want)
		}
	}
}

func TestNoJobStartsWithoutTheControlAgent(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "agent-down")
	if r := run(t, host, "run", "--", "echo", "launched"); r.code != 1 || r.stdout != "" || !strings.Contains(r.stderr, "without the agent") {
		t.Errorf("got %+v; want a refusal", r)
	}
}

func TestWaitWaitsForAHolderThatIsOnlySuspected(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "enabled-idle", "gke-pod")
	w := startWaiter(t, host, gate("--wait", "80s", "--", "echo", "launched")...)
	w.says(t, `^tpuprobe: waiting up to \w+ for devices-free: a hidden process may hold chips`)
	if loads := libraryCalls(t, host, "dlopen"); len(loads) > 0 {
		t.Errorf("libtpu was loaded during the wait: %v", loads)
	}

	r := run(t, host, gate("--wait", "1ms", "-v", "--", "echo", "launched")...)
	if r.stdout != "launched\n" || !strings.Contains(r.stderr, "WARN") || len(libraryCalls(t, host, "dlopen")) == 0 {
		t.Errorf("got %+v; want a whole check, the warning and the job once the wait is over", r)
	}

	files, err := filepath.Glob(host.Root + "/sys/bus/pci/devices/*/enable")
	must(t, err)
	for _, file := range files {
		must(t, os.WriteFile(file, []byte("0\n"), 0o644))
	}
	if r := w.end(); r.stdout != "launched\n" || strings.Contains(r.stderr, "WARN") {
		t.Errorf("got %+v; want the job, and no warning, once the chips are let go", r)
	}
}
