package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/fakes"
)

// enterNamespaces runs this program again as pid 1 of new mount, network and
// pid namespaces. All that it mounts and starts there ends with it.
func enterNamespaces(work string) error {
	cmd := exec.Command("/proc/self/exe", append([]string{"-inside", work}, os.Args[1:]...)...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), "TMPDIR="+work)
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID}
	if os.Getuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	cmd.SysProcAttr = attr
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("this needs root or user namespaces: %w", err)
	}
	return cmd.Wait()
}

// A stage is a simulated v6e-8 at the real paths, as tpu-info has no --root.
// Its /proc is the kernel's, and this process is the job that holds the chips.
type stage struct {
	options
	env              []string
	processes, files int // of the idle crowd
}

func newStage(o options) (*stage, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("-inside would mount over this machine's /sys and /dev")
	}
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), raiseLoopback()); err != nil {
		return nil, err
	}
	host, err := fakes.Start("v6e-8", "job", "venv")
	if err != nil {
		return nil, err
	}
	if err := mountHost(host.Root); err != nil {
		return nil, err
	}
	for _, node := range host.Library.Nodes {
		if _, err := unix.Open(strings.TrimPrefix(node, host.Root), unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return nil, fmt.Errorf("hold %s: %w", node, err)
		}
	}
	if err := os.WriteFile(filepath.Join(o.work, "libtpu.py"), standInSource, 0o644); err != nil {
		return nil, err
	}
	s := &stage{options: o}
	for _, v := range host.Env() {
		if venv, ok := strings.CutPrefix(v, "VIRTUAL_ENV="); ok {
			v = "VIRTUAL_ENV=" + host.Root + venv
		}
		s.env = append(s.env, v)
	}
	s.env = slices.DeleteFunc(s.env, func(v string) bool { return strings.HasPrefix(v, "TPUPROBE_") })
	_, port, _ := strings.Cut(host.MetricsAddr, ":")
	// In a user namespace, root would decline a discovered library, and be faster for it.
	s.env = append(s.env, "TPU_RUNTIME_METRICS_PORTS="+port, "TPUPROBE_LIBTPU="+host.LibraryPath, "TERM=xterm-256color")
	return s, relay("127.0.0.1:8431", host.MetricsAddr)
}

// envFor gives tpu-info a stand-in for the libtpu package, which tpuprobe must
// not find, and a cache of bytecode, which its installer may not have made.
func (s *stage) envFor(program string) []string {
	if program == s.tpuInfo {
		return append(slices.Clone(s.env), "PYTHONPATH="+s.work, "PYTHONDONTWRITEBYTECODE=", "PYTHONPYCACHEPREFIX="+filepath.Join(s.work, "bytecode"))
	}
	return s.env
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	lo, err := unix.NewIfreq("lo")
	if err == nil {
		lo.SetUint16(unix.IFF_UP | unix.IFF_RUNNING)
		err = unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo)
	}
	return errors.Join(err, unix.Close(fd))
}

func mountHost(root string) error {
	bind := func(from, to string) error { return unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, "") }
	dev := filepath.Join(root, "dev")
	err := errors.Join(os.MkdirAll(dev+"/pts", 0o755), os.MkdirAll(dev+"/shm", 0o755), os.Symlink("pts/ptmx", dev+"/ptmx"),
		unix.Mount("devpts", dev+"/pts", "devpts", 0, "newinstance,ptmxmode=0666"))
	for _, name := range []string{"/null", "/urandom"} {
		err = errors.Join(err, os.WriteFile(dev+name, nil, 0o644), bind("/dev"+name, dev+name))
	}
	if err = errors.Join(err, unix.Mount("proc", "/proc", "proc", 0, ""), bind(root+"/sys", "/sys"), bind(dev, "/dev")); err != nil {
		return fmt.Errorf("mount the simulated host: %w", err)
	}
	return nil
}

// relay serves tpu-info, which knows one port only.
func relay(from, to string) error {
	l, err := net.Listen("tcp", from)
	if err != nil {
		return err
	}
	pump := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src) // a broken relay shows in tpu-info's output, which is checked
		_ = dst.Close()
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			if server, err := net.Dial("tcp", to); err == nil {
				go pump(client, server)
				go pump(server, client)
			}
		}
	}()
	return nil
}

// grow adds idle processes until there are so many, with so many open files in all.
func (s *stage) grow(processes, files int) error {
	fmt.Printf("With %d processes and %d open files\n", processes, files)
	more := processes - s.processes
	cmd := exec.Command(s.spawn(), "crowd", strconv.Itoa(more), strconv.Itoa((files-s.files)/more))
	cmd.Stderr, s.processes, s.files = os.Stderr, processes, files
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("start %d processes: %w", more, err)
	}
	return nil
}
