package compat

// firstWithChip has the first release whose list of PCI ids has a chip: JAX's is in
// jax/_src/hardware_utils.py, and PyTorch's in torch_xla/_internal/tpu.py. Without the id a
// framework does not take the host for a TPU VM. The lists are younger than the earlier
// chips, so they say nothing of them.
var firstWithChip = []struct {
	framework     Framework
	chip, version string
}{
	{JAX, "v6e", "0.4.32"},
	{JAX, "7x", "0.7.0"},
	{JAX, "8i", "0.11.1"},
	{JAX, "8t", "0.11.1"},
	{PyTorch, "v5p", "2.2.0"},
	{PyTorch, "v6e", "2.5.0"},
	{PyTorch, "7x", "2.9.0"},
}

// TooOld reports whether a release of jax or torch_xla is from before a generation
// of chips, and if so the first release that is not.
func TooOld(f Framework, version, generation string) (lowest string, tooOld bool) {
	if f == PyTorch && generation == "v5p" && matches("<2.1", version) {
		return "", false // these have no list yet, and Google gave 2.0 an image for v5p
	}
	for _, row := range firstWithChip {
		if row.framework == f && row.chip == generation && matches("<"+row.version, version) {
			return row.version, true
		}
	}
	return "", false
}

// OlderJaxlib returns the jaxlib of an earlier minor version that a release of jax
// still takes. From 0.5 on, the other releases take none.
func OlderJaxlib(jaxVersion string) (lowest string, ok bool) {
	if matches("==0.12.0.*", jaxVersion) {
		return "0.11.2", true
	}
	return "", false
}

// NeedsTPUBuild reports whether pip's plain TensorFlow of this release is known
// to lack the TPU's kernels, which are then in tensorflow-tpu.
func NeedsTPUBuild(tensorFlowVersion string) bool { return matches(">=2.18.0.dev0", tensorFlowVersion) }
