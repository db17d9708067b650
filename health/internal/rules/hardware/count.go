package hardware

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	chipMissing      = engine.Kind{Code: "chip-missing", Owner: triage.Hardware, Action: triage.Reboot}
	functionMissing  = engine.Kind{Code: "chip-function-missing", Owner: triage.Hardware, Action: triage.Reboot}
	chipsMixed       = engine.Kind{Code: "chips-mixed", Owner: triage.Hardware, Action: triage.Replace}
	devicesNotOpened = engine.Kind{Code: "devices-not-opened", Owner: triage.Hardware, Action: triage.Reboot}
	countUnusual     = engine.Kind{Code: "chip-count-unusual", Owner: triage.Hardware, Action: triage.Reboot}
	wrongType        = engine.Kind{Code: "accelerator-type-wrong", Owner: triage.Environment, Action: triage.FixEnvironment}
	wrongExpectation = engine.Kind{Code: "expect-chips-wrong", Owner: triage.Environment, Action: triage.FixEnvironment}
)

var chipsCount = &engine.HostRule{
	ID:   "chips-count",
	Asks: "Are all the chips there?",
	Checks: "Trips when:\n" +
		"- the number of chips differs from --expect-chips, or from what the accelerator type puts on one host;\n" +
		"- it is lower than this machine had before, or than its GKE label or its tpu-env file says;\n" +
		"- a two-function chip has lost a function, or generations are mixed;\n" +
		"- libtpu opens another number of devices under --active.\n" +
		"A host that has all the chips of its own type or label, and not those of --expect-chips, has a wrong " +
		"setting and no lost chip. With nothing to compare with, 3, 5, 6 and 7 chips fail, and any other number " +
		"that the generation is not sold with warns.",
	Why:      "A chip that drops off the bus leaves no error behind, and the whole slice then cannot form its mesh.",
	Fix:      "Reboot, and recreate the VM if the chip stays away. If the hardware is right, correct --expect-chips or TPU_ACCELERATOR_TYPE.",
	Levels:   engine.Everywhere(engine.Fail),
	Kinds:    []engine.Kind{chipMissing, functionMissing, chipsMixed, devicesNotOpened, countUnusual, wrongType, wrongExpectation},
	Optional: []snapshot.Source{snapshot.SourceNodes, snapshot.SourceMetadata, snapshot.SourceTPUEnv},
	After:    []string{"chips-present"},
	Check:    engine.OnChips(checkChipsCount),
}

func checkChipsCount(h *engine.Host) engine.Finding {
	bus, _ := h.Bus.Get()
	gen, _ := h.Generation()
	if f, mixed := mixedGenerations(h); mixed {
		return f
	}
	by, counts := chipsOfType(h, gen)
	wrong := wrongCounts(h, bus, gen, by, counts)
	if f, lost := lostChips(h, bus, gen); lost {
		wrong = engine.Findings{f}
	}
	fs := slices.Concat(h.Unidentified(), missingFunctions(h, bus, gen), wrong, devicesOpened(h, gen))
	notes := strangers(bus)
	if env, ok := h.Env.Get(); !ok {
		fs.Add(h.Unreadable("the environment", h.Env.Gap()))
	} else if env.First(tpuenv.Type).Value == "" || len(counts) > 1 {
		notes = append(notes, h.UnreadMetadata()...)
	}

	summary := describeChips(bus.Chips) + " found"
	if h.ExpectChips > 0 || len(counts) > 0 {
		summary += ", as expected"
	}
	if given := len(h.GivenChips()); given != len(bus.Chips) {
		summary += fmt.Sprintf("; this container has %d of them", given)
	}
	return fs.Or(engine.Passed(summary, notes...))
}

func mixedGenerations(h *engine.Host) (engine.Finding, bool) {
	var generations, evidence []string
	chips := make(map[string][]string)
	for _, c := range h.Chips() {
		if chips[c.Generation] == nil {
			generations = append(generations, c.Generation)
		}
		chips[c.Generation] = append(chips[c.Generation], c.Address)
	}
	for _, name := range generations {
		evidence = append(evidence, inRows(name+": ", chips[name])...)
	}
	fewest := slices.MinFunc(generations, func(a, b string) int { return len(chips[a]) - len(chips[b]) })
	return chipsMixed.Fail("chips of different generations: "+phrase.Brief(generations), otherHardware(h), evidence...).AboutChips(chips[fewest]...), len(generations) > 1
}

func missingFunctions(h *engine.Host, bus snapshot.Bus, gen snapshot.Generation) (fs engine.Findings) {
	if len(bus.Unread) > 0 { // a device that could not be identified may be the very one that is missed
		return nil
	}
	for _, c := range bus.Chips {
		for i := range gen.Functions {
			address := c.Address + "." + strconv.Itoa(i)
			if len(c.Functions) < gen.Functions && !slices.ContainsFunc(c.Functions, func(f snapshot.Function) bool { return f.Address == address }) {
				fs.Add(rebootFor(h, functionMissing.Fail("chip "+c.Address+" lacks its PCI function "+address, "",
					fmt.Sprintf("a %s chip has %d functions", gen.Name, gen.Functions))).AboutChips(c.Address))
			}
		}
	}
	return fs
}

// wrongCounts compares the number of chips with --expect-chips, with the counts
// that the accelerator type allows, or else with those that hosts come with.
func wrongCounts(h *engine.Host, bus snapshot.Bus, gen snapshot.Generation, by string, counts []int) (fs engine.Findings) {
	found, whole := len(bus.Chips), len(bus.Unread) == 0
	chips, evidence := phrase.Count(found, "chip")+" found", append(strangers(bus), inRows("on the bus: ", seq.Map(bus.Chips, addressOf))...)
	sold := func(n int) bool { return len(gen.HostChips) == 0 || slices.Contains(gen.HostChips, n) }
	// Chips drop off one at a time. So a number that hosts come with speaks against
	// the setting, unless that is sure: the platform's word, or a site's demand that nothing contradicts.
	expect := func(by, basis string, counts []int, sure bool, otherwise engine.Finding) {
		most := slices.Max(counts)
		if slices.Contains(counts, found) || slices.Contains(counts, len(h.GivenChips())) || !whole && found < most {
			return
		}
		f := otherwise
		switch {
		case found >= most:
		case !sold(found):
			f = rebootFor(h, chipMissing.Fail("", ""))
		case sure && sold(most):
			f = rebootFor(h, chipMissing.Fail("", "")).Resting(basis)
		}
		f.Summary, f.Evidence = chips+", "+eitherOf(counts)+" expected by "+by, evidence
		fs.Add(f)
	}
	if h.ExpectChips > 0 {
		fix, sure := "correct --expect-chips, which counts the chips of one host, and not its cores", true
		if source, ok := ownSize(h, gen, by, counts); ok {
			fix, sure = "correct --expect-chips or expect_chips for this host, which is whole by "+source, false
		}
		expect("--expect-chips", engine.OnExpectation, []int{h.ExpectChips}, sure, wrongExpectation.Fail("", fix))
	}
	if len(counts) > 0 && !slices.Contains(counts, found) {
		meta, _ := h.Metadata.Get()
		slice, _ := meta.Slice.Get()
		expect(by, engine.OnMetadata, counts, slice.First(tpuenv.Type) == h.Setting(tpuenv.Type), correctType(h, gen))
	}
	switch {
	case h.ExpectChips > 0 || len(counts) > 0 || !whole:
	case found == 3 || found >= 5 && found <= 7:
		fs.Add(rebootFor(h, chipMissing.Fail(chips+", a number that no host has", "", evidence...)))
	case !sold(found):
		fs.Add(countUnusual.Warn(chips+", and "+gen.Name+" hosts have "+eitherOf(gen.HostChips), "reboot if chips were lost; if the number is right, say so", evidence...).
			WithCommand(fmt.Sprintf("tpuprobe check --profile %s --expect-chips %d", h.Profile, found)))
	}
	return fs
}

// correctType has the fix for an accelerator type that is not this host's.
func correctType(h *engine.Host, gen snapshot.Generation) engine.Finding {
	own := gen.AcceleratorType(len(h.Chips()))
	if hosts, _ := tpuenv.HostList(h.Setting(tpuenv.Hosts)); len(hosts) > 1 || contained(h) {
		return wrongType.Fail("", "correct "+tpuenv.Type+" or the host list where the job is defined; this host alone is a "+own)
	}
	return wrongType.Fail("", "set the type that fits these chips").WithCommand("export " + tpuenv.Type + "=" + own)
}

// devicesOpened compares what libtpu opened under --active with the bus.
func devicesOpened(h *engine.Host, gen snapshot.Generation) (fs engine.Findings) {
	run, ok := h.Compute.Get()
	switch want := run.Chips * gen.Devices; {
	case ok && run.Failure == nil && want > 0 && len(run.Devices) != want:
		fs.Add(rebootFor(h, devicesNotOpened.Fail(fmt.Sprintf("libtpu opened %s, not %d", phrase.Count(len(run.Devices), "device"), want), "",
			"it was given "+phrase.Count(run.Chips, "chip")+" of "+phrase.Count(gen.Devices, "device")+" each")).Resting(engine.OnActive))
	case !ok && engine.GapIsError(h.Compute.Gap()) && h.Profile != engine.Preflight: // in preflight, compute says so
		fs.Add(h.Unreadable("the devices that libtpu opens", h.Compute.Gap()))
	}
	return fs
}

func eitherOf(counts []int) string { return strings.Join(seq.Map(counts, strconv.Itoa), " or ") }

// chipsOfType returns the chip counts that the configured accelerator type
// allows on one host, and the settings that say so. A type of another
// generation says nothing: that is a fault of the environment, not of the chips.
func chipsOfType(h *engine.Host, gen snapshot.Generation) (by string, counts []int) {
	v := h.Setting(tpuenv.Type)
	g, slice, ok := snapshot.ParseAcceleratorType(v.Value)
	switch {
	case !ok || g.Name != gen.Name:
		return "", nil
	case slice != 8 || !slices.Contains(g.HostChips, 8):
		return v.String(), []int{min(slice, 4)}
	}
	// Eight chips are one host or two. One of two that runs alone lists only
	// itself, and differs from a host that lost four chips in its bounds.
	env, _ := h.Env.Get()
	own, _ := snapshot.ParseBounds(env.First(tpuenv.ProcessChips, tpuenv.HostChips).Value)
	list := h.Setting(tpuenv.Hosts)
	_, _, isPart := h.Subslice()
	if hosts, ok := tpuenv.HostList(list); ok && !isPart && (len(hosts) == 2 || len(hosts) == 1 && (!tpuenv.RunsAlone(env) || own.Size() != 4)) {
		return v.String() + " on " + phrase.Count(len(hosts), "host"), []int{8 / len(hosts)}
	}
	return v.String(), []int{4, 8}
}
