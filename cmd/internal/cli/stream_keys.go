package cli

import (
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/cmd/internal/render"
)

// A keyboard reads keys as they are typed. A nil one has none.
type keyboard struct {
	fd      int
	saved   unix.Termios
	input   chan string
	stop    chan struct{}
	wake    [2]int // a pipe that ends the reader's poll
	reading sync.WaitGroup
}

// openKeyboard returns nil unless in is a terminal that this process may read.
func openKeyboard(in *os.File) *keyboard {
	if in == nil {
		return nil
	}
	fd := int(in.Fd())
	mode, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil || inBackground(fd) {
		return nil
	}
	k := &keyboard{fd: fd, saved: *mode, input: make(chan string), stop: make(chan struct{})}
	if unix.Pipe2(k.wake[:], unix.O_CLOEXEC) != nil {
		return nil
	}
	// Without ISIG, Ctrl-Z arrives as a key, and the terminal can be restored
	// before anything stops. Without IXON, Ctrl-S cannot block a write.
	mode.Lflag &^= unix.ICANON | unix.ECHO | unix.ISIG
	mode.Iflag &^= unix.IXON
	mode.Cc[unix.VMIN], mode.Cc[unix.VTIME] = 1, 0
	if unix.IoctlSetTermios(fd, unix.TCSETS, mode) != nil {
		_ = k.close() // the mode is unchanged, and signals still work
		return nil
	}
	k.reading.Go(k.read)
	return k
}

// inBackground reports whether touching the terminal would stop this process,
// as under timeout(1) or after bg.
func inBackground(fd int) bool {
	group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	return err == nil && int(group) != unix.Getpgrp()
}

// read polls first, because a blocked read could not be ended, and would take
// keys that are meant for the shell.
func (k *keyboard) read() {
	fds := []unix.PollFd{{Fd: int32(k.fd), Events: unix.POLLIN}, {Fd: int32(k.wake[0]), Events: unix.POLLIN}}
	var buf [256]byte
	for {
		_, err := unix.Poll(fds, -1)
		n := 0
		if err == nil && fds[1].Revents == 0 {
			n, err = unix.Read(k.fd, buf[:])
		}
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		}
		if n <= 0 {
			return
		}
		select {
		case k.input <- string(buf[:n]):
		case <-k.stop:
			return
		}
	}
}

func (k *keyboard) typed() <-chan string {
	if k == nil {
		return nil
	}
	return k.input
}

// close ends the reader and gives the terminal its mode back.
func (k *keyboard) close() error {
	if k == nil {
		return nil
	}
	close(k.stop)
	err := unix.Close(k.wake[1])
	k.reading.Wait()
	err = errors.Join(err, unix.Close(k.wake[0]))
	if inBackground(k.fd) {
		return err // the shell has set a mode of its own since
	}
	return errors.Join(err, unix.IoctlSetTermios(k.fd, unix.TCSETS, &k.saved))
}

// A key is what a key press asks of a stream.
type key struct {
	quit, suspend bool
	render.Key
}

// parseKeys returns the keys in what a terminal sent, less those that mean nothing here.
func parseKeys(typed string) []key {
	const all = 1 << 20 // more lines than any view has
	var keys []key
	for typed != "" {
		n := 1
		if strings.HasPrefix(typed, "\x1b[") || strings.HasPrefix(typed, "\x1bO") {
			// A sequence is digits and semicolons, and then one final character.
			n = min(len(typed)-len(strings.TrimLeft(typed[2:], "0123456789;"))+1, len(typed))
		}
		switch typed[:n] {
		case "q", "Q", "\x03", "\x1c": // and Ctrl-C, Ctrl-\
			keys = append(keys, key{quit: true})
		case "\x1a":
			keys = append(keys, key{suspend: true})
		case "j", "\x1b[B", "\x1bOB":
			keys = append(keys, key{Key: render.Key{Lines: 1}})
		case "k", "\x1b[A", "\x1bOA":
			keys = append(keys, key{Key: render.Key{Lines: -1}})
		case "l", "\x1b[C", "\x1bOC":
			keys = append(keys, key{Key: render.Key{Columns: 1}})
		case "h", "\x1b[D", "\x1bOD":
			keys = append(keys, key{Key: render.Key{Columns: -1}})
		case "\r", "\n":
			keys = append(keys, key{Key: render.Key{Open: true}})
		case "\x1b", "\x7f": // and Backspace
			keys = append(keys, key{Key: render.Key{Back: true}})
		case "\t":
			keys = append(keys, key{Key: render.Key{Next: true}})
		case "s":
			keys = append(keys, key{Key: render.Key{Stacks: true}})
		case " ", "\x1b[6~":
			keys = append(keys, key{Key: render.Key{Pages: 1}})
		case "b", "\x1b[5~":
			keys = append(keys, key{Key: render.Key{Pages: -1}})
		case "G", "\x1b[F", "\x1bOF", "\x1b[4~":
			keys = append(keys, key{Key: render.Key{Lines: all}})
		case "g", "\x1b[H", "\x1bOH", "\x1b[1~":
			keys = append(keys, key{Key: render.Key{Lines: -all}})
		}
		typed = typed[n:]
	}
	return keys
}
