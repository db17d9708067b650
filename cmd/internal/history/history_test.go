package history

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var begin = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func hostAt(since time.Duration, chips int, machine snapshot.Machine) *snapshot.Snapshot {
	var bus snapshot.Bus
	for i := range chips {
		bus.Chips = append(bus.Chips, snapshot.Chip{Address: fmt.Sprintf("0000:00:%02x.0", 4+i), Generation: "v6e"})
	}
	return &snapshot.Snapshot{
		Kind: snapshot.Kind, Schema: snapshot.Schema, Time: begin.Add(since), Hostname: "w0",
		Bus: snapshot.Known(bus, snapshot.Origin{}), Machine: snapshot.Known(machine, snapshot.Origin{}),
	}
}

var everyRule = strings.Fields("x y a-0 a-1 b-0 b-1 b-2 c-0 c-1 c-2 c-3 c-4")

// verdict has a failure for each code, and passes the other rules.
func verdict(profile health.Profile, codes ...string) health.Report {
	r := health.Report{Profile: profile}
	for _, rule := range everyRule {
		if !slices.Contains(codes, rule) {
			r.Results = append(r.Results, health.Result{Rule: rule, Status: health.Pass})
		}
	}
	for _, code := range codes {
		r.Results = append(r.Results, health.Result{Rule: code, Status: health.Fail, Kind: triage.Kind{Code: code, Owner: triage.Hardware, Action: triage.Reboot}, Subjects: new(triage.Subjects)})
	}
	return r
}

func remembering(t *testing.T, dir string) *Memory {
	return &Memory{Dir: dir, Patience: time.Minute, Warn: func(err error) { t.Error(err) }}
}

// recordAt has m take in a verdict with these findings, of the same machine and boot.
func recordAt(t *testing.T, m *Memory, since time.Duration, codes ...string) {
	m.Record(t.Context(), hostAt(since, 4, snapshot.Machine{Boot: "a"}), verdict(health.Cron, codes...))
}

func read(t *testing.T, dir string) reports.History {
	t.Helper()
	r, err := Read(dir, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEpisodesTellWhenHowLongAndHowOften(t *testing.T) {
	dir := t.TempDir()
	for minute, codes := range [][]string{nil, nil, {"x"}, {"x"}, nil, {"x", "y"}, {"y"}, {"y"}} {
		recordAt(t, remembering(t, dir), time.Duration(minute)*time.Minute, codes...)
	}
	r := read(t, dir)
	x := r.Findings[slices.IndexFunc(r.Findings, func(f reports.Recurrence) bool { return f.Code == "x" })]
	if len(r.Episodes) != 3 || x.Times != 2 || x.Seconds != 180 || x.Ongoing || !r.Episodes[2].End.IsZero() || r.Episodes[2].Seconds != 120 {
		t.Errorf("%+v", r)
	}
	if first := r.Episodes[0]; !first.Start.Equal(begin.Add(2*time.Minute)) || len(first.Before) != 2 {
		t.Errorf("the first episode is %+v", first)
	}
	if late, _ := Read(dir, begin.Add(5*time.Minute)); len(late.Episodes) != 2 {
		t.Errorf("since the fifth minute: %+v", late)
	}
}

func TestAnotherMachineStartsAfresh(t *testing.T) {
	was := snapshot.Machine{Product: "p", System: "s", CPUs: "c", Boot: "a"}
	for name, tt := range map[string]struct {
		machine  snapshot.Machine
		hostname string
		chips    int
	}{
		"a reboot":                     {snapshot.Machine{Product: "p", System: "s", CPUs: "c", Boot: "b"}, "w0", 8},
		"a user who cannot read an id": {snapshot.Machine{System: "s", CPUs: "c", Boot: "a"}, "w0", 8},
		"another pod":                  {was, "pod-2", 8},
		"a copy of the image":          {snapshot.Machine{Product: "q", System: "s", CPUs: "c", Boot: "b"}, "w0", 4},
		"a copy, seen by a user":       {snapshot.Machine{System: "s", CPUs: "c", Boot: "b"}, "w1", 4},
		"another type":                 {snapshot.Machine{Product: "p", System: "s", CPUs: "d", Boot: "b"}, "w0", 4},
	} {
		m := remembering(t, t.TempDir())
		m.Record(t.Context(), hostAt(0, 8, was), verdict(health.Cron, "x"))
		s := hostAt(time.Hour, 4, tt.machine)
		s.Hostname = tt.hostname
		if past, _ := m.Recall(t.Context(), s).Past.Get(); len(past.Chips) != tt.chips || (len(past.Episodes) == 1) != (tt.chips == 8) {
			t.Errorf("%s: %+v", name, past)
		}
	}
}

func TestAClockThatJumpsErasesNothing(t *testing.T) {
	const year = 365 * 24 * time.Hour
	m := remembering(t, t.TempDir())
	recordAt(t, m, 0, "x")
	recordAt(t, m, time.Minute)
	recordAt(t, m, 10*year, "y")
	recordAt(t, m, -10*year, "y")
	recordAt(t, m, 2*time.Minute)
	r := read(t, m.Dir)
	if len(r.Episodes) != 2 || r.Episodes[0].Seconds != 60 || r.Episodes[1].Seconds < 0 || r.Episodes[1].Seconds > longestStep.Seconds() {
		t.Errorf("%+v", r.Episodes)
	}
	if past, _ := m.Recall(t.Context(), hostAt(3*time.Minute, 4, snapshot.Machine{})).Past.Get(); len(past.Samples) != 1 {
		t.Errorf("samples from before the jumps are compared with the present: %+v", past.Samples)
	}
}

func TestDamageCostsOnlyItsRecord(t *testing.T) {
	m, rng := remembering(t, t.TempDir()), rand.New(rand.NewPCG(1, 4))
	for i := range 10 {
		recordAt(t, m, time.Duration(i)*time.Minute, fmt.Sprint("code-", i))
	}
	file := filepath.Join(m.Dir, journalFile)
	whole, err := os.ReadFile(file)
	must(t, err)
	for range 200 {
		damaged, at := bytes.Clone(whole), rng.IntN(len(whole)-1)
		damaged[at] ^= 1 << rng.IntN(8)
		must(t, os.WriteFile(file, damaged, 0o644))
		least := 9
		if whole[at] == '\n' { // that joins two records
			least = 8
		}
		if r := read(t, m.Dir); r.Damaged == 0 || len(r.Episodes) < least {
			t.Fatalf("with byte %d changed, %d episodes are left and %d records damaged", at, len(r.Episodes), r.Damaged)
		}
	}
}

func TestTwoWritersLoseNothing(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for _, profile := range []health.Profile{health.Cron, health.Readiness} {
		writers.Go(func() {
			m := remembering(t, dir)
			for i := range 15 {
				m.Record(t.Context(), hostAt(time.Duration(i)*time.Second, 4, snapshot.Machine{}), verdict(profile, fmt.Sprint("code-", i)))
			}
		})
	}
	writers.Wait()
	if r := read(t, dir); len(r.Episodes) != 30 || r.Damaged > 0 {
		t.Errorf("%d episodes, %d damaged", len(r.Episodes), r.Damaged)
	}
}

// child runs this test again in a process of its own, with a folder.
func child(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "HISTORY_TEST_DIR="+dir)
	return cmd
}

func TestAKilledWriterLeavesAWholeFolder(t *testing.T) {
	if dir := os.Getenv("HISTORY_TEST_DIR"); dir != "" {
		for i, m := 0, remembering(t, dir); ; i++ {
			recordAt(t, m, time.Duration(i)*time.Minute, fmt.Sprint("code-", i%7))
			fmt.Print(".")
		}
	}
	dir := t.TempDir()
	for round := range 5 {
		cmd := child(t, dir)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		for range 2 + round {
			_, err = out.Read(make([]byte, 1))
			must(t, err)
		}
		must(t, cmd.Process.Kill())
		_ = cmd.Wait() // it was killed
		if r := read(t, dir); r.Damaged > 0 || len(r.Episodes) < 2+round {
			t.Fatalf("round %d: %+v", round, r)
		}
	}
	recordAt(t, remembering(t, dir), time.Hour) // the lock is free
}

// A limit on the size of files fails a write as a full disk does.
func TestAFullDiskKeepsWhatWasThere(t *testing.T) {
	if dir := os.Getenv("HISTORY_TEST_DIR"); dir != "" {
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: 100}))
		m := &Memory{Dir: dir, Patience: time.Minute, Warn: func(err error) { fmt.Println(err) }}
		recordAt(t, m, time.Minute, "y")
		recordAt(t, m, 2*time.Minute, "z")
		return
	}
	dir := t.TempDir()
	recordAt(t, remembering(t, dir), 0, "x")
	out, err := child(t, dir).Output()
	must(t, err)
	if r := read(t, dir); strings.Count(string(out), "not remembered") != 1 || len(r.Episodes) != 1 || r.Damaged > 0 {
		t.Errorf("it said %q, and left %+v", out, r)
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	dir, newer := t.TempDir(), encode([]record{{Format: format + 1}})
	must(t, os.WriteFile(filepath.Join(dir, journalFile), newer, 0o644))
	var warned error
	recordAt(t, &Memory{Dir: dir, Patience: time.Minute, Warn: func(err error) { warned = err }}, 0, "x")
	if after, _ := os.ReadFile(filepath.Join(dir, journalFile)); !bytes.Equal(after, newer) || warned == nil || !strings.Contains(warned.Error(), "upgrade") {
		t.Errorf("it said %v, and left %s", warned, after)
	}
}

func TestSixWeeksStayWithinTheBounds(t *testing.T) {
	m := remembering(t, t.TempDir())
	const steps = 42 * 8
	for i := range steps {
		s := hostAt(time.Duration(i)*3*time.Hour, 4, snapshot.Machine{Boot: fmt.Sprint(i / 10)})
		if i > steps-40 {
			s.Kernel = snapshot.Known(strings.Repeat("x", maxSnapshot-1000), snapshot.Origin{})
		}
		m.Record(t.Context(), s, verdict(health.Cron, fmt.Sprint("a-", i%2), fmt.Sprint("b-", i%3), fmt.Sprint("c-", i%5)))
	}
	size := int64(0)
	must(t, filepath.WalkDir(m.Dir, func(_ string, d fs.DirEntry, err error) error {
		if info, _ := d.Info(); err == nil && !d.IsDir() {
			size += info.Size()
		}
		return err
	}))
	r := read(t, m.Dir)
	if size > 56<<20 || len(r.Episodes) > maxEpisodes+3 || r.To.Sub(r.From) > maxAge+24*time.Hour || r.Episodes[len(r.Episodes)-1].Snapshot == "" {
		t.Errorf("%d MiB, %d episodes, from %v to %v", size>>20, len(r.Episodes), r.From, r.To)
	}
}

func TestSamplesCoverTheLastSecondsAndTheLastHours(t *testing.T) {
	var m Memory
	const end = 4 * time.Hour
	for since := time.Duration(0); since < end; since += 10 * time.Second {
		m.Observe(t.Context(), hostAt(since, 4, snapshot.Machine{}))
	}
	past, _ := m.Recall(t.Context(), hostAt(end, 4, snapshot.Machine{})).Past.Get()
	within := func(d time.Duration) int {
		return len(slices.DeleteFunc(slices.Clone(past.Samples), func(x snapshot.Sample) bool { return x.Time.Before(begin.Add(end - d)) }))
	}
	if len(past.Samples) > maxSamples || within(time.Minute) < 4 || within(10*time.Minute)-within(time.Minute) < 8 || within(sampleAge)-within(time.Hour) < 3 {
		t.Errorf("%d samples: %d of the last minute, %d of ten, %d of an hour", len(past.Samples), within(time.Minute), within(10*time.Minute), within(time.Hour))
	}
}

func FuzzRecords(f *testing.F) {
	for _, name := range []string{journalFile, recentFile} {
		data, err := os.ReadFile("../../tpuprobe/testdata/release2/state/" + name)
		if err != nil {
			f.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			f.Add(bytes.TrimSpace(line[9:]))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var m Memory
		if m.state.decode(fmt.Appendf(nil, "%s %s\n", checksum(text), text)) != nil {
			return
		}
		if _, report := m.Judge(t.Context(), hostAt(0, 4, snapshot.Machine{Boot: "a"}), health.Config{}); len(report.Results) == 0 {
			t.Error("no verdict")
		}
		var again state
		if err := again.decode(m.state.journal()); err != nil || again.damaged > 0 {
			t.Errorf("what was written cannot be read: %v", err)
		}
	})
}
