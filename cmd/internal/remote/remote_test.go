package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// The test binary is the agent, as tpuprobe is.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == AgentCommand {
		Release = os.Getenv("TEST_RELEASE")
		echo := Handle(func(_ context.Context, text string, tell func(string)) (string, error) {
			if tell("heard"); text == "" {
				return "", errors.New("say\nsomething")
			}
			self, err := os.Executable()
			return text + " from " + self, err
		})
		if Serve(context.Background(), os.Args[2:], os.Stdin, os.Stdout, map[string]Handler{"echo": echo}) != nil {
			os.Exit(2)
		}
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// standIn puts shell scripts first on PATH, from each name and then its text.
func standIn(t *testing.T, scripts ...string) {
	t.Helper()
	dir := t.TempDir()
	for pair := range slices.Chunk(scripts, 2) {
		must(t, os.WriteFile(filepath.Join(dir, pair[0]), []byte("#!/bin/sh\n"+pair[1]+"\n"), 0o755))
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

// sharedPayload spares each test the packing.
var sharedPayload = newPayload()

// oneHost is a host behind an ssh that runs a login script, and then the command on this machine.
func oneHost(t *testing.T, login string) (s *Slice, cache string) {
	t.Helper()
	home := t.TempDir()
	standIn(t, "ssh", `while [ "$1" != -- ]; do shift; done; export XDG_CACHE_HOME= HOME=`+home+"\n"+login+"\n"+`exec ${LOGIN:-sh} -c "$3"`)
	s, err := Target{Name: "ssh:w0", Patience: time.Minute}.Find(t.Context())
	must(t, err)
	s.payload = sharedPayload
	return s, home + "/.cache/tpuprobe"
}

func echo(t *testing.T, s *Slice) string {
	t.Helper()
	c, err := s.Dial(t.Context(), s.Hosts[0])
	must(t, err)
	defer c.Close()
	answer, err := Ask[string](c, "echo", "hello")
	must(t, err)
	return answer
}

func TestTheBinaryIsSentOnceAndFewAreKept(t *testing.T) {
	s, cache := oneHost(t, `printf 'Welcome,\nwith no end of line'`)
	must(t, os.MkdirAll(cache, 0o777))
	for i := range 4 {
		old := fmt.Sprint(cache, "/tpuprobe-old", i)
		must(t, os.WriteFile(old, nil, 0o700), os.Chtimes(old, time.Time{}, time.Now().Add(-time.Duration(i+1)*time.Hour)))
	}
	copied, ok := strings.CutPrefix(echo(t, s), "hello from ")
	left, _ := filepath.Glob(cache + "/*")
	if want := []string{copied, cache + "/tpuprobe-old0", cache + "/tpuprobe-old1"}; !ok || !slices.Equal(left, want) {
		t.Fatalf("the cache has %q; want %q", left, want)
	}
	first, err := os.Stat(copied)
	echo(t, s)
	if again, againErr := os.Stat(copied); errors.Join(err, againErr) != nil || !os.SameFile(first, again) {
		t.Errorf("it was sent again: %v, %v", err, againErr)
	}
	must(t, os.Truncate(copied, 100)) // as after a crash of the host
	echo(t, s)
}

func TestTheSameReleaseOnTheHostNeedsNoCopy(t *testing.T) {
	Release = "1.2.3"
	defer func() { Release = "" }()
	self, err := os.Executable()
	must(t, err)
	standIn(t, "tpuprobe", `exec `+self+` "$@"`, "uname", "echo Linux riscv64")
	s, _ := oneHost(t, "")
	s.payload = newPayload()
	t.Setenv("TEST_RELEASE", "1.2.3")
	if got := echo(t, s); got != "hello from "+self {
		t.Errorf("got %q", got)
	}
	t.Setenv("TEST_RELEASE", "1.2.2")
	if _, err := s.Dial(t.Context(), s.Hosts[0]); !Refused(err) || !strings.Contains(err.Error(), "the host is Linux riscv64") {
		t.Errorf("with another release: %v", err)
	}
}

func TestAHostThatCannotRunTheAgent(t *testing.T) {
	for _, tt := range []struct {
		name, login, want string
		scripts           []string
		sudo, refused     bool
	}{
		{name: "dead", login: "echo 'ssh: connect to host w0 port 22: Connection refused' >&2; exit 255", want: "Connection refused"},
		{name: "dead and mute", login: "exit 255", want: "ssh: exit status 255"},
		{name: "no shell", login: "echo This account is currently not available.; exit", want: "the connection has ended"},
		{name: "no cache", login: "HOME=/dev/null", want: "set XDG_CACHE_HOME", refused: true},
		{name: "damaged", scripts: []string{"gzip", "cat >/dev/null; echo other"}, want: "wrong checksum", refused: true},
		{name: "full", scripts: []string{"gzip", "echo 'No space left on device' >&2; exit 1"}, want: "No space left", refused: true},
		{name: "no sudo", scripts: []string{"sudo", "echo 'sudo: a password is required' >&2; exit 1"}, sudo: true, want: "password", refused: true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			standIn(t, tt.scripts...)
			s, cache := oneHost(t, tt.login)
			s.target.Sudo = tt.sudo
			_, err := s.Dial(t.Context(), s.Hosts[0])
			if err == nil || !strings.Contains(err.Error(), tt.want) || Refused(err) != tt.refused {
				t.Errorf("got %v; want %q", err, tt.want)
			}
			if left, _ := os.ReadDir(cache); len(left) > 0 {
				t.Errorf("it left %v", left)
			}
		})
	}
}

func TestASilentHostIsGivenUp(t *testing.T) {
	s, _ := oneHost(t, "trap '' TERM; while :; do echo chatter; sleep 0.02; done")
	s.target.Patience = 100 * time.Millisecond
	if _, err := s.Dial(t.Context(), s.Hosts[0]); Refused(err) || err == nil || err.Error() != "no answer in 100ms" {
		t.Errorf("got %v", err)
	}
}

func TestAConnectionOutlastsARefusal(t *testing.T) {
	s, _ := oneHost(t, "")
	c, err := s.Dial(t.Context(), s.Hosts[0])
	must(t, err)
	defer c.Close()
	var told []string
	c.Tell = func(step string) { told = append(told, step) }
	if _, err := c.Ask("echo", ""); !Refused(err) || err.Error() != "say something" || !slices.Equal(told, []string{"heard"}) {
		t.Errorf("got %v after %q", err, told)
	}
	if ahead, err := c.ClockError(); ahead != 0 || err != nil {
		t.Errorf("this machine's clock is %v ahead of itself: %v", ahead, err)
	}
}

func TestBadTargets(t *testing.T) {
	standIn(t, "ssh", "exit 1", "gcloud", "echo 'ERROR: NOT_FOUND' >&2; exit 1", "kubectl", `echo '{"items":[]}'`, "srun", "exit 1")
	for name, want := range map[string]string{
		"w0,w1":                 "want ssh:HOST",
		"ssh:":                  "want ssh:HOST",
		"gclod:a":               "gcloud",
		"ssh:,":                 "names no host",
		"ssh:w0,-oProxyCommand": "not a name",
		"ssh:al@-F":             "not a name",
		"ssh:w0;id":             "not a name",
		"ssh:$(id)":             "not a name",
		"ssh:w0 w1":             "not a name",
		"gcloud:--help":         "not a name",
		"gcloud:gone":           "NOT_FOUND",
		"kubectl:a=b":           "no pod",
		"slurm:--help":          "number of a job",
	} {
		if _, err := (Target{Name: name}).Find(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", name, err, want)
		}
	}
}

// describe returns each host with its worker id, and its command line or why it has none.
func describe(t *testing.T, target Target) (hosts []string) {
	t.Helper()
	s, err := target.Find(t.Context())
	must(t, err)
	for _, h := range s.Hosts {
		how := strings.Join(h.command([]string{"sh", "-c", "a b"}), "|")
		if h.down != nil {
			how = h.down.Error()
		}
		hosts = append(hosts, fmt.Sprint(h.Name, " ", h.Worker, " ", how))
	}
	return hosts
}

func wantHosts(t *testing.T, target Target, want ...string) {
	t.Helper()
	if got := describe(t, target); !slices.Equal(got, want) {
		t.Errorf("%s: got\n%s\nwant\n%s", target.Name, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestGcloudsWorkers(t *testing.T) {
	standIn(t, "gcloud", `case "$*" in *"--worker=all --quiet --dry-run"*"--zone z"*) ;; *) exit 2 ;; esac
		for ip in 1 2; do echo "/usr/bin/ssh -T al@10.0.0.$ip -- `+mark+`"; done`)
	wantHosts(t, Target{Name: "gcloud:al@big", Flags: []string{"--zone", "z", "--tunnel-through-iap"}},
		"al@big/0 0 gcloud|alpha|compute|tpus|tpu-vm|ssh|al@big|--worker=0|--quiet|--command=sh -c 'a b'|--zone|z|--tunnel-through-iap",
		"al@big/1 1 gcloud|alpha|compute|tpus|tpu-vm|ssh|al@big|--worker=1|--quiet|--command=sh -c 'a b'|--zone|z|--tunnel-through-iap")
}

func TestKubectlsPods(t *testing.T) {
	pod := func(name string, index int, phase, state string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q,"annotations":{"batch.kubernetes.io/job-completion-index":"%d"}},
			"spec":{"containers":[{"name":"sidecar"},{"name":"jax","resources":{"limits":{"google.com/tpu":"4"}}}]},
			"status":{"phase":%q,"containerStatuses":[{"name":"jax","state":{%s}}]}}`, name, index, phase, state)
	}
	const runs, killed = `"running":{}`, `"terminated":{"exitCode":137,"reason":"OOMKilled"}`
	standIn(t, "kubectl", `echo '{"items":[`+strings.Join([]string{
		pod("t-10", 10, "Pending", `"waiting":{"reason":"ErrImagePull"}`),
		pod("t-2-old", 2, "Failed", killed), pod("t-2-new", 2, "Running", runs), pod("t-3", 3, "Failed", killed),
	}, ",")+`]}'`)
	target := Target{Name: "kubectl:job-name=t", Flags: []string{"-n", "ml"}}
	live := []string{
		"t-2-new 2 kubectl|-n|ml|exec|--stdin|--container=jax|t-2-new|--|sh|-c|a b",
		"t-3 3 its container is not running: Failed, OOMKilled",
		"t-10 10 its container is not running: Pending, ErrImagePull",
	}
	wantHosts(t, target, live...)
	target.Ended = true
	wantHosts(t, target, slices.Insert(live, 0, "t-2-old 2 its container is not running: Failed, OOMKilled")...)
}

func TestAJobThatSlurmHasForgotten(t *testing.T) {
	standIn(t, "srun", "exit 1", "scontrol", "exit 1", "squeue", "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1",
		"sacct", "echo '7|FAILED|n[1-2]|tpu|1700000000'", "sinfo", "echo n1 idle; echo n1 idle; echo 'n2 idle~'")
	if _, err := (Target{Name: "slurm:7"}).Find(t.Context()); err == nil || !strings.Contains(err.Error(), "FAILED; its nodes were n[1-2]") {
		t.Errorf("got %v", err)
	}
	wantHosts(t, Target{Name: "slurm:7", Ended: true},
		"n1 -1 srun|--partition=tpu|--immediate=10|--time=10|--nodelist=n1|--nodes=1|--ntasks=1|--job-name=tpuprobe|--mpi=none|--quiet|sh|-c|a b",
		"n2 -1 Slurm has powered it down")
}
