package main_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
)

// A farm is simulated hosts w0, w1 and so on, behind an ssh that reaches nothing but this machine.
// deploy/conformance has the tests on a real one.
type farm struct {
	t     *testing.T
	dir   string
	here  *fakes.Host // the user's own machine
	hosts []*fakes.Host
}

func newFarm(t *testing.T) *farm {
	t.Helper()
	f := &farm{t: t, dir: t.TempDir(), here: start(t, "v2-8")}
	f.program("ssh", `while [ "$1" != -- ]; do shift; done; . `+f.dir+`/"$2" || exit 255; exec sh -c "$3"`)
	return f
}

func startFarm(t *testing.T, accelerator string, faults ...string) *farm {
	t.Helper()
	f := newFarm(t)
	specs, err := fakes.Slice(accelerator, faults...)
	must(t, err)
	for i, spec := range specs {
		f.hosts = append(f.hosts, startSpec(t, spec))
		f.login(i, "")
	}
	return f
}

func (f *farm) program(name, script string) {
	must(f.t, os.WriteFile(filepath.Join(f.dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
}

// login sets what happens on a host before the command.
func (f *farm) login(worker int, script string) {
	text := "unset TPUPROBE_ROOT\necho $$ >" + f.pidFile(worker) + "\n"
	for _, entry := range f.hosts[worker].Env() {
		if !slices.Contains(os.Environ(), entry) {
			text += "export '" + entry + "'\n"
		}
	}
	path := fmt.Sprint(f.dir, "/w", worker)
	must(f.t, os.WriteFile(path+".new", []byte(text+script+"\n"), 0o644), os.Rename(path+".new", path))
}

func (f *farm) pidFile(worker int) string { return fmt.Sprint(f.dir, "/pid", worker) }

// group returns the process group of the last connection to a host.
func (f *farm) group(worker int) (pid int) {
	text, _ := os.ReadFile(f.pidFile(worker)) // there may have been none yet
	_, _ = fmt.Sscan(string(text), &pid)
	return pid
}

func (f *farm) target() string {
	var names []string
	for i := range f.hosts {
		names = append(names, fmt.Sprint("w", i))
	}
	return "ssh:" + strings.Join(names, ",")
}

func (f *farm) command(args ...string) *exec.Cmd {
	cmd := command(f.here, args...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool { return strings.HasPrefix(entry, "TPUPROBE_") })
	// All tests share the hosts' cache, as sending the binary is slow.
	cmd.Env = append(cmd.Env, "PATH="+f.dir+":"+os.Getenv("PATH"), "XDG_CACHE_HOME="+binary+"-cache", "TPUPROBE_TIMEOUT=1m")
	return cmd
}

func (f *farm) run(args ...string) result { return finish(f.t, f.here, f.command(args...)) }

func decodeInto[T any](t *testing.T, r result) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &v); err != nil {
		t.Fatalf("%v: %+v", err, r)
	}
	return v
}

const refusedLogin = "echo 'ssh: connect to host w port 22: Connection refused' >&2; exit 255"

func TestCheckOnASlice(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-16", "input-stall")
	f.login(1, "printf 'Welcome!'")
	r := f.run("check", "--on", f.target(), "-o", "json")
	report := decodeInto[health.SliceReport](t, r)
	if lead, _ := report.Lead(); report.Status != health.Warn || report.Hosts != 4 || !slices.Equal(lead.About().Workers, []int{2}) {
		t.Errorf("exit %d for %d hosts, led by %+v", r.code, report.Hosts, lead)
	}

	f.login(3, refusedLogin)
	list := f.dir + "/hosts"
	must(t, os.WriteFile(list, []byte("\ufeff# ours\r\nw0\r\nw1\r\n\r\nw2\r\nw3\r\nw0"), 0o644))
	report = decodeInto[health.SliceReport](t, f.run("slice", "--on", "ssh:@"+list, "-o", "json"))
	lost := resultOf(t, report.Report, "hosts-answer")
	said := slices.Contains(lost.Evidence, "w3: ssh: connect to host w port 22: Connection refused")
	if report.Hosts != 3 || lost.Code != "host-silent" || !said || lost.Command != "ssh w3 true" {
		t.Errorf("%d hosts, and %+v", report.Hosts, lost)
	}
}

func TestTheActiveTestOnASlice(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-4")
	for _, name := range []string{"check", "slice"} {
		report := decodeInto[health.SliceReport](t, f.run(name, "--on", f.target(), "--profile=preflight", "--active", "-o", "json"))
		if got := resultOf(t, report.Report, "compute"); got.Status != health.Pass && got.Code != "chip-slow" { // as on a busy machine
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhoHeedsTheVariableOfOn(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-4")
	f.login(0, refusedLogin)
	for args, heeds := range map[string]bool{
		"check": true, "-p": true, "slice": true, "stacks": true, "explain -o json": true, "explain -o json there.log": true,
		"explain /dev/null": false, "stacks 1": false,
		"check --on=": false, "check -- true": false, "check --wait 1ms": false, "check -o nagios": false,
		"free --yes": false, "run -- true": false, "--version": false, "slice -": false,
	} {
		cmd := f.command(strings.Fields(args)...)
		cmd.Env = append(cmd.Env, "TPUPROBE_ON="+f.target(), "TPUPROBE_ROOT="+f.here.Root, "TPUPROBE_LIBTPU_MODE=off")
		if r := finish(t, f.here, cmd); strings.Contains(r.stdout, "port 22") != heeds {
			t.Errorf("%s: %+v", args, r)
		}
	}
	for _, args := range []string{"check --on ssh:w0 -- true", "check --on ssh:w0 --wait 1s", "check --sudo", "run --on ssh:w0 -- true"} {
		if r := f.run(strings.Fields(args)...); r.code != 2 || !strings.Contains(r.stderr, "--on") {
			t.Errorf("%s: %+v", args, r)
		}
	}
}

func TestAnInterruptLeavesNothingRunningOnASlice(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-4")
	// Like gcloud, this tool has a child of its own. The pipe ends when both have.
	must(t, syscall.Mkfifo(f.dir+"/alive", 0o600))
	f.login(0, "exec 9>"+f.dir+"/alive; trap '' TERM; sleep 600 & echo >&9; wait")
	cmd := f.command("check", "--on", f.target())
	must(t, cmd.Start())
	alive, err := os.Open(f.dir + "/alive")
	must(t, err)
	defer alive.Close()
	lines := bufio.NewScanner(alive)
	lines.Scan()
	must(t, cmd.Process.Signal(os.Interrupt))
	if _ = cmd.Wait(); lines.Scan() || cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("it ended with %v", cmd.ProcessState)
	}
}

func TestTheLiveViewOfASlice(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-16", "slow-worker")
	w := openWindow(t, f.command("--on", f.target(), "--streaming", "--rate", "0.2"))
	w.resize(80, 24)
	screen := strings.Join(w.awaitScreen("WARN", "quit"), "\n")
	if !strings.Contains(screen, "v6e-16, 4 hosts") || !regexp.MustCompile(`\nw2 .*straggler`).MatchString(screen) || strings.Contains(screen, "\nw1 ") {
		t.Errorf("want a row for w2 alone:\n%s", screen)
	}
	w.press("\t\r")
	w.await("w2 (worker 2)")
	w.await("Duty history")
	w.press("s")
	w.await("no stack could be read")
	w.await("host's pids") // the end of the reason, which is wider than the window
	w.press("\x7f")

	f.login(1, refusedLogin)
	must(t, syscall.Kill(-f.group(1), syscall.SIGKILL))
	w.await("silent: ssh: connect to host w port 22")
	f.login(1, "")
	w.await("v6e-16, 4 hosts")
	w.press("q")
	w.awaitExit()
	for worker := range f.hosts {
		if err := syscall.Kill(f.group(worker), 0); err == nil {
			t.Errorf("the connection to w%d is still there", worker)
		}
	}
}

func TestTheViewOfASliceAsJSON(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-16", "worker-died")
	frame := decodeInto[struct {
		Health    health.SliceReport
		Answering int
		Hosts     []struct {
			Name, Job string
			Duty      *float64 `json:"duty_cycle_ratio"`
			Differs   bool
		}
	}](t, f.run("--on", f.target(), "-o", "json"))
	if frame.Health.Status != health.Fail || frame.Answering != 4 {
		t.Errorf("got %+v", frame)
	}
	for i, h := range frame.Hosts {
		if died := i == 2; h.Differs != died || (h.Job == "none") != died || (h.Duty == nil) != died {
			t.Errorf("got %+v", h)
		}
	}
}

type sliceCause struct {
	Cause struct {
		Code, File string
		Time       time.Time
		Subjects   struct{ Workers []int }
	}
	Files  int
	Unread []struct{ File, Reason string }
}

func TestExplainOnASlice(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-16", "worker-failed-first")
	f.login(3, refusedLogin)
	r := f.run("explain", "--on", f.target(), "-o", "json")
	got := decodeInto[sliceCause](t, r)
	if r.code != 1 || !slices.Equal(got.Cause.Subjects.Workers, []int{2}) || !strings.HasPrefix(got.Cause.File, "w2:/") {
		t.Errorf("from libtpu's logs: %+v", r)
	}
	if len(got.Unread) != 1 || got.Unread[0].File != "w3" || !strings.Contains(got.Unread[0].Reason, "Connection refused") {
		t.Errorf("unread: %+v", got.Unread)
	}

	must(t, os.WriteFile(f.dir+"/shared.log", []byte(keyError), 0o644))
	got = decodeInto[sliceCause](t, f.run("explain", "--on", "ssh:w0,w1,w2", "-o", "json", f.dir+"/sh*.log"))
	if got.Files != 1 || got.Cause.File != f.dir+"/shared.log" || got.Cause.Subjects.Workers != nil {
		t.Errorf("from a shared disk: %+v", got)
	}
}

func TestExplainCorrectsAHostsClock(t *testing.T) {
	t.Parallel()
	f := startFarm(t, "v6e-4")
	// The host tells its time as if it were five hours ahead.
	f.login(0, `TZ=UTC sh -c "$3" | sed -u 's/\(answer "[-0-9T:.]*\)Z"$/\1-05:00"/'; exit`)
	must(t, os.WriteFile(f.dir+"/log", []byte("2026-03-01T17:00:00Z RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm\n"), 0o644))
	r := f.run("explain", "--on", f.target(), "-o", "json", f.dir+"/log")
	if got := decodeInto[sliceCause](t, r).Cause.Time; got.Sub(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)).Abs() > time.Minute {
		t.Errorf("got %+v", r)
	}
}

const keyError = "Traceback (most recent call last):\n  File \"train.py\", line 7, in main\nKeyError: 'label'\n"

func TestExplainOnPodsThatHaveEnded(t *testing.T) {
	t.Parallel()
	f := newFarm(t)
	pod := func(index, code int, reason, at string) string {
		return fmt.Sprintf(`{"metadata":{"name":"train-%d-abcde","annotations":{"batch.kubernetes.io/job-completion-index":"%[1]d"}},
			"spec":{"containers":[{"name":"jax"}]},"status":{"phase":"Failed","containerStatuses":[{"name":"jax",
			"state":{"terminated":{"exitCode":%d,"reason":%q,"finishedAt":"2026-03-01T12:%sZ"}}}]}}`, index, code, reason, at)
	}
	f.program("kubectl", `case "$*" in
		"-n ml get pods --selector=job-name=train --output=json") echo '{"items":[`+pod(0, 1, "Error", "05:00")+","+pod(1, 137, "OOMKilled", "00:10")+`]}' ;;
		"-n ml logs --timestamps --container=jax train-"?-abcde) echo '2026-03-01T12:00:00.000000000Z completed step: 7, seconds: 1.0' ;;
		*) exit 1 ;;
		esac`)
	r := f.run("explain", "--on", "kubectl:job-name=train", "--on-flags=-n ml", "-o", "json")
	got := decodeInto[sliceCause](t, r)
	if got.Cause.Code != "container-oom-killed" || !slices.Equal(got.Cause.Subjects.Workers, []int{1}) || got.Unread != nil {
		t.Errorf("got %+v", r)
	}
}

func TestFreeOnASlice(t *testing.T) {
	sandboxed(t, func() {
		h, f := startLive(t), newFarm(t)
		f.hosts = []*fakes.Host{h.Host, h.Host, h.Host}
		f.login(0, "unset TPUPROBE_ROOT")
		f.login(1, "") // under a root, where nothing may be ended
		f.login(2, refusedLogin)
		free := func(env string, args ...string) (r result) {
			cmd := f.command(append([]string{"free", "--on"}, args...)...)
			cmd.Env = append(cmd.Env, env)
			return finish(t, f.here, cmd)
		}
		first := h.hold(0, "trap 'exit 7' TERM")
		h.hold(1, "trap 'exit 7' TERM")
		if r := free("A=", f.target()); r.code != 1 || !strings.Contains(r.stdout, "w2 is left alone: ssh:") || !strings.Contains(r.stdout, "takes --yes") {
			t.Errorf("without --yes: %+v", r)
		}
		if r := free("A=", "ssh:w1", "--yes"); r.code != 1 || strings.Contains(r.stderr, "sent") {
			t.Errorf("under a root: %+v", r)
		}
		if r := free("TPU_VISIBLE_CHIPS=0", "ssh:w0", "--yes"); r.code != 0 || strings.Count(r.stderr, "w0: sent SIGTERM") != 1 {
			t.Errorf("for one chip: %+v", r)
		}
		first.ends(7)

		must(t, os.MkdirAll("/dev/pts", 0o755), os.Symlink("pts/ptmx", "/dev/ptmx"))
		mount(t, "devpts", "/dev/pts", "devpts", 0, "newinstance")
		w := openWindow(t, f.command("free", "--on", "ssh:w0,w2"))
		w.await("End 1 process on 1 host? [y/N]")
		w.press("y\n")
		w.await("w0: sent SIGTERM")
		w.await("not free on 1 of 2 hosts")
	})
}

func TestTheSystemCallsOfOn(t *testing.T) {
	sandboxed(t, func() {
		f, cache := startFarm(t, "v6e-4", "job"), t.TempDir()
		env := slices.Concat(f.command().Env, []string{"XDG_CACHE_HOME=" + cache})
		const placed = `^rename\w*\(.*"\.new\.\w+", .*"tpuprobe-\w+"`
		beyond, tr := furtherHarm(t, f.here, env, []string{"check", "--on", f.target()},
			`^execve\("[^"]*/(ssh|sh|uname|mkdir|chmod|mktemp|head|gzip|sha256sum|mv|ls|tail|find|rm|tpuprobe-\w+)"`,
			`^\w+\((AT_FDCWD<|")`+regexp.QuoteMeta(cache), `^mkdir\(.* EEXIST`, `^mkdir\("tpuprobe"`, placed,
			regexp.QuoteMeta(f.pidFile(0)), `^kill\(-\d+, `, `^ioctl\(.*(FS_IOC_GETFLAGS|TCGETS)`)
		if len(beyond) > 0 || len(tr.find(placed)) != 1 {
			t.Errorf("want one copy placed in the cache, and no more; got %q and %.300q", tr.find(placed), beyond)
		}
	}, "strace")
}
