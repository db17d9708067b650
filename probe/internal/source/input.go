// Package source holds what every reader of a source is given.
package source

import (
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Input is one probe, as a reader sees it.
type Input struct {
	Request snapshot.Request
	Metrics []snapshot.Metric // the request's
	FS      hostfs.FS
	Env     Environment // the job's
	Users   *hostfs.Users
	// Snapshot is being filled by other readers. A reader may look only at the
	// fields of the sources that it waits for, and writes only its own.
	Snapshot *snapshot.Snapshot
}
