package run

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/child"
)

// A scribe is the helper that keeps an attempt's output and ending in a folder. It is a process,
// as a thread that waits for a stuck mount would keep us from exiting, and so that it
// writes the last lines even if we are killed. Its methods do nothing for nil.
type scribe struct {
	*child.Child
	ending *os.File
	done   chan struct{}

	mu      sync.Mutex
	pending [3][]byte // the line that has no end yet, by descriptor
}

// scribePatience is how long our exit waits for the folder.
const scribePatience = 10 * time.Second

// KeepIn has all that passes the console from now on kept in a folder of this worker's under dir.
// Trouble with it is said, and costs nothing else. Call [Console.Close] at the end.
func (c *Console) KeepIn(dir string) {
	host, _ := os.Hostname() // without one, the files' names still differ
	dir, err := filepath.Abs(filepath.Join(dir, cmp.Or(strings.ReplaceAll(string(c.Worker), " ", "-"), host)))
	if err == nil {
		c.scribe, err = startScribe(dir, func(trouble string) { _ = c.Show(c.name([]byte("warning: " + trouble + "\n"))) })
	}
	if err != nil {
		c.Sayf("warning: no log is kept: %v", err)
	}
}

// Close keeps the attempt's ending beside its output, and waits a while for both to be written.
func (c *Console) Close(ending []byte) {
	s := c.scribe
	if s == nil {
		return
	}
	s.note(nil)
	s.Orders.Close()
	go func() {
		_, _ = s.ending.Write(ending) // a scribe that has died has said so
		s.ending.Close()
	}()
	select {
	case <-s.done:
	case <-time.After(scribePatience):
		c.Sayf("warning: %s does not answer, so the log there may lack its end", s.Args[1])
	}
}

func startScribe(dir string, warn func(string)) (*scribe, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// It has none of our streams, whose readers would wait for it.
	c, err := startHelper(&exec.Cmd{Args: []string{scribeName, dir}, ExtraFiles: []*os.File{theirs}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return nil, err
	}
	s := &scribe{Child: c, ending: ours, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for lines := bufio.NewScanner(c.Answers); lines.Scan(); {
			warn(lines.Text())
		}
	}()
	return s, nil
}

// copy keeps a piece of the job's output. It holds back a line until its end, so that the streams mix by whole lines.
func (s *scribe) copy(fd int, piece []byte) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	const longestLine = 64 << 10
	s.pending[fd] = append(s.pending[fd], piece...)
	text := s.pending[fd]
	whole := bytes.LastIndexAny(text, "\r\n") + 1
	if len(text)-whole > longestLine {
		whole = len(text)
	}
	if whole > 0 {
		_, _ = s.Orders.Write(text[:whole]) // here and below, the job goes on without a scribe that was killed
	}
	s.pending[fd] = append(text[:0], text[whole:]...)
}

// note keeps lines of our own, after all that the job has written.
func (s *scribe) note(lines []byte) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for fd, line := range s.pending {
		if len(line) > 0 {
			_, _ = s.Orders.Write(append(line, '\n'))
			s.pending[fd] = nil
		}
	}
	_, _ = s.Orders.Write(lines)
}
