package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// grace is how long a tool has to end by itself, and then again after SIGTERM.
const grace = time.Second

// A process is a running tool.
type process struct {
	cmd           *exec.Cmd
	stdin, stdout *os.File
	stderr        tail

	timer           *time.Timer // stops it when it has said nothing for too long
	patience        atomic.Int64
	silent, stopped atomic.Bool
}

// start runs a tool in a session of its own. There it has no terminal, so that it fails where
// it would ask for a password, and one signal reaches all that it has started.
func (s *Slice) start(argv []string) (*process, error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return nil, err
	}
	defer theirOut.Close()
	p := &process{cmd: exec.Command(argv[0], argv[1:]...), stdin: stdin, stdout: stdout}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = theirIn, theirOut, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	p.cmd.WaitDelay = grace / 10 // the master of a shared ssh connection can keep stderr open
	if s.tool.environ != nil {
		p.cmd.Env = s.tool.environ()
	}
	if err := p.cmd.Start(); err != nil {
		stdin.Close()
		stdout.Close()
		return nil, err
	}
	p.timer = time.AfterFunc(time.Hour, func() {
		p.silent.Store(true)
		p.stop()
	})
	p.timer.Stop()
	return p, nil
}

// watch stops the tool once it has been silent for that long, from now. Zero ends the watch.
func (p *process) watch(patience time.Duration) {
	if patience == 0 {
		p.timer.Stop()
		return
	}
	p.patience.Store(int64(patience))
	p.timer.Reset(patience)
}

// alive tells the watch that the tool has just shown life.
func (p *process) alive() { p.timer.Reset(time.Duration(p.patience.Load())) }

// heard is a reader whose every read shows life.
type heard struct {
	io.Reader
	p *process
}

func (h heard) Read(b []byte) (int, error) {
	h.p.alive()
	defer h.p.watch(0) // the time between reads is ours
	return h.Reader.Read(b)
}

// stop ends the reads and writes that are under way. The caller of wait then ends the tool.
func (p *process) stop() {
	p.stopped.Store(true)
	p.stdin.Close()
	p.stdout.Close()
}

// wait returns once the tool and all that it started have ended, with what went wrong.
// With its input closed it ends by itself, unless it was stopped because it is stuck.
func (p *process) wait() error {
	p.timer.Stop()
	p.stdin.Close()
	defer p.stdout.Close()
	group, first := -p.cmd.Process.Pid, grace
	if p.stopped.Load() {
		first = 0
	}
	term := time.AfterFunc(first, func() { _ = syscall.Kill(group, syscall.SIGTERM) }) // it may have ended
	kill := time.AfterFunc(first+grace, func() { _ = syscall.Kill(group, syscall.SIGKILL) })
	err := p.cmd.Wait()
	term.Stop()
	kill.Stop()
	_ = syscall.Kill(group, syscall.SIGKILL) // a group's id is not reused while it has a member
	switch {
	case p.silent.Load():
		return p.silence(time.Duration(p.patience.Load()))
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	}
	return p.complaint(fmt.Sprintf("%s: %v", p.cmd.Args[0], err))
}

// silence is the error of a tool that has said nothing for that long.
func (p *process) silence(waited time.Duration) error {
	if said := p.stderr.String(); said != "" {
		return fmt.Errorf("no answer in %v: %s", waited, said)
	}
	return fmt.Errorf("no answer in %v", waited)
}

// complaint is the tool's own error, or else the text.
func (p *process) complaint(otherwise string) error {
	if said := p.stderr.String(); said != "" {
		return errors.New(said)
	}
	return errors.New(otherwise)
}

// A tail keeps the end of what a tool writes to stderr.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	const most = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	if over := len(t.text) - most; over > 0 {
		// Whole lines go, as a secret is known by its start.
		_, rest, _ := strings.Cut(string(t.text[over:]), "\n")
		t.text = append(t.text[:0], rest...)
	}
	return len(b), nil
}

// String returns the last few different lines, as one that is safe to print.
func (t *tail) String() string {
	const most = 3
	t.mu.Lock()
	defer t.mu.Unlock()
	var lines []string
	for line := range strings.Lines(string(t.text)) {
		if line = strings.TrimSpace(line); line != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return snapshot.PlainText(strings.Join(lines[max(len(lines)-most, 0):], "; "))
}

// take waits for room in a channel that bounds some work.
func take(ctx context.Context, room chan struct{}) (release func(), err error) {
	select {
	case room <- struct{}{}:
		return sync.OnceFunc(func() { <-room }), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
