package pci

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/child"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
)

// While a device is reset, the kernel holds a read of its config file in a
// sleep that no signal ends (pci_wait_cfg), and a process with such a thread
// can neither exit nor close its stdout. Nothing tells beforehand. So the file
// is read only when the link's width has not answered the question, and then
// by a child that can be left behind.

const (
	configChildName = "tpuprobe-config"
	// In a VM every four bytes are a trap, so only 16 are read: enough to pass
	// the ids, which are all ones on a healthy virtual function.
	configBytes = 16
	widestLink  = 32
)

// Main lets this program be its own child for reads of PCI config space, so
// that a chip's reset cannot delay its exit. Call it first in main. In a child
// it does the work and exits; otherwise it returns at once.
func Main() { child.Main(configChildName, serveConfigReads) }

func serveConfigReads() {
	// A request is a path on a line. Its reply is a line too: "true", "false" or an error.
	for requests := bufio.NewScanner(os.Stdin); requests.Scan(); {
		if responds, err := configResponds(requests.Text()); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(responds)
		}
	}
}

// configResponds reads the start of config space, where a device that has
// fallen off the bus gives all ones.
func configResponds(realPath string) (bool, error) {
	fd, err := hostfs.OpenFD(realPath, 0)
	if err != nil {
		return false, err
	}
	defer fd.Close()
	data, err := io.ReadAll(io.LimitReader(fd, configBytes))
	if err == nil && len(data) < configBytes {
		err = fmt.Errorf("it has only %d bytes", len(data))
	}
	return bytes.Count(data, []byte{0xff}) < configBytes, err
}

// A configReader tells whether devices respond. One child serves all its
// reads, and another starts only while the others are stuck.
type configReader struct {
	mu     sync.Mutex
	idle   []*child.Child
	closed bool
}

func (c *configReader) responds(h hostfs.FS, file string) (bool, error) {
	if inSysfs, _ := hostfs.On(h, file, isSysfs); !inSysfs {
		return hostfs.On(h, file, configResponds)
	}
	// The kernel reads the width from the device without waiting for a reset. All ones give 63.
	if width, err := readWidth(h, path.Dir(file)+"/current_link_width"); err == nil && width <= widestLink {
		return true, nil
	}
	return hostfs.On(h, file, c.askChild)
}

func isSysfs(realPath string) (bool, error) {
	var st unix.Statfs_t
	err := unix.Statfs(realPath, &st)
	return st.Type == unix.SYSFS_MAGIC, err
}

func (c *configReader) askChild(realPath string) (bool, error) {
	helper := c.take()
	if helper == nil {
		return configResponds(realPath) // a late exit is better than no answer
	}
	defer c.giveBack(helper)
	if _, err := fmt.Fprintln(helper.Orders, realPath); err != nil {
		return false, err
	}
	reply, err := helper.Answers.ReadString('\n')
	if reply = strings.TrimSpace(reply); err == nil && reply != "true" && reply != "false" {
		err = fmt.Errorf("%s", reply)
	}
	return reply == "true", err
}

// take returns nil if no child can be started.
func (c *configReader) take() *child.Child {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.idle) - 1; last >= 0 {
		helper := c.idle[last]
		c.idle = c.idle[:last]
		return helper
	}
	started, _ := child.Start(&exec.Cmd{Args: []string{configChildName}}) // it has none of our standard streams
	return started
}

func (c *configReader) giveBack(helper *child.Child) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		helper.End()
	} else {
		c.idle = append(c.idle, helper)
	}
}

// close ends the idle children. One that is stuck ends when its read returns.
func (c *configReader) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, helper := range c.idle {
		helper.End()
	}
	c.idle, c.closed = nil, true
}
