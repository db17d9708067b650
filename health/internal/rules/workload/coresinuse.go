package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	coresIdle       = engine.Kind{Code: "cores-idle", Owner: triage.Job, Action: triage.FixJob}
	coresNotStarted = engine.Kind{Code: "cores-not-started", Owner: triage.Job, Action: triage.Wait}
	coresLacking    = engine.Kind{Code: "cores-lacking", Owner: triage.Environment, Action: triage.FixEnvironment}
)

var coresInUse = &engine.HostRule{
	ID:   "cores-in-use",
	Asks: "Does the job use all its devices?",
	Checks: "Trips when some of the devices that jobs have taken are at work and others are not; chips left free on a " +
		"shared host do not count. A device is at work when its duty cycle is above zero; on v2 and v3 two " +
		"devices share a duty cycle, so it must also hold over 256 MiB of HBM. With --min-cores N it runs in " +
		"every profile and fails when fewer than N work, even with no job.",
	Why:      "A script that was never made parallel runs on the first device without complaint, and takes eight times as long on eight.",
	Fix:      "Shard over jax.devices() in JAX, or start with torch_xla.launch in PyTorch/XLA. Under Accelerate, leave device placement to it.",
	Levels:   engine.Levels{Cron: engine.Warn},
	Demanded: func(c engine.Settings) bool { return c.MinCores > 0 },
	Kinds:    []engine.Kind{coresIdle, coresNotStarted, coresLacking},
	Optional: []snapshot.Source{snapshot.SourceProcesses, snapshot.SourceNodes, snapshot.SourceSoftware},
	Metrics:  []string{snapshot.MetricHBM, snapshot.MetricDuty},
	After:    []string{"chips-present"},
	Check:    engine.OnChips(checkCoresInUse),
}

func checkCoresInUse(h *engine.Host) engine.Finding {
	use, duty := h.CoreUse(), h.Metric(snapshot.MetricDuty)
	_, hasDuty := duty.Get()
	gap := duty.Gap()
	if hasDuty {
		gap = engine.Malformed(fmt.Sprintf("the metrics do not tell whether %s %s", phrase.Count(use.Unknown, "device"), phrase.OneOrMany(use.Unknown, "works", "work")))
	} else if !gap.Absent() {
		use.Unknown = use.Total // an endpoint that hangs may have a busy job behind it
	}
	summary := fmt.Sprintf("%d of %s in use", use.Working, phrase.Count(use.Total, "core"))
	evidence := func() []string {
		lines := describeUsage(h.Usage())
		if !hasDuty {
			lines = append(lines, snapshot.MetricDuty+": "+gap.String())
		}
		if use.Unknown > 0 {
			lines = append(lines, "nothing is known of "+phrase.Count(use.Unknown, "device"))
		}
		return lines
	}

	least := h.MinCores
	switch {
	case use.Working+use.Unknown < least:
		return aboutJob(h, tooFewCores(h, use, fmt.Sprintf("%s, and at least %d must be", summary, least), evidence()))
	case use.Working < least:
		return h.Unreadable("how many cores are in use", gap)
	case least > 0 && h.Profile != engine.Cron:
		return engine.Passed(summary) // only cron minds idle cores beyond the number demanded
	case !hasDuty:
		return h.NoMetric(snapshot.MetricDuty, gap)
	case use.Working > 0 && use.Working+use.Unknown < max(use.Held, len(h.Usage())):
		return aboutJob(h, coresIdle.Warn(summary, useEveryCore(h), evidence()...))
	case use.Unknown > 0 && least == 0:
		return h.Unreadable("how many cores are in use", gap)
	}
	return engine.Passed(summary)
}

// tooFewCores is the failure of --min-cores, by its cause.
func tooFewCores(h *engine.Host, use snapshot.CoreUse, summary string, evidence []string) engine.Finding {
	switch {
	case h.MinCores > use.Total:
		return coresLacking.Fail(summary, fmt.Sprintf("lower --min-cores to %d, or use a larger host", use.Total), "--min-cores counts the devices of this host, not of its slice")
	case use.Working == 0:
		return coresNotStarted.Fail(summary, "start the job, or give it time to compile with --wait", evidence...)
	}
	return coresIdle.Fail(summary, useEveryCore(h), evidence...)
}

// useEveryCore gives advice for the frameworks that are installed. Readiness does not look for them.
func useEveryCore(h *engine.Host) string {
	software, _ := h.Software.Get()
	var advice []string
	for _, p := range software.Frameworks() {
		switch {
		case p.Name == "jax":
			advice = append(advice, "in JAX, shard over jax.devices(), and check jax.local_device_count()")
		case p.Name == "torch-xla":
			advice = append(advice, "in PyTorch/XLA, start with torch_xla.launch(main) or accelerate launch --tpu, and check torch_xla.runtime.world_size()")
		case p.TPUBuild:
			advice = append(advice, "in TensorFlow, build the model in the scope of a tf.distribute.TPUStrategy")
		}
	}
	if len(advice) == 0 || h.Profile == engine.Readiness {
		return "spread the program over every device, and check how many its framework sees"
	}
	return strings.Join(slices.Compact(advice), "; ")
}

// describeUsage gives one line to neighbours that are alike, such as the seven idle devices of eight.
func describeUsage(usage []snapshot.Usage) []string {
	var lines, ids []string
	for i, u := range usage {
		ids = append(ids, strconv.Itoa(u.ID))
		if i+1 == len(usage) || describeLoad(usage[i+1]) != describeLoad(u) {
			lines, ids = append(lines, phrase.OneOrMany(len(ids), "device ", "devices ")+phrase.Brief(ids)+": "+describeLoad(u)), nil
		}
	}
	return lines
}

func describeLoad(u snapshot.Usage) string {
	duty, hbm := "unknown", "unknown"
	if u.Duty != nil {
		duty = phrase.Rounded(*u.Duty) + "%"
	}
	if u.HBMUsed != nil {
		hbm = fmt.Sprintf("%.2f GiB", *u.HBMUsed/(1<<30))
	}
	return "duty cycle " + duty + ", HBM in use " + hbm
}
