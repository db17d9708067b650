package system

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// ReadStallFiles returns libtpu's latest stall files, the newest first. It opens none: they are private to the job.
func ReadStallFiles(in *source.Input, h hostfs.FS) ([]snapshot.StallFile, error) {
	const (
		prefix = "tpu_stall_summary_host"
		kept   = 8
	)
	dir := "/tmp"
	for flag := range strings.FieldsSeq(in.Env.Get("LIBTPU_INIT_ARGS")) {
		if named, ok := strings.CutPrefix(flag, "--xla_tpu_impure_diagnostic_artifacts_dir="); ok && path.IsAbs(named) {
			dir = named
		}
	}
	names, err := h.List(dir)
	if err != nil {
		return nil, err
	}
	files, now := []snapshot.StallFile{}, facts.Now()
	for _, name := range names {
		if !strings.HasPrefix(name, prefix) || !strings.HasSuffix(name, ".pb") {
			continue
		}
		// Any user can put anything here. A time to come would stay fresh for ever.
		stat, _, err := h.StatUnplanted(path.Join(dir, name))
		modified := time.Unix(stat.Mtim.Unix()).UTC().Truncate(time.Millisecond)
		if err == nil && modified.Before(now.Add(time.Minute)) && modified.Unix() > 0 {
			files = append(files, snapshot.StallFile{Path: facts.Sanitize(path.Join(dir, name)), Modified: modified})
		}
	}
	slices.SortStableFunc(files, func(a, b snapshot.StallFile) int { return b.Modified.Compare(a.Modified) })
	return files[:min(len(files), kept)], nil
}
