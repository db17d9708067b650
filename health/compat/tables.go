package compat

// The editions of the sources.
const (
	editionRuntimes = `Google's "TPU runtimes" page, as of TensorFlow 2.16.1`
	editionLater    = `later editions of Google's page`
	editionScripts  = "public deployment scripts"
	editionSource   = "the history of the framework's source"
	editionSetup    = "the project's setup.py"
)

// In every table an empty cell is one that the source does not list. The
// current image for each chip is the Image of its snapshot.Generation.

// How a TensorFlow release's VM images are named.
type naming int

const (
	unlisted  naming = iota
	plain            // tpu-vm-tf-VERSION
	byRuntime        // tpu-vm-tf-VERSION-pjrt and -se
	byHosts          // tpu-vm-tf-VERSION-v4 and -pod-v4
)

var tensorFlowReleases = []struct {
	version, libtpu string
	vm, v4          naming
	node            bool // a TPU Node's software version is the bare number
}{
	{"2.16.1", "1.10.1", byRuntime, byRuntime, false},
	{"2.15.0", "1.9.0", byRuntime, byRuntime, false},
	{"2.14.1", "1.8.1", plain, plain, false},
	{"2.14.0", "1.8.0", plain, plain, false},
	{"2.13.1", "1.7.1", plain, plain, false},
	{"2.13.0", "1.7.0", plain, plain, false},
	{"2.12.1", "1.6.1", plain, plain, true},
	{"2.12.0", "1.6.0", plain, plain, true},
	{"2.11.1", "1.5.1", plain, plain, true},
	{"2.11.0", "1.5.0", plain, plain, true},
	{"2.10.1", "1.4.1", plain, plain, true},
	{"2.10.0", "1.4.0", plain, byHosts, true},
	{"2.9.3", "1.3.2", plain, byHosts, true},
	{"2.9.2", "", unlisted, byHosts, false},
	{"2.9.1", "1.3.0", plain, byHosts, true},
	{"2.8.4", "1.2.0", plain, plain, true},
	{"2.8.3", "1.2.3", plain, plain, false},
	{"2.8.2", "1.2.0", unlisted, unlisted, true},
	{"2.8.1", "1.2.0", unlisted, unlisted, false},
	{"2.8.0", "1.2.0", plain, plain, false},
	{"2.7.4", "", plain, plain, false},
	{"2.7.3", "1.1.2", plain, plain, true},
}

// beforePJRT are the TensorFlow releases whose only runtime is the stream executor.
const beforePJRT = "<2.15"

// A row with no runtimes is a feature that the chip lacks.
var tensorFlowRuntimes = []struct {
	chips    []string
	feature  Feature
	runtimes []Runtime
}{
	{[]string{"v2", "v3", "v4"}, Dense, []Runtime{PJRT, StreamExecutor}},
	{[]string{"v2", "v3", "v4"}, Embedding, []Runtime{StreamExecutor}},
	{[]string{"v2", "v3", "v4"}, SoftPlacement, []Runtime{StreamExecutor}},
	{[]string{"v5e", "v5p"}, Dense, []Runtime{PJRT}},
	{[]string{"v5e"}, Embedding, nil},
	{[]string{"v5p"}, Embedding, []Runtime{PJRT}},
}

// A release's software versions, from the days when they differed by framework.
type images struct{ v2v3, v4, v5, node string }

// The first row whose specifier fits counts.
var pyTorchImages = []struct {
	versions string
	images
}{
	{"==2.0.*", images{"tpu-vm-pt-2.0", "tpu-vm-v4-pt-2.0", "v2-alpha-tpuv5", "pytorch-2.0"}},
	{"==1.13.*", images{"tpu-vm-pt-1.13", "tpu-vm-v4-pt-1.13", "", "pytorch-1.13"}},
	{"==1.12.*", images{v2v3: "tpu-vm-pt-1.12", node: "pytorch-1.12"}},
	{"==1.11.*", images{v2v3: "tpu-vm-pt-1.11", node: "pytorch-1.11"}},
	{"==1.10.*", images{v2v3: "tpu-vm-pt-1.10", node: "pytorch-1.10"}},
	{"==1.9.*", images{node: "pytorch-1.9"}},
	{"==1.8.1", images{v2v3: "v2-alpha", node: "pytorch-1.8"}},
	{"==1.8.*", images{node: "pytorch-1.8"}},
	{"==1.7.*", images{node: "pytorch-1.7"}},
	{"==1.6.*", images{node: "pytorch-1.6"}},
}

var (
	pyTorchNightlyImages = images{node: "pytorch-nightly"}
	olderJAXImages       = images{v4: "tpu-vm-v4-base", v5: "v2-alpha-tpuv5", node: "any TensorFlow version"}
)

// laterPyTorch are the releases that take the chip's current image. They end
// with the last row of torchXLAPins.
const laterPyTorch = ">=2.1,<2.10"

// A pin is the libtpu that some releases of a framework ask for.
type pin struct{ versions, libtpu string }

var torchXLAPins = []pin{
	{"==2.1.0", "0.1.dev20230825"},
	{"==2.2.0", "0.1.dev20231130"},
	{"==2.3.0", "0.1.dev20240322"},
	{"==2.4.0", "0.1.dev20240612"},
	{"==2.5.0", "0.1.dev20240916"},
	{"==2.5.1", "0.1.dev20240916"},
	{"==2.6.*", "0.0.7.1"},
	{"==2.7.*", "0.0.11.1"},
	{"==2.8.*", "0.0.17"},
	{"==2.9.*", "0.0.21"},
}

var jaxPins = []pin{
	{"==0.4.30", "0.1.dev20240617"},
	{"==0.4.31", "0.1.dev20240729"},
	{"==0.4.32", "0.1.dev20240911"},
	{"==0.4.33", "0.1.dev20240916"},
	{"==0.4.34", "0.1.dev20241002"},
	{"==0.4.35", "0.0.2"},
	{"==0.4.36", "0.0.5"},
	{"==0.4.37", "0.0.6"},
	{"==0.4.38", "0.0.7"},
	{"==0.5.0", "0.0.8"},
	{"==0.5.1", "0.0.10"},
	{"==0.5.2", "0.0.10.*"},
	{"==0.5.3", "0.0.11.*"},
	{"==0.6.0", "0.0.13.*"},
	{"==0.6.1", "0.0.15.*"},
	{"==0.6.2", "0.0.17.*"},
	{"==0.7.0", "0.0.19.*"},
	{"==0.7.1", "0.0.20.*"},
	{"==0.7.2", "0.0.23"},
	{"==0.8.0", "0.0.24.*"},
	{"==0.8.1", "0.0.30.*"},
	{"==0.8.2", "0.0.32.*"},
	{"==0.8.3", "0.0.32.*"},
	{"==0.9.0", "0.0.34.*"},
	{"==0.9.1", "0.0.35.*"},
	{"==0.9.2", "0.0.37.*"},
	{"==0.10.0", "0.0.40.*"},
	{"==0.10.1", "0.0.41.*"},
	{"==0.10.2", "0.0.42.*"},
	{"==0.11.0", "0.0.44.*"},
	{"==0.11.1", "0.0.46.*"},
	{"==0.11.2", "0.0.48.*"},
	{"==0.12.0.*", "0.0.50.*"},
	{"==0.12.1", "0.0.53.*"},
	{"==0.12.2", "0.0.55.*"},
}

// jaxOnPython312 are the releases that are known to need Python 3.12.
const jaxOnPython312 = ">=0.11.1,<=0.12.2"

var badBuilds = []struct{ versions, defect string }{
	{"==0.1.dev20240911", "it corrupts data in jobs of several slices"},
}

// What else to know of a chip's current image.
var imageRemarks = []struct{ chip, edition, note string }{
	{chip: "v6e", edition: editionLater, note: "tpu-ubuntu2204-base boots on v6e, and the chips cannot be used under it"},
	{chip: "7x", edition: editionScripts, note: "gcloud compute tpus tpu-vm no longer covers 7x: create it in GKE, or in Compute Engine from the image family"},
}
