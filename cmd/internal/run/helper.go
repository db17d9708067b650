package run

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/tpuprobe/tpuprobe/probe/child"
)

// The helpers are copies of this program. Their names leave out ours, so that a
// "pkill tpuprobe" does not reach them.
const (
	keeperName  = "job-keeper"
	witnessName = "job-witness"
	scribeName  = "job-scribe"
)

// Main turns this process into a helper of a run if it was started as one, and
// otherwise returns at once. A program that calls [Launch.Run] calls it first in main.
func Main() {
	child.Main(keeperName, keep)
	child.Main(witnessName, witnessSignals)
	child.Main(scribeName, transcribe)
}

// startHelper returns once the helper is ready, which its first byte says.
func startHelper(cmd *exec.Cmd) (*child.Child, error) {
	cmd.Dir = "/"
	c, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	if _, err := c.Answers.ReadByte(); err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Args[0], err)
	}
	return c, nil
}

// helperFile returns one of a helper's extra files. Call it before becomeHelper.
func helperFile(index int) *os.File {
	fd := 3 + index
	syscall.CloseOnExec(fd) // which tells it from what the job is to inherit
	return os.NewFile(uintptr(fd), "a helper's file")
}

// becomeHelper makes this process outlive the signals that are meant for the job, and returns them.
func becomeHelper() <-chan os.Signal {
	signals := make(chan os.Signal, signalRoom)
	signal.Notify(signals, append(relayed(), syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGTTIN, syscall.SIGTTOU, rollCall)...)
	closeInherited()
	_, _ = os.Stdout.Write([]byte{0}) // if nobody listens, stdin has ended too
	return signals
}
