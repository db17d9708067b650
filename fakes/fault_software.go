package fakes

const (
	theFramework = "the framework's version"
	theLibrary   = "the state of libtpu.so"
)

func softwareFaults() []fault {
	setenv := func(variable string) func(*plan) { return func(p *plan) { p.setenv(variable) } }
	badBuild := func(p *plan) {
		p.uninstall("libtpu")
		p.install(
			distribution{name: "jax", version: "0.4.32", requires: []string{"jaxlib<=0.4.32,>=0.4.32", `libtpu-nightly==0.1.dev20240911; extra == "tpu"`}},
			distribution{name: "jaxlib", version: "0.4.32"},
			distribution{name: "libtpu_nightly", version: "0.1.dev20240911", ownsLibrary: true},
		)
	}
	return []fault{
		newFault("cpu-jax", "v6e-4", "JAX is installed without libtpu", removeLibrary).setting(theLibrary),
		brokenLibrary("broken-libtpu", LibTruncated, "libtpu.so is cut to 100 bytes"),
		brokenLibrary("broken-libtpu-aborts", LibAbort, "libtpu.so aborts on load"),
		brokenLibrary("broken-libtpu-hangs", LibHang, "libtpu.so never returns from its initialiser"),
		brokenLibrary("broken-libtpu-no-symbol", LibNoPJRT, "libtpu.so has no GetPjrtApi"),
		newFault("lost-library-path", "v6e-4", "TPU_LIBRARY_PATH names a missing file, and JAX falls back on its package", setenv("TPU_LIBRARY_PATH=/opt/tpu/libtpu.so")),
		newFault("writable-libtpu", "v6e-4", "any user could replace libtpu.so, so root does not load it", func(p *plan) { p.openSite = true }, needLibrary),
		newFault("version-skew", "v4-8", "torch_xla 2.6.0 wants libtpu 0.0.7.1, and has 0.0.17", func(p *plan) { p.useTorch("2.6.0", "0.0.7.1") }).setting(theFramework),
		newFault("version-skew-jaxlib", "v4-8", "jax 0.10.2 with jaxlib 0.6.2", func(p *plan) { p.install(distribution{name: "jaxlib", version: "0.6.2"}) }).setting(theFramework),
		newFault("version-skew-libtpu", "v6e-4", "jax 0.6.2 wants libtpu 0.0.17, and has 0.0.11", func(p *plan) {
			p.install(jaxPackages("0.6.2", "0.6.2", "0.0.17")...)
			p.install(distribution{name: "libtpu", version: "0.0.11", ownsLibrary: true})
		}).setting(theFramework),
		newFault("bad-build", "v4-8", "the libtpu build that corrupts data, in a job of two slices", func(p *plan) {
			badBuild(p)
			p.setenv("MEGASCALE_NUM_SLICES=2")
		}).setting(theFramework),
		newFault("bad-build-one-slice", "v4-8", "the same build in a job of one slice", badBuild).setting(theFramework),
		newFault("tf-takes-chips", "v3-8", "TensorFlow 2.15.0 beside PyTorch/XLA", func(p *plan) {
			p.useTorch("2.8.0", "0.0.17")
			p.install(distribution{name: "tensorflow", version: "2.15.0"})
		}).setting(theFramework),
		newFault("two-libtpus", "v6e-4", "libtpu and libtpu_nightly both own libtpu.so", func(p *plan) {
			p.install(distribution{name: "libtpu_nightly", version: "0.0.42.dev20260601+nightly", ownsLibrary: true})
		}, needLibrary),
		newFault("error-as-hostname", "v5e-8", "TPU_WORKER_HOSTNAMES holds an error text", func(p *plan) {
			p.setType()
			p.setenv("TPU_WORKER_ID=0", "TPU_WORKER_HOSTNAMES=WARNING: host lookup failed")
		}),
		newFault("bad-env", "v6e-16", "the host list has one host of several", setenv("TPU_WORKER_HOSTNAMES=w0"), needSlice),
		newFault("bad-env-worker-id", "v6e-16", "TPU_WORKER_ID is beyond the host list", func(p *plan) { p.setenv("TPU_WORKER_ID=" + itoa(p.hosts.size())) }, needSlice),
		newFault("bad-env-visible-chips", "v6e-16", "TPU_VISIBLE_CHIPS names a chip that does not exist", func(p *plan) { p.setenv("TPU_VISIBLE_CHIPS=" + itoa(p.chips)) }),
		newFault("bad-env-host-bounds", "v6e-16", "TPU_HOST_BOUNDS covers half of the slice", func(p *plan) {
			p.setenv("TPU_HOST_BOUNDS=" + box{p.hosts.size() / 2, 1, 1}.String())
		}, needSlice, func(p *plan) string { return lacks(p.hosts.size() > 2, "a slice of 4 hosts or more") }),
		newFault("bad-env-jax-platforms", "v6e-16", "JAX_PLATFORMS=cpu", setenv("JAX_PLATFORMS=cpu")),
		newFault("bad-env-pjrt-device", "v6e-16", "PJRT_DEVICE=CPU, with PyTorch/XLA in place of JAX", func(p *plan) {
			p.useTorch("2.8.0", "0.0.17")
			p.setenv("PJRT_DEVICE=CPU")
		}).setting(theFramework),
		newFault("nightly-cleanup", "v6e-4", "libtpu's RECORD lists a libtpu.so that is gone", func(p *plan) {
			p.install(distribution{name: "libtpu", version: "0.0.42", ownsLibrary: true, lostLibrary: true})
		}).setting(theLibrary),
		newFault("cuda-torch", "v6e-4", "a CUDA build of torch lacks the nvidia packages that it requires", func(p *plan) {
			p.useVenv()
			p.useTorch("2.8.0", "0.0.17")
			p.install(distribution{
				name: "torch", version: "2.8.0", requires: []string{`nvidia-cublas-cu12==12.8.4.1; platform_system == "Linux"`},
				code: `raise ValueError("libcublas.so.*[0-9] not found in the system path")`,
			})
		}).setting(theFramework),
		newFault("conda-libpython", "v6e-4", "torch_xla cannot open libpython, as under conda (--imports)", func(p *plan) {
			p.useVenv()
			p.useTorch("2.8.0", "0.0.17")
			p.setCode("torch_xla", `raise ImportError("libpython3.11.so.1.0: cannot open shared object file: No such file or directory")`)
		}).setting(theFramework),
		newFault("old-flax", "v4-8", "flax 0.7.2 imports a name that jax no longer has (--imports=flax)", func(p *plan) {
			p.useVenv()
			p.install(distribution{name: "flax", version: "0.7.2", code: "from jax import linear_util"})
		}),
		newFault("tf-no-tpu-build", "v6e-4", "the only framework is a TensorFlow that is not built for the TPU", func(p *plan) {
			p.packages = []distribution{{name: "tensorflow", version: "2.18.0"}}
		}).setting(theLibrary),
		newFault("jax-too-old", "tpu7x-8", "jax 0.6.2, from before 7x", func(p *plan) {
			p.install(jaxPackages("0.6.2", "0.6.2", "0.0.17")...)
		}, need7x).setting(theFramework),
		newFault("no-tpu-env", "v6e-4", "neither the metadata nor a variable describes the slice (--metadata)", func(p *plan) {
			p.metadata.noAttributes = true
		}, needVFIO, needAlone),
		newFault("no-tpu-env-skip", "v6e-4", "TPU_SKIP_MDS_QUERY is set, and no accelerator type", setenv("TPU_SKIP_MDS_QUERY=1"), needAlone),
		newFault("stale-megascale", "v6e-4", "slice 7 of 3", func(p *plan) { p.setenv("MEGASCALE_NUM_SLICES=3", "MEGASCALE_SLICE_ID=7") }),
		newFault("flag-in-xla-flags", "v6e-4", "XLA_FLAGS has a flag of libtpu's", setenv("XLA_FLAGS=--xla_tpu_scoped_vmem_limit_kib=98304")),
		newFault("visible-chips-alone", "v6e-4", "TPU_VISIBLE_CHIPS names one chip, with no bounds", setenv("TPU_VISIBLE_CHIPS=0"), needChips),
	}
}

// softwareLookAlikes are set-ups that work, and resemble a fault of the software.
func softwareLookAlikes() []fault {
	return []fault{
		newFault("cuda-torch-whole", "v6e-4", "a CUDA build of torch, with the nvidia packages that it requires", func(p *plan) {
			p.useVenv()
			p.useTorch("2.8.0", "0.0.17")
			p.install(
				distribution{name: "torch", version: "2.8.0", requires: []string{"nvidia-cublas-cu12==12.8.4.1", `colorama; sys_platform == "win32"`}},
				distribution{name: "nvidia_cublas_cu12", version: "12.8.4.1"},
			)
		}).setting(theFramework),
		newFault("first-jax-for-7x", "tpu7x-8", "jax 0.7.0, the first that knows 7x", func(p *plan) {
			p.install(jaxPackages("0.7.0", "0.7.0", "0.0.19")...)
		}, need7x).setting(theFramework),
		newFault("last-of-three-slices", "v6e-4", "slice 2 of 3, with XLA's own flags in XLA_FLAGS", func(p *plan) {
			p.setenv("MEGASCALE_NUM_SLICES=3", "MEGASCALE_SLICE_ID=2", "MEGASCALE_COORDINATOR_ADDRESS=s0-w0:8080",
				"XLA_FLAGS=--xla_dump_to=/tmp/dump --xla_tpu_detect_nan")
		}),
	}
}

func libraryFaults() []fault {
	broken := func(f LibraryFault, summary string) fault { return brokenLibrary(string(f), f, summary) }
	return []fault{
		newFault("lib-missing", "v6e-4", "there is no libtpu.so", removeLibrary).setting(theLibrary),
		broken(LibEmpty, "libtpu.so has no bytes"),
		broken(LibTruncated, "libtpu.so has 100 bytes"),
		broken(LibWrongArch, "libtpu.so is for another processor"),
		broken(LibNoPJRT, "libtpu.so lacks GetPjrtApi"),
		broken(LibNoSDK, "libtpu.so lacks the monitoring SDK"),
		broken(LibOld, "libtpu.so has a short PJRT table, and no SDK"),
		broken(LibAbort, "libtpu.so aborts on load"),
		broken(LibSegfault, "libtpu.so crashes when it is initialised"),
		broken(LibExit, "libtpu.so calls exit(0) on load"),
		broken(LibNoisy, "libtpu.so prints to stdout and stderr, and otherwise works"),
		broken(LibHang, "libtpu.so hangs on load"),
		broken(LibNoTopology, "libtpu.so refuses every topology name"),
		broken(SDKCrash, "the SDK crashes when asked for a metric"),
		broken(SDKHang, "the SDK hangs when asked for a metric"),
		broken(SDKError, "the SDK returns an error for every metric"),
		broken(WrongBit, "one device gets one bit of a product wrong (--active)"),
		broken(WrongHBM, "one device's HBM flips a bit (--active)"),
		broken(SlowDevice, "one device is far slower than the others (--active)"),
		broken(SlowHBM, "one device's HBM is far slower than the others' (--active)"),
		broken(BadLink, "the link between two chips flips a bit (--active)"),
		broken(HangLink, "the link between two chips carries nothing (--active)"),
		broken(WrongWhenHot, "one device gets an element wrong after some rounds (--active-for)"),
		broken(HangCompile, "compiling hangs (--active)"),
		broken(HangExecute, "one device hangs when it executes (--active)"),
		broken(FailAlloc, "one device cannot allocate memory (--active)"),
		broken(FailClient, "a client cannot reach the control agent (--active)"),
	}
}

func brokenLibrary(name string, f LibraryFault, summary string) fault {
	return newFault(name, "v6e-4", summary, func(p *plan) { p.library = f }, needLibrary).setting(theLibrary)
}

func removeLibrary(p *plan) { p.uninstall("libtpu", "libtpu_nightly") }
