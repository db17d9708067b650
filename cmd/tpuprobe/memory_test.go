package main_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tpuprobe/tpuprobe/cmd/internal/history"
	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// says runs tpuprobe, and wants an exit code and some text on stdout or stderr.
func says(t *testing.T, host *fakes.Host, code int, text string, args ...string) result {
	t.Helper()
	cmd := command(host, args...)
	cmd.Env = append(cmd.Env, "TPUPROBE_TIMEOUT="+patientTimeout)
	r := finish(t, host, cmd)
	if r.code != code || !strings.Contains(r.stdout+r.stderr, text) {
		t.Errorf("%v: want exit %d and %q, got %d:\n%s%s", args, code, text, r.code, r.stdout, r.stderr)
	}
	return r
}

// aMinuteLater lets the next probe read the SDK.
func aMinuteLater(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, "sdk"))) }

func TestWhatWasNotCheckedIsNamed(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"sdk-error", "containers-only"} {
		host := start(t, "v5p-8", "ici-down", fault)
		says(t, host, 0, ". Not checked: ici-links, throttling\n", "check")
		says(t, host, 0, `"unchecked":["ici-links","throttling"]`, "check", "-o", "json")
		says(t, host, 0, `tpuprobe_unchecked{profile="cron",rule="ici-links"} 1`, "check", "-o", "prometheus")
		says(t, host, 2, "UNKNOWN  ici-links", "check", "--require", "ici-links")
	}
	host := start(t, "v6e-4", "job")
	says(t, host, 0, `"unchecked":[]`, "check", "-o", "json")
	says(t, host, 2, "no rule of the readiness profile", "check", "--profile", "readiness", "--require", "ici-links")
}

func TestARequiredRuleMayComeLast(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-4")
	says(t, host, 0, "product in", slices.Concat([]string{"check", "--wait", "1m", "--require", "compute,ici-links"}, activeArgs())...)
	says(t, host, 2, "only with --active", "check", "--profile", "preflight", "--require", "compute")
}

func TestADeadLinkStandsUntilItsRulePasses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	node := []string{"check", "--state", dir, "-o", "node", "--drained-for", "ici-links"}
	says(t, start(t, "v5p-8", "ici-down"), 1, "drain ici-links", node...)
	for _, fault := range []string{"sdk-error", "lib-abort", "containers-only"} {
		host := start(t, "v5p-8", fault)
		aMinuteLater(t, dir)
		says(t, host, 1, "scores 10; not checked since", node...)
		says(t, host, 0, `"ongoing":true`, "history", "--state", dir, "-o", "json")
		says(t, host, 0, "hold ici-links", "check", "-o", "node", "--drained-for", "ici-links")
	}
	host := start(t, "v5p-8")
	aMinuteLater(t, dir)
	says(t, host, 0, "hold ici-links: the hardware must stay well", node...)
	says(t, host, 0, "repair", "history", "--state", dir, "--acknowledge")
	says(t, host, 0, "well\n", node...)
}

func TestTheActiveTestEndsAFaultThatOnlyAJobShows(t *testing.T) {
	t.Parallel()
	host, config := start(t, "v6e-4", "hbm-full"), filepath.Join(t.TempDir(), "config.yaml")
	putFile(t, config, "thresholds: {well_for: 0s}\n"+
		"rules: [{id: ours, metric: hbm_usage, above: 1, owner: hardware, action: reboot, levels: {cron: fail}}]\n")
	flags := []string{"check", "--state", t.TempDir(), "--config", config}
	node := append(slices.Clone(flags), "-o", "node", "--drained-for", "ours")
	says(t, host, 1, "; ends by --active or --acknowledge\n", node...)
	must(t, host.StopJob())
	says(t, host, 1, "not checked since; ends by --active", node...)
	says(t, host, 0, "product in", append(flags, activeArgs()...)...)
	says(t, host, 0, "well\n", node...)
}

func TestEveryoneAgreesWithTheNodesMemory(t *testing.T) {
	t.Parallel()
	host := start(t, "v6e-8", "chips-vanish")
	dir := host.Root + history.DefaultDir
	d := startServe(t, host, "--state", dir, "--interval", "20ms", "--no-sdk", "--timeout", patientTimeout)
	must(t, host.Step())
	d.await(t, http.StatusServiceUnavailable, "this machine had 8")
	d.stop(t)
	before := contentOf(t, dir+"/recent")
	for _, profile := range []string{"readiness", "preflight", "cron"} {
		says(t, host, 1, "this machine had 8", "check", "--profile", profile)
	}
	says(t, host, 0, "chip-missing", "snapshot")
	says(t, host, 0, "chips-count in cron", "history")
	says(t, host, 0, "PASS", "check", "--state=")
	says(t, host, 2, "without 4 of its chips, still missing: 0000:", "history", "--acknowledge")
	if contentOf(t, dir+"/recent") != before {
		t.Error("the folder was written without --state, or without a confirmation")
	}
	says(t, host, 0, "still missing", "history", "--acknowledge", "--yes")
	says(t, host, 0, "well\n", "check", "-o", "node", "--drained-for", "chips-count")
}

func TestANodeReadsTheSDKOnceAMinute(t *testing.T) {
	t.Parallel()
	host := start(t, "v5p-8", "ici-down")
	dir := host.Root + history.DefaultDir
	var services sync.WaitGroup
	for range 3 {
		services.Go(func() { run(t, host, "check", "--state", dir, "--timeout", patientTimeout) })
	}
	services.Wait()
	for _, args := range [][]string{{"--state", dir}, nil, {"--profile", "preflight", "--libtpu-mode", "off"}} {
		says(t, host, 1, "scores 10\n", append([]string{"check"}, args...)...)
	}
	d := startDaemon(t, command(host, "serve", "--listen", "127.0.0.1:0", "--state", dir))
	d.await(t, http.StatusServiceUnavailable, "scores 10")
	d.stop(t)
	if reads := libraryCalls(t, host, "GetLibtpuSdkApi"); len(reads) != 1 {
		t.Errorf("the SDK was read %d times", len(reads))
	}
}

func TestHistoryReplaysAFailureWithItsFlags(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v6e-4"), t.TempDir()
	says(t, host, 1, "expected by --expect-chips", "check", "--state", dir, "--expect-chips", "8")
	_, line, _ := strings.Cut(says(t, host, 0, "replay: ", "history", "--state", dir).stdout, "replay: tpuprobe")
	if r := finish(t, host, exec.Command("sh", "-c", binary+line)); r.code != 1 || !strings.Contains(r.stdout, "expected by --expect-chips") {
		t.Errorf("%s: %+v", line, r)
	}
}

func TestCronPrintsOnlyChangesOfTheHost(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v6e-4", "hbm-full", "chip-blinks"), t.TempDir()
	for step, want := range []string{"", "", "does not respond", "v6e-4: WARN", ""} {
		for _, want := range []string{want, ""} {
			r := run(t, host, "check", "--state", dir, "--if-changed", "--timeout", patientTimeout)
			if !strings.Contains(r.stdout, want) || want == "" && r.stdout != "" || r.stderr != "" {
				t.Errorf("step %d: want %q, got %+v", step, want, r)
			}
		}
		must(t, host.Step())
	}
	says(t, host, 2, "needs --state", "check", "--if-changed")
}

func TestASilenceGoesByTheNodesName(t *testing.T) {
	t.Parallel()
	host, config := start(t, "v6e-4", "dead-chip-config"), filepath.Join(t.TempDir(), "config.yaml")
	putFile(t, config, "silences: [{rule: chip-status, hosts: ['gke-tpu-*'], reason: known}]\n")
	says(t, host, 1, "FAIL", "check", "--config", config)
	says(t, host, 0, `host="gke-tpu-1",accelerator="v6e-4",slice="pool"`,
		"check", "--config", config, "--node-name", "gke-tpu-1", "--slice-name", "pool", "-o", "prometheus")
}

// factsOf returns each known fact in a snapshot's JSON form, the nested ones too.
func factsOf(value any) (facts []map[string]any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			facts = append(facts, factsOf(item)...)
		}
	case map[string]any:
		if v["known"] == true {
			facts = append(facts, v)
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			facts = append(facts, factsOf(v[key])...)
		}
	}
	return facts
}

// A source is one fact of a snapshot's JSON form, under one of its keys.
type source struct {
	key  string
	fact map[string]any
}

func sourcesOf(doc map[string]any) (all []source) {
	for _, key := range slices.Sorted(maps.Keys(doc)) {
		for _, fact := range factsOf(doc[key]) {
			all = append(all, source{key, fact})
		}
	}
	return all
}

// takeAway returns s, whose JSON form is doc, with a gap for each of these sources.
func takeAway(t *testing.T, s snapshot.Snapshot, doc map[string]any, reason snapshot.Reason, lost ...source) *snapshot.Snapshot {
	changed := make(map[string]any)
	for _, l := range lost {
		l.fact["known"], l.fact["gap"], changed[l.key] = false, snapshot.Gap{Reason: reason}, doc[l.key]
		defer func() { l.fact["known"] = true }()
	}
	if changed["metrics"] != nil {
		s.Metrics = nil // or the original's would be overwritten
	}
	data, err := json.Marshal(changed)
	must(t, err, json.Unmarshal(data, &s))
	return &s
}

// Each fault that drains is remembered, and then each source in turn is taken away, with another at random.
func TestTakingASourceAwayNeverResumesANode(t *testing.T) {
	t.Parallel()
	// With no time to prove itself in, only the missing evidence can hold the node.
	config := health.Config{Tunings: []health.Tuning{{Name: "well_for"}}}
	reasons := []snapshot.Reason{snapshot.NotPresent, snapshot.Declined, snapshot.NotAsked, snapshot.Denied, snapshot.TimedOut, snapshot.Malformed}
	cases := slices.DeleteFunc(everyCase(), func(c hostCase) bool {
		return c.waits || !slices.ContainsFunc(c.want, func(f finding) bool { return f.status == health.Fail && f.profiles != "P" })
	})
	rng, drained, tried, seen := rand.New(rand.NewPCG(19, 1)), 0, 0, make(map[string]bool)
	for _, c := range cases {
		host, err := fakes.Start(c.accelerator, strings.Fields(c.fault)...)
		if errors.Is(err, fakes.ErrNeedsRoot) {
			continue
		}
		must(t, err)
		saved := run(t, host, "snapshot", "--metadata", "--timeout", patientTimeout).stdout
		must(t, host.Close())
		var doc map[string]any
		whole, err := snapshot.Decode([]byte(saved))
		numbers := json.NewDecoder(strings.NewReader(saved))
		numbers.UseNumber()
		must(t, err, numbers.Decode(&doc))
		var memory history.Memory
		s, report := memory.Judge(t.Context(), whole, config)
		drain := health.Node{}.Advise(s, config, report)
		if drain.State != health.NodeDrain || seen[drain.Reason] {
			continue
		}
		drained, seen[drain.Reason] = drained+1, true
		sources := sourcesOf(doc)
		for _, lost := range sources {
			tried++
			reason := reasons[rng.IntN(len(reasons))]
			blind := takeAway(t, *whole, doc, reason, lost, sources[rng.IntN(len(sources))])
			later := memory.Recall(t.Context(), blind)
			if advice := (health.Node{}).Advise(later, config, health.Check(later, config)); advice.State == health.NodeWell {
				t.Errorf("%s: %+v, and well with %q for %.200v", c.fault, drain, reason, lost)
			}
			forgetful := health.Node{DrainedFor: drain.Rule}
			if advice := forgetful.Advise(blind, config, health.Check(blind, config)); advice.State == health.NodeWell {
				t.Errorf("%s, with no state folder: %+v, and well with %q for %.200v", c.fault, drain, reason, lost)
			}
		}
	}
	if t.Logf("%d losses on %d drained hosts", tried, drained); drained < 10 {
		t.Error("too few hosts drain to show anything")
	}
}

func TestAFaultThatAnotherProfileFoundLasts(t *testing.T) {
	t.Parallel()
	host, dir := start(t, "v5p-8", "ici-down"), t.TempDir()
	says(t, host, 0, "PASS", "check", "--state", dir, "--profile", "readiness")
	says(t, host, 1, "FAIL", "check", "--state", dir)
	says(t, host, 1, "lasting-faults  ici-links: ICI link", "check", "--state", dir, "--profile", "readiness")
}

func TestAFleetIsToldByCause(t *testing.T) {
	t.Parallel()
	dir, good, bad := t.TempDir(), start(t, "v6e-4"), start(t, "v6e-4", "wrong-driver")
	for host, image := range map[*fakes.Host]string{good: "1", bad: "2"} {
		must(t, os.MkdirAll(host.Root+"/etc", 0o755))
		putFile(t, host.Root+"/etc/os-release", "PRETTY_NAME=\"Some OS\"\nBUILD_ID="+image+"\n")
	}
	for i, host := range []*fakes.Host{good, bad, good, bad} {
		putFile(t, fmt.Sprint(dir, "/", i), says(t, host, 0, "", "snapshot", "--node-name", fmt.Sprint("n", i)).stdout)
	}
	says(t, good, 1, "image Some OS 2: on 2 of these, and 0 of 2 healthy hosts", "slice", "--fleet", dir)
	says(t, good, 1, `"hosts":["n1","n3"]`, "slice", "--fleet", dir, "-o", "json")
	says(t, good, 0, "2 hosts: PASS", "slice", "--fleet", dir+"/0", dir+"/2")
}
