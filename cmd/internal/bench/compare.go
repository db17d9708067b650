package main

import (
	"fmt"
	"path/filepath"
	"time"
)

// compare measures the figures of docs/performance.md, and prints the ratios.
func (s *stage) compare() error {
	short, long, crowd, settle, window := 300, 21, 2000, 5*time.Second, 2*time.Minute
	if s.quick {
		short, long, crowd, settle, window = 10, 2, 20, 3*time.Second, 2*time.Second
	}
	floor := func() *work { return &work{name: "the floor: an empty Go program", args: []string{s.floor()}} }
	readiness := func() *work {
		// The rule slice-error passes only if the job answered.
		return &work{name: "tpuprobe check --profile readiness", args: []string{s.tpuprobe(), "check", "--profile", "readiness", "--verbose"}, shows: []string{"PASS  slice-error"}}
	}
	preflight := func() *work {
		return &work{name: "tpuprobe check --profile preflight", args: []string{s.tpuprobe(), "check", "--profile", "preflight", "--verbose", "--timeout", "3m"},
			code: 1, shows: []string{"FAIL  devices-free", "PASS  holder-stale", "PASS  libtpu-loads"}}
	}
	tables := []string{"/dev/vfio/7", "18.75 GiB", "90.00%", "TensorCore Utilization", "45.00%"}
	quietFloor, quiet, busyFloor, busy := floor(), readiness(), floor(), readiness()
	five := &work{name: "a program that only links the five packages", args: []string{s.five()}}
	start := &work{name: "tpuprobe --list_metrics", args: []string{s.tpuprobe(), "--list_metrics"}, shows: []string{"hbm_usage"}}
	view := &work{name: "tpuprobe", args: []string{s.tpuprobe()}, shows: tables}
	theirView := &work{name: "tpu-info", args: []string{s.tpuInfo}, shows: tables}
	smallScan, scan, largeScan := preflight(), preflight(), preflight()
	theirScan := &work{name: "tpu-info -p", args: []string{s.tpuInfo, "-p"}, shows: []string{"/dev/vfio/7", "exe"}}
	stream := &resident{name: "tpuprobe --streaming", args: []string{s.tpuprobe(), "--streaming", "--rate", "1"}, shows: "18.75"}
	theirStream := &resident{name: "tpu-info --streaming", args: []string{s.tpuInfo, "--streaming", "--rate", "1"}, shows: "18.75"}
	serve := &resident{name: "tpuprobe serve --state", args: []string{s.tpuprobe(), "serve", "--state", filepath.Join(s.work, "state")}, shows: "msg=ready"}

	quiets, views, scans := s.withReleases(quiet), s.withReleases(view), s.withReleases(scan)

	fmt.Println("\nA v6e-8 with a job: medians, the 10th to 90th percentile, and peak memory")
	for _, step := range []func() error{
		func() error { return s.race(short, five, start) },
		func() error { return s.race(short, append(quiets, quietFloor)...) },
		func() error { return s.race(2*long+1, append(views, theirView)...) },
		func() error { return s.watch(settle, window, stream, theirStream, serve) },
		func() error { return s.grow(crowd/10, 10*crowd) },
		func() error { return s.race(long, smallScan) },
		func() error { return s.grow(crowd, 100*crowd) },
		func() error { return s.race(short, busyFloor, busy) },
		func() error { return s.race(long, append(scans, theirScan)...) },
		// Ten times the processes would use up most of a machine's 32,768 pids.
		func() error { return s.grow(2*crowd, 1000*crowd) },
		func() error { return s.race(long/2, largeScan) },
	} {
		if err := step(); err != nil {
			return err
		}
	}

	fmt.Println("\nRatios")
	s.printAgainst("readiness", quiets)
	s.printAgainst("the view", views)
	s.printAgainst("preflight, busy host", scans)
	printRatio("start-up / the five packages: CPU time", start.cpuTime()/five.cpuTime(), "at most 1.2")
	printRatio("readiness / the floor", quiet.time()/quietFloor.time(), "at most 4.2")
	printRatio("readiness / the floor, on the busy host", busy.time()/busyFloor.time(), "no more than that")
	printRatio("preflight, busy host / a tenth of its load: time", scan.time()/smallScan.time(), "at most 12")
	printRatio("preflight, busy host / a tenth of its load: memory", scan.memory()/smallScan.memory(), "1")
	printRatio("preflight, ten times the files / busy host: time", largeScan.time()/scan.time(), "at most 12")
	printRatio("preflight, ten times the files / busy host: memory", largeScan.memory()/scan.memory(), "1")
	printRatio("serve, idle: percent of a core", serve.msPerSecond/10, "under 0.3")
	printRatio("serve, idle: MiB", serve.mib, "under 30")
	if s.tpuInfo == "" {
		fmt.Println("Set TPU_INFO to tpu-info's executable to compare with it.")
		return nil
	}
	printRatio("tpu-info / the view: time", theirView.time()/view.time(), "at least 35")
	printRatio("tpu-info / the view: memory", theirView.memory()/view.memory(), "at least 3")
	printRatio("tpu-info -p / preflight, on the busy host", theirScan.time()/scan.time(), "at least 4")
	printRatio("tpu-info / tpuprobe, streaming: CPU time", theirStream.msPerSecond/stream.msPerSecond, "at least 20")
	return nil
}

func printRatio(what string, v float64, goal string) {
	fmt.Printf("%-58s %7.2f  goal: %s\n", what, v, goal)
}
