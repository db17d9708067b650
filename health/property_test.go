package health

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// eachScenario calls visit with the host of every scenario, and then with the
// same host after another scenario's edit as well.
func eachScenario(visit func(name string, fresh func() *snap, c Config)) {
	rng := rand.New(rand.NewPCG(7, 4))
	var extras []scenario
	for _, table := range ruleTables() {
		extras = append(extras, slices.DeleteFunc(slices.Clone(table.scenarios), func(sc scenario) bool { return sc.machine != "" || sc.edit == nil })...)
	}
	for _, table := range ruleTables() {
		for _, sc := range table.scenarios {
			_, c := sc.build(table.profile)
			name := table.rule + "/" + sc.name
			visit(name, func() *snap { s, _ := sc.build(table.profile); return s }, c)
			if extra := extras[rng.IntN(len(extras))]; sc.machine == "" && sc.want == Fail {
				visit(name+" and "+extra.name, func() *snap { s, _ := sc.build(table.profile); extra.edit(s); return s }, c)
			}
		}
	}
}

// A loss replaces one fact with a gap.
type loss struct {
	name  string
	apply func(snapshot.Gap)
}

func lossOf[T any](name string, f *snapshot.Fact[T]) loss {
	return loss{name, func(g snapshot.Gap) { lose(f, g) }}
}

// losses has a loss for each fact of s, the nested ones too.
func losses(s *snap) []loss {
	var list []loss
	fields := reflect.ValueOf(s).Elem()
	for i := range fields.NumField() {
		if fact, ok := fields.Field(i).Addr().Interface().(interface {
			json.Unmarshaler
			Gap() snapshot.Gap
		}); ok {
			list = append(list, loss{fields.Type().Field(i).Name, func(g snapshot.Gap) {
				if err := fact.UnmarshalJSON([]byte(`{"gap":{"reason":"` + g.Reason + `"}}`)); err != nil {
					panic(err)
				}
			}})
		}
	}
	nodes, _ := s.Nodes.Get()
	for i := range nodes {
		list = append(list, lossOf(nodes[i].Path, &nodes[i].File))
	}
	states, _ := s.ChipStates.Get()
	for i := range states {
		list = append(list, lossOf("status", &states[i].Status), lossOf("responds", &states[i].Responds), lossOf("owned", &states[i].Owned))
	}
	if links, _ := s.PCILinks.Get(); len(links) > 0 {
		l := &links[0]
		list = append(list, lossOf("fatal", &l.Fatal), lossOf("non-fatal", &l.NonFatal), lossOf("width", &l.Width), lossOf("max width", &l.MaxWidth))
	}
	orbax, _ := s.Orbax.Get()
	for _, series := range [][]snapshot.Series{s.Metrics, orbax} {
		for i := range series {
			if _, ok := series[i].Points.Get(); ok {
				list = append(list, lossOf(series[i].Name, &series[i].Points))
			}
		}
	}
	if _, ok := s.Metadata.Get(); ok {
		list = append(list, loss{"slice", func(g snapshot.Gap) { change(&s.Metadata, func(m *snapshot.Metadata) { lose(&m.Slice, g) }) }})
	}
	return append(list, loss{"end of the scan", func(g snapshot.Gap) {
		change(&s.Processes, func(p *snapshot.Processes) { p.Holders, p.Unfinished = nil, g })
	}})
}

func TestAGapNeverClearsAFailure(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	gaps := []snapshot.Gap{denied, timedOut, engine.Malformed("")}
	failing, tried := 0, 0
	eachScenario(func(name string, fresh func() *snap, c Config) {
		if Check(fresh(), c).Status != Fail {
			return
		}
		failing++
		for i := range losses(fresh()) {
			s := fresh()
			// After the one fact, lose a second at random.
			list, lost := losses(s), ""
			for _, l := range []loss{list[i], list[rng.IntN(len(list))]} {
				gap := gaps[rng.IntN(len(gaps))]
				l.apply(gap)
				lost += ", " + l.name + " " + gap.String()
				tried++
				// An optional source that errs blocks nothing.
				if slices.Contains([]string{"Metadata", "slice", "TPUEnv", "Past"}, l.name) {
					break
				}
				// Warn exits with 0, as Pass does.
				if got := Check(s, c).Status; got != Fail && got != Unknown {
					t.Errorf("%s%s: the verdict becomes %v", name, lost, got)
				}
			}
		}
	})
	if t.Logf("%d losses on %d failing hosts", tried, failing); failing < 100 {
		t.Error("too few hosts fail to show anything")
	}
}

func shuffle[T any](rng *rand.Rand, list []T) {
	rng.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
}

func shuffleFact[T any](rng *rand.Rand, f snapshot.Fact[[]T]) {
	list, _ := f.Get()
	shuffle(rng, list)
}

func TestOrderChangesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	eachScenario(func(name string, fresh func() *snap, c Config) {
		s := fresh()
		want := Check(s, c)
		shuffleFact(rng, s.Nodes)
		shuffleFact(rng, s.ChipStates)
		shuffleFact(rng, s.PCILinks)
		shuffleFact(rng, s.Listeners)
		shuffleFact(rng, s.Endpoints)
		shuffle(rng, s.Metrics)
		for _, series := range s.Metrics {
			shuffleFact(rng, series.Points)
		}
		procs, _ := s.Processes.Get()
		shuffle(rng, procs.Holders)
		for _, h := range procs.Holders {
			shuffle(rng, h.Nodes)
		}
		software, _ := s.Software.Get()
		for _, p := range software.Packages {
			shuffle(rng, p.Requires)
		}
		cores, _ := s.Cores.Get()
		shuffle(rng, cores.Cores)
		run, _ := s.Compute.Get()
		shuffle(rng, run.Devices)
		if got := Check(s, c); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	})
}

func TestReplayGivesTheSameReport(t *testing.T) {
	eachScenario(func(name string, fresh func() *snap, c Config) {
		s := fresh()
		before := encode(t, s)
		want := Check(s, c)
		if !slices.Equal(before, encode(t, s)) {
			t.Errorf("%s: Check changed its snapshot", name)
		}
		replayed, err := snapshot.Decode(before)
		if err != nil {
			t.Fatal(err)
		}
		if got := Check(replayed, c); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	})
}

// TestNeedsIsEnough checks that a probe of only what Needs asks for gets the
// results that a whole snapshot does.
func TestNeedsIsEnough(t *testing.T) {
	for _, table := range ruleTables() {
		for _, sc := range table.scenarios {
			s, c := sc.build(table.profile)
			want := resultOf(t, Check(s, c), table.rule)
			if want.Status == Skip {
				continue // it may rest on another rule
			}
			c.Skip = slices.DeleteFunc(seq.Map(Rules(), func(r RuleInfo) string { return r.ID }), func(id string) bool { return id == table.rule })
			want = resultOf(t, Check(s, c), table.rule)
			req := c.Needs()
			if _, remembered := s.Past.Get(); remembered {
				req = req.With(snapshot.SampleRequest())
			}
			for _, l := range losses(s) {
				field, _ := reflect.TypeFor[snap]().FieldByName(l.name)
				if source := snapshot.Source(field.Tag.Get("source")); source != "" && !req.Has(source) {
					l.apply(snapshot.Gap{})
				}
			}
			s.Metrics = slices.DeleteFunc(s.Metrics, func(x snapshot.Series) bool { return !slices.Contains(req.Metrics, x.Name) })
			if got := resultOf(t, Check(s, c), table.rule); !reflect.DeepEqual(got, want) {
				t.Errorf("%s/%s:\n got %+v\nwant %+v", table.rule, sc.name, got, want)
			}
		}
	}
}

func encode(tb testing.TB, s *snap) []byte {
	tb.Helper()
	data, err := json.Marshal(s)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func FuzzCheck(f *testing.F) {
	for _, table := range ruleTables() {
		for _, sc := range table.scenarios {
			if sc.want.Trips() {
				s, _ := sc.build(table.profile)
				f.Add(encode(f, s))
			}
		}
	}
	var custom []CustomRule
	for _, metric := range []string{snapshot.MetricHBM, "sequencer_state", "orbax_write_size"} {
		custom = append(custom, CustomRule{ID: metric, Metric: metric, Above: new(1.0), Levels: Levels{Cron: Fail}})
	}
	custom = append(custom, CustomRule{ID: "slow", Metric: "buffer_transfer_latency", Percentile: "p90", Above: new(1.0), Levels: Levels{Cron: Warn}})
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := snapshot.Decode(data)
		if err != nil {
			return
		}
		for _, profile := range everyProfile {
			wellFormed(t, Check(s, Config{Profile: profile, Custom: custom}))
			// Without these two, the rules behind them meet hosts that they would be spared.
			wellFormed(t, Check(s, Config{Profile: profile, MinCores: 2, ExpectChips: 4, Skip: []string{"chips-present", "chips-count"}}))
		}
	})
}
