package host

import (
	"fmt"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	shmSmall    = engine.Kind{Code: "shared-memory-small", Owner: triage.Environment, Action: triage.FixEnvironment}
	shmFull     = engine.Kind{Code: "shared-memory-full", Owner: triage.Environment, Action: triage.FixEnvironment, Clears: triage.WithJob}
	cacheFull   = engine.Kind{Code: "cache-full", Owner: triage.Environment, Action: triage.FixEnvironment}
	cacheClosed = engine.Kind{Code: "cache-not-writable", Owner: triage.Environment, Action: triage.FixEnvironment}

	cacheFreeBytes = &engine.Threshold{Name: "cache_free_bytes", Unit: engine.Bytes, Default: 1 << 30}
)

// defaultShm is the size that Docker and Kubernetes give /dev/shm.
const defaultShm = 64 << 20

var storage = &engine.HostRule{
	ID:   "job-storage",
	Asks: "Have the job's caches room?",
	Checks: "Looks at the folders that TMPDIR, JAX_COMPILATION_CACHE_DIR, VLLM_XLA_CACHE_PATH and Hugging Face's " +
		"variables name. Warns when:\n" +
		"- one has less free than cache_free_bytes (1 GiB), or is out of inodes;\n" +
		"- one cannot be written, unless it is a cache of models;\n" +
		"- /dev/shm is nearly full, or has a container's default of 64 MiB while PyTorch is installed.\n" +
		"What a job will write is not known, so it only warns.",
	Why:        "A download fails for lack of space, or PyTorch's data loader dies of a bus error, minutes after the whole slice has started.",
	Fix:        "Point the variable at a larger disk. Enlarge /dev/shm with --shm-size in Docker, or a memory-backed emptyDir in a pod.",
	Levels:     engine.Levels{Preflight: engine.Warn},
	Kinds:      []engine.Kind{shmSmall, shmFull, cacheFull, cacheClosed},
	Thresholds: []*engine.Threshold{cacheFreeBytes},
	Needs:      []snapshot.Source{snapshot.SourceStorage},
	Optional:   []snapshot.Source{snapshot.SourceSelf, snapshot.SourceSoftware},
	After:      []string{"disk-space"},
	Check: func(h *engine.Host) engine.Finding {
		folders, ok := h.Folders.Get()
		if !ok {
			return notRead("/dev/shm and the caches", h.Folders.Gap())
		}
		var fs engine.Findings
		for _, f := range folders {
			if f.Variable != "" {
				fs.Add(judgeCache(h, f)...)
			} else if f.Exists && f.Bytes > 0 {
				fs.Add(judgeShm(h, f)...)
			}
		}
		return fs.Or(engine.Passed("/dev/shm, and the caches that the environment names, have room"))
	},
}

func judgeCache(h *engine.Host, f snapshot.Folder) engine.Findings {
	dir := strings.Join(f.Paths, "")
	setting, move := f.Variable+"="+dir, Advice{Fix: "point " + f.Variable + " at a larger disk"}
	if strings.HasPrefix(dir+"/", snapshot.SharedMemory+"/") {
		move = enlargeShm(h).After(move.Fix + ", or ")
	}
	size := "the file system holds " + phrase.Size(f.Bytes)
	if f.InMemory {
		size += ", in memory"
	}
	// Models are often served from a cache that is mounted read-only.
	holdsModels := strings.HasPrefix(f.Variable, "HF_") || strings.HasPrefix(f.Variable, "HUGGINGFACE_") || f.Variable == "TRANSFORMERS_CACHE"
	switch {
	case f.Variable == "TMPDIR" && !f.Exists: // Python then uses /tmp
	case !f.Writable && f.Exists && holdsModels:
	case !f.Writable:
		state := "it does not exist, and cannot be made"
		if f.Exists {
			state = "it is another user's, or on a read-only file system"
		}
		return engine.Findings{cacheClosed.Warn(user(h)+" cannot write to "+setting, "point "+f.Variable+" at a folder of your own", state)}
	case f.Bytes > 0 && f.FreeBytes < h.Bytes(cacheFreeBytes):
		return engine.Findings{move.Warn(cacheFull, "only "+phrase.Size(f.FreeBytes)+" is free for "+setting, size)}
	case outOfInodes(h, f.Disk):
		return engine.Findings{move.Warn(cacheFull, fmt.Sprintf("only %d more files fit in %s", f.FreeInodes, setting), fmt.Sprintf("the file system has %d inodes", f.Inodes))}
	}
	return nil
}

func judgeShm(h *engine.Host, f snapshot.Folder) engine.Findings {
	software, _ := h.Software.Get()
	_, torch := software.Package("torch")
	switch {
	case outOfSpace(h, f.Disk):
		return engine.Findings{shmFull.Warn("only "+phrase.Size(f.FreeBytes)+" is free in /dev/shm", "see what earlier jobs have left there",
			"it holds "+phrase.Size(f.Bytes)).WithCommand("ls -lhS /dev/shm | head")}
	case torch && f.Bytes <= defaultShm:
		return engine.Findings{enlargeShm(h).Warn(shmSmall, "/dev/shm holds only "+phrase.Size(f.Bytes), "PyTorch's data loader passes every batch through it")}
	}
	return nil
}

func enlargeShm(h *engine.Host) Advice {
	switch h.Where() {
	case snapshot.InKubernetes:
		return Advice{Fix: "mount an emptyDir with medium: Memory on /dev/shm"}
	case snapshot.InContainer:
		return Advice{Fix: "start the container with a larger --shm-size, or with --ipc=host"}
	case snapshot.InNotebook:
		return Advice{Fix: "keep out of /dev/shm, which a notebook cannot enlarge"}
	}
	return Advice{"enlarge /dev/shm (in Docker, with --shm-size)", Sudo(h) + "mount -o remount,size=50% /dev/shm"}
}
