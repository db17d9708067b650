package main_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRunsLinesNameTheWorker(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-16")
	for variables, prefix := range map[string]string{
		"TPU_WORKER_ID=2":                               "tpuprobe[worker 2]: ",
		"TPU_WORKER_ID=2 MEGASCALE_SLICE_ID=1":          "tpuprobe[slice 1 worker 2]: ",
		"TPU_WORKER_ID=":                                "tpuprobe[worker 0]: ", // by the VM's name
		"TPU_WORKER_HOSTNAMES=localhost":                "tpuprobe: ",
		"TPU_WORKER_HOSTNAMES=localhost SLURM_PROCID=3": "tpuprobe[worker 3]: ",
	} {
		cmd := command(host, running(`printf 'no end' >&2; exit 3`, "--profile", "readiness")...)
		cmd.Env = append(cmd.Env, strings.Fields(variables)...)
		r := finish(t, host, cmd)
		ours, found := strings.CutPrefix(r.stderr, "no end\n")
		if lines := strings.Count(ours, "\n"); !found || lines < 2 || strings.Count("\n"+ours, "\n"+prefix) != lines {
			t.Errorf("with %s: got %q; want each line after %q", variables, r.stderr, prefix)
		}
	}
}

func logsIn(t *testing.T, dir, extension string) (texts []string) {
	t.Helper()
	names, err := filepath.Glob(dir + "/worker-0/*" + extension)
	must(t, err)
	for _, name := range names {
		texts = append(texts, contentOf(t, name))
	}
	return texts
}

func TestLogDirKeepsEachAttempt(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v6e-16"), t.TempDir()+"/new"
	if r := run(t, host, running(`printf 'step'; echo warning >&2; echo ' 1'; printf 'no end'; exit 3`, "--log-dir", dir)...); r.code != 3 || r.stdout != "step 1\nno end" {
		t.Errorf("got %+v", r)
	}
	if r := run(t, host, running(`echo step 2`, "--log-dir", dir)...); r != (result{0, "step 2\n", ""}) {
		t.Errorf("got %+v", r)
	}
	logs, ends := logsIn(t, dir, ".log"), logsIn(t, dir, ".json")
	if len(logs) != 2 || len(ends) != 2 || decodeEnd(t, ends[0]).ExitCode != 3 || decodeEnd(t, ends[1]).ExitCode != 0 {
		t.Fatalf("got %q and %q", logs, ends)
	}
	for _, line := range []string{"step 1\n", "warning\n", "no end\ntpuprobe[worker 0]: the job exited with code 3 after "} {
		if !strings.Contains("\n"+logs[0], "\n"+line) {
			t.Errorf("no line %q in %q", line, logs[0])
		}
	}
	if !strings.HasPrefix(logs[1], "step 2\ntpuprobe[worker 0]: the job exited with code 0 after ") {
		t.Errorf("got %q", logs[1])
	}
}

func TestExplainKnowsAJobThatWasNotStarted(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v6e-16", "job"), t.TempDir()
	refusal := run(t, host, running(`true`, "--log-dir", dir+"/logs", "--output-file", dir+"/report")...)
	must(t, os.WriteFile(dir+"/stderr", []byte(refusal.stderr), 0o600))
	for _, saved := range []string{"/logs", "/report", "/stderr"} {
		r := run(t, host, "explain", dir+saved)
		if r.code != 1 || !strings.Contains(r.stdout, "was not started: ") || !strings.Contains(r.stdout, "(host)") {
			t.Errorf("%s: got %+v", saved, r)
		}
	}
}

func TestLogDirOutlivesAKilledRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startSession(t, command(start(t, "v6e-16"), running(`echo last words; cat`, "--log-dir", dir)...))
	s.says("last words")
	must(t, syscall.Kill(-s.Process.Pid, syscall.SIGKILL))
	s.ends(-1)
	pollUntil(t, "the log", func() bool { return strings.Join(logsIn(t, dir, ".log"), "") == "last words\n" })
}

func TestABadLogDirCostsOnlyTheLog(t *testing.T) {
	sandboxed(t, func() {
		// The scribe writes on once the mount is gone, so the stuck folder must end with the sandbox, and not before.
		host, full, stuck := start(t, "v6e-16"), t.TempDir(), "/dev/shm/stuck"
		must(t, syscall.Mount("tmpfs", "/dev/shm", "tmpfs", 0, ""), os.Mkdir(stuck, 0o755))
		mount(t, "tmpfs", full, "tmpfs", 0, "size=64k")
		stickMount(t, stuck)
		const size = 40 << 20 // more than is held for the folder
		for dir, warning := range map[string]string{full: "no space left", stuck: "does not answer", os.DevNull: "not a directory"} {
			r := run(t, host, running(`head -c 41943040 /dev/zero`, "--log-dir", dir)...)
			if r.code != 0 || len(r.stdout) != size || strings.Count(r.stderr, warning) != 1 {
				t.Errorf("%s: got exit %d, %d bytes and %q", dir, r.code, len(r.stdout), r.stderr)
			}
		}
	})
}
