package run

import (
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A terminal is the pseudo-terminal that the job gets in the place of a real one.
// Its methods do nothing for nil.
type terminal struct {
	master *os.File
	fd     int          // the master's
	real   int          // our descriptor of the real one
	mode   unix.Termios // as it was last seen
}

// openTerminal returns nil if a descriptor is no terminal, or if no other can be had: a pipe then has to do.
func openTerminal(outer int) (t *terminal, jobEnd *os.File) {
	mode, err := unix.IoctlGetTermios(outer, unix.TCGETS)
	if err != nil {
		return nil, nil
	}
	master, jobEnd, err := pty.Open()
	if err != nil {
		return nil, nil
	}
	t = &terminal{master: master, fd: int(master.Fd()), real: outer, mode: *mode}
	t.mode.Oflag &^= unix.OPOST                                      // the real terminal does that
	_ = unix.IoctlSetTermios(int(jobEnd.Fd()), unix.TCSETS, &t.mode) // else lines end in a spare carriage return
	if mode, err = unix.IoctlGetTermios(t.fd, unix.TCGETS); err == nil {
		t.mode = *mode
	}
	t.resize()
	return t, jobEnd
}

// resize gives it the size of the real one, and reports whether that is a change.
func (t *terminal) resize() bool {
	if t == nil {
		return false
	}
	ours, ourErr := unix.IoctlGetWinsize(t.real, unix.TIOCGWINSZ)
	its, itsErr := unix.IoctlGetWinsize(t.fd, unix.TIOCGWINSZ)
	return ourErr == nil && itsErr == nil && *ours != *its && unix.IoctlSetWinsize(t.fd, unix.TIOCSWINSZ, ours) == nil
}

// passOnMode gives the real terminal a mode that the job has set. Curses turns off
// echo and line editing through stdout, and then reads the keys from stdin.
func (t *terminal) passOnMode() {
	if t == nil {
		return
	}
	mode, err := unix.IoctlGetTermios(t.fd, unix.TCGETS)
	if err != nil || *mode == t.mode {
		return
	}
	t.mode = *mode
	if outer, err := unix.IoctlGetTermios(t.real, unix.TCGETS); err == nil {
		mode.Oflag |= outer.Oflag & unix.OPOST
		_ = unix.IoctlSetTermios(t.real, unix.TCSETS, mode) // it may have been closed
	}
}
