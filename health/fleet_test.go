package health

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// fleetOf has n hosts in slices of four, which booted an hour apart.
func fleetOf(n int, edits func(i int) edit) (hosts []SliceHost) {
	for i := range n {
		s := build("v6e x4", func(s *snap) {
			s.Hostname, s.Kernel = fmt.Sprintf("pod%d-w-%d", i/4, i%4), known("6.8.0")
			s.System = known(snapshot.System{Release: "good", Booted: taken.Add(-time.Duration(i+2) * time.Hour)})
		}, edits(i))
		hosts = append(hosts, SliceHost{Source: fmt.Sprint(i, ".json"), Snapshot: s})
	}
	return hosts
}

func checkFleet(hosts []SliceHost, c Config) (SliceReport, []Result) {
	check := NewFleetCheck(c)
	for _, h := range hosts {
		check.Add(h)
	}
	r := check.Report()
	return r, slices.DeleteFunc(slices.Clone(r.Results), func(res Result) bool { return res.Code == "" })
}

func TestAFleetHasOneFindingForEachCause(t *testing.T) {
	hosts := fleetOf(64, func(i int) edit {
		switch {
		case i >= 8 && i < 28:
			return all(noNodes(i%4), func(s *snap) {
				s.System = known(snapshot.System{Release: "bad", Booted: taken.Add(-time.Duration(i) * time.Minute)})
			})
		case i == 40:
			return onBus(func(b *snapshot.Bus) { b.Chips = b.Chips[:3] })
		case i == 41: // within a slice, these would differ from the others
			return all(env("TPU_WORKER_ID=0", "TPU_ACCELERATOR_TYPE=v6e-16"), func(s *snap) { s.Time = s.Time.Add(-time.Hour) }, noLinks)
		}
		return all()
	})
	hosts = append(hosts, SliceHost{Source: "http://gone", Err: errors.New("refused"), Silent: true}, SliceHost{Source: "x", Err: errors.New("no JSON")})
	report, causes := checkFleet(hosts, Config{})
	isData(t, "fleet", report.Report, Config{})
	var got []string
	for _, c := range causes {
		about := c.About()
		got = append(got, fmt.Sprint(c.Code, " ", len(about.Hosts), " ", about.SliceNames, " ", slices.Sorted(maps.Keys(about.Shared))))
	}
	want := []string{"nodes-broken 20 [pod2 pod3 pod4 pod5 pod6] [booted image]", "chip-missing 1 [pod10] []", "host-silent 1 [] []", "snapshot-lost 1 [] []"}
	if !slices.Equal(got, want) || report.Status != Fail || report.LeadRule != "device-nodes" || report.Hosts != 64 || !slices.Contains(report.Unchecked, "ici-links") {
		t.Fatalf("got %q in %+v", got, report)
	}
	if !slices.Contains(causes[0].Evidence, "image bad: on 20 of these, and 0 of 43 healthy hosts") {
		t.Errorf("the evidence is %q", causes[0].Evidence)
	}
	shuffle(rand.New(rand.NewPCG(2, 4)), hosts)
	if again, _ := checkFleet(hosts, Config{}); !reflect.DeepEqual(again, report) {
		t.Errorf("in another order:\n got %+v\nwant %+v", again, report)
	}
}

func TestATraitMustSetACausesHostsApart(t *testing.T) {
	for name, tt := range map[string]struct {
		from, to int // the hosts with the new kernel; the first ten of thirty fail
		shared   bool
	}{
		"just those": {0, 10, true}, "nine of them": {1, 10, true}, "eight": {2, 10, false},
		"two healthy ones too": {0, 12, true}, "three": {0, 13, false}, "all": {0, 30, false},
	} {
		_, causes := checkFleet(fleetOf(30, func(i int) edit {
			return func(s *snap) {
				if i < 10 {
					noNodes(1)(s)
				}
				if i >= tt.from && i < tt.to {
					s.Kernel = known("7.0")
				}
			}
		}), Config{})
		if shared := causes[0].About().Shared; (shared["kernel"] == "7.0") != tt.shared || shared["image"] != "" {
			t.Errorf("%s: they share %v", name, shared)
		}
	}
}

func TestAFleetOfNoHostsDoesNotPass(t *testing.T) {
	for _, hosts := range [][]SliceHost{nil, {{Source: "x", Err: errors.New("no JSON")}}} {
		if report, _ := checkFleet(hosts, Config{Skip: []string{"hosts-answer"}}); report.Status != Unknown {
			t.Errorf("%+v", report)
		}
	}
}
