package redact

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Served is what a host tells of itself.
type Served struct {
	Snapshot *snapshot.Snapshot
	Report   health.Report
}

// ForOtherHosts replaces users, their paths, and the names and addresses of peers.
// The names of the host and its slice stay, as a verdict on many hosts must name them.
func ForOtherHosts(own Served) (Served, error) {
	names := New()
	if err := names.LearnSnapshot(own.Snapshot); err != nil {
		return Served{}, err
	}
	named, err := Value(names, own)
	if err != nil {
		return Served{}, err
	}
	path, folders := regexp.MustCompile(`(^|[\s"'=:(])/[^/\s"':,;()][^\s"':,;()]*`), make(map[string]string)
	data, err := rewrite(named, func(f field) string {
		return path.ReplaceAllStringFunc(f.text, func(found string) string {
			before, rest, _ := strings.Cut(found, "/")
			return before + "/" + replaceFolders(rest, folders)
		})
	})
	var out Served
	if err == nil {
		err = json.Unmarshal(data, &out)
	}
	if err != nil {
		return Served{}, err
	}
	out.Snapshot.Hostname, out.Snapshot.Slice = own.Snapshot.Hostname, own.Snapshot.SliceName()
	out.Report.Hostname = own.Report.Hostname
	return out, nil
}

// replaceFolders replaces the parts of a path that somebody chose: those after its
// first, up to the layout of a Python environment. The system's own paths stay.
func replaceFolders(path string, standIns map[string]string) string {
	for _, system := range []string{"dev", "sys", "proc", "usr", "etc", "lib", "bin", "run", "tmp/libtpu_lockfile", "tmp/tpu_logs"} {
		if strings.HasPrefix(path+"/", system+"/") && !strings.HasPrefix(path, "dev/shm/") {
			return path
		}
	}
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if slices.Contains([]string{"lib", "lib64", "bin", "site-packages", "libtpu.so"}, part) {
			break
		}
		if i == 0 || part == "" {
			continue
		}
		if standIns[part] == "" {
			standIns[part] = fmt.Sprintf("path%d", len(standIns)+1)
		}
		parts[i] = standIns[part]
	}
	return strings.Join(parts, "/")
}
