// Package child runs this program again, for work that must be able to outlive it or to
// be left behind. A child is known by the name that it is started under.
//
// It is shared by package probe and the commands, and is no part of the library's promise.
package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
)

// roles has the names for which [Main] has returned.
var roles sync.Map

// Main does the work and exits if this process was started under that name. Otherwise
// it records that such children may be started, and returns at once. Call it first in main.
func Main(name string, work func()) {
	if os.Args[0] != name {
		roles.Store(name, true)
		return
	}
	work()
	os.Exit(0)
}

// A Child reads orders on its stdin, which ends when this program does, and answers on its stdout.
type Child struct {
	*exec.Cmd
	Orders  io.WriteCloser
	Answers *bufio.Reader
}

// Start runs this program as cmd describes, but for its Path, Stdin and Stdout. The first of cmd.Args is the name.
func Start(cmd *exec.Cmd) (*Child, error) {
	name := cmd.Args[0]
	if _, ok := roles.Load(name); !ok {
		// Started again, the program would do its own work a second time.
		return nil, fmt.Errorf("start %s: this program's main does not hand over to it", name)
	}
	cmd.Path = "/proc/self/exe" // which is there even after an upgrade has replaced the file
	orders, err := cmd.StdinPipe()
	var answers io.Reader
	if err == nil {
		answers, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return &Child{cmd, orders, bufio.NewReader(answers)}, nil
}

// End closes the child's orders, and waits for its exit.
func (c *Child) End() {
	_ = c.Orders.Close() // nothing is buffered
	_ = c.Wait()         // another wait may have reaped it
}
