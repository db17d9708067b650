package main

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"time"

	"github.com/creack/pty"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// A resident is a command that keeps running, in a terminal.
type resident struct {
	name  string
	args  []string // with no program, it is left out
	shows string
	env   []string // beside the stage's

	cmd    *exec.Cmd
	output chan []byte

	msPerSecond, mib float64
}

// watch measures the residents side by side, once they have settled.
func (s *stage) watch(settle, window time.Duration, residents ...*resident) error {
	residents = slices.DeleteFunc(residents, func(r *resident) bool { return r.args[0] == "" })
	for _, r := range residents {
		r.cmd, r.output = exec.Command(r.args[0], r.args[1:]...), make(chan []byte, 1)
		r.cmd.Env = slices.Concat(s.envFor(r.args[0]), r.env)
		terminal, err := pty.StartWithSize(r.cmd, &pty.Winsize{Rows: 80, Cols: 120})
		if err != nil {
			return err
		}
		go func() {
			defer terminal.Close()
			text, _ := io.ReadAll(terminal) // a terminal ends with EIO
			r.output <- text
		}()
	}
	time.Sleep(settle)
	before := make([]time.Duration, len(residents))
	for i, r := range residents {
		var err error
		if before[i], _, err = r.usage(); err != nil {
			return err
		}
	}
	time.Sleep(window)
	for i, r := range residents {
		after, peak, err := r.usage()
		if err := errors.Join(err, unix.Kill(-r.cmd.Process.Pid, unix.SIGKILL)); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		_ = r.cmd.Wait() // it was killed
		if text := <-r.output; r.cmd.ProcessState.Exited() || !showsAll(string(text), []string{r.shows}) {
			return fmt.Errorf("%s: want it to keep running and show %q, got %v and:\n%.4000s", r.name, r.shows, r.cmd.ProcessState, text)
		}
		r.msPerSecond, r.mib = (after-before[i]).Seconds()*1e3/window.Seconds(), float64(peak)/(1<<20)
		fmt.Printf("%-44s %9.2f ms of CPU a second  (over %v)  %.1f MiB\n", r.name, r.msPerSecond, window, r.mib)
	}
	return nil
}

// usage returns the CPU time of the process and of its ended children, and its peak memory.
func (r *resident) usage() (time.Duration, uint64, error) {
	proc, err := procfs.NewProc(r.cmd.Process.Pid)
	if err != nil {
		return 0, 0, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	var own unix.Timespec
	err = unix.ClockGettime(int32(^proc.PID<<3|2), &own) // the id that clock_getcpuclockid gives
	return time.Duration(own.Nano()) + time.Duration(stat.CUTime+stat.CSTime)*10*time.Millisecond, status.VmHWM, errors.Join(statErr, statusErr, err)
}
