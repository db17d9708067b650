package health

import (
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func workloadTables() []ruleTable {
	event := func(name string, details ...string) edit {
		return all(job, series(name, snapshot.Point{Value: new(1.0), Details: variables(details...)}))
	}
	sliceFault := event(snapshot.MetricSliceError, "type=SLICE_FAILURE_CHIP_DRIVER_ERROR", "error_message=chip 2 on w3 stopped")
	answers, refused := snapshot.Endpoint{Address: "localhost:8431", Answered: true}, snapshot.Endpoint{Address: "localhost:8432", Problem: notPresent}
	hbm, duty, idle := snapshot.MetricHBM, snapshot.MetricDuty, snapshot.MetricIdle
	oneCore := all(job, values(duty, 85, 0, 0, 0))
	idling := func(age time.Duration, seconds float64) edit {
		return all(jobAged(age), values(duty, 0, 0, 0, 0), values(idle, 9000, seconds, 9000, 9000))
	}
	seenSocket := all(listening(snapshot.AgentPort, 8431), onProcesses(func(p *snapshot.Processes) { p.Sockets = []uint64{8431} }))
	halted := all(serving, func(s *snap) { s.Cores = known(snapshot.CoreStates{Cores: []snapshot.Core{{Error: "made up"}}}) })
	ready := Config{Profile: Readiness}
	return []ruleTable{
		{"slice-error", Cron, []scenario{
			{name: "calm", edit: job, want: Pass},
			{name: "fault", edit: sliceFault, want: Fail, code: "slice-failed", pids: []int{4112}, names: "SLICE_FAILURE_CHIP_DRIVER_ERROR|chip 2 on w3 stopped"},
			{name: "a slice of one host", edit: event(snapshot.MetricSliceError, "type=SLICE_FAILURE_CHIP_DRIVER_ERROR", "topology=2x2"), want: Fail, code: "slice-chip-error", chips: chipsAt(0, 1, 2, 3)},
			{name: "a slice of four", edit: event(snapshot.MetricSliceError, "type=SLICE_FAILURE_CHIP_DRIVER_ERROR", "topology=4x4"), want: Fail, code: "slice-failed"},
			{name: "in readiness", edit: sliceFault, config: ready, want: Warn, code: "slice-failed"},
			{name: "idle", want: Skip, names: "no job"},
			{name: "hung", edit: all(job, hung), config: ready, want: Skip},
			{name: "unreadable", edit: all(job, noSeries(snapshot.MetricSliceError, timedOut)), want: Unknown},
		}},
		{"job-hang", Cron, []scenario{
			{name: "calm", edit: all(job, values(snapshot.MetricJobHang, 0)), want: Pass},
			{name: "one slice", edit: job, want: Skip},
			{name: "hang", edit: all(event(snapshot.MetricJobHang, "error_type=HANG_DETECTED"), values(idle, 9000)), want: Fail, code: "job-hung", pids: []int{4112}, names: "HANG_DETECTED"},
			{name: "no value", edit: all(job, series(snapshot.MetricJobHang, snapshot.Point{})), want: Unknown},
		}},
		{"stall-file", Cron, []scenario{
			{name: "none", edit: func(s *snap) { s.StallFiles = known([]snapshot.StallFile{}) }, want: Pass},
			{name: "old", edit: all(job, stalledAgo(time.Hour+time.Second)), want: Pass},
			{name: "fresh", edit: all(job, standsStill, stalledAgo(time.Hour)), want: Warn, code: "stall-reported", pids: []int{4112}, names: "stall_summary|where the job stands"},
			{name: "it went on", edit: all(job, stalledAgo(time.Minute)), want: Warn, code: "stall-reported", names: "has gone on"},
			{name: "it ended", edit: stalledAgo(time.Minute), want: Warn, code: "stall-reported", names: "has ended"},
			{name: "of the job before", edit: all(jobAged(time.Minute), stalledAgo(2*time.Minute)), want: Warn, code: "stall-reported", names: "has ended"},
			{name: "unreadable", edit: func(s *snap) { lose(&s.StallFiles, timedOut) }, want: Unknown},
		}},
		{"core-error", Cron, []scenario{
			{name: "calm", edit: job, want: Pass},
			{name: "nobody holds a chip", edit: halted, want: Skip},
			{name: "the listener holds none", edit: all(halted, hidden, seenSocket), want: Skip},
			{name: "the listener is not the holder's", edit: all(halted, seenSocket, holding(snapshot.Process{PID: 7, User: "alice", State: "S"})), want: Skip},
			{name: "a hidden job", edit: all(halted, hidden), want: Fail, code: "core-halted"},
			{name: "another host's job", edit: all(halted, endpoints(snapshot.Endpoint{Address: "w1:8431", Answered: true})), want: Fail, code: "core-halted"},
			{name: "halt", edit: all(job, func(s *snap) {
				s.Cores = known(snapshot.CoreStates{Cores: []snapshot.Core{{ID: 1}, {ID: 2, Error: "stopped\nat pc 0x1f4"}}})
			}), want: Fail, code: "core-halted", pids: []int{4112}, names: `core 2|"stopped at pc 0x1f4"`},
			{name: "unreadable", edit: all(job, func(s *snap) { lose(&s.Cores, timedOut) }), want: Unknown},
		}},
		{"metrics-endpoint", Cron, []scenario{
			{name: "serves", edit: all(job, endpoints(refused, answers)), want: Pass},
			{name: "v3", machine: "v3 x4", edit: job, want: Pass},
			{name: "7x", machine: "7x x4", edit: job, want: Pass},
			{name: "idle", want: Skip},
			{name: "starting", edit: holding(python(7, "S", 2*time.Minute)), want: Skip},
			{name: "silent", edit: holding(python(7, "S", 2*time.Minute+time.Second)), want: Warn, code: "endpoint-silent", chips: chipsAt(0, 1, 2, 3), pids: []int{7}, names: "localhost:8431"},
			{name: "stray", edit: all(serving, seenSocket), want: Warn, code: "endpoint-stray", names: "bob|8431"},
			{name: "just ended", edit: serving, want: Skip},
			{name: "longer grace", edit: holding(python(7, "S", time.Hour)), config: Config{Tunings: []Tuning{{Name: "endpoint_grace", Value: 3600}}}, want: Skip},
			{name: "hung", edit: all(job, hung), want: Warn, code: "endpoint-broken", pids: []int{4112}, names: "localhost:8431"},
			{name: "hung with no holder", edit: hung, want: Warn, code: "endpoint-broken"},
			{name: "hung and young", edit: all(jobAged(time.Minute), hung), want: Skip},
			{name: "one of two is bad", edit: all(job, endpoints(answers, snapshot.Endpoint{Address: "localhost:8432", Problem: engine.Malformed("not gRPC")})), want: Warn, code: "endpoint-broken", names: "8432|not gRPC"},
			{name: "a device short", edit: all(job, values(hbm, 1, 1, 1), values(duty, 9, 9, 9)), want: Warn, code: "metrics-incomplete", names: "3 of 4"},
			{name: "a duty short", edit: all(job, values(duty, 9, 9, 9)), want: Warn, code: "metrics-incomplete", names: "device 3"},
			{name: "no HBM", edit: all(job, noSeries(hbm, notPresent)), want: Warn, code: "metrics-incomplete", names: "hbm_usage"},
			{name: "no scan", edit: func(s *snap) { lose(&s.Processes, timedOut) }, want: Unknown},
		}},
		{"hbm-pressure", Cron, []scenario{
			{name: "98", edit: all(job, values(hbm, 94, 98, 94, 94)), want: Pass},
			{name: "over", edit: all(job, values(hbm, 94, 98.01, 94, 99.2)), want: Warn, code: "hbm-nearly-full", pids: []int{4112}, names: "device 1|99%"},
			{name: "threshold", edit: job, config: Config{Tunings: []Tuning{{Name: "hbm_percent", Value: 50.0}}}, want: Warn, code: "hbm-nearly-full"},
			{name: "from the SDK alone", edit: values(hbm, 99), want: Warn, code: "hbm-nearly-full"},
			{name: "no capacity", edit: series(hbm, snapshot.Point{Value: new(1.0)}), want: Unknown},
		}},
		{"cores-in-use", Cron, []scenario{
			{name: "all", edit: job, want: Pass, names: "4 of 4 cores in use"},
			{name: "one", edit: oneCore, want: Warn, code: "cores-idle", pids: []int{4112}, names: "1 of 4|jax.devices"},
			{name: "one under PyTorch", edit: all(oneCore, withTorch), want: Warn, code: "cores-idle", names: "torch_xla.launch"},
			{name: "more than there are", edit: job, config: Config{MinCores: 5}, want: Fail, code: "cores-lacking"},
			{name: "none", edit: idling(time.Minute, 60), want: Pass},
			{name: "shared host", edit: all(holding(python(7, "S", time.Hour), 0, 1), serving, values(hbm, 9, 9), values(duty, 9, 9)), want: Pass, names: "2 of 4"},
			{name: "duty per chip", machine: "v3 x4", edit: job, want: Pass, names: "8 of 8"},
			{name: "one of a pair", machine: "v3 x4", edit: all(oneCore, values(hbm, 9, 0.01, 0, 0, 0, 0, 0, 0)), want: Warn, code: "cores-idle", names: "1 of 8"},
			{name: "idle", want: Skip},
			{name: "too few", edit: oneCore, config: Config{MinCores: 2}, want: Fail, code: "cores-idle"},
			{name: "too few in readiness", edit: oneCore, config: Config{Profile: Readiness, MinCores: 2}, want: Fail, code: "cores-idle"},
			{name: "just enough", edit: oneCore, config: Config{MinCores: 1}, want: Warn, code: "cores-idle"},
			{name: "enough for readiness", edit: oneCore, config: Config{Profile: Readiness, MinCores: 1}, want: Pass},
			{name: "no job", config: Config{Profile: Preflight, MinCores: 1}, want: Fail, code: "cores-not-started", names: "0 of 4"},
			{name: "could be enough", edit: all(job, values(duty, 9, 9, 9)), config: Config{Profile: Readiness, MinCores: 4}, want: Unknown},
			{name: "could not", edit: all(job, values(duty, 9, 9, 0)), config: Config{Profile: Readiness, MinCores: 4}, want: Fail, code: "cores-idle"},
			{name: "hung", edit: hung, config: Config{Profile: Readiness, MinCores: 4}, want: Unknown},
		}},
		{"job-idle", Cron, []scenario{
			{name: "busy", edit: job, want: Pass},
			{name: "idle", edit: idling(40*time.Minute, 2400), want: Warn, code: "job-idle", chips: chipsAt(0, 1, 2, 3), pids: []int{4112}, names: "40m"},
			{name: "900 s", edit: idling(time.Hour, 900), want: Warn, code: "job-idle"},
			{name: "899 s", edit: idling(time.Hour, 899), want: Pass},
			{name: "compiling", edit: idling(15*time.Minute-time.Second, 9000), want: Pass},
			{name: "threshold", edit: idling(time.Hour, 60), config: Config{Tunings: []Tuning{{Name: "idle_after", Value: 60}}}, want: Warn, code: "job-idle"},
			{name: "hidden", edit: all(hidden, serving, values(idle, 9000)), want: Warn, code: "job-idle"},
			{name: "unreadable", edit: all(job, noSeries(idle, timedOut)), want: Unknown},
		}},
	}
}
