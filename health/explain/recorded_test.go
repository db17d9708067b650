package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/probe/logs"
	"github.com/tpuprobe/tpuprobe/probe/logs/input"
)

// recorded returns the rows of an index of recorded cases, each with its path first.
func recorded(t *testing.T, folder string) (rows [][]string) {
	t.Helper()
	dir := os.Getenv("RECORDED_CASES")
	if dir == "" {
		t.Skip("set RECORDED_CASES to the folder of recorded cases")
	}
	index, err := os.ReadFile(filepath.Join(dir, folder, "index.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range strings.Split(strings.TrimSpace(string(index)), "\n")[1:] {
		cells := strings.Split(row, "\t")
		cells[0] = filepath.Join(dir, folder, cells[0])
		rows = append(rows, cells)
	}
	return rows
}

func judgePath(t *testing.T, path string) Report {
	r := logs.NewReader(logs.Options{Vocabulary: Vocabulary(catalog.Catalog{})})
	input.New(r, input.Options{}).Paths(t.Context(), []string{path}, nil)
	return Judge(r.Logs(), Options{})
}

// flaw says how a report differs from a row of the index of runs, or returns "".
func flaw(r Report, outcomes, owners, workers, text string) string {
	among := func(list string, value any) bool {
		return list == "" || slices.Contains(strings.Split(list, ","), fmt.Sprint(value))
	}
	c := r.Cause
	switch {
	case outcomes == "ok" && c != nil, outcomes == "unclear" && r.Outcome == Finished:
		return "it is " + outcomes
	case outcomes == "ok", outcomes == "unclear":
		return ""
	case c == nil || !among(outcomes, r.Outcome):
		return "want " + outcomes
	case !among(owners, c.Owner):
		return "want the owner " + owners
	case workers == "-" && len(c.Subjects.Workers) == 1:
		return "want no worker"
	case workers != "-" && workers != "" && fmt.Sprint(c.Subjects.Workers) != "["+workers+"]":
		return "want worker " + workers
	case !strings.Contains(fmt.Sprint(c.Summary, c.Text, c.Notes), text):
		return "want the text " + text
	}
	return ""
}

func TestRecordedRuns(t *testing.T) {
	t.Parallel()
	rows, right := recorded(t, "runs"), 0
	for _, row := range rows {
		r := judgePath(t, row[0])
		if wrong := flaw(r, row[1], row[2], row[3], row[4]); wrong == "" {
			right++
		} else {
			t.Logf("%s: %s, got %s", row[0], wrong, describe(r))
		}
		if r.Cause == nil && (strings.Contains(row[1], "failed") || strings.Contains(row[1], "hung")) {
			t.Errorf("%s: a job that %s has no cause", row[0], row[1])
		}
	}
	if t.Logf("%d of %d are right", right, len(rows)); right*100 < 95*len(rows) {
		t.Error("want 95 in 100")
	}
}

func TestRecordedLogs(t *testing.T) {
	t.Parallel()
	for _, row := range recorded(t, "logs") {
		r, owners := judgePath(t, row[0]), strings.Split(row[1], ",")
		isRight := r.Cause == nil && owners[0] == "none" ||
			r.Cause != nil && (owners[0] == "any" || slices.Contains(owners, string(r.Cause.Owner)))
		if !isRight {
			t.Errorf("%s: want %v, got %s", row[0], owners, describe(r))
		}
	}
}

func describe(r Report) string {
	if c := r.Cause; c != nil {
		return fmt.Sprintf("%s %s (%s) %v %s:%d %.200q %q", r.Outcome, c.Code, c.Owner, c.Subjects.Workers, filepath.Base(c.File), c.Line, c.Text, c.Notes)
	}
	return string(r.Outcome)
}
