package health

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// The tests build their snapshots from a healthy, idle host and a list of edits.

type edit func(*snapshot.Snapshot)

const (
	testSite    = "/usr/local/lib/python3.12/dist-packages"
	testLibrary = testSite + "/libtpu/libtpu.so"
	gib         = 1 << 30
)

var (
	taken      = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	notPresent = snapshot.Gap{Reason: snapshot.NotPresent}
	denied     = snapshot.Gap{Reason: snapshot.Denied}
	timedOut   = snapshot.Gap{Reason: snapshot.TimedOut}
	declined   = snapshot.Gap{Reason: snapshot.Declined}
)

func known[T any](v T) snapshot.Fact[T] { return snapshot.Known(v, snapshot.Origin{}) }

func lose[T any](f *snapshot.Fact[T], g snapshot.Gap) { *f = snapshot.Missing[T](g, f.Origin()) }

func change[T any](f *snapshot.Fact[T], do func(*T)) {
	v, _ := f.Get()
	do(&v)
	*f = snapshot.Known(v, f.Origin())
}

// build returns a host such as "v6e x4", with the edits made.
func build(machine string, edits ...edit) *snapshot.Snapshot {
	name, number, _ := strings.Cut(machine, " x")
	n, _ := strconv.Atoi(number)
	gen, _ := snapshot.GenerationByName(name)
	var (
		bus    snapshot.Bus
		nodes  []snapshot.Node
		states []snapshot.ChipState
		links  []snapshot.PCILink
	)
	addNode := func(path string) {
		nodes = append(nodes, snapshot.Node{Path: path, File: known(snapshot.File{Path: path, Exists: true, Owner: "root", Mode: 0o666, Usable: true})})
	}
	for i := range n {
		chip := snapshot.Chip{Address: fmt.Sprintf("0000:00:%02x", 4+i), Generation: gen.Name}
		for j := range max(gen.Functions, 1) {
			f := snapshot.Function{Address: fmt.Sprintf("%s.%d", chip.Address, j), Driver: "accel", Node: fmt.Sprintf("/dev/accel%d", i)}
			state := snapshot.ChipState{Address: f.Address, Status: known("ALIVE"), Responds: known(true), Owned: known(false)}
			if gen.VFIO {
				f.Driver, f.Group = "vfio-pci", strconv.Itoa(len(nodes))
				f.Node = "/dev/vfio/" + f.Group
				lose(&state.Status, notPresent)
				lose(&state.Owned, notPresent)
			}
			addNode(f.Node)
			chip.Functions, states = append(chip.Functions, f), append(states, state)
			links = append(links, snapshot.PCILink{Address: f.Address, Fatal: known(0), NonFatal: known(0), Width: known(16), MaxWidth: known(16)})
		}
		if gen.Functions == 1 {
			chip.Address += ".0"
		}
		bus.Chips = append(bus.Chips, chip)
	}
	if gen.VFIO {
		addNode(snapshot.VFIOControl)
	}
	s := &snapshot.Snapshot{
		Kind: snapshot.Kind, Schema: snapshot.Schema, Time: taken, Hostname: "w0",
		Bus: known(bus), Nodes: known(nodes), ChipStates: known(states), PCILinks: known(links),
		Env:       known(snapshot.Env{}),
		Self:      known(snapshot.Caller{UID: 1000, User: "alice", Memlock: math.MaxUint64}),
		Processes: known(snapshot.Processes{Scanned: 100}),
		Listeners: known([]snapshot.Listener{{Port: snapshot.AgentPort, User: "root", Inode: 1}}),
		Lock:      known(snapshot.Lock{File: snapshot.File{Path: snapshot.LockPath}}),
		LogDir:    known(snapshot.File{Path: "/tmp/tpu_logs"}),
		HugePages: known("always"),
		KernelLog: known([]snapshot.LogLine{}),
		Plugin:    known(snapshot.Plugin{APIVersion: "0.90", Kind: gen.Kinds[0]}),
		SDK:       known(snapshot.SDK{}),
		Endpoints: known([]snapshot.Endpoint{{Address: "localhost:8431", Problem: notPresent}}),
	}
	lose(&s.Metadata, declined)
	lose(&s.RuntimeLog, notPresent)
	lose(&s.Cores, notPresent)
	for _, m := range snapshot.Metrics() {
		if m.Exporter == "" && !m.Shape.OfCores() {
			noSeries(m.Name, notPresent)(s)
		}
	}
	healthy := []edit{
		disk(100*gib, 50*gib, 1000, 500), values(snapshot.MetricICI, 0, 0), values(snapshot.MetricThrottle, 0, 0, 0, 0),
		installed(jaxAt("0.10.2", "0.0.42.*"), pkg("jaxlib", "0.10.2"), libtpuAt("libtpu", "0.0.42")),
	}
	if name == "8i" || name == "8t" {
		healthy = append(healthy, installed(jaxAt("0.11.1", "0.0.46.*"), pkg("jaxlib", "0.11.1"), libtpuAt("libtpu", "0.0.46")))
	}
	for _, e := range append(healthy, edits...) {
		e(s)
	}
	return s
}

func all(edits ...edit) edit {
	return func(s *snapshot.Snapshot) {
		for _, e := range edits {
			e(s)
		}
	}
}

// env sets variables, given as NAME=value.
func env(settings ...string) edit {
	return func(s *snapshot.Snapshot) {
		change(&s.Env, func(e *snapshot.Env) { *e = slices.Concat(variables(settings...), *e) })
	}
}

func variables(settings ...string) snapshot.Env {
	return seq.Map(settings, func(setting string) snapshot.Variable {
		name, value, _ := strings.Cut(setting, "=")
		return snapshot.Variable{Name: name, Value: value}
	})
}

func metadata(do func(*snapshot.Metadata)) edit {
	return func(s *snapshot.Snapshot) {
		m := snapshot.Metadata{Slice: known(snapshot.Env{}), Maintenance: known("NONE"), Preempted: known(false), Upcoming: known("")}
		do(&m)
		s.Metadata = known(m)
	}
}

func onBus(do func(*snapshot.Bus)) edit { return func(s *snapshot.Snapshot) { change(&s.Bus, do) } }

func onFunctions(do func(*snapshot.Function)) edit {
	return onBus(func(b *snapshot.Bus) {
		for _, c := range b.Chips {
			for i := range c.Functions {
				do(&c.Functions[i])
			}
		}
	})
}

func onNodes(do func(*snapshot.File), indexes ...int) edit {
	return func(s *snapshot.Snapshot) {
		nodes, _ := s.Nodes.Get()
		for _, i := range indexes {
			change(&nodes[i].File, do)
		}
	}
}

func noNodes(indexes ...int) edit {
	return onNodes(func(f *snapshot.File) { *f = snapshot.File{Path: f.Path} }, indexes...)
}

func onState(i int, do func(*snapshot.ChipState)) edit {
	return func(s *snapshot.Snapshot) { change(&s.ChipStates, func(l *[]snapshot.ChipState) { do(&(*l)[i]) }) }
}

func onLink(do func(*snapshot.PCILink)) edit {
	return func(s *snapshot.Snapshot) { change(&s.PCILinks, func(l *[]snapshot.PCILink) { do(&(*l)[0]) }) }
}

func onProcesses(do func(*snapshot.Processes)) edit {
	return func(s *snapshot.Snapshot) { change(&s.Processes, do) }
}

func hidden(s *snapshot.Snapshot) { onProcesses(func(p *snapshot.Processes) { p.Denied = 40 })(s) }

func listening(ports ...int) edit {
	return func(s *snapshot.Snapshot) {
		s.Listeners = known(seq.Map(ports, func(port int) snapshot.Listener {
			return snapshot.Listener{Port: port, User: "bob", Inode: uint64(port)}
		}))
	}
}

func python(pid int, state string, age time.Duration) snapshot.Process {
	return snapshot.Process{PID: pid, Name: "python3", User: "bob", State: state, Started: taken.Add(-age)}
}

// holding makes p hold the chips at those indexes, or all of them.
func holding(p snapshot.Process, chips ...int) edit {
	return func(s *snapshot.Snapshot) {
		h := snapshot.Holder{Process: p}
		for i, c := range s.Chips() {
			if len(chips) == 0 || slices.Contains(chips, i) {
				h.Nodes = append(h.Nodes, c.Nodes()...)
			}
		}
		change(&s.Processes, func(p *snapshot.Processes) { p.Holders = append(p.Holders, h) })
	}
}

func lockedBy(pid int, visible bool) edit {
	return func(s *snapshot.Snapshot) {
		s.Lock = known(snapshot.Lock{File: snapshot.File{Path: snapshot.LockPath, Exists: true, Owner: "bob"}, Locked: true, By: python(pid, "S", time.Hour), Visible: visible})
	}
}

func leftLock(owner string) edit {
	return func(s *snapshot.Snapshot) {
		s.Lock = known(snapshot.Lock{File: snapshot.File{Path: snapshot.LockPath, Exists: true, Owner: owner, Usable: owner == "alice"}})
	}
}

func memlockAt(limit uint64, capability bool) edit {
	return func(s *snapshot.Snapshot) {
		change(&s.Self, func(c *snapshot.Caller) { c.Memlock, c.IPCLock = limit, capability })
	}
}

func disk(bytes, free, inodes, freeInodes uint64) edit {
	return func(s *snapshot.Snapshot) {
		s.Disks = known([]snapshot.Disk{{Paths: []string{"/tmp", "/tmp/tpu_logs"}, Bytes: bytes, FreeBytes: free, Inodes: inodes, FreeInodes: freeInodes}})
	}
}

func pkg(name, version string, requires ...string) snapshot.Package {
	return snapshot.Package{Name: name, Version: version, Site: testSite, Requires: requires}
}

func jaxAt(version, libtpu string) snapshot.Package {
	return pkg("jax", version, "jaxlib<="+version+",>="+version, `jaxlib==0.1; extra == "ci"`,
		`libtpu-nightly==0.1.dev20241010+nightly.cleanup; extra == "tpu"`, "libtpu=="+libtpu+`; extra == "tpu"`)
}

func libtpuAt(name, version string) snapshot.Package {
	p := pkg(name, version)
	p.OwnsLibtpu = true
	return p
}

func tpuTensorFlow(version string, requires ...string) snapshot.Package {
	p := pkg("tensorflow", version, requires...)
	p.TPUBuild = true
	return p
}

// installed replaces the packages, and the library with the first that one of them owns.
func installed(packages ...snapshot.Package) edit {
	return func(s *snapshot.Snapshot) {
		s.Software, s.Library = known(snapshot.Software{Packages: slices.Clone(packages)}), known(snapshot.Library{})
		if i := slices.IndexFunc(packages, func(p snapshot.Package) bool { return p.OwnsLibtpu }); i >= 0 {
			s.Library = known(snapshot.Library{Path: testLibrary, Via: snapshot.ViaPackage, Package: packages[i].Name, Version: packages[i].Version})
		} else {
			lose(&s.Plugin, notPresent)
		}
	}
}

func also(packages ...snapshot.Package) edit {
	return func(s *snapshot.Snapshot) {
		change(&s.Software, func(sw *snapshot.Software) { sw.Packages = append(sw.Packages, packages...) })
	}
}

func withTorch(s *snapshot.Snapshot) {
	installed(pkg("torch", "2.8.0+cpu"), pkg("torch-xla", "2.8.0"), libtpuAt("libtpu", "0.0.17"))(s)
}

func onLibrary(do func(*snapshot.Library)) edit {
	return func(s *snapshot.Snapshot) { change(&s.Library, do) }
}

func loadFails(f snapshot.LoadFailure) edit {
	return func(s *snapshot.Snapshot) {
		s.Plugin = known(snapshot.Plugin{Failure: &f})
		noSeries(snapshot.MetricICI, engine.Malformed(f.Message))(s)
		noSeries(snapshot.MetricThrottle, engine.Malformed(f.Message))(s)
	}
}

func setSeries(s *snapshot.Snapshot, name string, points snapshot.Fact[[]snapshot.Point]) {
	s.Metrics = slices.DeleteFunc(s.Metrics, func(x snapshot.Series) bool { return x.Name == name })
	s.Metrics = append(s.Metrics, snapshot.Series{Name: name, Points: points})
}

func series(name string, points ...snapshot.Point) edit {
	return func(s *snapshot.Snapshot) { setSeries(s, name, known(slices.Clone(points))) }
}

func noSeries(name string, g snapshot.Gap) edit {
	return func(s *snapshot.Snapshot) {
		setSeries(s, name, snapshot.Missing[[]snapshot.Point](g, snapshot.Origin{}))
	}
}

func sdkErrs(name string) edit {
	return func(s *snapshot.Snapshot) {
		setSeries(s, name, snapshot.Missing[[]snapshot.Point](engine.Malformed("SIGABRT"), snapshot.Origin{Source: snapshot.SourceSDK}))
	}
}

// values gives a metric one value for each device. HBM is in GiB, of 100.
func values(name string, vs ...float64) edit {
	var points []snapshot.Point
	for i, v := range vs {
		p := snapshot.Point{Device: new(i), Value: new(v)}
		if name == snapshot.MetricHBM {
			p.Value, p.Total = new(v*gib), new(100.0*gib)
		}
		points = append(points, p)
	}
	return series(name, points...)
}

func endpoints(list ...snapshot.Endpoint) edit {
	return func(s *snapshot.Snapshot) { s.Endpoints = known(slices.Clone(list)) }
}

// serving answers for a job that keeps every device busy.
func serving(s *snapshot.Snapshot) {
	gen, _ := s.Generation()
	devices := len(s.Chips()) * gen.Devices
	duties := devices
	if gen.Functions == 1 {
		duties = len(s.Chips())
	}
	s.Cores = known(snapshot.CoreStates{Cores: []snapshot.Core{{ID: 0}, {ID: 1, Queued: make([]snapshot.Program, 3)}}})
	all(endpoints(snapshot.Endpoint{Address: "localhost:8431", Answered: true}),
		values(snapshot.MetricHBM, slices.Repeat([]float64{60}, devices)...),
		values(snapshot.MetricDuty, slices.Repeat([]float64{90}, duties)...),
		values(snapshot.MetricIdle, make([]float64, devices)...),
		values(snapshot.MetricSliceError, 0))(s)
}

func jobAged(age time.Duration) edit { return all(holding(python(4112, "S", age)), serving) }

func job(s *snapshot.Snapshot) { jobAged(3 * time.Hour)(s) }

func hung(s *snapshot.Snapshot) {
	s.Endpoints = known([]snapshot.Endpoint{{Address: "localhost:8431", Problem: timedOut}})
	lose(&s.Cores, timedOut)
	for _, name := range []string{snapshot.MetricHBM, snapshot.MetricDuty, snapshot.MetricIdle, snapshot.MetricSliceError, snapshot.MetricJobHang} {
		noSeries(name, timedOut)(s)
	}
}

// exercised records a run of --active on four chips, each taking 10 ms.
func exercised(do func(*snapshot.Compute)) edit {
	return func(s *snapshot.Snapshot) {
		run := snapshot.Compute{Chips: 4}
		for i, c := range s.Chips() {
			run.Devices = append(run.Devices, snapshot.Tested{Device: snapshot.Device{ID: i}, Chip: c.Address, Elapsed: 10 * time.Millisecond})
		}
		do(&run)
		s.Compute = known(run)
	}
}
