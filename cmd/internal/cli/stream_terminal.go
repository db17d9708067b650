package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
)

// The alternate screen, with no cursor and no wrapping, and the way back.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// A screen draws frames of type F.
type screen[F any] interface {
	Show(F)
	Press(render.Key)
	Draw(columns, rows int) []byte
}

// A terminal is the window of a stream, and its keyboard if it has one.
type terminal[F any] struct {
	screen   screen[F]
	in, out  *os.File
	entered  bool
	keyboard *keyboard // nil when keys are not read
}

// watch draws frames until they end, ctx ends or the user quits, and leaves the
// terminal as it found it.
func (t *terminal[F]) watch(ctx context.Context, frames <-chan F) (err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT)
	defer signal.Stop(signals)
	defer func() {
		// EIO is a terminal that has hung up: there is nobody left to tell.
		if err = errors.Join(err, t.leave()); errors.Is(err, syscall.EIO) {
			err = nil
		}
	}()
	for suspended := false; err == nil; {
		if !suspended {
			if err := t.draw(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case f, ok := <-frames:
			if !ok {
				return nil
			}
			t.screen.Show(f)
		case typed := <-t.keyboard.typed():
			for _, k := range parseKeys(typed) {
				if k.quit {
					return nil
				}
				if k.suspend && hasJobControl() {
					// Restore first: the shell takes the terminal as soon as its own child stops.
					suspended, err = true, errors.Join(t.leave(), unix.Kill(0, unix.SIGTSTP))
					break
				}
				t.screen.Press(k.Key)
			}
		case sig := <-signals:
			switch sig {
			case syscall.SIGTSTP:
				// Go cannot give SIGTSTP its default action back.
				suspended, err = true, errors.Join(t.leave(), unix.Kill(os.Getpid(), unix.SIGSTOP))
			case syscall.SIGCONT:
				// Start afresh: after a SIGSTOP from outside, the shell has had the terminal.
				suspended, err = false, t.leave()
			}
		}
	}
	return err
}

// hasJobControl reports whether a shell could continue this process. In the
// group of a session's leader, as under ssh -t, a stop would be for ever.
func hasJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != unix.Getpgrp()
}

func (t *terminal[F]) draw() error {
	if t.keyboard == nil {
		t.keyboard = openKeyboard(t.in)
	}
	columns, rows, err := term.GetSize(int(t.out.Fd()))
	if err != nil || columns <= 0 || rows <= 0 {
		columns, rows = 80, 24 // a serial line, or a pseudo-terminal that nobody sized
	}
	out := t.screen.Draw(columns, rows)
	if !t.entered {
		t.entered, out = true, append([]byte(enterScreen), out...)
	}
	_, err = t.out.Write(out)
	return err
}

func (t *terminal[F]) leave() error {
	err := t.keyboard.close()
	t.keyboard = nil
	if t.entered {
		t.entered = false
		_, writeErr := t.out.WriteString(leaveScreen)
		err = errors.Join(err, writeErr)
	}
	return err
}
