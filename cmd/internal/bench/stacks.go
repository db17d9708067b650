package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// trainer is a process with eight threads, each 20 calls deep, that forks as many loaders as it is told.
const trainer = `
import os, queue, sys, threading, time
def call(depth, arrived):
    if depth: return call(depth - 1, arrived)
    arrived.release()
    queue.Queue().get()
def park():
    arrived = threading.Semaphore(0)
    for _ in range(7):
        threading.Thread(target=call, args=(16, arrived)).start()
        arrived.acquire()
    os.write(1, b"%d\n" % os.getpid())
    call(16, arrived)
for _ in range(int(sys.argv[1])):
    if os.fork() == 0: break
park()
`

// compareStacks times stacks beside py-spy, and measures what watching costs run.
func (s *stage) compareStacks() error {
	pySpy, pythons := os.Getenv("PY_SPY"), os.Getenv("STACKS_PYTHONS")
	if pySpy == "" || pythons == "" {
		fmt.Println("Set PY_SPY and STACKS_PYTHONS, as .ci/stacks prints them, to time stacks.")
		return nil
	}
	python := filepath.Join(pythons, "amd64-3.12/bin/python3")
	rounds, many, settle, window := 100, 64, 5*time.Second, 30*time.Second
	if s.quick {
		rounds, many, settle, window = 4, 4, time.Second, time.Second
	}
	fmt.Println("Python 3.12, with 8 threads a process")
	var ratios []float64
	for _, n := range []int{1, many} {
		pids, stop, err := startTrainer(python, n)
		if err != nil {
			return err
		}
		ours := &work{name: fmt.Sprintf("tpuprobe stacks, %d processes", n), args: []string{s.tpuprobe(), "stacks", pids[0]}, shows: []string{"Queue.get", pids[n-1]}}
		theirs := &work{name: "py-spy dump --nonblocking, for each", args: []string{pySpy, "dump", "--nonblocking", "--pid", pids[0]}, shows: []string{"get (queue.py", pids[n-1]}}
		if n > 1 {
			theirs.args = append([]string{"/bin/sh", "-ec", `for pid; do "$0" dump --nonblocking --pid "$pid"; done`, pySpy}, pids...)
		}
		err = s.race(max(rounds/n, rounds/10, 2), ours, theirs)
		if stop(); err != nil {
			return err
		}
		ratios = append(ratios, theirs.time()/ours.time())
	}
	// This process has the chips, and the stage has no control agent.
	watcher := &resident{name: "tpuprobe run, with 9 processes", shows: " ",
		args: []string{s.tpuprobe(), "run", "--skip", "devices-free,lockfile,control-agent", "--", python, "-c", trainer, "8"}}
	if err := s.watch(settle, window, watcher); err != nil {
		return err
	}
	printRatio("py-spy / stacks, one process", ratios[0], "at least 1")
	printRatio(fmt.Sprintf("py-spy / stacks, %d processes", many), ratios[1], "at least 5")
	printRatio("run, watching: percent of a core", watcher.msPerSecond/10, "under 0.5")
	return nil
}

// startTrainer returns once all n processes wait. The first pid is the parent of the others.
func startTrainer(python string, n int) (pids []string, stop func(), err error) {
	cmd := exec.Command(python, "-c", trainer, strconv.Itoa(n-1))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, nil, err
	}
	stop = func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the errors say only that it has ended
		_ = cmd.Wait()
	}
	pids = []string{strconv.Itoa(cmd.Process.Pid)}
	for lines, left := bufio.NewReader(out), n; left > 0; left-- {
		line, err := lines.ReadString('\n')
		if err != nil {
			stop()
			return nil, nil, fmt.Errorf("start %s: %w", python, err)
		}
		if pid := strings.TrimSpace(line); pid != pids[0] {
			pids = append(pids, pid)
		}
	}
	return pids, stop, nil
}
