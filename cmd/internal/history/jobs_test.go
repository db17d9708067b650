package history

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// ending makes the end of an attempt of ten minutes from "CODE@STEP", whose last step came after eight.
func ending(text string, start time.Time) *Ending {
	code, step, hasStep := strings.Cut(text, "@")
	end := &Ending{Seconds: 600, Preempted: code == "preempted"}
	end.Outcome, end.Cause = explain.Failed, &explain.Finding{Finding: triage.Kind{Code: code, Owner: triage.Hardware}.Fail(code, "")}
	switch code {
	case "lost":
		return nil
	case "done":
		end.Outcome, end.Cause = explain.Finished, nil
	case "hang":
		end.Outcome = explain.Hung
	case "here", "there":
		end.Cause.Code, end.Cause.Where = "error", &explain.Where{File: code}
	}
	if n, _ := strconv.Atoi(step); hasStep {
		end.LastStep = &explain.Step{Step: n, Time: start.Add(8 * time.Minute)}
	}
	return end
}

// attempt records one attempt each quarter of an hour, and returns the repeats of each.
func attempt(t *testing.T, dir, endings string) string {
	var repeats []string
	for i, text := range strings.Fields(endings) {
		m := &Memory{Dir: dir, Patience: time.Minute, Warn: func(err error) { t.Error(err) }}
		text, isOther := strings.CutPrefix(text, "other:")
		command, start := []string{"train", fmt.Sprint("--password=", isOther)}, begin.Add(time.Duration(i)*15*time.Minute)
		m.RecordJob(t.Context(), command, start, nil)
		repeats = append(repeats, strconv.Itoa(m.RecordJob(t.Context(), command, start, ending(text, start))))
	}
	return strings.Join(repeats, " ")
}

func TestEqualFailuresInARow(t *testing.T) {
	t.Parallel()
	for endings, want := range map[string]string{
		"a@7 a@7 a@7 a@7":                     "1 2 3 4",
		"a@0 a@0 a@0":                         "1 2 3",
		"hang@7 hang@6 hang@7":                "1 2 3",
		"a@7 a@7 a@8 a@8":                     "1 2 1 2",
		"a@7 a@7 b@7 a@7":                     "1 2 1 1",
		"here@7 here@7 there@7":               "1 2 1",
		"a a a":                               "0 0 0",
		"preempted@7 preempted@7 preempted@7": "0 0 0",
		"a@7 preempted@7 lost a@7":            "1 0 0 2",
		"a@7 a@7 preempted@9 a@9":             "1 2 0 1",
		"a@7 a@7 done@3 a@7":                  "1 2 0 1",
		"a@7 other:a@7 other:done a@7":        "1 1 0 2",
	} {
		if got := attempt(t, t.TempDir(), endings); got != want {
			t.Errorf("%s: got %s, want %s", endings, got, want)
		}
	}
}

func TestWorkersThatShareAFolderCountATryOnce(t *testing.T) {
	t.Parallel()
	m, command := &Memory{Dir: t.TempDir(), Patience: time.Minute, Warn: func(err error) { t.Error(err) }}, []string{"train"}
	for try := range TooOften {
		startOf := func(worker int) time.Time { return begin.Add(time.Duration(try*900+worker*2) * time.Second) }
		for worker := range 4 {
			m.RecordJob(t.Context(), command, startOf(worker), nil)
		}
		for _, worker := range []int{1, 0, 3, 2} {
			if got := m.RecordJob(t.Context(), command, startOf(worker), ending("hang@7", startOf(worker))); got != try+1 {
				t.Errorf("try %d counts as %d on worker %d", try+1, got, worker)
			}
		}
	}
}

func TestAttemptsOutliveTheMachineAndTellWhatWasLost(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	attempt(t, dir, "a@100 a@100 lost b@150 done@200 b@20")
	for _, id := range []string{"old", "new"} {
		s := hostAt(2*time.Hour, 4, snapshot.Machine{Product: id})
		(&Memory{Dir: dir, Patience: time.Minute}).Record(t.Context(), s, verdict(health.Cron))
	}
	r, err := Read(dir, time.Time{})
	var got []string
	for _, a := range r.Jobs {
		text := fmt.Sprintf("%s -%v", a.Outcome, a.LostSeconds/60)
		if a.StepsGained != nil {
			text += fmt.Sprint(" +", *a.StepsGained)
		}
		got = append(got, text)
	}
	// Two minutes follow each last step, and five pass before the next start.
	const want = "failed -7 +100, failed -15 +0, no-end -0, failed -7 +50, finished -0 +50, failed -2 +20"
	if err != nil || strings.Join(got, ", ") != want || fmt.Sprint(r.Lost) != "[{a hardware 2 1320} {b hardware 2 540}]" {
		t.Errorf("got %q and %v, %v", got, r.Lost, err)
	}
	if r, err := Read(dir, begin.Add(65*time.Minute)); err != nil || len(r.Jobs) != 2 || *r.Jobs[0].StepsGained != 50 {
		t.Errorf("got %+v, %v; want the last two attempts, weighed against all", r.Jobs, err)
	}
	if data, err := os.ReadFile(dir + "/" + jobsFile); err != nil || strings.Contains(string(data), "train") {
		t.Errorf("the command is stored: %s, %v", data, err)
	}
}

func TestOnlyTheLastAttemptsAreKept(t *testing.T) {
	t.Parallel()
	f := folder{t.TempDir()}
	old := make([]record, maxAttempts)
	for i := range old {
		old[i].Attempt = &reports.Attempt{Job: strconv.Itoa(i)}
	}
	if err := os.WriteFile(f.path(jobsFile), append(encode(old), "damaged line\n"...), 0o644); err != nil {
		t.Fatal(err)
	}
	if all, err := f.putAttempt(time.Minute, reports.Attempt{Job: "new"}); err != nil || len(all) != maxAttempts || all[0].Job != "1" {
		t.Errorf("got %d attempts, %v", len(all), err)
	}
}
