// Package guest boots Debian in QEMU as a v6e-4 host, and runs scripts in it.
//
// The kernel, vfio-pci and systemd are real; the chips are not. The guest is
// emulated in software, has no network, and writes to a throwaway copy of its
// disk. Its PATH has job and agent, whose sources in boot say how to call them.
package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"

	"github.com/tpuprobe/tpuprobe/deploy/conformance/guest/shell"
)

// Options say what to boot.
type Options struct {
	Image string // the folder that .ci/kernel filled
	Files string // a folder to lay over the guest's root, such as the unpacked package

	// AER swaps the chips for a device of QEMU's own that has PCIe error
	// reporting, with a v6e's ids mounted over its own. The monitor knows them as
	// tpu0 to tpu3, and Guest.Chips is empty.
	AER bool
}

// A Guest is a running machine. Chip i is at 0000:0(i+1):00.0. Unless
// Options.AER is set, Neighbour shares the last chip's IOMMU group.
type Guest struct {
	Chips []*Chip

	dir     string
	qemu    *exec.Cmd
	sockets []*os.File // our ends
	shell   *rpc.Client
	monitor *os.File
	replies *json.Decoder
}

// Neighbour is the address of a virtio device that no driver has at first.
const Neighbour = "0000:04:00.1"

// A plain processor is quicker to emulate.
const machine = `-accel tcg -cpu Nehalem -smp 2 -m 2688M -nic none -nodefaults -display none -no-reboot
	-object memory-backend-memfd,id=ram,size=2688M,share=on -machine q35,memory-backend=ram,smm=off,sata=off
	-global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off
	-device intel-iommu,intremap=on,caching-mode=on
	-serial file:console -initrd initramfs -kernel image/vmlinux
	-drive file=image/disk,format=raw,if=none,id=disk,snapshot=on -device virtio-blk-pci,drive=disk,addr=2.0
	-device virtio-serial-pci,addr=3.0 -device virtserialport,chardev=shell,nr=1
	-mon monitor,mode=control`

// Emulation on a busy machine can miss the kernel's test of its timer, and
// makes mitigations and self-tests slow.
const kernelArgs = "console=ttyS0 loglevel=4 panic=-1 intel_iommu=on no_timer_check mitigations=off cryptomgr.notests " +
	"systemd.unit=guest.service systemd.hostname=tpu0 systemd.show_status=error"

// Boot returns a healthy, idle host. The context bounds only the boot.
func Boot(ctx context.Context, o Options) (*Guest, error) {
	// On a busy machine, QEMU 7.2 itself sometimes crashes early in the boot, on
	// a memory region that is freed while the guest writes to it.
	const tries = 6
	for try := 1; ; try++ {
		dir, err := os.MkdirTemp("", "guest")
		if err != nil {
			return nil, err
		}
		g := &Guest{dir: dir}
		if err = g.boot(ctx, o); err == nil {
			return g, nil
		}
		console := g.Console()
		err = errors.Join(err, g.Close())
		if !g.crashed() || try == tries {
			return nil, fmt.Errorf("boot the guest: %w\nits console:\n%s", err, console)
		}
		log.Print("QEMU crashed while it booted the guest; trying again")
	}
}

// crashed tells, after Close, whether QEMU had ended by a segmentation fault.
func (g *Guest) crashed() bool {
	return g.qemu != nil && g.qemu.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGSEGV
}

func (g *Guest) boot(ctx context.Context, o Options) error {
	source, err := exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", reflect.TypeFor[Guest]().PkgPath()).Output()
	if err != nil {
		return fmt.Errorf("find the guest's sources: %w", err)
	}
	pack := exec.CommandContext(ctx, filepath.Join(strings.TrimSpace(string(source)), "boot", "pack"), g.dir, o.Image, o.Files)
	if output, err := pack.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", pack, err, output)
	}
	// Through a link, a comma in the path cannot upset QEMU's options.
	if err := os.Symlink(o.Image, filepath.Join(g.dir, "image")); err != nil {
		return err
	}
	if err := g.start(o); err != nil {
		return err
	}
	// The call waits in the port until the guest opens it.
	r, err := g.Run(ctx, "agent >/run/agent.pid")
	if err == nil && r.Code != 0 {
		err = fmt.Errorf("start the agent: %v", r)
	}
	if err != nil {
		return err
	}
	_, err = g.execute(request{Execute: "qmp_capabilities"})
	return err
}

func (g *Guest) start(o Options) error {
	const shellFD, monitorFD, firstChipFD, chips = 3, 4, 5, 4
	qemu := exec.Command("qemu-system-x86_64", append(strings.Fields(machine), "-append", kernelArgs,
		"-chardev", fmt.Sprintf("socket,id=shell,fd=%d", shellFD),
		"-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", monitorFD))...)
	qemu.Dir, qemu.Stderr = g.dir, os.Stderr
	// So that a test that is killed leaves no guest behind.
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	for range firstChipFD + chips - shellFD {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		theirs := os.NewFile(uintptr(pair[1]), "socket")
		defer theirs.Close()
		qemu.ExtraFiles = append(qemu.ExtraFiles, theirs)
		g.sockets = append(g.sockets, os.NewFile(uintptr(pair[0]), "socket"))
	}
	socket := func(fd int) *os.File { return g.sockets[fd-shellFD] }
	g.shell = rpc.NewClient(socket(shellFD))
	g.monitor, g.replies = socket(monitorFD), json.NewDecoder(socket(monitorFD))

	for i := range chips {
		device := "virtio-rng-pci,aer=on,disable-legacy=on,iommu_platform=on"
		if !o.AER {
			device = fmt.Sprintf("x-pci-proxy-dev,fd=%d,multifunction=on", firstChipFD+i)
			chip := newChip()
			g.Chips = append(g.Chips, chip)
			go chip.serve(socket(firstChipFD + i)) //nolint:errcheck // it ends with QEMU
		}
		qemu.Args = append(qemu.Args,
			"-device", fmt.Sprintf("pcie-root-port,id=port%d,chassis=%d,addr=%d.0", i, i+1, i+4),
			"-device", fmt.Sprintf("%s,id=tpu%d,bus=port%[2]d,addr=0.0", device, i))
	}
	if !o.AER {
		qemu.Args = append(qemu.Args, "-device", "virtio-rng-pci,bus=port3,addr=0.1")
	}
	if err := qemu.Start(); err != nil {
		return err
	}
	g.qemu = qemu
	return nil
}

// Run runs a bash script as root, which stops at the first command that fails.
// Scripts may run side by side, and may leave processes behind. An error means
// that the guest did not answer.
func (g *Guest) Run(ctx context.Context, script string) (shell.Result, error) {
	var result shell.Result
	select {
	case call := <-g.shell.Go("Shell.Run", script, &result, nil).Done:
		return result, call.Error
	case <-ctx.Done():
		return shell.Result{}, ctx.Err()
	}
}

// Monitor gives QEMU's monitor a command, such as "device_del tpu1", and
// returns what it printed.
func (g *Guest) Monitor(line string) (string, error) {
	r := request{Execute: "human-monitor-command"}
	r.Arguments.Line = line
	answer, err := g.execute(r)
	if err != nil {
		return "", err
	}
	var printed string
	err = json.Unmarshal(answer, &printed)
	return printed, err
}

type request struct {
	Execute   string `json:"execute"`
	Arguments struct {
		Line string `json:"command-line,omitempty"`
	} `json:"arguments"`
}

func (g *Guest) execute(r request) (json.RawMessage, error) {
	if err := json.NewEncoder(g.monitor).Encode(r); err != nil {
		return nil, err
	}
	// The greeting and events have neither key.
	var answer struct{ Return, Error json.RawMessage }
	for answer.Return == nil {
		if err := g.replies.Decode(&answer); err != nil {
			return nil, err
		}
		if answer.Error != nil {
			return nil, fmt.Errorf("QEMU's monitor: %s", answer.Error)
		}
	}
	return answer.Return, nil
}

// Console returns the errors that the kernel and systemd have printed.
func (g *Guest) Console() string {
	text, err := os.ReadFile(filepath.Join(g.dir, "console"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Close pulls the guest's plug.
func (g *Guest) Close() error {
	if g.qemu != nil {
		// The errors say only that it has ended.
		_ = g.qemu.Process.Kill()
		_ = g.qemu.Wait()
	}
	for _, socket := range g.sockets {
		socket.Close()
	}
	return os.RemoveAll(g.dir)
}
