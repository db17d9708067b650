package main_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
)

// judgeSlice stages a slice, and gives the hosts' snapshots to slice in pieces.
func judgeSlice(t *testing.T, faults string) (report health.SliceReport) {
	t.Helper()
	specs, err := fakes.Slice("v6e-16", strings.Fields(faults)...)
	must(t, err)
	var host *fakes.Host
	var all strings.Builder
	for _, spec := range specs {
		host = startSpec(t, spec)
		all.WriteString(run(t, host, "snapshot", "--pieces", "--libtpu-mode", "off", "--timeout", "1m").stdout)
	}
	cmd := command(host, "slice", "-o", "json", "-")
	cmd.Stdin = strings.NewReader(all.String())
	must(t, json.Unmarshal([]byte(finish(t, host, cmd).stdout), &report))
	return report
}

func TestSliceNamesTheCulprit(t *testing.T) {
	t.Parallel()
	third := []int{2}
	cases := map[string]struct {
		status          health.Status
		code            string
		workers, slices []int
		groups          int
	}{
		"job":                                    {health.Pass, "", nil, nil, 1},
		"own-job":                                {health.Pass, "", nil, nil, 2},
		"sampled-apart":                          {health.Pass, "", nil, nil, 2},
		"two-slices":                             {health.Pass, "", nil, nil, 2},
		"one-host-of-slice":                      {health.Fail, "job-missing", []int{1, 2, 3}, nil, 2},
		"worker-died":                            {health.Fail, "job-missing", third, nil, 2},
		"worker-failed-first":                    {health.Fail, "ici-link-down", third, nil, 2},
		"other-program":                          {health.Warn, "programs-differ", third, nil, 2},
		"input-stall":                            {health.Warn, "worker-awaits-input", third, nil, 1},
		"nothing-queued":                         {health.Warn, "worker-queued-nothing", third, nil, 1},
		"stands-apart":                           {health.Warn, "worker-stands-apart", third, nil, 1},
		"stalled":                                {health.Fail, "slice-hangs", third, nil, 1},
		"stall-ended":                            {health.Warn, "libtpu-stall", []int{0, 1, 2, 3}, nil, 1},
		"slow-worker":                            {health.Warn, "worker-lags", third, nil, 2},
		"stranger":                               {health.Fail, "slices-mixed", third, nil, 1},
		"other-type":                             {health.Fail, "accelerators-differ", third, nil, 1},
		"slice-gone":                             {health.Fail, "slice-missing", nil, []int{2}, 2},
		"slice-fault core-halt@1":                {health.Fail, "core-halted", []int{1}, nil, 2},
		"two-slices input-stall multislice-hang": {health.Fail, "worker-awaits-input", third, []int{1}, 2},
	}
	for _, f := range fakes.SliceFaults() {
		if _, ok := cases[f.Name]; !ok {
			t.Errorf("no case has the fault %s", f.Name)
		}
	}
	for faults, want := range cases {
		t.Run(faults, func(t *testing.T) {
			report := judgeSlice(t, faults)
			lead, found := report.Lead()
			if report.Status != want.status || lead.Code != want.code || len(report.Groups) != want.groups ||
				found && (!slices.Equal(lead.Subjects.Workers, want.workers) || !slices.Equal(lead.Subjects.Slices, want.slices)) {
				t.Errorf("got %v in %d groups, led by %+v about %+v", report.Status, len(report.Groups), lead, lead.Subjects)
			}
			for _, r := range report.Results {
				if strings.Contains(r.Fix, "tpuprobe slice") {
					t.Errorf("%s says to run slice: %s", r.Rule, r.Fix)
				}
			}
		})
	}
}
