package fakes

import (
	"fmt"
	"slices"
	"time"

	pb "github.com/tpuprobe/tpuprobe/libtpu/metricspb"
)

const gib = 1 << 30

// A plan describes a host. It starts healthy and idle, faults edit it, and only
// then is anything written, so that faults combine.
type plan struct {
	machine
	now    time.Time
	worker int
	slice  int      // its number, in a job of several
	env    []string // NAME=value, over the slice's own; an empty value unsets

	bus       [][]*function // the chips
	others    []*function
	noSysfs   bool
	noControl bool // /dev/vfio/vfio is absent
	enabled   bool // the chips are, with no process
	hugePages string

	self      process
	processes []*process
	container bool // only the caller's own pid namespace is visible
	private   bool // other users' descriptors are closed to the caller
	kernelLog []kernelLine
	kernel    kernelState

	job     job
	running bool

	lock     *lockFile // one that is there without the job
	log      runtimeLog
	logOwner int
	disk     diskState

	resources resources

	packages   []distribution
	venv       bool
	library    LibraryFault
	openSite   bool // any user may write to the library's folder
	badLink    int  // the score of one ICI link
	throttle   int  // the score of one chip
	sdk        []SDKValue
	sdkIsGiven bool

	metadata metadata
	course   course
	asAlice  bool // the command runs as her, in a mount namespace
}

// A job is the process that holds the chips, and what it serves.
type job struct {
	process
	chips     int // how many it holds, from the first; 0 for all
	endpoint  endpointMode
	servers   int // how many metrics ports it has
	firstPort int
	page      string

	loads      []load // by local device
	multiSlice bool
	sdkOnly    bool
	noErrors   bool // the gauges of errors do not exist
	sliceError bool
	hang       bool
	cancelled  bool
	haltedCore bool
	replies    []Reply
	editCores  []func(*pb.Core, *pb.Sequencer)
}

// A load is what one device is doing.
type load struct {
	hbm, duty float64 // bytes, percent
	idle      time.Duration
	queued    int // programs, beyond those that its duty cycle stands for
}

func newPlan(m machine) *plan {
	p := &plan{
		machine:   m,
		now:       time.Now(),
		bus:       chipFunctions(m),
		others:    otherFunctions(m.chip.vfio),
		hugePages: "[always] madvise never",
		self:      process{pid: 9500, parent: 2950, name: "tpuprobe", uid: alice, state: 'R'},
		processes: systemProcesses(m.chip.agent),
		kernelLog: usualKernelLog(),
		log:       runtimeLog{age: 20 * time.Minute},
		logOwner:  alice,
		packages:  usualPackages(m.chip),
		metadata:  metadata{maintenance: "NONE", preempted: "FALSE", upcoming: "NONE"},
		job: job{
			process: process{pid: 4112, parent: 4080, name: "python3", uid: bob, age: 3 * time.Hour, locks: true},
			servers: 1,
			page:    usualPage(),
			loads:   make([]load, m.chips*m.chip.devices),
		},
	}
	p.everyLoad(load{hbm: 0.6 * p.hbmBytes(), duty: 90})
	return p
}

func (p *plan) hbmBytes() float64 { return float64(int64(p.chip.hbm * gib)) }

func (p *plan) everyLoad(l load) {
	for i := range p.job.loads {
		p.job.loads[i] = l
	}
}

// givenChips returns the chips that have their nodes.
func (p *plan) givenChips() [][]*function {
	return slices.DeleteFunc(slices.Clone(p.bus), func(chip []*function) bool { return len(nodesOf(chip)) == 0 })
}

// jobChips returns the chips that the job holds when it runs.
func (p *plan) jobChips() [][]*function {
	chips := p.givenChips()
	if p.job.chips > 0 {
		chips = chips[:min(len(chips), p.job.chips)]
	}
	return chips
}

// jobLoads returns the loads of the devices that the job has.
func (p *plan) jobLoads() []load {
	return p.job.loads[:min(len(p.job.loads), len(p.jobChips())*p.chip.devices)]
}

// deviceID returns the slice-wide id of a local device.
func (p *plan) deviceID(local int) int {
	return p.chipID(p.worker, local/p.chip.devices)*p.chip.devices + local%p.chip.devices
}

func (p *plan) hostname() string { return fmt.Sprintf("t1v-n-%x-w-%d", 0x5eed0c1a+p.slice, p.worker) }

func (p *plan) boot() time.Time { return p.now.Add(-12 * 24 * time.Hour).Truncate(time.Second) }

// usualPackages are a JAX that knows the chips, with its libtpu.
func usualPackages(chip model) []distribution {
	if chip.name == "8i" || chip.name == "8t" {
		return jaxPackages("0.11.1", "0.11.1", "0.0.46")
	}
	return jaxPackages("0.10.2", "0.10.2", "0.0.42")
}
