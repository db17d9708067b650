package health

import (
	"time"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// after gives a host n earlier samples, so far apart, that are its present one as changed by edit.
// The first of them has the number 0.
func after(n int, apart time.Duration, edit func(i int, x *snapshot.Sample)) edit {
	return func(s *snap) {
		change(&s.Past, func(p *snapshot.Past) {
			for i := range n {
				x := s.Sample()
				x.Time = taken.Add(-time.Duration(n-i) * apart)
				edit(i, &x)
				p.Samples = append(p.Samples, x)
			}
		})
	}
}

func unchanged(int, *snapshot.Sample) {}

func episodes(list ...snapshot.Episode) edit {
	return func(s *snap) {
		s.Machine = known(snapshot.Machine{Boot: "b"})
		change(&s.Past, func(p *snapshot.Past) { p.Episodes = list })
	}
}

func trendTables() []ruleTable {
	load := func(duty, queued, programs float64) edit {
		timing := snapshot.Point{Device: new(0), Distribution: &snapshot.Distribution{Count: programs, Buckets: []snapshot.Bucket{{Upper: 2e6, Count: programs}}}}
		return all(job, values(snapshot.MetricDuty, duty, duty, duty, duty), values("hlo_queue_size", queued), series("hlo_exec_timing", timing))
	}
	still := load(0, 2, 50)
	had := func(duty float64, first int) func(int, *snapshot.Sample) {
		return func(i int, x *snapshot.Sample) {
			if i < first {
				x.Duty = &duty
			}
		}
	}
	grew := func(each float64) func(int, *snapshot.Sample) {
		return func(i int, x *snapshot.Sample) { x.HBM = new(*x.HBM - each*float64(4-i)) }
	}
	errors := onLink(func(l *snapshot.PCILink) { l.NonFatal = known(2) })
	fault := func(ago time.Duration, action, boot string, chips ...string) snapshot.Episode {
		return snapshot.Episode{Rule: "pci-errors", Status: "warn", Code: "x", Owner: "hardware", Action: action, Boot: boot, Chips: chips, Start: taken.Add(-ago)}
	}
	held := snapshot.Episode{Rule: "devices-free", Status: "fail", Code: "x", Owner: "host", Action: "stop-holder", Start: taken}
	lost := func(s *snap) { lose(&s.Past, denied) }
	const minute = time.Minute
	return append(lastingTables(), []ruleTable{
		{"job-stalled", Cron, []scenario{
			{name: "25 s", edit: all(still, after(5, 5*time.Second, unchanged)), want: Warn, code: "job-stalled", pids: []int{4112}},
			{name: "24 s", edit: all(still, after(4, 6*time.Second, unchanged)), want: Pass},
			{name: "slow programs", edit: all(still, after(3, 3*time.Second, unchanged)), config: Config{Tunings: []Tuning{{Name: "stall_after", Value: 1}}}, want: Pass},
			{name: "programs end", edit: all(still, after(5, minute, func(i int, x *snapshot.Sample) { x.Programs = new(float64(i)) })), want: Pass},
			{name: "a compile", edit: all(load(0, 0, 50), after(5, minute, unchanged)), want: Pass},
			{name: "the first compile", edit: all(load(0, 2, 0), after(5, minute, unchanged)), want: Pass},
			{name: "work between", edit: all(load(90, 2, 50), after(5, minute, unchanged)), want: Pass},
			{name: "seen by readiness too", edit: all(still, after(5, minute, func(i int, x *snapshot.Sample) { x.Job = []string{x.Job, snapshot.UnseenJob}[i%2] })), want: Warn, code: "job-stalled"},
			{name: "in readiness", edit: all(still, after(5, minute, unchanged)), config: Config{Profile: Readiness}, want: Warn, code: "job-stalled"},
			{name: "another job", edit: all(still, after(5, minute, func(_ int, x *snapshot.Sample) { x.Job = "7" })), want: Skip},
			{name: "no past", edit: still, want: Skip},
			{name: "a lost past", edit: all(still, lost), want: Skip},
		}},
		{"input-starved", Cron, []scenario{
			{name: "29%", edit: all(load(29, 0, 50), after(3, minute, unchanged)), want: Warn, code: "input-starved"},
			{name: "30%", edit: all(load(30, 0, 50), after(3, minute, unchanged)), want: Pass},
			{name: "queued", edit: all(load(10, 2, 50), after(3, minute, unchanged)), want: Pass},
			{name: "no prefetch", edit: all(load(10, 2, 50), func(s *snap) {
				s.PyGrain = known([]snapshot.Series{{Name: "pygrain_dataset_prefetch_buffer_ready_count", Points: known([]snapshot.Point{{Value: new(0.0)}})}})
			}, after(3, minute, unchanged)), want: Warn, code: "input-starved"},
			{name: "no past", edit: load(10, 0, 50), want: Skip},
		}},
		{"duty-drop", Cron, []scenario{
			{name: "under half", edit: all(load(44, 2, 50), after(10, minute, had(90, 5))), want: Warn, code: "duty-dropped"},
			{name: "half", edit: all(load(45, 2, 50), after(10, minute, had(90, 5))), want: Pass},
			{name: "4 minutes", edit: all(load(40, 2, 50), after(10, minute, had(90, 6))), want: Pass},
			{name: "no job", edit: after(10, minute, unchanged), want: Skip},
		}},
		{"memory-climbs", Cron, []scenario{
			{name: "full in an hour", edit: all(job, after(4, 3*minute, grew(2))), want: Warn, code: "hbm-climbs"},
			{name: "full in a day", edit: all(job, after(4, 3*minute, grew(0.1))), want: Pass},
			{name: "for 8 minutes", edit: all(job, after(4, 2*minute, grew(2))), want: Pass},
			{name: "no past", edit: job, want: Skip},
		}},
		{"errors-grow", Cron, []scenario{
			{name: "grew", also: "pci-errors", edit: all(errors, after(2, minute, func(_ int, x *snapshot.Sample) { x.Errors = nil })), want: Warn, code: "pcie-errors-growing"},
			{name: "stands", also: "pci-errors", edit: all(errors, after(2, minute, unchanged)), want: Pass},
			{name: "not counted before", edit: all(errors, after(2, minute, func(_ int, x *snapshot.Sample) { x.Errors, x.Counted = nil, false })), want: Skip},
		}},
		{"rule-flaps", Cron, []scenario{
			{name: "3 in an hour", edit: episodes(fault(60*minute, "reboot", "b"), fault(minute, "reboot", "b"), fault(0, "reboot", "b")), want: Warn, code: "hardware-flaps"},
			{name: "3 in more", edit: episodes(fault(61*minute, "reboot", "b"), fault(minute, "reboot", "b"), fault(0, "reboot", "b")), want: Pass},
			{name: "jobs come and go", edit: episodes(held, held, held), want: Pass},
			{name: "no past", want: Skip},
		}},
		{"fault-repeats", Cron, []scenario{
			{name: "after a reboot", edit: episodes(fault(900*minute, "reboot", "a", "c1"), fault(90*minute, "replace", "b", "c1")), want: Warn, code: "fault-repeats", chips: []string{"c1"}},
			{name: "another chip", edit: episodes(fault(900*minute, "reboot", "a", "c2"), fault(90*minute, "replace", "b", "c1")), want: Pass},
			{name: "one boot", edit: episodes(fault(900*minute, "reboot", "b"), fault(90*minute, "replace", "b")), want: Pass},
			{name: "no past", want: Skip},
		}},
		{"chips-count", Readiness, []scenario{
			{name: "had eight", edit: func(s *snap) { s.Past = known(snapshot.Past{Chips: make([]string, 8)}) }, want: Fail, code: "chip-missing"},
			{name: "had eight, and four are expected", edit: func(s *snap) { s.Past = known(snapshot.Past{Chips: make([]string, 8)}) }, config: Config{ExpectChips: 4}, want: Pass},
			{name: "labelled eight", edit: func(s *snap) { s.Metadata = known(snapshot.Metadata{NodeChips: known(8)}) }, want: Fail, code: "chip-missing"},
			{name: "eight on disk", edit: onDisk("v6e-8", "2,4,1"), want: Fail, code: "chip-missing"},
			{name: "two hosts on disk", edit: onDisk("v6e-8", "2,2,1"), want: Pass},
			{name: "one chip on disk", machine: "v6e x1", edit: onDisk("v6e-1", "2,2,1"), want: Pass},
			{name: "another VM's disk", edit: onDisk("v5litepod-8", "2,4,1"), want: Pass},
		}},
	}...)
}

func onDisk(accelerator, bounds string) edit {
	return func(s *snap) {
		s.TPUEnv = known(snapshot.Env{{Name: "TPU_ACCELERATOR_TYPE", Value: accelerator}, {Name: "TPU_CHIPS_PER_HOST_BOUNDS", Value: bounds}})
	}
}
