package software

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// An envFault is a kind of wrong variable, with what comes of it.
type envFault struct {
	engine.Kind
	effect string
}

var (
	wrongType    = envFault{mendable("accelerator-type-wrong"), "libtpu takes the slice's chip and size from it"}
	wrongHosts   = envFault{mendable("host-list-wrong"), "a job starts only when it has reached each host of its slice"}
	wrongWorker  = envFault{mendable("worker-id-wrong"), "libtpu finds this host's place in the slice by it"}
	wrongBounds  = envFault{mendable("bounds-wrong"), "libtpu lays the chips out by the bounds"}
	wrongVisible = envFault{mendable("visible-chips-wrong"), "libtpu opens the chips that it lists"}
	tpuOff       = envFault{mendable("tpu-switched-off"), "a job would run on the CPU, or not start"}
	localAddress = envFault{mendable("process-addresses-wrong"), `"local" is no address; one process alone does not need any`}
)

var tpuEnv = &engine.HostRule{
	ID:   "tpu-env",
	Asks: "Do the TPU variables agree?",
	Checks: "Trips on:\n" +
		"- an accelerator type of another chip or size;\n" +
		"- a host list that is too long, too short or an error message;\n" +
		"- a worker id beyond the last host, or visible chips that the host lacks;\n" +
		"- bounds that do not multiply to the slice's shape;\n" +
		"- a JAX_PLATFORMS, PJRT_DEVICE or TPU_LOAD_LIBRARY that keeps every installed framework off the TPU.\n" +
		"It warns of TPU_PROCESS_ADDRESSES=local with PyTorch/XLA. JAX_PLATFORMS=proxy, of a Pathways client, is " +
		"accepted. On 7x, visible chips may count devices, and worker ids may count containers. A host that runs " +
		"alone, with host or process bounds of 1,1,1, is not compared with its slice, and a job on a part of a " +
		"slice, as under Ray, goes by its process bounds.",
	Why:      "libtpu trusts these variables. With wrong ones it waits for hosts that do not exist, finds a part of the chips, or is never used.",
	Fix:      "Correct or unset the variable that the result names. A TPU VM needs none of them.",
	Levels:   engine.Levels{Preflight: engine.Fail},
	Needs:    []snapshot.Source{snapshot.SourceSoftware},
	Optional: []snapshot.Source{snapshot.SourceNodes, snapshot.SourceMetadata},
	After:    []string{"chips-count"},
	Kinds:    []engine.Kind{wrongType.Kind, wrongHosts.Kind, wrongWorker.Kind, wrongBounds.Kind, wrongVisible.Kind, tpuOff.Kind, localAddress.Kind},
	Check: withVariables(func(h *engine.Host, env snapshot.Env) engine.Finding {
		c := envCheck{Host: h, env: env, settings: env, alone: tpuenv.RunsAlone(env)}
		var notes []string
		if !c.alone && !tpuenv.Enabled(env.First(tpuenv.NoMetadata)) {
			meta, _ := h.Metadata.Get()
			described, _ := meta.Slice.Get()
			c.settings = slices.Concat(env, described)
			notes = h.UnreadMetadata()
		}
		c.checkSize()
		c.checkHosts()
		c.checkBounds()
		c.checkProcess()
		c.checkFrameworks()
		return c.Or(engine.Passed("the TPU variables agree with each other and with the host", notes...))
	}),
}

// withVariables completes a rule about the variables of a host with chips.
func withVariables(check func(*engine.Host, snapshot.Env) engine.Finding) func(*engine.Host) engine.Finding {
	return engine.OnChips(func(h *engine.Host) engine.Finding {
		env, ok := h.Env.Get()
		if !ok {
			return h.Unreadable("the environment", h.Env.Gap())
		}
		return check(h, env)
	})
}

// An envCheck is one run of tpu-env.
type envCheck struct {
	*engine.Host
	engine.Findings
	env      snapshot.Env // the variables alone
	settings snapshot.Env // and behind them the metadata, where libtpu would read it
	alone    bool
	subslice bool // the type and the host bounds are those of a larger slice than the job's

	sliceChips int               // zero when not known, or beside the point
	sizedBy    snapshot.Variable // what gives sliceChips
}

// reject records that v is wrong: it completes the sentence "NAME=value ...".
func (c *envCheck) reject(fault envFault, v snapshot.Variable, complaint string, fix remedy, against ...snapshot.Variable) {
	f := failure(fault.Kind, v.String()+" "+complaint, fix, fault.effect)
	for _, other := range append([]snapshot.Variable{v}, against...) {
		if other.Value != "" && c.env.First(other.Name).Value == "" {
			f.Evidence = append(f.Evidence, other.Name+" comes from the VM's metadata")
		}
	}
	if !slices.ContainsFunc(append(against, v), func(v snapshot.Variable) bool { return c.env.First(v.Name).Value != "" }) {
		f.Fix, f.Command = "set "+v.Name+" to the right value, as a variable outranks the metadata", ""
	}
	c.Add(f)
}

// correct is the remedy for variables that describe the slice. To remove them
// mends them only where libtpu can read the metadata in their place.
func (c *envCheck) correct(fix string, names ...string) remedy {
	if tpuenv.Enabled(c.env.First(tpuenv.NoMetadata)) {
		return remedy{fix: fix + whereVariablesLive(c.Host)}
	}
	// Those that come from the metadata cannot be removed, and one that contradicts them can.
	names = slices.DeleteFunc(names, func(name string) bool { return c.env.First(name).Value == "" })
	if len(names) == 0 {
		return remedy{fix: fix + whereVariablesLive(c.Host)}
	}
	return unset(c.Host, fix+", or leave it to the metadata", names...)
}

func (c *envCheck) checkSize() {
	gen, _ := c.Generation()
	kind, shape := c.settings.First(tpuenv.Type), c.settings.First(tpuenv.Topology)
	setType := c.correct("set it to the slice's type, such as "+gen.AcceleratorType(len(c.Chips())), tpuenv.Type)
	switch g, chips, ok := snapshot.ParseAcceleratorType(kind.Value); {
	case ok && g.Name != gen.Name:
		c.reject(wrongType, kind, "contradicts this host's "+gen.Name+" chips", setType)
	case ok:
		c.sliceChips, c.sizedBy = chips, kind
	case strings.Contains(strings.TrimSpace(kind.Value), " "):
		c.reject(wrongType, kind, "is an error text, not an accelerator type", setType)
	}
	sides, ok := snapshot.ParseBounds(shape.Value)
	switch chips, by, isPart := c.Subslice(); {
	case c.alone:
		c.sliceChips = 0
	case isPart && (!ok || sides.Size() == chips || sides.Size() == c.sliceChips):
		c.sliceChips, c.sizedBy, c.subslice = chips, by, true
	case ok && c.sliceChips == 0:
		c.sliceChips, c.sizedBy = sides.Size(), shape
	case ok && sides.Size() != c.sliceChips:
		c.reject(wrongType, shape, fmt.Sprintf("is %s, and %s is %d", phrase.Count(sides.Size(), "chip"), kind, c.sliceChips),
			c.correct("correct one of the two", tpuenv.Topology, tpuenv.Type), kind)
		c.sliceChips = 0
	}
}

func (c *envCheck) checkHosts() {
	hosts, by := 0, c.sizedBy
	if v := c.settings.First(tpuenv.HostBounds); c.sliceChips > 0 {
		hosts = max(1, c.sliceChips/len(c.Chips()))
	} else if bounds, ok := snapshot.ParseBounds(v.Value); ok && !c.alone {
		hosts, by = bounds.Size(), v
		// Launchers with a process for each chip describe every process as a host.
		if chips, ok := snapshot.ParseBounds(c.settings.First(tpuenv.HostChips).Value); ok && chips.Size() < len(c.Chips()) {
			hosts = 0
		}
	}

	list := c.settings.First(tpuenv.Hosts)
	switch names, ok := tpuenv.HostList(list); {
	case list.Value == "":
	case !ok:
		fix := c.correct("set it to the slice's hosts in order", tpuenv.Hosts)
		if hosts == 1 {
			fix = byVariables(c.Host, "name this host, the slice's only one", snapshot.Variable{Name: tpuenv.Hosts, Value: "localhost"})
		}
		c.reject(wrongHosts, list, "is not a list of hosts", fix)
	case hosts > 0 && len(names) != hosts:
		c.reject(wrongHosts, list, fmt.Sprintf("lists %s, and %s has %d", phrase.Count(len(names), "host"), by, hosts),
			byVariables(c.Host, "list every host, or else run on this one alone",
				snapshot.Variable{Name: tpuenv.HostBounds, Value: "1,1,1"}, snapshot.Variable{Name: tpuenv.Processes, Value: "1,1,1"},
				snapshot.Variable{Name: tpuenv.Worker, Value: "0"}, snapshot.Variable{Name: tpuenv.Hosts, Value: "localhost"}), by)
	default:
		hosts, by = len(names), list
	}

	worker := c.settings.First(tpuenv.Worker)
	workers := c.workers(hosts)
	switch id, err := strconv.Atoi(strings.TrimSpace(worker.Value)); {
	case worker.Value == "":
	case err != nil || id < 0:
		c.reject(wrongWorker, worker, "is not a host's number", c.correct("set it to this host's place in the host list, from 0", tpuenv.Worker))
	case workers > hosts && id >= workers:
		c.reject(wrongWorker, worker, fmt.Sprintf("is outside the %d containers on the %s of %s", workers, phrase.Count(hosts, "host"), by),
			remedy{fix: fmt.Sprintf("set it to this container's place in the slice, 0 to %d", workers-1) + whereVariablesLive(c.Host)}, by)
	case workers > 0 && id >= workers:
		c.reject(wrongWorker, worker, fmt.Sprintf("is outside the %s of %s", phrase.Count(hosts, "host"), by),
			c.correct(fmt.Sprintf("set it to this host's place in the host list, 0 to %d", hosts-1), tpuenv.Worker), by)
	}
}

// workers returns how many worker ids a slice of so many hosts has. Where
// containers share a 7x host, KubeRay gives each an id and a process address,
// while its host list still counts hosts.
func (c *envCheck) workers(hosts int) int {
	if gen, _ := c.Generation(); gen.Functions != 2 || hosts == 0 {
		return hosts
	}
	return max(hosts*len(c.Chips())/len(c.GivenChips()), len(c.env.First(tpuenv.Addresses).List()))
}

// bounds parses the variable v, and rejects it if it is set to something else.
func (c *envCheck) bounds(v snapshot.Variable) (snapshot.Bounds, bool) {
	b, ok := snapshot.ParseBounds(v.Value)
	if !ok && v.Value != "" {
		c.reject(wrongBounds, v, "is not a set of bounds such as 2,2,1", c.correct("correct it", v.Name))
	}
	return b, ok
}

func (c *envCheck) checkBounds() {
	hostsVar, chipsVar := c.settings.First(tpuenv.HostBounds), c.settings.First(tpuenv.HostChips)
	hosts, hasHosts := c.bounds(hostsVar)
	chips, hasChips := c.bounds(chipsVar)
	against, each := []snapshot.Variable{chipsVar}, chipsVar.String()
	if chipsVar.Value == "" {
		chips, hasChips = snapshot.HostBounds(len(c.Chips()))
		against, each = nil, "this host's "+phrase.Count(len(c.Chips()), "chip")
	}
	if !hasHosts || !hasChips || c.sliceChips == 0 || c.subslice {
		return
	}
	product, shapeVar := chips.Times(hosts), c.settings.First(tpuenv.Topology)
	shape, hasShape := snapshot.ParseBounds(shapeVar.Value)
	fix := c.correct("correct the bounds", tpuenv.HostBounds, tpuenv.HostChips)
	if hasShape && !slices.Equal(product, shape.Times(nil)) {
		c.reject(wrongBounds, hostsVar, fmt.Sprintf("times %s is %s, not %s", each, product, shapeVar), fix, append(against, shapeVar)...)
	} else if product.Size() != c.sliceChips {
		c.reject(wrongBounds, hostsVar, fmt.Sprintf("times %s is %s, and %s is %d", each, phrase.Count(product.Size(), "chip"), c.sizedBy, c.sliceChips), fix, append(against, c.sizedBy)...)
	}
}

// checkProcess judges the variables with which a job takes a part of the chips.
func (c *envCheck) checkProcess() {
	visibleVar := c.env.First("TPU_VISIBLE_CHIPS", "TPU_VISIBLE_DEVICES")
	readings, err := c.JobChipReadings()
	visible := slices.MaxFunc(readings, func(a, b []snapshot.Chip) int { return len(a) - len(b) })
	if err != nil {
		c.Add(failure(wrongVisible.Kind, err.Error(), unset(c.Host, "correct the list, or use every chip", visibleVar.Name), wrongVisible.effect))
	}
	processesVar, chipsVar := c.env.First(tpuenv.Processes), c.env.First(tpuenv.ProcessChips)
	processes, hasProcesses := c.bounds(processesVar)
	chips, hasChips := c.bounds(chipsVar)
	// Times drops a fourth number, which counts the devices in a 7x chip.
	switch total := chips.Times(processes).Size(); {
	case !hasChips:
	case visibleVar.Value != "" && err == nil && chips.Times(nil).Size() > len(visible):
		c.reject(wrongVisible, chipsVar, fmt.Sprintf("is %s, and %s shows %d", phrase.Count(chips.Times(nil).Size(), "chip"), visibleVar, len(visible)),
			unset(c.Host, "make the two agree, or use every chip", visibleVar.Name, tpuenv.ProcessChips), visibleVar)
	case hasProcesses && c.sliceChips > 0 && total > len(c.Chips()) && total != c.sliceChips:
		c.reject(wrongBounds, processesVar, fmt.Sprintf("times %s is %s, and %s is %d", chipsVar, phrase.Count(total, "chip"), c.sizedBy, c.sliceChips),
			unset(c.Host, "correct the bounds, or run one process on each host", tpuenv.Processes, tpuenv.ProcessChips), chipsVar, c.sizedBy)
	}
}

func (c *envCheck) checkFrameworks() {
	if v := c.env.First(tpuenv.Load); v.Value == "0" {
		c.reject(tpuOff, v, "forbids libtpu to start", unset(c.Host, "remove it", tpuenv.Load))
	}
	platforms, device, addresses := c.env.First(tpuenv.Platforms), c.env.First("PJRT_DEVICE"), c.env.First(tpuenv.Addresses)
	jaxOff := len(platforms.List()) > 0 && !tpuenv.JAXMayUse(c.env, "tpu") && !tpuenv.JAXMayUse(c.env, "proxy")
	torchOff := device.Value != "" && !strings.HasPrefix(strings.ToUpper(device.Value), "TPU")
	local := addresses.Value == "local"
	software, ok := c.Software.Get()
	if !ok && (jaxOff || torchOff || local) {
		c.Add(c.Unreadable("the installed packages", c.Software.Gap()))
	}
	all := frameworks(software)
	if !slices.ContainsFunc(all, func(p snapshot.Package) bool { return (p.Name != jax || !jaxOff) && (p.Name != torchXLA || !torchOff) }) {
		for _, p := range all {
			v, fix := platforms, unset(c.Host, "let JAX choose", tpuenv.Platforms)
			if p.Name == torchXLA {
				v, fix = device, byVariables(c.Host, "choose the TPU", snapshot.Variable{Name: device.Name, Value: "TPU"})
			}
			c.reject(tpuOff, v, "keeps "+release(p)+" off the TPU", fix)
		}
	}
	if p, ok := software.Package(torchXLA); ok && local {
		c.Add(warning(localAddress.Kind, addresses.String()+" breaks "+release(p)+" with several processes",
			unset(c.Host, "remove it", addresses.Name), localAddress.effect))
	}
}
