package procs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// SocketOwners finds the processes that have the sockets with these inodes, as far as the caller
// can see. Of those that share a socket, it gives a holder of chips, or else the lowest pid.
func SocketOwners(ctx context.Context, in *source.Input, inodes []uint64) map[uint64]snapshot.Process {
	// They are mostly a job's, which spares a second scan of all processes.
	procs, _ := in.Snapshot.Processes.Get()
	owners := ownersAmong(ctx, in, inodes, func(pid int) bool {
		return slices.ContainsFunc(procs.Holders, func(h snapshot.Holder) bool { return h.PID == pid })
	})
	if rest := slices.DeleteFunc(slices.Clone(inodes), func(inode uint64) bool { return owners[inode].PID != 0 }); len(rest) > 0 {
		maps.Copy(owners, ownersAmong(ctx, in, rest, func(int) bool { return true }))
	}
	return owners
}

func ownersAmong(ctx context.Context, in *source.Input, inodes []uint64, among func(pid int) bool) map[uint64]snapshot.Process {
	owners := make(map[uint64]snapshot.Process)
	sc, err := hostfs.ReadWithDeadline(ctx, in.FS, "/proc for sockets", func(h hostfs.FS) (*scan, error) { return newScan(h, nil) })
	if err != nil {
		return owners
	}
	sc.pids = slices.DeleteFunc(sc.pids, func(pid int) bool { return !among(pid) })
	for _, inode := range inodes {
		sc.sockets[fmt.Sprintf("socket:[%d]", inode)] = inode
	}
	// A scan that is cut short leaves owners out of sight, as one that is denied does.
	_ = sc.eachProcess(ctx, in.FS, "socket scan", func(h hostfs.FS) func(int) error {
		scanner := newFDScanner(h)
		return func(pid int) error {
			return scanner.scan(pid, func(target []byte) {
				inode, wanted := sc.sockets[string(target)]
				if !wanted {
					return
				}
				p, _ := describeProcess(in, h, pid) // it has the pid at least
				sc.mu.Lock()
				defer sc.mu.Unlock()
				if known, seen := owners[inode]; !seen || pid < known.PID {
					owners[inode] = p
				}
			})
		}
	})
	sc.mu.Lock()
	defer sc.mu.Unlock()
	return maps.Clone(owners)
}
