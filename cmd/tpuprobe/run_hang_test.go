package main_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// python returns a shell's command that runs a program from a file, and that file's folder.
func python(t *testing.T, program string) (command, dir string) {
	t.Helper()
	needPython(t)
	dir = t.TempDir()
	putFile(t, dir+"/train.py", program)
	return "cd " + dir + "; /usr/bin/python3 -E train.py", dir
}

// lightly makes run's check as cheap as can be.
func lightly(script string, flags ...string) []string {
	return running(script, append(flags, "--profile", "readiness", "--timeout", patientTimeout)...)
}

// alongside starts a subtest that mostly waits, and so takes none of the few places for parallel ones.
func alongside(t *testing.T, cases *sync.WaitGroup, name string, test func(*testing.T)) {
	cases.Go(func() { t.Run(name, test) })
}

const withHeartbeat = `import itertools, os, signal, sys, threading, time
def beat():
    for n in itertools.count():
        print("alive for", n, flush=True)
        time.sleep(0.1)
threading.Thread(target=beat, daemon=True).start()
`

func TestRunReportsAHangAndGoesOn(t *testing.T) {
	t.Parallel()
	job, _ := python(t, withHeartbeat+"sys.stdin.readline()\nprint('step 1', flush=True)\nsys.stdin.read()\n")
	s := startSession(t, command(start(t, "v6e-16"), lightly(job, "--warn-after", "1s")...))
	for _, line := range []string{"train.py:7 <module>", "train.py:9 <module>"} {
		s.until("tpuprobe[worker 0]: the job has shown no sign of work for ")
		s.until(line)
		if fmt.Fprintln(s.in); strings.Contains(line, ":7") {
			s.until("the job shows work again")
		}
	}
	s.ends(0)
}

func TestHangAfterEndsAllOfAHungJob(t *testing.T) {
	t.Parallel()
	const (
		catchesTerm = "signal.signal(signal.SIGTERM, lambda *_: None)\n"
		// It takes longer than SIGKILL would wait for a job that does not write.
		savesOnTerm = `def save(*_):
    with open("part", "wb", 0) as f:
        for _ in range(60):
            f.write(bytes(65536))
            time.sleep(0.1)
    os.rename("part", "saved")
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
`
		hangs = "open('pid', 'w').write(str(os.getpid()))\nos.read(os.pipe()[0], 1)\n"
	)
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, tt := range map[string]struct {
		program string
		flags   []string
		exit    int
	}{
		"it catches SIGTERM": {catchesTerm + hangs, []string{"--kill-after", "1s"}, 124},
		"it saves":           {savesOnTerm + hangs, []string{"--kill-after", "4s", "--retry-code", "42"}, 42},
		"it is stopped":      {"open('pid', 'w').write(str(os.getpid()))\nos.kill(os.getpid(), signal.SIGSTOP)\n", []string{"--kill-after", "1h"}, 124},
	} {
		alongside(t, &cases, name, func(t *testing.T) {
			job, dir := python(t, withHeartbeat+tt.program)
			r := run(t, start(t, "v6e-4"), lightly(job+"; exit", append(tt.flags, "--hang-after", "2s", "--output-file", dir+"/end")...)...)
			_, unsaved := os.Stat(dir + "/saved")
			if saved := contentOf(t, dir+"/end"); r.code != tt.exit || !strings.Contains(saved, `"outcome":"hung"`) || (unsaved == nil) != (name == "it saves") {
				t.Errorf("got exit %d, %v, %s and:\n%s", r.code, unsaved, saved, r.stderr)
			}
			if state := stateOf(contentOf(t, dir+"/pid")); state != "Z" {
				t.Errorf("Python is left in state %s", state)
			}
		})
	}
}

func TestHangAfterWithoutStacks(t *testing.T) {
	t.Parallel()
	r := run(t, start(t, "v6e-4"), lightly("exec sleep 800", "--hang-after", "1s")...)
	if r.code != 124 || !strings.Contains(r.stderr, "no Python stack can be read") {
		t.Errorf("got %+v", r)
	}
}

func TestLaunchesOnTheChipsAreWork(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	defer cases.Wait()
	for fault, exit := range map[string]int{"job": 0, "job-stalls": 124} {
		alongside(t, &cases, fault, func(t *testing.T) {
			if r := run(t, start(t, "v6e-4", fault), lightly(fmt.Sprint("sleep ", 7+exit), "--hang-after", "2s")...); r.code != exit {
				t.Errorf("got %+v", r)
			}
		})
	}
}

func TestRunSaysThatItsJobIsStopped(t *testing.T) {
	t.Parallel()
	s := startSession(t, command(start(t, "v6e-4"), lightly(`sh -c 'echo $$; exec cat'; exit`)...))
	var pid int
	_, err := fmt.Sscan(s.says(""), &pid)
	must(t, err, syscall.Kill(pid, syscall.SIGSTOP))
	s.says(fmt.Sprint("the job is stopped; kill -CONT ", pid))
	must(t, syscall.Kill(pid, syscall.SIGCONT))
	s.says("the job goes on")
	s.ends(0)
}

func TestWatchingOnlyReads(t *testing.T) {
	sandboxed(t, func() {
		host := start(t, "v6e-4")
		job, dir := python(t, "import sys\nsys.stdin.read()\n")
		cmd := exec.Command("strace", append([]string{
			"-f", "-o", dir + "/trace", "-e", "signal=none", "-e", "trace=ptrace,process_vm_readv,process_vm_writev,kill,pidfd_send_signal,openat", binary,
		}, lightly(job, "--warn-after", "1s")...)...)
		cmd.Env = host.Env()
		s := startSession(t, cmd)
		s.until("train.py:2 <module>")
		calls := contentOf(t, dir+"/trace") // so far, as the end dismisses the keeper with a signal
		s.ends(0)
		harm := regexp.MustCompile(`ptrace\(|process_vm_writev|(kill|pidfd_send_signal)\(\d+, SIG|/mem", O_(RDWR|WRONLY)`).FindAllString(calls, 5)
		if len(harm) > 0 || !strings.Contains(calls, "process_vm_readv") {
			t.Errorf("want reads of the job's memory and no more; got %q", harm)
		}
	}, "strace")
}
