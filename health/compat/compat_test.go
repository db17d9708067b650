package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tpuprobe/tpuprobe/health/internal/pep440"
)

func TestLookup(t *testing.T) {
	for _, tt := range []struct {
		query Query
		want  string // support, images, runtimes and libtpu
	}{
		{Query{TensorFlow, "2.15", "v3-8", Dense, ""}, "supported [tpu-vm-tf-2.15.0-pjrt tpu-vm-tf-2.15.0-se] [pjrt stream-executor] 1.9.0"},
		{Query{TensorFlow, "2.16.1", "v4-8", Embedding, VM}, "supported [tpu-vm-tf-2.16.1-se] [stream-executor] 1.10.1"},
		{Query{TensorFlow, "2.16.1", "v5p-8", Embedding, VM}, "supported [tpu-vm-tf-2.16.1-pjrt] [pjrt] 1.10.1"},
		{Query{TensorFlow, "2.16.1", "v5litepod-8", Embedding, VM}, "unsupported [] [] "},
		{Query{TensorFlow, "2.14.1", "v5p", Dense, VM}, "unsupported [] [] "},
		{Query{TensorFlow, "2.16.1", "v5p", SoftPlacement, VM}, "not-known [] [] 1.10.1"},
		{Query{TensorFlow, "2.16.1", "v6e-4", Dense, VM}, "not-known [] [] 1.10.1"},
		{Query{TensorFlow, "2.10.0", "v4-8", Dense, VM}, "supported [tpu-vm-tf-2.10.0-v4] [stream-executor] 1.4.0"},
		{Query{TensorFlow, "2.10.0", "v4-16", Dense, VM}, "supported [tpu-vm-tf-2.10.0-pod-v4] [stream-executor] 1.4.0"},
		{Query{TensorFlow, "2.8.2", "v2-8", Dense, Node}, "supported [2.8.2] [stream-executor] 1.2.0"},
		{Query{TensorFlow, "2.8.2", "v2-8", Dense, VM}, "not-known [] [stream-executor] 1.2.0"},
		{Query{TensorFlow, "2.15.1", "v2-8", Dense, VM}, "not-known [] [] "},
		{Query{PyTorch, "2.0.1", "v4-32", Dense, VM}, "supported [tpu-vm-v4-pt-2.0] [] "},
		{Query{PyTorch, "2.8.0+cpu", "tpu7x-8", Dense, VM}, "unsupported [] [] "},
		{Query{PyTorch, "2.9.0", "v7x-8", Dense, VM}, "supported [v2-alpha-tpu7-ubuntu2404] [pjrt] 0.0.21"},
		{Query{PyTorch, "2.4.0", "v6e", Dense, VM}, "unsupported [] [] "},
		{Query{PyTorch, "2.5.0", "v6e", Dense, VM}, "supported [v2-alpha-tpuv6e] [pjrt] 0.1.dev20240916"},
		{Query{PyTorch, "2.1.0", "v5p", Dense, VM}, "unsupported [] [] "},
		{Query{PyTorch, "2.0", "v5p", Dense, VM}, "supported [v2-alpha-tpuv5] [] "},
		{Query{PyTorch, "2.3", "v5e", Dense, VM}, "supported [v2-alpha-tpuv5-lite] [pjrt] 0.1.dev20240322"},
		{Query{PyTorch, "2.10", "v5e", Dense, VM}, "not-known [] [] "},
		{Query{PyTorch, "nightly", "v3-8", Dense, Node}, "supported [pytorch-nightly] [] "},
		{Query{JAX, "0.6.2", "v4-8", Dense, VM}, "supported [tpu-ubuntu2204-base tpu-vm-v4-base] [pjrt] 0.0.17"},
		{Query{JAX, "", "v5p-8", Dense, VM}, "supported [v2-alpha-tpuv5] [pjrt] "},
		{Query{JAX, "0.6.3", "v6e-8", Dense, VM}, "not-known [v2-alpha-tpuv6e] [pjrt] "},
		{Query{JAX, "0.11.0", "8t", Dense, VM}, "unsupported [] [] "},
		{Query{JAX, "0.12.0.1", "8t", Dense, VM}, "not-known [] [pjrt] 0.0.50"},
	} {
		a, err := Lookup(tt.query)
		var images []string
		for _, image := range a.Images {
			images = append(images, image.Name)
		}
		got := fmt.Sprintf("%s %v %v %s", a.Support, images, a.Runtimes, a.Libtpu.Version)
		if err != nil || got != tt.want || a.Edition == "" || (a.Reason == "") != (a.Support == Supported) {
			t.Errorf("%+v gives %q, %v; want %q\n%+v", tt.query, got, err, tt.want, a)
		}
	}
}

func TestBadQueries(t *testing.T) {
	for want, q := range map[string]Query{
		"not a framework":         {"keras", "3", "v4", Dense, VM},
		"not a version":           {JAX, "latest", "v4", Dense, VM},
		"none is given":           {PyTorch, "", "v4", Dense, VM},
		"not a known accelerator": {JAX, "0.6.2", "v4-7", Dense, VM},
		"not a feature":           {TensorFlow, "2.15", "v4", "sparse", VM},
		"belongs to tensorflow":   {JAX, "0.6.2", "v4", Embedding, VM},
		"not an architecture":     {JAX, "0.6.2", "v4", Dense, "pod"},
	} {
		if _, err := Lookup(q); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want an error with %q", q, err, want)
		}
	}
}

func TestKnownBad(t *testing.T) {
	if a, err := Lookup(Query{Framework: JAX, Version: "0.4.32", Accelerator: "v4"}); err != nil || len(a.Notes) != 1 || a.Libtpu.Package != "libtpu-nightly" {
		t.Errorf("jax 0.4.32 gives %+v, %v", a, err)
	}
	for version, want := range map[string]bool{"0.1.dev20240911+nightly": true, "0.1.dev20240916": false, "": false} {
		if _, bad := KnownBad(version); bad != want {
			t.Errorf("KnownBad(%q) = %t", version, bad)
		}
	}
}

// A row with a typing error would never match, and read as "not known".
func TestEveryPinIsReachable(t *testing.T) {
	for framework, pins := range map[Framework][]pin{JAX: jaxPins, PyTorch: torchXLAPins} {
		for _, p := range pins {
			version := strings.Trim(p.versions, "=.*")
			a, err := Lookup(Query{Framework: framework, Version: version, Accelerator: "v4"})
			if _, bad := pep440.ParseSpecifiers(a.Libtpu.Specifier); err != nil || bad != nil || a.Support != Supported || a.Libtpu.Specifier != "=="+p.libtpu {
				t.Errorf("%s %s gives %+v, %v", framework, version, a, err)
			}
		}
	}
}

func TestImageFamilies(t *testing.T) {
	for chip, want := range map[string]string{"7x": "ubuntu-accel-2404-amd64-tpu-tpu7x", "v6e": "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e", "v4": ""} {
		if a, err := Lookup(Query{Framework: JAX, Accelerator: chip}); err != nil || a.ImageFamily != want {
			t.Errorf("%s gives %+v, %v", chip, a, err)
		}
	}
}
