package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/fakes"
)

// Each host is a loopback address of one sshd, whose login makes it the worker in the address's last bytes.
const (
	sshdConfig = `Port 2222
HostKey @/host
AuthorizedKeysFile @/user.pub
PidFile none
StrictModes no
MaxStartups 512
SetEnv HOME=@
ForceCommand . @/login; eval "$SSH_ORIGINAL_COMMAND"
`
	sshConfig = `Port 2222
IdentityFile @/user
HostKeyAlias slice
UserKnownHostsFile @/known_hosts
`
	sshLogin = `set -- $SSH_CONNECTION; rest=${3#127.1.}
export XDG_CACHE_HOME=@ TPU_WORKER_ID=$((${rest%.*} * 128 + ${rest#*.} - 1))
`
)

// compareOn times check --on beside running true over the same ssh.
func (s *stage) compareOn() (err error) {
	hosts, rounds := 64, 3
	if s.quick {
		hosts, rounds = 4, 1
	}
	const sshd = "/usr/sbin/sshd"
	// sshd gives up groups, which a user namespace forbids.
	if _, err := os.Stat(sshd); err != nil || unix.Setgroups(nil) != nil {
		fmt.Println("check --on is left out: it needs root and sshd")
		return nil
	}
	fmt.Println("Over ssh, with OpenSSH's defaults")
	dir := filepath.Join(s.work, "ssh")
	stop, err := startSSHD(sshd, dir)
	if err != nil {
		return err
	}
	defer stop()
	// In the stage's /proc, each host would scan the logins of all the others.
	host, err := fakes.Start("v6e-8", "job")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	target, err := writeHosts(dir, hosts, host.Env())
	if err != nil {
		return err
	}
	ours := &work{
		name: fmt.Sprintf("tpuprobe check --on, %d hosts", hosts), args: slices.Concat([]string{s.tpuprobe(), "check"}, target),
		shows: []string{fmt.Sprintf(" %d hosts: ", hosts)},
	}
	theirs := &work{name: "ssh true, on all at once", args: []string{"/usr/bin/xargs", "-a", dir + "/hosts", "-P0", "-I{}", "ssh", "-F", dir + "/ssh_config", "{}", "true"}}
	if err := s.race(rounds, ours, theirs); err != nil {
		return err
	}
	printRatio("check --on / ssh true: time", ours.time()/theirs.time(), "at most 1.5")
	return nil
}

func startSSHD(sshd, dir string) (stop func(), err error) {
	keygen := func(name string) *exec.Cmd {
		return exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, name))
	}
	err = errors.Join(os.Mkdir(dir, 0o700), runAll(keygen("host"), keygen("user")),
		unix.Mount("run", "/run", "tmpfs", 0, "mode=755"), os.Mkdir("/run/sshd", 0o755))
	key, keyErr := os.ReadFile(dir + "/host.pub")
	err = errors.Join(err, keyErr, os.WriteFile(dir+"/known_hosts", append([]byte("slice "), key...), 0o600))
	for name, text := range map[string]string{"/sshd_config": sshdConfig, "/ssh_config": sshConfig} {
		err = errors.Join(err, os.WriteFile(dir+name, []byte(strings.ReplaceAll(text, "@", dir)), 0o600))
	}
	if err != nil {
		return nil, err
	}
	server := exec.Command(sshd, "-D", "-q", "-f", dir+"/sshd_config")
	if err := server.Start(); err != nil {
		return nil, err
	}
	stop = func() { _, _ = server.Process.Kill(), server.Wait() } // the error is that signal
	for range 200 {
		var c net.Conn
		if c, err = net.Dial("tcp", "127.0.0.1:2222"); err == nil {
			return stop, c.Close()
		}
		time.Sleep(50 * time.Millisecond)
	}
	stop()
	return nil, fmt.Errorf("start sshd: %w", err)
}

// writeHosts makes a slice of so many hosts, and returns the flags that name it.
func writeHosts(dir string, hosts int, env []string) ([]string, error) {
	names := make([]string, hosts)
	for i := range names {
		names[i] = fmt.Sprintf("127.1.%d.%d", i/128, i%128+1)
	}
	login := "export TPU_WORKER_HOSTNAMES=" + strings.Join(names, ",") + "\n"
	for _, entry := range env {
		if !slices.Contains(os.Environ(), entry) {
			login += "export '" + entry + "'\n"
		}
	}
	// All hosts share this machine's cores, so each is slower than a real one.
	return []string{"--on=ssh:@" + dir + "/hosts", "--on-flags=-F " + dir + "/ssh_config", "--timeout=2m"}, errors.Join(
		os.WriteFile(dir+"/login", []byte(login+strings.ReplaceAll(sshLogin, "@", dir)), 0o600),
		os.WriteFile(dir+"/hosts", []byte(strings.Join(names, "\n")+"\n"), 0o600))
}
