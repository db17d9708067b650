package conformance

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func (v vm) testRunAndFree(t *testing.T) {
	const (
		runJob    = "tpuprobe run"
		freeChips = "tpuprobe free --yes"
	)

	t.Run("after free, the next job starts", func(t *testing.T) {
		// Long enough that a job that came right after the kill would be refused.
		for _, chip := range v.Chips {
			chip.SetResetTime(100 * time.Millisecond)
			t.Cleanup(func() { chip.SetResetTime(0) })
		}
		for round := range 10 {
			user := []string{"", asNobody}[round%2]
			keep := []string{"all", "chips", "device", "mapping", "group"}[round%5]
			// In every other pair of rounds, the killing is left to free.
			kill := []string{"kill -KILL $pid", ":"}[round/2%2]
			script := fmt.Sprintf("rm -f /tmp/libtpu_lockfile; pid=$(%[1]s job -k %[2]s); %[3]s; %[1]s %[4]s && %[1]s job", user, keep, kill, freeChips)
			if r := v.run(t, script); r.Code != 0 || !strings.HasSuffix(r.Stdout, "started\n") {
				t.Fatalf("round %d: %s: %v", round+1, script, r)
			}
		}
	})

	t.Run("free does not call chips free that are being reset", func(t *testing.T) {
		pid := v.hold(t, "rm -f /tmp/libtpu_lockfile; job -k all")
		v.stallReset(t, "kill -KILL "+pid, v.Chips...)
		r := v.run(t, freeChips+" --timeout 10s --grace 0 --wait 1s")
		if r.Code != 1 || !strings.Contains(r.Stdout, pid) {
			t.Errorf("want exit 1 for pid %s: %v", pid, r)
		}
	})

	t.Run("two users' runs take turns", func(t *testing.T) {
		// The first has passed its gate and holds no chip yet, so only its reservation keeps the second back.
		v.must(t, "rm -f /tmp/libtpu_lockfile; mkfifo /run/go; "+
			"("+runJob+" -- sh -c 'echo admitted; cat /run/go; job && rm /tmp/libtpu_lockfile' || echo failed) >/run/first 2>&1 &")
		v.until(t, "grep -qE 'admitted|failed' /run/first")
		v.must(t, "("+asNobody+" "+runJob+" -- job || echo failed) >/run/second 2>&1 &")
		v.until(t, "grep -qE 'turn|started|failed' /run/second")
		if got := v.must(t, "cat /run/first /run/second"); strings.Contains(got, "started") || strings.Contains(got, "failed") {
			t.Fatalf("the second did not wait:\n%s", got)
		}
		v.must(t, ": >/run/go")
		v.until(t, "grep -qE 'started|failed' /run/second")
		for _, output := range []string{"/run/first", "/run/second"} {
			contains(t, v.must(t, "cat "+output), "started")
		}
	})

	t.Run("a killed run takes its job's children along", func(t *testing.T) {
		// The holder is an orphan, and the keeper looks for those once a second.
		run := v.must(t, "rm -f /tmp/libtpu_lockfile; "+runJob+" -q -- sh -c 'job -k all >/run/pid; sleep 5; echo ready; sleep 1000' >/run/third 2>&1 & echo $!")
		v.until(t, "grep -q ready /run/third")
		v.must(t, "kill -KILL "+run)
		contains(t, v.must(t, runJob+" --wait 2m -- job"), "started")
	})
}
