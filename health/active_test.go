package health

import (
	"slices"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var usualSpeeds = snapshot.Speeds{Compute: 800, HBM: 1200, ToDevice: 20, FromDevice: 10}

// timed is a run of --active in which each chip has its usual speeds, before the change.
func timed(change func(*snapshot.Compute)) edit {
	return exercised(func(c *snapshot.Compute) {
		for i := range c.Devices {
			c.Devices[i].Speeds = usualSpeeds
		}
		c.Exchanges = []snapshot.Exchange{{Chips: []string{c.Devices[0].Chip, c.Devices[1].Chip}}, {AllReduce: true}}
		change(c)
	})
}

func TestLinksAndSpeeds(t *testing.T) {
	type run = snapshot.Compute
	const first, second, third = "0000:00:04.0", "0000:00:05.0", "0000:00:06.0"
	for name, tt := range map[string]struct {
		change     func(*run)
		code, text string
		chips      []string
	}{
		"well":         {func(*run) {}, "", "1 link carried every number; not tested: cables between hosts", nil},
		"at half":      {func(c *run) { c.Devices[2].Speeds.HBM = 600 }, "", "Google's marks for v6e", nil},
		"under half":   {func(c *run) { c.Devices[2].Speeds.HBM = 599 }, "chip-slow", "HBM at 599 GB/s, where the others reach 1200", []string{third}},
		"slow compute": {func(c *run) { c.Devices[0].Speeds.Compute = 99 }, "chip-slow", "compute at 99 TFLOP/s", []string{first}},
		"slow back":    {func(c *run) { c.Devices[1].Speeds.FromDevice = 1 }, "chip-slow", "from the chip at 1 GB/s", []string{second}},
		"not measured": {func(c *run) { c.Devices[2].Speeds.HBM = 0 }, "", "computed", nil},
		"far below Google's marks": {func(c *run) {
			for i := range c.Devices {
				c.Devices[i].Speeds.Compute = 1
			}
		}, "", "compute 1 TFLOP/s", nil},
		"wrong number": {func(c *run) { c.Exchanges[0].Wrong = "number 7" }, "link-corrupts-data", "number 7", []string{first, second}},
		"wrong sum":    {func(c *run) { c.Exchanges[1].Wrong = "number 7" }, "link-corrupts-data", "all-reduce", nil},
		"link hangs": {func(c *run) {
			c.Exchanges[0].Error, c.Failure = "no answer", &snapshot.LoadFailure{Stage: "link", Message: "no answer"}
		}, "link-fails-test", "no answer", []string{first, second}},
		"not compiled": {func(c *run) { c.Exchanges, c.Untested = nil, []snapshot.Untested{{Test: "links", Why: "no"}} }, "", "not tested: links, cables", nil},
	} {
		r := resultOf(t, Check(build("v6e x4", timed(tt.change)), Config{Profile: Preflight}), "compute")
		words := r.Summary + "\n" + strings.Join(r.Evidence, "\n")
		if r.Code != tt.code || !strings.Contains(words, tt.text) || !slices.Equal(r.About().Chips, tt.chips) || len(r.Others) > 0 {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

func TestSliceComparesTheChipsOfAllHosts(t *testing.T) {
	type run = snapshot.Compute
	allAt := func(hbm float64) edit {
		return timed(func(c *run) {
			for i := range c.Devices {
				c.Devices[i].Speeds.HBM = hbm
			}
		})
	}
	well := allAt(usualSpeeds.HBM)
	for name, tt := range map[string]struct {
		third  edit
		status Status
		text   string
	}{
		"alike":       {well, Pass, "no chip of 4 hosts is slow; cables between hosts are not tested"},
		"at half":     {allAt(600), Pass, "Google's marks for v6e"},
		"a slow host": {allAt(599), Warn, "worker 2, chip 0000:00:07.0: HBM at 599 GB/s, where the others reach 1200"},
		"a bad link":  {timed(func(c *run) { c.Exchanges[0].Wrong = "number 7" }), Fail, "worker 2: the link between chips"},
		"not asked":   {nil, Pass, "worker 2 was not tested"},
		"refused":     {func(s *snap) { lose(&s.Compute, denied) }, Unknown, "the chips of worker 2 could not be tested"},
	} {
		r := resultOf(t, CheckSlice(sliceOfFour(map[int]edit{0: well, 1: well, 2: tt.third, 3: well}), Config{}).Report, "chip-tests")
		if r.Status != tt.status || !strings.Contains(r.Summary+strings.Join(r.Evidence, "\n"), tt.text) ||
			r.Status != Pass && !slices.Equal(r.About().Workers, []int{2}) {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}
