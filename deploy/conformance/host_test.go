package conformance

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A host is a simulated TPU host that lasts until the end of the test.
type host struct {
	root string
	env  []string // what points tpuprobe at it
}

func startHost(t *testing.T, accelerator string, faults ...string) host {
	t.Helper()
	args := []string{"run", accelerator}
	for _, fault := range faults {
		args = append(args, "--fault", fault)
	}
	// An empty entry ends the list, and cat keeps the host until its input closes.
	cmd := exec.Command(checkout(t, "bin/faketpu"), append(args, "--", "sh", "-c", `env -0; printf '\0'; exec cat`)...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		stdin.Close()
		check(t, cmd.Wait())
	})

	var h host
	inherited := os.Environ()
	for entries := bufio.NewReader(stdout); ; {
		entry, err := entries.ReadString(0)
		if err != nil {
			t.Fatalf("%v gave no host: %v", cmd, err)
		}
		entry = strings.TrimSuffix(entry, "\x00")
		if entry == "" {
			return h
		}
		if root, ok := strings.CutPrefix(entry, "TPUPROBE_ROOT="); ok {
			h.root = root
		}
		if !slices.Contains(inherited, entry) && !strings.HasPrefix(entry, "PATH=") {
			h.env = append(h.env, entry)
		}
	}
}

// with returns the host's variables and some more.
func (h host) with(env ...string) []string { return slices.Concat(h.env, env) }

// loseNode takes away the device node of one chip of a VFIO host, which fails
// device-nodes in every profile.
func (h host) loseNode(t *testing.T) (restore func()) {
	t.Helper()
	node, aside := filepath.Join(h.root, "dev/vfio/2"), filepath.Join(h.root, "lost-node")
	check(t, os.Rename(node, aside))
	return func() { check(t, os.Rename(aside, node)) }
}

// state returns the host's state folder.
func (h host) state() string { return filepath.Join(h.root, "var/lib/tpuprobe") }

// reboot gives the host a new boot id.
func (h host) reboot(t *testing.T) {
	t.Helper()
	write(t, filepath.Join(h.root, "proc/sys/kernel/random/boot_id"), read(t, "/proc/sys/kernel/random/uuid"))
}

// killChip has the accel driver of a v4 host report a chip as dead.
func (h host) killChip(t *testing.T) (revive func()) {
	t.Helper()
	status := filepath.Join(h.root, "sys/class/accel/accel0/status")
	alive := read(t, status)
	write(t, status, "DEAD\n")
	return func() { write(t, status, alive) }
}

// configure replaces the host's config file.
func (h host) configure(t *testing.T, config string) {
	t.Helper()
	write(t, filepath.Join(h.root, "etc/tpuprobe/config.yaml"), config)
}

// setDefaults points the shipped files at the host, by the file in which a site keeps its settings.
func (h host) setDefaults(t *testing.T, env ...string) {
	t.Helper()
	write(t, "/etc/default/tpuprobe", h.defaults(env...))
}

func (h host) defaults(env ...string) string {
	var file strings.Builder
	// Each simulated host has a past of its own, and time enough on a busy machine.
	own := []string{"TPUPROBE_STATE=" + h.state(), "TPUPROBE_TIMEOUT=30s", "PROLOG_SQUEUE_WAIT=60s"}
	for _, entry := range h.with(append(own, env...)...) {
		name, value, _ := strings.Cut(entry, "=")
		file.WriteString(name + "='" + value + "'\n")
	}
	return file.String()
}
