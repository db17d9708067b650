package main_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/fakes"
)

// passiveCommands are the arguments of every command and profile, without --active.
func passiveCommands(t *testing.T, host *fakes.Host) (all [][]string) {
	t.Helper()
	saved := filepath.Join(filepath.Dir(host.Root), "saved.json")
	putFile(t, saved, run(t, host, "snapshot", "--libtpu-mode", "off").stdout)
	state := filepath.Join(filepath.Dir(host.Root), "state")
	run(t, host, "check", "--from", saved, "--state", state)
	var list struct{ Metrics []struct{ Name string } }
	must(t, json.Unmarshal([]byte(run(t, host, "--list_metrics", "-o", "json").stdout), &list))
	everyMetric := "--metric"
	for _, m := range list.Metrics {
		everyMetric += " " + m.Name
	}
	for _, line := range []string{
		"", "-v", "-p", "--list_metrics", everyMetric, "--streaming --rate 0.04 -o json",
		"check --profile readiness", "check --profile preflight", "check --profile cron",
		"check --profile readiness --min-cores 1", "check --profile preflight --wait 150ms", "check --profile preflight -- /bin/true",
		"check --metadata", "check --libtpu-mode in-process", "check --from SAVED",
		"topology", "snapshot --hlo", "compat", "rules", "slice SAVED", "completion bash", "manual",
		"explain SAVED", "report", "history --state STATE", "check --observe 30ms",
		"serve --listen 127.0.0.1:0 --interval 10ms --profile readiness",
		"serve --listen 127.0.0.1:0 --interval 10ms --profile preflight",
		"serve --listen 127.0.0.1:0 --interval 10ms --profile cron --grpc-listen 127.0.0.1:0",
	} {
		args := strings.Fields(line)
		if i := slices.Index(args, "SAVED"); i >= 0 {
			args[i] = saved
		}
		if i := slices.Index(args, "STATE"); i >= 0 {
			args[i] = state
		}
		all = append(all, args)
	}
	return all
}

func TestPassiveCommandsAreAll(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	_, help, _ := strings.Cut(run(t, host, "--help").stdout, "Commands:\n")
	list, _, found := strings.Cut(help, "\n\n")
	if !found {
		t.Fatal("--help lists no commands")
	}
	all := passiveCommands(t, host)
	for line := range strings.Lines(list) {
		name := strings.Fields(line)[0]
		hasOwnTrace := name == "run" || name == "free" || name == "stacks" // they may do more, and their tests say what
		if !hasOwnTrace && !slices.ContainsFunc(all, func(args []string) bool { return len(args) > 0 && args[0] == name }) {
			t.Errorf("nothing shows that %s does no harm", name)
		}
	}
}

// runPassive runs a command to its end, or for three probes if it has no end,
// and returns all that it printed or served.
func runPassive(t *testing.T, host *fakes.Host, cmd *exec.Cmd) string {
	t.Helper()
	switch {
	case slices.Contains(cmd.Args, "serve"):
		d := startDaemon(t, cmd)
		var reports []string
		pollUntil(t, "three probes", func() bool {
			if code, report := d.get(t, "/report"); code == http.StatusOK && !slices.Contains(reports, report) {
				reports = append(reports, report)
			}
			return len(reports) == 3
		})
		_, saved := d.get(t, "/snapshot")
		_, metrics := d.get(t, "/metrics")
		return strings.Join(reports, "") + saved + metrics + d.stop(t)
	case slices.Contains(cmd.Args, "--streaming"):
		out := startPiped(t, cmd)
		var frames string
		for range 3 {
			line, _ := out.ReadString('\n') // with no TPU it ends by itself
			frames += line
		}
		return frames + (&daemon{cmd: cmd, log: out}).stop(t)
	}
	r := finish(t, host, cmd)
	if r.code > 1 && !strings.Contains(r.stderr, "TPU") {
		t.Errorf("%v did not get to its work: %+v", cmd.Args, r)
	}
	return r.stdout + r.stderr
}

// startPiped starts cmd, and returns its stdout and stderr.
func startPiped(t testing.TB, cmd *exec.Cmd) *bufio.Reader {
	t.Helper()
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	stuck := time.AfterFunc(hangLimit, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() { _, _, _ = stuck.Stop(), cmd.Process.Kill(), cmd.Wait() }) // it has ended unless the test failed
	return bufio.NewReader(pipe)
}

// A daemon is a running tpuprobe serve.
type daemon struct {
	cmd     *exec.Cmd
	log     *bufio.Reader
	address string
}

func startDaemon(t testing.TB, cmd *exec.Cmd) *daemon {
	t.Helper()
	d := &daemon{cmd: cmd, log: startPiped(t, cmd)}
	line, err := d.log.ReadString('\n')
	m := regexp.MustCompile(`listening http=(\S+)`).FindStringSubmatch(line)
	if m == nil {
		t.Fatalf("serve said %q, %v", line, err)
	}
	d.address = m[1]
	return d
}

// get dials on the caller's thread, unlike net/http, and so in its network namespace.
func (d *daemon) get(t testing.TB, path string) (code int, body string) {
	t.Helper()
	conn, err := net.Dial("tcp", d.address)
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET "+path+" HTTP/1.0\r\n\r\n")
	must(t, err)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	must(t, err)
	return reply.StatusCode, string(data)
}

// stop returns the rest of the log.
func (d *daemon) stop(t testing.TB) string {
	t.Helper()
	must(t, d.cmd.Process.Signal(syscall.SIGTERM))
	rest, err := io.ReadAll(d.log)
	must(t, err)
	if _ = d.cmd.Wait(); strings.Contains(string(rest), "DATA RACE") || d.cmd.ProcessState.ExitCode() > 0 {
		t.Errorf("%v: %v\n%s", d.cmd.Args, d.cmd.ProcessState, rest)
	}
	return string(rest)
}
