package hardware

import (
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// lostChips finds fewer chips than this machine is known to have: by its own
// past, by its GKE label or by the tpu-env on its disk. Four chips of eight look
// like a whole host otherwise. A site that says how many it expects knows best.
func lostChips(h *engine.Host, bus snapshot.Bus, gen snapshot.Generation) (engine.Finding, bool) {
	found := seq.Map(bus.Chips, addressOf)
	if len(bus.Unread) > 0 || h.ExpectChips == len(found) {
		return engine.Finding{}, false
	}
	lost := func(want int, by string) engine.Finding {
		return rebootFor(h, chipMissing.Fail(fmt.Sprintf("%s found, and %s %d", phrase.Count(len(found), "chip"), by, want), ""))
	}
	past, _ := h.Past.Get()
	meta, _ := h.Metadata.Get()
	labelled, _ := meta.NodeChips.Get()
	switch provisioned := provisionedChips(h, gen); {
	case len(past.Chips) > len(found):
		gone := slices.DeleteFunc(slices.Clone(past.Chips), func(chip string) bool { return slices.Contains(found, chip) })
		f := lost(len(past.Chips), "this machine had").AboutChips(gone...)
		f.Evidence = append(inRows("gone: ", gone), "if they were taken away on purpose, say so with --expect-chips or with tpuprobe history --acknowledge")
		return f, true
	case labelled > len(found):
		return lost(labelled, "the node's label gke-accelerator-count says").Resting(engine.OnNodeLabel), true
	case provisioned > len(found):
		return lost(provisioned, "/home/tpu-runtime/tpu-env says").Resting(engine.OnTPUEnv), true
	}
	return engine.Finding{}, false
}

// ownSize reports whether something says that this host is made with just the chips that it shows, and what.
// counts are those that the accelerator type allows, by the settings in by.
func ownSize(h *engine.Host, gen snapshot.Generation, by string, counts []int) (source string, ok bool) {
	found := len(h.Chips())
	meta, _ := h.Metadata.Get()
	labelled, _ := meta.NodeChips.Get()
	onDisk, _ := h.TPUEnv.Get()
	_, slice, _ := snapshot.ParseAcceleratorType(onDisk.First(tpuenv.Type).Value)
	mayBeHalf := slice == 8 && slices.Contains(gen.HostChips, 8) && onDisk.First(tpuenv.HostChips).Value == ""
	switch {
	case slices.Equal(counts, []int{found}):
		return by, true
	case labelled == found:
		return "its label gke-accelerator-count", true
	case provisionedChips(h, gen) == found && !mayBeHalf:
		return "/home/tpu-runtime/tpu-env", true
	}
	return "", false
}

// provisionedChips returns the least that the tpu-env on disk puts on one host, or 0.
func provisionedChips(h *engine.Host, gen snapshot.Generation) int {
	env, _ := h.TPUEnv.Get()
	g, slice, ok := snapshot.ParseAcceleratorType(env.First(tpuenv.Type).Value)
	if !ok || g.Name != gen.Name {
		return 0
	}
	if bounds, ok := snapshot.ParseBounds(env.First(tpuenv.HostChips).Value); ok {
		return min(slice, bounds.Times(nil).Size()) // a host of one chip can have the bounds of four
	}
	return min(slice, 4)
}
