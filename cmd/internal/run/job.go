package run

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/cmd/internal/process"
	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
)

// A job is our child. It stays in our process group, so that it has the terminal
// whenever we would.
type job struct {
	pid     int
	began   time.Time
	output  *output
	keeper  *keeper
	signals *relay
	family  family
}

func startJob(path string, args []string, console *Console, logs *jobLogs) (*job, error) {
	j := new(job)
	var err error
	if j.output, err = openOutput(); err != nil {
		return nil, err
	}
	defer j.output.closeJobEnds()
	if j.signals, err = startRelay(args); err != nil {
		return nil, err
	}
	if j.keeper, err = startKeeper(j.output.streams); err != nil {
		j.signals.witness.End()
		return nil, err
	}
	// The job's orphans come to us and not to init, so that the keeper can find them.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, the keeper knows those that it saw in time

	j.family.run, _ = process.Find(os.Getpid()) // without /proc, no process is found
	j.family.strangers = j.family.run.Children()

	j.signals.catch()
	j.began = time.Now()
	if j.pid, err = forkExec(path, args, j.output); err != nil {
		j.signals.witness.End()
		j.keeper.dismiss(true)
		return nil, fmt.Errorf("launch %s: %w", path, err)
	}
	j.keeper.tell(j.pid)
	closeInherited()
	j.output.start(console, logs.listen, func(stream int) { j.keeper.tell(readerGone - stream) })
	j.signals.start(j.pid, j.output.resize, func() {
		// What the job logs as it is torn down is no cause. It may also go on, so we show nothing yet.
		logs.toldToEnd("SIGTERM", 0)
		console.Keep([]byte(reports.ToldToEnd("SIGTERM") + "\n"))
	})
	return j, nil
}

// forkExec starts the job with all descriptors that we inherited. Its output is put on
// our own 1 and 2 meanwhile: told of a higher number, Go would overwrite the next one.
func forkExec(path string, args []string, out *output) (pid int, err error) {
	for _, s := range out.streams {
		for _, fd := range s.replaces {
			saved, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
			if err != nil {
				return 0, err
			}
			defer func() { _, _ = unix.Dup3(saved, fd, 0), unix.Close(saved) }() // both are open
			if err := unix.Dup3(int(s.jobEnd.Fd()), fd, 0); err != nil {
				return 0, err
			}
		}
	}
	return syscall.ForkExec(path, args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
}

// closeInherited closes the descriptors above 2 that our caller gave us. They are meant
// for the job, and a pipe among them must end when the job closes it.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd") // else they stay open until we end
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// roots returns the job's process and its orphans, as far as they still exist.
func (j *job) roots() []process.ID {
	now := j.family
	now.adopt()
	return now.members
}

// wait returns how the job ended, or that it was killed once gaveUp is closed.
func (j *job) wait(gaveUp <-chan struct{}) (status syscall.WaitStatus) {
	ended := make(chan syscall.WaitStatus, 1)
	go func() { ended <- j.reap() }()
	select {
	case status = <-ended:
	case <-gaveUp:
		status = syscall.WaitStatus(syscall.SIGKILL)
	}
	j.keeper.tell(jobEnded)
	j.signals.stop()
	return status
}

// reap returns how the job ended. Meanwhile it reaps the orphans, and stops when the job does.
func (j *job) reap() syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED|syscall.WCONTINUED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			panic(err) // the job is our child until this loop has reaped it
		case pid != j.pid:
		case status.Stopped() || status.Continued():
			j.signals.stopped <- status.Stopped()
		default:
			return status
		}
	}
}

// finish passes on the last of the job's output. What the job has left running is not waited for.
func (j *job) finish() {
	j.signals.witness.End()
	j.keeper.dismiss(j.output.drain())
}
