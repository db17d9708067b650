package main

import (
	"errors"
	"path/filepath"
	"time"
)

func (s *stage) floorWork() *work {
	return &work{name: "the floor: an empty Go program", args: []string{s.floor()}}
}

func (s *stage) readiness() *work {
	return &work{
		name: "tpuprobe check --profile readiness", args: []string{s.tpuprobe(), "check", "--profile", "readiness", "--verbose"},
		shows: []string{"PASS slice-error"}, // only if the job answered
	}
}

func (s *stage) preflight() *work {
	return &work{
		name: "tpuprobe check --profile preflight",
		args: []string{s.tpuprobe(), "check", "--profile", "preflight", "--verbose", "--timeout", "3m"},
		code: 1, shows: []string{"FAIL devices-free", "PASS holder-stale", "PASS libtpu-loads"},
	}
}

// compareStarts times the commands that are mostly the start of a program.
func (s *stage) compareStarts() error {
	many, few := 300, 31
	if s.quick {
		many, few = 10, 2
	}
	tables := []string{"/dev/vfio/7", "18.75 GiB", "90.00%", "TensorCore Utilization", "45.00%"}
	five := &work{name: "a program that only links the five packages", args: []string{s.five()}}
	start := &work{name: "tpuprobe --list_metrics", args: []string{s.tpuprobe(), "--list_metrics"}, shows: []string{"hbm_usage"}}
	floor, ready := s.floorWork(), s.readiness()
	view := &work{name: "tpuprobe", args: []string{s.tpuprobe()}, shows: tables}
	theirs := &work{name: "tpu-info", args: []string{s.tpuInfo}, shows: tables}
	readies, views := s.withReleases(ready), s.withReleases(view)
	err := errors.Join(s.race(many, five, start), s.race(many, append(readies, floor)...), s.race(few, append(views, theirs)...))
	if err != nil {
		return err
	}
	printRatio("start-up / the five packages: CPU time", start.cpuTime()/five.cpuTime(), "at most 1.2")
	printRatio("readiness / the floor", ready.time()/floor.time(), "at most 4.2")
	s.printAgainst("readiness", readies)
	s.printAgainst("the view", views)
	printRatio("tpu-info / the view: time", theirs.time()/view.time(), "at least 35")
	printRatio("tpu-info / the view: memory", theirs.memory()/view.memory(), "at least 3")
	return nil
}

// compareIdle watches the commands that keep running, for longer than the minute for which they reuse a source.
func (s *stage) compareIdle() error {
	settle, window := 5*time.Second, 70*time.Second
	if s.quick {
		settle, window = 3*time.Second, 2*time.Second
	}
	stream := &resident{name: "tpuprobe --streaming", args: []string{s.tpuprobe(), "--streaming", "--rate", "1"}, shows: "18.75"}
	theirs := &resident{name: "tpu-info --streaming", args: []string{s.tpuInfo, "--streaming", "--rate", "1"}, shows: "18.75"}
	serve := &resident{
		name: "tpuprobe serve --state", args: []string{s.tpuprobe(), "serve", "--state", filepath.Join(s.work, "state")},
		shows: "msg=ready",
	}
	if err := s.watch(settle, window, stream, theirs, serve); err != nil {
		return err
	}
	printRatio("serve, idle: percent of a core", serve.msPerSecond/10, "under 0.3")
	printRatio("serve, idle: MiB", serve.mib, "under 30")
	if s.tpuInfo != "" {
		printRatio("tpu-info / tpuprobe, streaming: CPU time", theirs.msPerSecond/stream.msPerSecond, "at least 20")
	}
	return nil
}

// compareBusy times pre-flight as the host fills with processes and open files.
func (s *stage) compareBusy() error {
	many, few, crowd := 200, 15, 2000
	if s.quick {
		many, few, crowd = 10, 2, 20
	}
	floor, ready := s.floorWork(), s.readiness()
	small, scan, large := s.preflight(), s.preflight(), s.preflight()
	theirs := &work{name: "tpu-info -p", args: []string{s.tpuInfo, "-p"}, shows: []string{"/dev/vfio/7", "exe"}}
	scans := s.withReleases(scan)
	for _, step := range []func() error{
		func() error { return s.grow(crowd/10, 10*crowd) },
		func() error { return s.race(few, small) },
		func() error { return s.grow(crowd, 100*crowd) },
		func() error { return s.race(many, floor, ready) },
		func() error { return s.race(few, append(scans, theirs)...) },
		// Ten times the processes would use up most of a machine's 32,768 pids.
		func() error { return s.grow(2*crowd, 1000*crowd) },
		func() error { return s.race(max(few/5, 1), large) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	s.printAgainst("preflight, busy host", scans)
	printRatio("readiness / the floor, on the busy host", ready.time()/floor.time(), "as on a quiet one")
	printRatio("preflight, busy host / a tenth of its load: time", scan.time()/small.time(), "at most 12")
	printRatio("preflight, busy host / a tenth of its load: memory", scan.memory()/small.memory(), "1")
	printRatio("preflight, ten times the files / busy host: time", large.time()/scan.time(), "at most 12")
	printRatio("preflight, ten times the files / busy host: memory", large.memory()/scan.memory(), "1")
	printRatio("tpu-info -p / preflight, on the busy host", theirs.time()/scan.time(), "at least 4")
	return nil
}
