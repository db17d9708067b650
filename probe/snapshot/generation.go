package snapshot

import (
	"slices"
	"strconv"
	"strings"
)

// GoogleVendor is the PCI vendor id of every TPU, and of Google's NICs and disks.
const GoogleVendor = 0x1ae0

// A Generation is one model of TPU. A zero number or empty list is not known.
type Generation struct {
	Name      string // as tpu-info prints it
	Device    uint16 // PCI device id
	Subsystem uint16 // PCI subsystem id, where the device id is shared
	VFIO      bool   // reached through /dev/vfio; otherwise through the accel driver

	Functions   int   // PCI functions per chip
	Devices     int   // devices per chip, as frameworks count them
	TensorCores int   // per chip
	HostChips   []int // the chip counts that a host comes with

	Types      []string // prefixes of accelerator types, as "v5litepod" in "v5litepod-8"
	TypeCounts int      // what one chip adds to the number in an accelerator type
	Kinds      []string // PJRT device kinds
	Topology   string   // the prefix of a PJRT topology's name
	Dimensions int      // of the mesh

	NeedsAgent bool   // libtpu cannot open the chips without the control agent
	Image      string // the software version to create a VM with, through the Cloud TPU API
	// ImageFamily, in ImageProject, is for a VM that is created in Compute Engine.
	ImageFamily string
}

// ImageProject is the Compute Engine project that has the images for TPUs.
const ImageProject = "ubuntu-os-accelerator-images"

const familyV5V6 = "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"

var generations = []Generation{
	{Name: "v2", Device: 0x0027, Subsystem: 0x004e, Functions: 1, Devices: 2, TensorCores: 2, HostChips: []int{4},
		Types: []string{"v2"}, TypeCounts: 2, Kinds: []string{"TPU v2"}, Topology: "v2", Dimensions: 2, Image: "tpu-ubuntu2204-base"},
	{Name: "v3", Device: 0x0027, Subsystem: 0x004f, Functions: 1, Devices: 2, TensorCores: 2, HostChips: []int{4},
		Types: []string{"v3"}, TypeCounts: 2, Kinds: []string{"TPU v3"}, Topology: "v3", Dimensions: 2, Image: "tpu-ubuntu2204-base"},
	// That this id is v4 lite is not attested, and neither is its driver.
	{Name: "v4-lite", Device: 0x0056, Functions: 1, Devices: 1, TensorCores: 1, Kinds: []string{"TPU v4 lite"}},
	{Name: "v4", Device: 0x005e, Functions: 1, Devices: 1, TensorCores: 2, HostChips: []int{4},
		Types: []string{"v4"}, TypeCounts: 2, Kinds: []string{"TPU v4"}, Topology: "v4", Dimensions: 3, Image: "tpu-ubuntu2204-base"},
	{Name: "v5e", Device: 0x0063, VFIO: true, Functions: 1, Devices: 1, TensorCores: 1, HostChips: []int{1, 4, 8},
		Types: []string{"v5litepod", "v5e"}, TypeCounts: 1, Kinds: []string{"TPU v5 lite", "TPU v5e"}, Topology: "v5e", Dimensions: 2,
		Image: "v2-alpha-tpuv5-lite", ImageFamily: familyV5V6},
	{Name: "v5p", Device: 0x0062, VFIO: true, Functions: 1, Devices: 1, TensorCores: 2, HostChips: []int{4},
		Types: []string{"v5p"}, TypeCounts: 2, Kinds: []string{"TPU v5", "TPU v5p"}, Topology: "v5", Dimensions: 3,
		Image: "v2-alpha-tpuv5", ImageFamily: familyV5V6},
	{Name: "v6e", Device: 0x006f, VFIO: true, Functions: 1, Devices: 1, TensorCores: 1, HostChips: []int{1, 4, 8},
		Types: []string{"v6e"}, TypeCounts: 1, Kinds: []string{"TPU v6 lite", "TPU v6e"}, Topology: "v6e", Dimensions: 2,
		NeedsAgent: true, Image: "v2-alpha-tpuv6e", ImageFamily: familyV5V6},
	{Name: "7x", Device: 0x0076, VFIO: true, Functions: 2, Devices: 2, TensorCores: 2, HostChips: []int{1, 4},
		Types: []string{"tpu7x", "v7x"}, TypeCounts: 2, Kinds: []string{"TPU7x"}, Topology: "tpu7x", Dimensions: 3,
		NeedsAgent: true, Image: "v2-alpha-tpu7-ubuntu2404", ImageFamily: "ubuntu-accel-2404-amd64-tpu-tpu7x"},
	{Name: "8i", Device: 0x0083, VFIO: true, TensorCores: 2, Kinds: []string{"TPU8i"}, NeedsAgent: true},
	{Name: "8t", Device: 0x007c, VFIO: true, TensorCores: 1, Kinds: []string{"TPU8t"}, NeedsAgent: true},
}

func findGeneration(match func(Generation) bool) (Generation, bool) {
	if i := slices.IndexFunc(generations, match); i >= 0 {
		return generations[i], true
	}
	return Generation{}, false
}

// GenerationByID returns the generation of a Google PCI device, if it is a TPU.
func GenerationByID(device, subsystem uint16) (Generation, bool) {
	return findGeneration(func(g Generation) bool {
		return g.Device == device && (g.Subsystem == 0 || g.Subsystem == subsystem)
	})
}

// GenerationByName returns the generation with a name ("v5e") or with a
// prefix of accelerator types ("v5litepod"), in any letter case.
func GenerationByName(name string) (Generation, bool) {
	name = strings.ToLower(name)
	return findGeneration(func(g Generation) bool { return g.Name == name || slices.Contains(g.Types, name) })
}

// ParseAcceleratorType returns the generation of a type such as "v4-32", and
// the number of chips in the whole slice.
func ParseAcceleratorType(s string) (g Generation, chips int, ok bool) {
	prefix, number, _ := strings.Cut(strings.TrimSpace(s), "-")
	g, ok = GenerationByName(prefix)
	n, err := strconv.Atoi(number)
	if !ok || err != nil || g.TypeCounts == 0 || n <= 0 || n > maxSliceChips || n%g.TypeCounts != 0 {
		return Generation{}, 0, false
	}
	return g, n / g.TypeCounts, true
}

// AcceleratorType names a slice of that many chips, as "v4-8" for four. Where
// the naming is not known it returns the generation's name.
func (g Generation) AcceleratorType(chips int) string {
	if len(g.Types) == 0 {
		return g.Name
	}
	return g.Types[0] + "-" + strconv.Itoa(chips*g.TypeCounts)
}
