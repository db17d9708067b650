package workload

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/rules/host"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	endpointSilent    = engine.Kind{Code: "endpoint-silent", Owner: triage.Job, Action: triage.StopHolder}
	endpointBroken    = engine.Kind{Code: "endpoint-broken", Owner: triage.Job, Action: triage.FixJob}
	metricsIncomplete = engine.Kind{Code: "metrics-incomplete", Owner: triage.Job, Action: triage.None}
)

var endpointGrace = &engine.Threshold{Name: "endpoint_grace", Unit: engine.Seconds, Default: 2 * 60}

var metricsEndpoint = &engine.HostRule{
	ID:   "metrics-endpoint",
	Asks: "Does the job serve its metrics?",
	Checks: "Trips when chips have been held for over endpoint_grace (2 minutes) and no metrics endpoint answers. " +
		"Past that grace it also trips when an endpoint hangs, answers badly, or leaves out a device or a " +
		"device's HBM or duty cycle. A closed port is fine when another answers, and on Kaggle, which serves " +
		"none. It also trips when a process that holds no chip answers; the other rules then ignore what it says.",
	Why:        "A working libtpu serves metrics. Silence means left-over processes, a stuck runtime or another port, and leaves the other workload rules blind.",
	Fix:        "Give the job's port with --metrics-addr or TPU_RUNTIME_METRICS_PORTS. If the holders are left over from a dead job, stop them.",
	Levels:     engine.Levels{Cron: engine.Warn},
	Kinds:      []engine.Kind{endpointSilent, endpointBroken, metricsIncomplete, endpointStray},
	Thresholds: []*engine.Threshold{endpointGrace},
	Optional:   []snapshot.Source{snapshot.SourceProcesses, snapshot.SourceNodes, snapshot.SourceSelf, snapshot.SourceLock, snapshot.SourceListeners},
	Metrics:    []string{snapshot.MetricHBM, snapshot.MetricDuty},
	After:      []string{"chips-present"},
	Check:      checkMetricsEndpoint,
}

func checkMetricsEndpoint(h *engine.Host) engine.Finding {
	endpoints, ok := h.Endpoints.Get()
	if !ok {
		return h.Without("the metrics endpoints", h.Endpoints.Gap())
	}
	if h.StrayEndpoint() {
		return strayEndpoint(h)
	}
	o := h.HostOccupancy()
	holders := o.Holders
	var answering []string
	var fs engine.Findings
	for _, e := range endpoints {
		if e.Answered {
			answering = append(answering, e.Address)
		}
		if engine.Misbehaves(e) {
			fs.Add(whoListens(h, e.Address).Warn(endpointBroken, "the metrics endpoint "+e.Address+engine.Trouble(e), "the rules about the running job are blind to what it serves"))
		}
	}
	age, aged := jobAge(h, holders)
	switch {
	case len(fs) > 0:
	case len(answering) > 0:
		fs = omissions(h, answering)
	case !o.InUse():
		return scanGaps(h).Or(engine.Skipped(engine.NoJob))
	case len(holders) == 0:
		return scanGaps(h).Or(engine.Unchecked("a hidden process holds chips, and no metrics endpoint answers: " + o.Signs[0]))
	case onKaggle(h):
		return engine.Skipped("a Kaggle notebook serves no metrics")
	case o.Changing:
		return engine.Unchecked("a job is starting or ending")
	case !aged:
		return h.Unreadable("the age of the job", engine.Malformed("a holder has no start time"))
	default:
		fs.Add(silence(h, endpoints, o, age))
	}
	switch {
	case len(fs) == 0:
		return engine.Passed("the job's metrics are served at " + phrase.Brief(answering))
	case aged && age <= h.Duration(endpointGrace):
		return engine.Unchecked("the job is " + phrase.Span(age) + " old, and may not serve its metrics yet")
	case len(holders) > 0 && h.Runs(host.HolderStale.ID) && !slices.ContainsFunc(holders, func(p snapshot.Holder) bool { return host.StaleState(p.Process) == "" }):
		return engine.ExplainedBy(host.HolderStale.ID)
	}
	return aboutJob(h, fs.Or(fs[0]))
}

// silence is the finding for holders whose endpoints all refuse.
func silence(h *engine.Host, endpoints []snapshot.Endpoint, o snapshot.Occupancy, age time.Duration) engine.Finding {
	addresses := seq.Map(endpoints, func(e snapshot.Endpoint) string { return e.Address })
	summary := fmt.Sprintf("no metrics endpoint answers at %s, and chips have been held for %s by %s",
		phrase.Brief(addresses), phrase.Span(age), host.DescribeAll(h, host.Processes(o.Holders)))
	evidence := append(seq.Map(endpoints, func(e snapshot.Endpoint) string { return cmp.Or(e.Problem.Detail, e.Address+": "+e.Problem.String()) }), host.HolderEvidence(h, o.Holders...)...)
	return orStop(h, "name the job's port with --metrics-addr", "or, if the job is a left-over", o.Holders).
		Warn(endpointSilent, summary, evidence...).AboutChips(host.Addresses(o.Held)...)
}

// onKaggle goes by Kaggle's own variable, or by the word that it gives in place of an address.
func onKaggle(h *engine.Host) bool {
	env, _ := h.Env.Get()
	return env.First("KAGGLE_KERNEL_RUN_TYPE").Value != "" || env.First("TPU_PROCESS_ADDRESSES").Value == "local"
}

// omissions has a warning for what the replies of a healthy runtime would have had.
func omissions(h *engine.Host, answering []string) engine.Findings {
	var fs engine.Findings
	from := "the reply of " + phrase.Brief(answering)
	look := host.Advice{Fix: "see what it reports", Command: "tpuprobe --metrics-addr " + phrase.Quote(strings.Join(answering, ","))}
	for _, name := range []string{snapshot.MetricHBM, snapshot.MetricDuty} {
		if _, ok := h.Metric(name).Get(); ok {
			continue
		}
		if gap := h.Metric(name).Gap(); gap.Reason == snapshot.NotAsked {
			fs.Add(h.Unreadable(name, gap))
		} else {
			fs.Add(look.Warn(metricsIncomplete, from+" leaves out "+name, gap.String()))
		}
	}
	if len(fs) > 0 {
		return fs
	}
	usage, use := h.Usage(), h.CoreUse()
	ids := "devices reported: " + cmp.Or(strings.Join(seq.Map(usage, func(u snapshot.Usage) string { return strconv.Itoa(u.ID) }), ", "), "none")
	expected := cmp.Or(use.Held, use.Total)
	if procs, _ := h.Processes.Get(); use.Held == 0 && procs.Hidden() && bits.OnesCount(uint(len(usage))) == 1 {
		expected = len(usage) // a job that cannot be seen may have taken a half or a quarter of the chips
	}
	if len(usage) < expected {
		fs.Add(look.Warn(metricsIncomplete, fmt.Sprintf("%s has only %d of %s", from, len(usage), phrase.Count(expected, "device")), ids))
	}
	for _, u := range usage {
		if u.HBMUsed == nil || u.HBMTotal == nil {
			fs.Add(look.Warn(metricsIncomplete, fmt.Sprintf("%s leaves out the HBM of device %d", from, u.ID), ids))
		}
		if u.Duty == nil {
			fs.Add(look.Warn(metricsIncomplete, fmt.Sprintf("%s leaves out the duty cycle of device %d", from, u.ID), ids))
		}
	}
	return fs
}

func whoListens(h *engine.Host, address string) host.Advice {
	port := address[strings.LastIndexByte(address, ':')+1:]
	return host.Advice{Fix: "restart the job if it is stuck; first see what listens there", Command: listenerCommand(h, port)}
}

func listenerCommand(h *engine.Host, port string) string {
	return host.Sudo(h) + "ss -ltnp " + phrase.Quote("sport = :"+port)
}
