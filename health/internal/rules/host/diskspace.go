package host

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/phrase"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var (
	diskFull   = engine.Kind{Code: "disk-full", Owner: triage.Host, Action: triage.FixHost}
	inodesFull = engine.Kind{Code: "inodes-used-up", Owner: triage.Host, Action: triage.FixHost}
)

var (
	diskFreeBytes    = &engine.Threshold{Name: "disk_free_bytes", Unit: engine.Bytes, Default: 1 << 30}
	diskFreePercent  = &engine.Threshold{Name: "disk_free_percent", Unit: engine.Percent, Default: 10}
	diskInodePercent = &engine.Threshold{Name: "disk_inode_percent", Unit: engine.Percent, Default: 1}
)

var diskSpace = &engine.HostRule{
	ID:   "disk-space",
	Asks: "Have /tmp and the logs room?",
	Checks: "Trips when the file system of /tmp or of libtpu's log folder has less free than both disk_free_bytes (1 " +
		"GiB) and disk_free_percent (10), or less than disk_inode_percent (1) of its inodes. Another user's link " +
		"to a log folder is not followed.",
	Why:        "libtpu's logs grow without limit, by default on the small boot disk, and jobs fail in unrelated ways once it is full.",
	Fix:        "Delete old logs, and point TPU_LOG_DIR at a larger disk or set it to disabled.",
	Levels:     engine.Levels{Preflight: engine.Fail, Cron: engine.Fail},
	Thresholds: []*engine.Threshold{diskFreeBytes, diskFreePercent, diskInodePercent},
	Kinds:      []engine.Kind{diskFull, inodesFull},
	Optional:   []snapshot.Source{snapshot.SourceSelf},
	Needs:      []snapshot.Source{snapshot.SourceDisks},
	After:      []string{"chips-present"},
	Check: func(h *engine.Host) engine.Finding {
		disks, ok := h.Disks.Get()
		if !ok {
			return h.Unreadable("the free disk space", h.Disks.Gap())
		}
		var fs engine.Findings
		otherwise := engine.Unchecked("no file system reports its size")
		for _, d := range disks {
			where := strings.Join(d.Paths, " and ")
			switch {
			case outOfSpace(h, d):
				fs.Add(makeRoom(h, d).Fail(diskFull, "only "+phrase.Size(d.FreeBytes)+" is free for "+where, "the file system holds "+phrase.Size(d.Bytes)))
			case outOfInodes(h, d):
				fs.Add(makeRoom(h, d).Fail(inodesFull, "only "+phrase.Rounded(100*float64(d.FreeInodes)/float64(d.Inodes))+"% of inodes are free for "+where,
					fmt.Sprintf("the file system can take %d more files, of %d in all", d.FreeInodes, d.Inodes)))
			case d.Bytes > 0 || d.Inodes > 0:
				otherwise = engine.Passed("there is room for libtpu's logs")
			}
		}
		return fs.Or(otherwise)
	},
}

func outOfSpace(h *engine.Host, d snapshot.Disk) bool {
	return d.FreeBytes < h.Bytes(diskFreeBytes) && 100*float64(d.FreeBytes) < h.Number(diskFreePercent)*float64(d.Bytes)
}

func outOfInodes(h *engine.Host, d snapshot.Disk) bool {
	return 100*float64(d.FreeInodes) < h.Number(diskInodePercent)*float64(d.Inodes)
}

// makeRoom offers to delete logs only from the disk that has them.
func makeRoom(h *engine.Host, d snapshot.Disk) Advice {
	logs, _ := h.LogDir.Get()
	if !slices.Contains(d.Paths, logs.Path) {
		return Advice{"libtpu's logs (TPU_LOG_DIR) are not there; see what takes the room", Sudo(h) + "du -xh --max-depth=1 " + phrase.QuoteAll(d.Paths) + " | sort -h"}
	}
	return Advice{
		"point TPU_LOG_DIR at a larger disk, and delete the logs that are over an hour old",
		Sudo(h) + "find " + phrase.Quote(logs.Path) + " -type f -name 'tpu_driver.*' -mmin +60 -delete",
	}
}
