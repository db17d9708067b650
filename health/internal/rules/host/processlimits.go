package host

import (
	"fmt"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	openFilesLow    = engine.Kind{Code: "open-files-limit", Owner: triage.Environment, Action: triage.FixEnvironment}
	pidsLow         = engine.Kind{Code: "pids-limit", Owner: triage.Environment, Action: triage.FixEnvironment}
	addressSpaceLow = engine.Kind{Code: "address-space-too-low", Owner: triage.Environment, Action: triage.FixEnvironment}

	openFilesWarn    = &engine.Threshold{Name: "open_files_warn", Unit: engine.Number, Default: 1024, Most: 1 << 30}
	pidsWarn         = &engine.Threshold{Name: "pids_warn", Unit: engine.Number, Default: 1024, Most: 1 << 22}
	addressSpaceWarn = &engine.Threshold{Name: "address_space_warn", Unit: engine.Bytes, Default: 128 << 30}
)

var processLimits = &engine.HostRule{
	ID:   "process-limits",
	Asks: "Are the ulimits high enough?",
	Checks: "Warns when:\n" +
		"- the job could open fewer files than open_files_warn (1024, the usual default), or could not raise that " +
		"limit;\n" +
		"- ulimit -u or its cgroup leaves room for pids_warn (1024) threads or fewer;\n" +
		"- its address space is limited to less than address_space_warn (128 GiB).\n" +
		"The least that works is not known, so it only warns.",
	Why:        `The runtime and a data loader start threads for each core, open a socket for each host, and map far more than they use. They die with "Too many open files", "can't start new thread" or "Couldn't mmap".`,
	Fix:        "Raise the limit with ulimit, in the job's systemd unit, or in its container's settings.",
	Levels:     engine.Levels{Preflight: engine.Warn},
	Kinds:      []engine.Kind{openFilesLow, pidsLow, addressSpaceLow},
	Thresholds: []*engine.Threshold{openFilesWarn, pidsWarn, addressSpaceWarn},
	Needs:      []snapshot.Source{snapshot.SourceLimits},
	Optional:   []snapshot.Source{snapshot.SourceSelf},
	After:      []string{"chips-present"},
	Check:      checkProcessLimits,
}

func checkProcessLimits(h *engine.Host) engine.Finding {
	limits, ok := h.Limits.Get()
	if !ok {
		return notRead("the job's limits", h.Limits.Gap())
	}
	var fs engine.Findings
	if space, least := limits.AddressSpace, h.Bytes(addressSpaceWarn); space.Soft < least {
		fs.Add(rlimit("as").raiseFrom(h, space, least, "v", "unlimited").
			Warn(addressSpaceLow, "the address space is limited to "+phrase.Size(space.Soft), describeHard(space, phrase.Size)))
	}
	// Every stock Linux has a soft limit of 1024, under a high hard one to which programs raise it.
	if files, least := limits.OpenFiles, uint64(h.Number(openFilesWarn)); files.Soft < least || files.Hard <= least {
		fs.Add(rlimit("nofile").raiseFrom(h, files, least, "n", decimal(max(65536, 2*least))).
			Warn(openFilesLow, "the job may open only "+decimal(files.Soft)+" files", describeHard(files, decimal)))
	}
	few := uint64(h.Number(pidsWarn))
	if self, _ := h.Self.Get(); limits.Processes.Soft <= few && (self.UID != 0 || self.UserNamespace) { // it does not bind root
		fs.Add(rlimit("nproc").raiseFrom(h, limits.Processes, few, "u", "unlimited").
			Warn(pidsLow, user(h)+" may have only "+decimal(limits.Processes.Soft)+" processes and threads", describeHard(limits.Processes, decimal)))
	}
	if tasks := limits.Tasks; tasks.Left() <= few {
		fs.Add(pidsLow.Warn(fmt.Sprintf("the cgroup has room for only %d more processes and threads, of %d", tasks.Left(), tasks.Limit),
			raiseTasks(h), "the limit on pids is in "+tasks.File))
	}
	return fs.Or(engine.Passed("the limits on open files, threads and address space are high enough"))
}

func raiseTasks(h *engine.Host) string {
	switch h.Where() {
	case snapshot.InKubernetes:
		return "raise podPidsLimit in the kubelet's configuration for this node pool"
	case snapshot.InContainer:
		return "start the container with --pids-limit -1"
	case snapshot.InNotebook:
		return "restart the notebook's session, and start fewer workers"
	}
	return "set TasksMax=infinity in the systemd unit or slice that has the limit"
}
