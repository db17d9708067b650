package main_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A worker waits in its step, or for a loader whose child process waits for a pipe.
const waitingWorker = `import os, queue, select, sys
def read_shard(): os.read(os.pipe()[0], 1)
def loader():
    if os.fork() == 0: read_shard()
    queue.Queue().get()
def step(): select.poll().poll()
password = "` + secret + `"
globals()[sys.argv[1]]()
`

// startWorker returns its pid once it waits.
func startWorker(t *testing.T, host *fakes.Host, function string, holds bool) string {
	t.Helper()
	pythons := os.Getenv("STACKS_PYTHONS")
	if pythons == "" {
		t.Skip("STACKS_PYTHONS is not set; .ci/stacks installs them")
	}
	script := filepath.Join(t.TempDir(), "train.py")
	putFile(t, script, waitingWorker)
	cmd := exec.Command(filepath.Join(pythons, "amd64-3.12/bin/python3"), "-S", script, function)
	if holds {
		holding(host, cmd)
	}
	must(t, cmd.Start()) // it ends with the sandbox
	pid, calls := fmt.Sprint(cmd.Process.Pid), map[string][]string{"step": {"in poll()"}, "loader": {"in sem_wait()", "in read() on a pipe"}}
	pollUntil(t, "the worker to wait", func() bool {
		dump := run(t, host, "stacks", pid).stdout
		return !slices.ContainsFunc(calls[function], func(call string) bool { return !strings.Contains(dump, call) })
	})
	return pid
}

func TestStacksOfTheHoldersDoNoHarm(t *testing.T) {
	sandboxed(t, func() {
		host := start(t, "v6e-4")
		useRealProcesses(t, host, "")
		if r := run(t, host, "stacks"); r.code != 2 || !strings.Contains(r.stderr, "name its PID") {
			t.Errorf("with no job: %+v", r)
		}
		pid := startWorker(t, host, "loader", true)
		r := run(t, host, "stacks")
		for _, want := range []string{"Process " + pid + " ", "holds chips", `"MainThread": main`, "queue.py:171 Queue.get", "train.py:5 loader", "train.py:2 read_shard"} {
			if r.code != 0 || !strings.Contains(r.stdout, want) {
				t.Errorf("want %q, got %+v", want, r)
			}
		}
		var got snapshot.Stacks
		must(t, json.Unmarshal([]byte(run(t, host, "stacks", "-o", "json").stdout), &got))
		if len(got.Processes) != 2 || fmt.Sprint(got.Processes[1].Parent) != pid || got.Processes[1].Threads[0].Frames[0].Line != 2 {
			t.Errorf("the JSON has %+v", got)
		}
		saved := filepath.Join(t.TempDir(), "saved.json")
		putFile(t, saved, run(t, host, "snapshot", "--stacks=0s").stdout)
		if replayed := run(t, host, "stacks", "--from", saved); replayed.stdout != r.stdout {
			t.Errorf("a snapshot shows %+v", replayed)
		}

		for _, line := range []string{"stacks", "snapshot --stacks=1ms", "snapshot"} {
			tr := runTraced(t, host, host.Env(), strings.Fields(line))
			reads, harm := tr.find(`^process_vm_readv\(`+pid), tr.harm(hostTraits{})
			if len(harm) > 0 || (len(reads) > 0) != strings.Contains(line, "stacks") {
				t.Errorf("%s reads memory %d times, and breaks the rules %.400s", line, len(reads), fmt.Sprint(harm))
			}
		}
	}, "strace")
}

func TestSliceComparesRealStacks(t *testing.T) {
	sandboxed(t, func() {
		specs, err := fakes.Slice("v6e-16")
		must(t, err)
		dir := t.TempDir()
		var host *fakes.Host
		for worker, spec := range specs {
			host = startSpec(t, spec)
			pid := startWorker(t, host, map[bool]string{true: "loader", false: "step"}[worker == 2], false)
			putFile(t, fmt.Sprint(dir, "/", worker, ".json"), run(t, host, "snapshot", "--libtpu-mode=off", "--stacks=200ms", "--pid", pid).stdout)
		}
		config := filepath.Join(t.TempDir(), "config.yaml")
		putFile(t, config, "thresholds: {no_work_for: 200ms}")
		for flag, want := range map[string]health.Status{"--profile=cron": health.Warn, "--config=" + config: health.Fail} {
			var report health.SliceReport
			must(t, json.Unmarshal([]byte(run(t, host, "slice", flag, "-o", "json", dir).stdout), &report))
			lead, _ := report.Lead()
			said := lead.Summary + "\n" + strings.Join(lead.Evidence, "\n")
			if report.Status != want || !slices.Equal(lead.About().Workers, []int{2}) ||
				!strings.Contains(said, "worker 2 waits for its data loader") || !strings.Contains(said, "train.py:2 read_shard") {
				t.Errorf("%s: got %v, led by %+v", flag, report.Status, lead)
			}
		}
	})
}

func TestStacksRefusesWhatIsNoProcess(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4", "job")
	for line, want := range map[string]string{
		"stacks python":           `"python" is not a PID`,
		"stacks 0":                `"0" is not a PID`,
		"stacks 4194305":          "there is no such process",
		"snapshot --stacks=-1s":   "cannot be negative",
		"stacks --from a.json 12": "takes no PID",
		"stacks":                  "not that of tpuprobe's own pids", // the simulated 4112 may be a real process too
	} {
		if r := run(t, host, strings.Fields(line)...); r.code != 2 || !strings.Contains(r.stdout+r.stderr, want) {
			t.Errorf("%s: want %q, got %+v", line, want, r)
		}
	}
}
