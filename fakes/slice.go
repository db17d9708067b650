package fakes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/tpuprobe/tpuprobe/libtpu/metricspb"
)

// A sliceFault edits every host of a slice, and the culprit in another way.
type sliceFault struct {
	name, summary string
	slices        int // how many are staged, if more than one
	all, culprit  func(*plan)
}

// SliceFaults lists the faults of a whole slice, for [Slice]. Their culprit is
// the third worker, or the last of fewer.
func SliceFaults() []Fault {
	var list []Fault
	for _, f := range sliceFaults() {
		list = append(list, Fault{Name: f.name, Summary: f.summary, Group: "Slice", Accelerator: "v6e-16"})
	}
	return list
}

// Slice describes each host of a slice, in order. A fault is one of
// [SliceFaults], one of [Faults] for every host, or that with "@N" for worker N.
func Slice(accelerator string, faults ...string) ([]Spec, error) {
	m, err := findMachine(accelerator)
	if err != nil {
		return nil, err
	}
	hosts, count := m.hosts.size(), 1
	var whole []sliceFault
	ofWorker := make([][]string, hosts)
	for _, fault := range faults {
		if i := slices.IndexFunc(sliceFaults(), func(f sliceFault) bool { return f.name == fault }); i >= 0 {
			whole, count = append(whole, sliceFaults()[i]), max(count, sliceFaults()[i].slices)
			continue
		}
		name, at, onOne := strings.Cut(fault, "@")
		only, err := strconv.Atoi(at)
		if onOne && (err != nil || only < 0 || only >= hosts) {
			return nil, fmt.Errorf("fault %s: %s has workers 0 to %d", fault, accelerator, hosts-1)
		}
		for worker := range hosts {
			if !onOne || worker == only {
				ofWorker[worker] = append(ofWorker[worker], name)
			}
		}
	}
	if len(whole) > 0 && hosts < 2 {
		return nil, fmt.Errorf("fault %s needs a slice of several hosts, unlike %s; it suits v6e-16", whole[0].name, accelerator)
	}
	now := time.Now()
	var specs []Spec
	for i := range count * hosts {
		s := Spec{Accelerator: accelerator, Faults: ofWorker[i%hosts], inSlice: func(p *plan) {
			p.now, p.slice, p.worker = now, i/hosts, i%hosts
			for _, f := range whole {
				if f.all != nil {
					f.all(p)
				}
				if f.culprit != nil && p.slice == count-1 && p.worker == min(2, hosts-1) {
					f.culprit(p)
				}
			}
		}}
		if _, err := s.plan(); err != nil {
			return nil, err
		}
		specs = append(specs, s)
	}
	return specs, nil
}

func sliceFaults() []sliceFault {
	onCores := func(p *plan, edit func(*pb.Core, *pb.Sequencer)) { p.job.editCores = append(p.job.editCores, edit) }
	hung := func(p *plan) {
		runJob(p)
		p.course.stands = true
		p.everyLoad(load{hbm: 0.6 * p.hbmBytes(), idle: 2 * time.Minute})
		onCores(p, func(_ *pb.Core, s *pb.Sequencer) { s.Pc, s.Tag = 0x2a40, 7 })
	}
	hang := func(name, summary string, edit func(*pb.Core, *pb.Sequencer)) sliceFault {
		return sliceFault{name: name, summary: "the job hangs, and " + summary, all: hung, culprit: func(p *plan) { onCores(p, edit) }}
	}
	saysSlices := func(count int) func(*plan) {
		return func(p *plan) {
			runJob(p)
			p.job.multiSlice = true
			p.setenv("MEGASCALE_NUM_SLICES="+itoa(count), "MEGASCALE_SLICE_ID="+itoa(p.slice), "MEGASCALE_COORDINATOR_ADDRESS=10.130.0.2")
		}
	}
	onFirstWorker := func(environ ...string) func(*plan) {
		return func(p *plan) {
			if p.worker == 0 {
				p.setenv(environ...)
				runJob(p)
			}
		}
	}
	return []sliceFault{
		{name: "one-host-of-slice", summary: "the job runs on worker 0 only", all: onFirstWorker()},
		{name: "own-job", summary: "healthy: worker 0 runs a job with the bounds of one host", all: onFirstWorker("TPU_PROCESS_BOUNDS=1,1,1")},
		{name: "worker-died", summary: "the job has ended on one worker", all: hung, culprit: func(p *plan) { p.running = false }},
		{name: "worker-failed-first", summary: "one worker logged a failure and ended, and the others then lost the slice", all: func(p *plan) {
			hung(p)
			p.job.sliceError, p.log = true, runtimeLog{age: time.Minute, last: "INTERNAL: Failed to get global TPU topology."}
		}, culprit: func(p *plan) {
			p.running, p.log = false, runtimeLog{age: 2 * time.Minute, last: "Failed to discover ICI network topology"}
		}},
		hang("other-program", "one worker runs another program", func(c *pb.Core, _ *pb.Sequencer) { c.Fingerprint = []byte{0x0d, 0xd0, 0x0e, 0x01} }),
		hang("input-stall", "one worker stands at pc 0", func(_ *pb.Core, s *pb.Sequencer) { s.Pc = 0 }),
		hang("nothing-queued", "one worker has queued no program", func(c *pb.Core, _ *pb.Sequencer) { c.Queued = nil }),
		hang("stands-apart", "one worker stands elsewhere in the program", func(_ *pb.Core, s *pb.Sequencer) { s.Pc = 0x19c0 }),
		{name: "stalled", summary: "the job hangs, and libtpu reports one worker at another operation", all: func(p *plan) {
			hung(p)
			p.log = runtimeLog{age: 3 * time.Minute, stalledAt: "all-reduce.42"}
		}, culprit: func(p *plan) { p.log.stalledAt = "fusion.7" }},
		{name: "sampled-apart", summary: "healthy: each worker is seen at another launch, and one between two programs", all: func(p *plan) {
			runJob(p)
			onCores(p, func(c *pb.Core, _ *pb.Sequencer) {
				c.LaunchId += int32(2 * p.worker)
				c.Fingerprint, c.Queued[0].LaunchId = []byte{byte(p.worker % 2)}, int64(c.LaunchId)+1
			})
		}, culprit: func(p *plan) { onCores(p, func(c *pb.Core, s *pb.Sequencer) { s.Pc, c.Queued = 0, nil }) }},
		{name: "slow-worker", summary: "one worker has a third of the others' duty cycle", all: runJob, culprit: func(p *plan) {
			p.everyLoad(load{hbm: 0.6 * p.hbmBytes(), duty: 30})
		}},
		{name: "stranger", summary: "one host is of another slice", culprit: func(p *plan) { p.slice++ }},
		{name: "other-type", summary: "one worker is told that the slice is twice as large", culprit: func(p *plan) {
			family, size, _ := strings.Cut(p.typ, "-")
			n, _ := strconv.Atoi(size) // every type ends in a number
			p.setenv("TPU_ACCELERATOR_TYPE=" + family + "-" + itoa(2*n))
		}},
		{name: "two-slices", summary: "healthy: a job on two slices, whose worker ids repeat", slices: 2, all: saysSlices(2)},
		{name: "slice-gone", summary: "all hosts say three slices, and two exist", slices: 2, all: saysSlices(3)},
	}
}
