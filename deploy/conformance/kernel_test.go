package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/deploy/conformance/guest"
	"github.com/tpuprobe/tpuprobe/deploy/conformance/guest/shell"
)

// patience bounds a boot or a script. Emulation on a busy machine is slow.
const patience = 5 * time.Minute

const preflight = "tpuprobe check --profile preflight"

// A vm is a booted guest with our package's files, for a test and its subtests.
// A boot is slow, so subtests share one, and each undoes what it did.
type vm struct{ *guest.Guest }

// The kernel's log keeps what it is told, so the parts that write in it come last in their guests.
func TestKernelJobs(t *testing.T) {
	parallel(t)
	v := boot(t, guest.Options{Files: withPython(t)})
	t.Run("holders", v.testHolders)
	t.Run("stacks", v.testStacks)
	t.Run("run and free", v.testRunAndFree)
	t.Run("hardware", v.testHardware)
}

func boot(t *testing.T, o guest.Options) vm {
	t.Helper()
	if o.Image = os.Getenv("GUEST_IMAGE"); o.Image == "" {
		t.Fatal("GUEST_IMAGE is not set; .ci/kernel prints it")
	}
	o.Files = cmp.Or(o.Files, t.TempDir())
	must(t, "dpkg", "--extract", artifact(t, "amd64", "deb"), o.Files)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	g, err := guest.Boot(ctx, o)
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the guest's console:\n%s", g.Console())
		}
		check(t, g.Close())
	})
	v := vm{g}
	t.Log("booted Linux", v.must(t, "uname -r"))
	return v
}

// run runs a bash script in the guest as root, whatever its exit code.
func (v vm) run(t *testing.T, script string) shell.Result {
	t.Helper()
	// Not the test's context, which has ended by the time of a clean-up.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r, err := v.Run(ctx, script)
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return r
}

// must returns the trimmed output of a script that has to exit 0.
func (v vm) must(t *testing.T, script string) string {
	t.Helper()
	r := v.run(t, script)
	if r.Code != 0 {
		t.Fatalf("%s: %v", script, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// change runs one script now, and the other when the test ends.
func (v vm) change(t *testing.T, do, undo string) {
	t.Helper()
	v.must(t, do)
	t.Cleanup(func() { v.must(t, undo) })
}

// until runs a script in the guest until it succeeds.
func (v vm) until(t *testing.T, script string) {
	t.Helper()
	v.must(t, "until "+script+"; do sleep 0.2; done")
}

// hold runs a script that prints the pid of what it leaves running, such as
// "job -k all". That process is gone when the test has ended.
func (v vm) hold(t *testing.T, script string) (pid string) {
	t.Helper()
	pid = v.must(t, script)
	t.Cleanup(func() { v.until(t, fmt.Sprintf("! kill -KILL %s", pid)) })
	return pid
}

// stallReset runs a script that leads to a reset of one of the chips, and
// returns once that has begun. It lasts until letGo, or the end of the test.
// From then on, a reset of these chips takes the time that letGo was given.
func (v vm) stallReset(t *testing.T, script string, chips ...*guest.Chip) (letGo func(time.Duration)) {
	t.Helper()
	setTime := func(d time.Duration) {
		for _, chip := range chips {
			chip.SetResetTime(d)
		}
	}
	setTime(time.Hour)
	t.Cleanup(func() { setTime(0) })
	v.must(t, script)
	await(t, func() string { return fmt.Sprint(slices.ContainsFunc(chips, (*guest.Chip).Resetting)) }, "true")
	return setTime
}

// statuses has a status for each of some rules.
type statuses map[string]string

// A report is a run of tpuprobe with -o json.
type report struct {
	run     shell.Result
	Status  string
	Results []ruleResult
}

type ruleResult struct {
	Rule, Status, Summary, Fix string
	Evidence                   []string
}

// report runs a command that ends in tpuprobe's flags.
func (v vm) report(t *testing.T, command string) report {
	t.Helper()
	return v.decode(t, command+" -o json")
}

// decode runs a script that prints a report as JSON.
func (v vm) decode(t *testing.T, script string) report {
	t.Helper()
	r := report{run: v.run(t, script)}
	if err := json.Unmarshal([]byte(r.run.Stdout), &r); err != nil {
		t.Fatalf("%s: %v: %v", script, err, r.run)
	}
	return r
}

func (r report) result(rule string) ruleResult {
	for _, result := range r.Results {
		if result.Rule == rule {
			return result
		}
	}
	return ruleResult{Rule: rule, Status: "absent"}
}

// has checks the given rules, and that every other one passed or skipped.
func (r report) has(t *testing.T, want statuses) {
	t.Helper()
	for rule, status := range want {
		if got := r.result(rule); got.Status != status {
			t.Errorf("want %s: %+v", status, got)
		}
	}
	for _, got := range r.Results {
		if want[got.Rule] == "" && got.Status != "pass" && got.Status != "skip" {
			t.Errorf("want pass or skip: %+v", got)
		}
	}
}

// names checks that a rule's result has a pid, an address or a path as a word.
func (r report) names(t *testing.T, rule, subject string) {
	t.Helper()
	got := r.result(rule)
	if !regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(subject) + `\b`).MatchString(got.Summary + " " + strings.Join(got.Evidence, " ")) {
		t.Errorf("want %s named: %+v", subject, got)
	}
}

// A launch is pre-flight and then the job, as the same caller.
type launch struct {
	under   string   // a command that runs its arguments, such as asNobody
	refusal string   // part of the job's error, or empty if the job starts
	want    statuses // see report.has
}

const asNobody = "setpriv --reuid nobody --regid nogroup --clear-groups"

// Parts of the job's errors.
const (
	busy         = "Device or resource busy"
	notPermitted = "Operation not permitted"
	lockTaken    = "take the lock"
)

// agree checks that check -- JOB and run, with no flag but the format, start the job if and only if it can start.
func (v vm) agree(t *testing.T, l launch) report {
	t.Helper()
	// The job leaves its lock file, which would shut out another user's.
	const job = `sh -c 'echo launched; job && rm /tmp/libtpu_lockfile'`
	r := report{run: v.run(t, l.under+" tpuprobe check -o json -- "+job)}
	// A job that was wrongly started adds its own error.
	if err := json.NewDecoder(strings.NewReader(r.run.Stderr)).Decode(&r); err != nil {
		t.Fatalf("%v: %v", err, r.run)
	}
	r.has(t, l.want)
	supervised := v.run(t, l.under+" tpuprobe run -- "+job)

	wantCode, wantOutput := 0, "launched\nstarted\n"
	if l.refusal != "" {
		wantCode, wantOutput = 1, ""
		if alone := v.run(t, l.under+" "+job); alone.Code != 1 || !strings.Contains(alone.Stderr, l.refusal) {
			t.Fatalf("the guest is not in the state to test: want %q from the job, got %v", l.refusal, alone)
		}
	}
	for command, got := range map[string]shell.Result{"check": r.run, "run": supervised} {
		if got.Code != wantCode || got.Stdout != wantOutput {
			t.Errorf("%s: want exit %d and the output %q, got %v", command, wantCode, wantOutput, got)
		}
	}
	return r
}
