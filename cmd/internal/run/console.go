package run

import (
	"bytes"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// A Console is our stderr, which we share with the job. It starts each line of ours
// on a line of its own, with the worker's name, so that mixed output can be told apart.
type Console struct {
	// Worker is the name in each line.
	Worker Worker

	scribe  *scribe // nil without a folder for logs
	mu      sync.Mutex
	midLine bool // the job's last line has no end yet
}

// Prefix returns what each line begins with.
func (c *Console) Prefix() string {
	if c.Worker == "" {
		return "tpuprobe: "
	}
	return "tpuprobe[" + string(c.Worker) + "]: "
}

// Write says whole lines. One that begins with the program's name does not get it twice.
func (c *Console) Write(text []byte) (int, error) {
	named := c.name(text)
	c.scribe.note(named)
	return len(text), c.Show(named)
}

// Sayf says one line. That stderr cannot be written is nothing that could be said.
func (c *Console) Sayf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

// Keep adds whole lines to the folder for logs, and does not show them.
func (c *Console) Keep(text []byte) { c.scribe.note(c.name(text)) }

// Show writes whole lines as they are, for a program that reads them.
func (c *Console) Show(text []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.midLine && len(text) > 0 {
		c.midLine, text = false, append([]byte{'\n'}, text...)
	}
	return writeAll(unix.Stderr, text)
}

func (c *Console) name(text []byte) (named []byte) {
	for line := range bytes.Lines(text) {
		if len(bytes.TrimSpace(line)) > 0 {
			named = append(append(named, c.Prefix()...), bytes.TrimPrefix(line, []byte("tpuprobe: "))...)
		}
	}
	return named
}

// pass writes a piece of the job's output to one of our descriptors.
func (c *Console) pass(fd int, piece []byte) error {
	c.scribe.copy(fd, piece)
	if fd == unix.Stderr {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.midLine = piece[len(piece)-1] != '\n'
	}
	return writeAll(fd, piece)
}
