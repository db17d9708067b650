package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// A mishap is a row of the table that each recipe must follow.
type mishap struct {
	name   string
	zoo    string // flags of testdata/zoo.py, whose culprit is worker 1 unless they say otherwise
	strike strike // what the test does to worker 1, once the job runs
	held   bool   // another job has worker 1's chips
	again  bool   // it comes in the second attempt too
	want   string // how the launcher ends the job, and after how many retries
	says   string // a part of the workers' output
}

type strike int

const (
	noStrike strike = iota
	killChip
	vanish
	evict
	cancel
)

// mishaps are tried with a bound of one retry.
var mishaps = []mishap{
	{name: "a hang", zoo: "--fault deadlock", again: true, want: "failed after 1", says: "no sign of work"},
	{name: "a host vanishes", strike: vanish, want: "completed after 1", says: "(peer)"},
	{name: "an evicted job is killed as it saves", zoo: "--fault save --seconds 600", strike: evict, want: "completed after 1"},
	{name: "an evicted job saves and exits 0", strike: evict, want: "completed after 1", says: "saved for a preemption"},
	{name: "a bug on one worker", zoo: "--fault bug", want: "failed after 0", says: "KeyError"},
	{name: "a bug on all", zoo: "--fault bug --culprit -1", want: "failed after 0", says: "KeyError"},
	{name: "out of memory", zoo: "--fault out-of-memory --culprit -1", want: "failed after 0", says: "RESOURCE_EXHAUSTED"},
	{name: "a chip dies", zoo: "--fault wait-for-test", strike: killChip, want: "completed after 1", says: "(hardware)"},
	{name: "the chips are held", held: true, want: "completed after 1", says: "devices-free"},
}

// recipe returns a shipped recipe, with times that suit a test.
func recipe(t *testing.T, name string) string {
	t.Helper()
	return strings.NewReplacer("30m", "6s", "2m", "1s").Replace(read(t, checkout(t, "deploy/recipes", name)))
}

// onItsHost stands for tpuprobe on a worker's PATH, and gives it that worker's simulated host.
const onItsHost = `#!/bin/sh
worker=${SLURM_PROCID:-$JOB_COMPLETION_INDEX} attempt=${SLURM_RESTART_COUNT:-${ATTEMPT:-0}}
[ "$attempt" = 0 ] || "$AGAIN" || exit 0
echo $$ >"$CASE/pid-$worker"
mkdir -p "$CASE/$attempt"
set -a
. "$CASE/host-$worker"
exec /usr/bin/tpuprobe "$@" --worker "$worker" --coordinator "127.0.0.1:$((PORT + attempt))" --dir "$CASE/$attempt"
`

// A trial is a mishap, set up for a launcher, which has the workers write to the file output in dir.
type trial struct {
	dir   string
	env   []string // for each worker
	job   []string
	hosts [2]host
}

func jaxPython(t *testing.T) string {
	t.Helper()
	python := os.Getenv("JAX_PYTHON")
	if python == "" {
		t.Fatal("JAX_PYTHON is not set; .ci/xla installs JAX")
	}
	return python
}

// setUp gives the mishap in that row two hosts and ports of its own.
func (m mishap) setUp(t *testing.T, row int) trial {
	t.Helper()
	tr := trial{dir: t.TempDir()}
	for worker := range tr.hosts {
		var faults []string
		if m.held && worker == 1 {
			faults = []string{"job"}
		}
		tr.hosts[worker] = startHost(t, "v4-8", faults...)
		var file strings.Builder
		for _, entry := range tr.hosts[worker].with("TPUPROBE_LIBTPU_MODE=off", "TPUPROBE_PEER_WAIT=20s", "TPUPROBE_KILL_AFTER=2s") {
			name, value, _ := strings.Cut(entry, "=")
			fmt.Fprintf(&file, "%s='%s'\n", name, value)
		}
		write(t, fmt.Sprintf("%s/host-%d", tr.dir, worker), file.String())
	}
	check(t, os.WriteFile(tr.dir+"/tpuprobe", []byte(onItsHost), 0o755))
	write(t, tr.dir+"/output", "")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(regexp.MustCompile(`(?m)^(step \d\d|looked for|\S+ alive,).*\n`).ReplaceAllString(tr.output(t), ""))
		}
	})
	tr.env = []string{"PATH=" + tr.dir + ":/usr/bin:/bin", "CASE=" + tr.dir, fmt.Sprint("AGAIN=", m.again), fmt.Sprint("PORT=", 20000+10*row)}
	tr.job = []string{jaxPython(t), checkout(t, "deploy/conformance/testdata/zoo.py")}
	tr.job = append(tr.job, strings.Fields("--workers 2 --culprit 1 --steps 100000 --lost-after 20 "+m.zoo)...)
	return tr
}

func (tr trial) output(t *testing.T) string { return read(t, tr.dir+"/output") }

// isRunning reports whether both workers are about to make the step at which the zoo's faults come.
func (tr trial) isRunning(t *testing.T) bool { return strings.Count(tr.output(t), "step 4 ") >= 2 }

func (tr trial) killChip(t *testing.T) {
	tr.hosts[1].killChip(t)
	write(t, tr.dir+"/0/harmed", "")
}

// vanish ends worker 1 so that nothing on its node can tell of it.
func (tr trial) vanish(t *testing.T) { killWithAncestors(t, number(t, read(t, tr.dir+"/pid-1"))) }

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	check(t, err)
	return n
}

// awaitLong is await for what takes several starts of JAX on a busy machine.
func awaitLong(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for end := time.Now().Add(4 * time.Minute); !happened(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited for %s", what)
		}
	}
}

// killWithAncestors ends a process and those that launched it, from the top.
func killWithAncestors(t *testing.T, pid int) {
	t.Helper()
	if pid != 1 && pid != os.Getpid() {
		killWithAncestors(t, number(t, must(t, "ps", "-o", "ppid=", "-p", strconv.Itoa(pid))))
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended with its parent
	}
}

func (m mishap) judge(t *testing.T, tr trial, got string) {
	t.Helper()
	if got != m.want || !strings.Contains(tr.output(t), m.says) {
		t.Errorf("the job %s retries; want %q, and %q in its output", got, m.want, m.says)
	}
}

// inParallel runs a subtest for each row, a few at a time. They mostly wait, and t.Parallel is
// not open to a test that has set a variable.
func inParallel(t *testing.T, rows []mishap, test func(t *testing.T, row int, m mishap)) {
	var all sync.WaitGroup
	turns := make(chan struct{}, 4)
	for i, m := range rows {
		turns <- struct{}{}
		all.Go(func() {
			defer func() { <-turns }()
			t.Run(m.name, func(t *testing.T) { test(t, i, m) })
		})
	}
	all.Wait()
}

// Neither SkyPilot nor XPK runs here: these are the recipes' own scripts.
func TestRecipesForSkyPilotAndXPK(t *testing.T) {
	parallel(t)
	sandboxed(t, nil, func() {
		h, dir := startHost(t, "v6e-4", "job"), t.TempDir()
		check(t, os.WriteFile(dir+"/python3", []byte("#!/bin/sh\n"), 0o755))
		path := "PATH=" + dir + ":/usr/bin:/bin"

		t.Run("SkyPilot is asked for so many recoveries, and no more", func(t *testing.T) {
			var task struct{ Run string }
			check(t, yaml.Unmarshal([]byte(recipe(t, "skypilot.yaml")), &task))
			for _, want := range []int{42, 42, 43} {
				env := h.with(path, "RETRIES=2", "SKYPILOT_TASK_ID=sky-managed-1_train_7-0", "SKYPILOT_NODE_RANK=0")
				if r := run(t, command(env, "bash", "-c", task.Run)); r.code != want {
					t.Fatalf("want exit %d, got %v", want, r)
				}
			}
			if logs, _ := filepath.Glob("/attempts/*/logs/worker-0/*.log"); len(logs) != 3 {
				t.Errorf("the bucket has the logs %q", logs)
			}
		})

		t.Run("XPK gets a bound, and a command that asks for a restart", func(t *testing.T) {
			const xpk = "#!/bin/bash\necho \"$@\"\nexec bash -c \"${!#}\"\n"
			check(t, os.WriteFile(dir+"/xpk", []byte(xpk), 0o755))
			cmd := exec.Command("sh", "-c", recipe(t, "xpk.sh"), "xpk.sh", "python3 train.py", "--cluster", "c")
			cmd.Env = h.with(path)
			contains(t, run(t, cmd).String(), "exit 42", "workload create --max-restarts 10 --cluster c --command exec tpuprobe run")
		})
	})
}
