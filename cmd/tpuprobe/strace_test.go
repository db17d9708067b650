package main_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/fakes"
)

// A trace has the system calls of a command, by thread, as strace prints them.
type trace struct {
	args    []string
	threads map[string][]string
}

// runTraced runs tpuprobe under strace -f. With -D it is our own child, and gets our signals.
func runTraced(t *testing.T, host *fakes.Host, env, args []string) trace {
	t.Helper()
	dir := t.TempDir()
	shown := "512" // bytes of each string; --on sends a whole binary, which would take minutes to search
	if strings.Contains(strings.Join(env, " "), secret) {
		shown = "65536"
	}
	cmd := exec.Command("strace", slices.Concat([]string{
		"-D", "-ff", "-o", dir + "/thread", "-y", "-s", shown, "-e", "abbrev=!execve", "-e", "signal=none",
		"-e", "trace=%file,%desc,%process,%network,prctl,ptrace,process_vm_readv,process_vm_writev",
		binary,
	}, args)...)
	cmd.Env = withoutCaller(env)
	said := runPassive(t, host, cmd) // strace shares its stderr, so this waits for strace too
	files, err := os.ReadDir(dir)
	must(t, err)
	tr := trace{args, make(map[string][]string)}
	for _, f := range files {
		text, err := os.ReadFile(filepath.Join(dir, f.Name()))
		must(t, err)
		tr.threads[strings.TrimPrefix(f.Name(), "thread.")] = strings.Split(string(text), "\n")
	}
	if len(tr.find(`^execve`)) == 0 || len(tr.find(`^exit_group`)) == 0 {
		t.Fatalf("%v: the trace is not whole\n%s", args, said)
	}
	return tr
}

// withoutCaller replaces what env has from whoever runs the tests, as that changes
// a trace: without SHELL or HOME, bash asks nscd's socket for its user.
func withoutCaller(env []string) []string {
	inherited := unset(os.Environ(), "GORACE")
	ours := slices.DeleteFunc(slices.Clone(env), func(v string) bool { return slices.Contains(inherited, v) })
	return slices.Concat(cronEnv, ours)
}

// find returns the calls that match the pattern, and none of the exceptions.
func (tr trace) find(pattern string, except ...string) (calls []string) {
	wanted, excepted := regexp.MustCompile(pattern), regexp.MustCompile(strings.Join(append(except, `^$`), "|"))
	for _, thread := range tr.threads {
		for _, call := range thread {
			if wanted.MatchString(call) && !excepted.MatchString(call) {
				calls = append(calls, call)
			}
		}
	}
	return calls
}

// What a host is, as far as it forbids more.
type hostTraits struct{ noTPU, untrusted, contained bool }

// The fake library writes the name of each entry point to its log, so those show in a trace too.
const (
	libraryLog = `/calls\.log`
	loadsCall  = `^mmap\(.*PROT_EXEC.*/libtpu\.so>`
)

// harm returns the calls that break each rule of "do no harm".
func (tr trace) harm(traits hostTraits) map[string][]string {
	broken := make(map[string][]string)
	add := func(rule string, when bool, calls ...string) {
		if when && len(calls) > 0 {
			broken[rule] = append(broken[rule], calls...)
		}
	}
	const child, job = `^execve\("/proc/self/exe", \["tpuprobe-libtpu"`, `^execve\("/bin/true"`
	add("chip", true, tr.find(`^(open|openat2?|creat)\(.*/dev/(accel\d|vfio/)`)...)
	allowedOnLock := []string{`^(\w*stat\w*|\w*access\w*|readlink\w*)\(`}
	if traits.contained { // but no close
		allowedOnLock = append(allowedOnLock, `^openat\(.*O_RDONLY.*O_NOFOLLOW`, `^fcntl\(.*F_OFD_GETLK`)
	}
	add("lock", true, tr.find(`^\w+\((AT_FDCWD<[^>]*>, )?("|\d+<)[^">]*/libtpu_lockfile`, allowedOnLock...)...)
	add("client", true, tr.find(`^write\(\d+<.*`+libraryLog+`>, "PJRT_Client_Create `)...)
	add("agent", true, tr.find(`^connect\(.*htons\(8353\)`)...)
	add("program", true, tr.find(`^execve(at)?\(`, child, job, `^execve\("`+regexp.QuoteMeta(binary)+`"`)...)
	add("change", true, tr.find(`^(open|openat2?)\(.*O_(WRONLY|RDWR|CREAT|TRUNC)`, `"/dev/null"`, libraryLog)...)
	add("change", true, tr.find(`^(creat|unlink|rename|mkdir|rmdir|mknod|link|symlink|[fl]?ch(mod|own)|f?truncate|fallocate|utime|futime|[fl]?(set|remove)xattr|u?mount|flock)\w*\(`)...)
	add("change", true, tr.find(`^(ptrace|process_vm_writev)\(`)...)
	readsStacks := slices.ContainsFunc(tr.args, func(a string) bool { return a == "stacks" || a == "run" || strings.HasPrefix(a, "--stacks") })
	add("memory", !readsStacks, tr.find(`^process_vm_readv\(`)...)
	add("change", true, tr.find(`^fcntl\(.*F_(OFD_)?SET(LK|LEASE)|^ioctl\(`, `^ioctl\(.*(TCGETS|TIOCGWINSZ)`)...)
	for _, call := range tr.find(`^(tg|t)?kill\(`) {
		_, ours := tr.threads[regexp.MustCompile(`\d+`).FindString(call)]
		add("change", !ours, call)
	}
	add("network", true, tr.find(`^(connect|bind|sendto|sendm?msg)\(.*AF_(INET|UNIX)`, `"127\.0\.0\.1"`, `"::1"`, `"::ffff:127\.0\.0\.1"`)...)
	add("no TPU", traits.noTPU, tr.find(loadsCall+`|^connect\(.*htons\((8431|9431)\)`)...)
	add("readiness", slices.Contains(tr.args, "readiness"), tr.find(loadsCall)...)
	reads := tr.find(`^write\(\d+<.*` + libraryLog + `>, "SDK_CreateClient `)
	add("SDK", len(reads) > 1, reads...)
	for _, thread := range tr.threads {
		one := trace{threads: map[string][]string{"": thread}}
		for _, call := range one.find(child) {
			add("child", len(one.find(`^prctl\(PR_SET_PDEATHSIG, SIGKILL\) += 0`)) == 0, call)
			add("child", slices.ContainsFunc(loadVariables, func(v string) bool { return !strings.Contains(call, strconv.Quote(v)) }), call)
		}
		loads := one.find(loadsCall)
		add("child", len(loads) > 1, loads...)
	}
	loads := tr.find(loadsCall)
	add("child", len(loads) > len(tr.find(child)) && !slices.Contains(tr.args, "in-process"), loads...)
	add("child", true, tr.find(job+`.*"(`+strings.Join(loadVariables, "|")+`)"`)...)
	add("untrusted", traits.untrusted, loads...)
	const own = `^open\w*\(.*"/proc/self/(cmdline|environ)"` // the race detector reads these
	add("secret", true, tr.find(`^(open|openat2?)\(.*/(cmdline|environ|mem)"|^(write|send)\w*\(.*`+secret, own)...)
	return broken
}

func TestNoHarmInTheSystemCalls(t *testing.T) {
	for _, tt := range []struct {
		accelerator, faults string
		traits              hostTraits
	}{
		{"v6e-4", "left-lock agent-killed", hostTraits{}},
		{"v6e-4", "left-lock gke-pod", hostTraits{contained: true}},
		{"v4-8", "job", hostTraits{}},
		{"v6e-4", "no-tpu", hostTraits{noTPU: true}},
		{"v6e-4", "writable-libtpu", hostTraits{untrusted: true}},
	} {
		t.Run(tt.faults, func(t *testing.T) {
			sandboxed(t, func() {
				host := start(t, tt.accelerator, strings.Fields(tt.faults)...)
				if tt.faults == "job" {
					startRelay(t, "tcp", ":8431", host.MetricsAddr)
					startRelay(t, "tcp", ":9431", host.PrometheusAddr)
				}
				env := withSecrets(t, host, withDefaultPorts(host))
				for _, args := range passiveCommands(t, host) {
					for rule, calls := range runTraced(t, host, env, args).harm(tt.traits) {
						t.Errorf("%v breaks the rule %q %d times: %.400s", args, rule, len(calls), calls[0])
					}
				}
			}, "strace")
		})
	}
}

// Each of these is allowed what it does, and shows that the trace would tell.
func TestHarmShowsInTheSystemCalls(t *testing.T) {
	sandboxed(t, func() {
		host := start(t, "v6e-4")
		ip(t, "address add 192.0.2.1/32 dev lo")
		must(t, os.Unsetenv("SHELL")) // as under a service manager; this process runs no other test
		env := withSecrets(t, host, withDefaultPorts(host))
		for _, tt := range []struct {
			args   []string
			traits hostTraits
			want   []string
		}{
			{[]string{"topology", "--active", "--active-hbm", "0"}, hostTraits{}, []string{"change", "child", "chip", "client", "lock"}},
			{[]string{"check", "--metrics-addr", "192.0.2.1:8431"}, hostTraits{}, []string{"network"}},
			{[]string{"check", "--", "/bin/bash", "-c", ": </dev/tcp/127.0.0.1/8353"}, hostTraits{}, []string{"agent", "change", "program"}}, // bash opens /dev/tty
			{[]string{"check", "--output-file", host.Root + "/tmp/report"}, hostTraits{}, []string{"change"}},
			{[]string{"check"}, hostTraits{noTPU: true, untrusted: true}, []string{"no TPU", "untrusted"}},
			{[]string{"check", "--", "/bin/cat", host.Root + "/proc/1/cmdline"}, hostTraits{}, []string{"program", "secret"}},
			{[]string{"check", "--profile", "cron", "--", binary, "check"}, hostTraits{}, []string{"SDK"}},
			{[]string{"check", "--profile", "readiness", "--timeout", patientTimeout, "--", binary, "topology"}, hostTraits{}, []string{"readiness"}},
		} {
			if got := slices.Sorted(maps.Keys(runTraced(t, host, env, tt.args).harm(tt.traits))); !slices.Equal(got, tt.want) {
				t.Errorf("%v breaks %q; want %q", tt.args, got, tt.want)
			}
		}
	}, "strace")
}

func TestStateWritesInItsFolderAndNoMore(t *testing.T) {
	sandboxed(t, func() {
		host := start(t, "v6e-4", "chip-missing")
		env := withSecrets(t, host, withDefaultPorts(host))
		for _, line := range []string{"check", "serve --listen 127.0.0.1:0 --interval 10ms"} {
			state := filepath.Join(t.TempDir(), "state")
			broken := runTraced(t, host, env, append(strings.Fields(line), "--state", state)).harm(hostTraits{})
			if len(broken["change"]) == 0 {
				t.Errorf("%s wrote nothing", line)
			}
			for rule, calls := range broken {
				for _, call := range calls {
					if rule != "change" || !strings.Contains(call, state) {
						t.Errorf("%s breaks the rule %q: %.400s", line, rule, call)
					}
				}
			}
		}
	}, "strace")
}

func TestOnlyTheTailOfAHugeLogIsRead(t *testing.T) {
	sandboxed(t, func() {
		host := start(t, "v3-8", "fatal-log")
		total := 0
		for _, call := range runTraced(t, host, host.Env(), []string{"check"}).find(`^p?read(64)?\(\d+<[^>]*/tpu_driver\.`) {
			n, err := strconv.Atoi(call[strings.LastIndexByte(call, ' ')+1:])
			must(t, err)
			total += n
		}
		if total == 0 || total > 1<<20 {
			t.Errorf("%d bytes of the 2 GiB were read", total)
		}
	}, "strace")
}
