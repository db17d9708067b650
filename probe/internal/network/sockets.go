package network

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// maxConnecting is how many waiting connections are kept: one filter stops those to every host.
const maxConnecting = 64

// Sockets reads what the kernel's tables show of a job's ports.
type Sockets struct {
	// Owners finds the processes that have the sockets with these inodes.
	Owners func(ctx context.Context, in *source.Input, inodes []uint64) map[uint64]snapshot.Process
}

// Read neither connects nor resolves a name.
func (r Sockets) Read(ctx context.Context, in *source.Input) snapshot.Fact[snapshot.Sockets] {
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	job, _ := readJobNetwork(ctx, in) // without the other hosts, it still has the metrics ports
	needed := func(s socket) bool {
		// What a closed connection leaves does not stop a server, which sets SO_REUSEADDR.
		return s.state != timeWait && s.inode != 0 && slices.ContainsFunc(job.listens, func(p snapshot.JobPort) bool { return p.Port == int(s.addr.Port()) })
	}
	tables := hostfs.SideBySide([]string{"tcp", "tcp6"}, func(table string) (o hostfs.Outcome[[]socket]) {
		o.Value, o.Err = hostfs.ReadWithDeadline(ctx, in.FS, "the sockets in /proc/net/"+table, func(h hostfs.FS) ([]socket, error) {
			return readTable(h, "/proc", table, func(s socket) bool { return needed(s) || waits(s) })
		})
		return o
	})
	if err := cmp.Or(tables[0].Err, tables[1].Err); err != nil {
		return facts.Of(snapshot.SourceSockets, snapshot.Sockets{}, err)
	}
	all := slices.Concat(tables[0].Value, tables[1].Value)
	// The tables are in the order of a hash. A listener comes first, as it explains the connections that it accepted.
	slices.SortFunc(all, func(a, b socket) int {
		return cmp.Or(cmp.Compare(a.remote.Port(), b.remote.Port()), a.remote.Compare(b.remote), cmp.Compare(a.inode, b.inode))
	})

	var kept []socket
	var ports []snapshot.JobPort
	for _, p := range job.listens {
		if i := slices.IndexFunc(all, func(s socket) bool { return int(s.addr.Port()) == p.Port && needed(s) }); i >= 0 {
			kept, ports = append(kept, all[i]), append(ports, p)
		}
	}
	taken := len(kept)
	for _, s := range all {
		if !waits(s) || len(kept) == taken+maxConnecting {
			continue
		}
		if p, ok := job.destination(s.remote); ok {
			kept, ports = append(kept, s), append(ports, p)
		}
	}
	described := r.describe(ctx, in, kept, ports)
	found := snapshot.Sockets{Needed: job.listens, Taken: slices.Concat(described[:taken]), Connecting: slices.Concat(described[taken:])}
	found.Ephemeral = facts.Part(hostfs.ReadWithDeadline(ctx, in.FS, "the ephemeral ports", readEphemeral))
	return facts.Of(snapshot.SourceSockets, found, nil)
}

// waits reports whether a socket has had to ask another host again.
func waits(s socket) bool {
	return s.state == synSent && s.retries > 0 && !s.remote.Addr().IsLoopback()
}

// destination reports whether a job may be connecting to remote. Cron has none of
// the job's variables, so the ports that only jobs use always count.
func (job *jobNetwork) destination(remote netip.AddrPort) (p snapshot.JobPort, ok bool) {
	switch p.Port = int(remote.Port()); p.Port {
	case slicePort:
		p.Use = snapshot.PortSlice
	case coordinatorPort, oldCoordinatorPort:
		p.Use = snapshot.PortCoordinator
	}
	address := remote.Addr().String()
	for _, peer := range job.dials {
		if ok = ok || peer.Host == address; peer.Port == p.Port {
			p.Use = peer.Use
		}
	}
	return p, ok || p.Use != ""
}

// describe adds whose each socket is. Only a host that has any pays for that scan.
func (r Sockets) describe(ctx context.Context, in *source.Input, sockets []socket, ports []snapshot.JobPort) []snapshot.Socket {
	if len(sockets) == 0 {
		return nil
	}
	inodes := make([]uint64, len(sockets))
	for i, s := range sockets {
		inodes[i] = s.inode
	}
	owners, described := r.Owners(ctx, in, inodes), make([]snapshot.Socket, len(sockets))
	for i, s := range sockets {
		described[i] = snapshot.Socket{JobPort: ports[i], Retries: int(s.retries), Owner: owners[s.inode]}
		if s.state != listen {
			described[i].Remote = s.remote.String()
		}
		described[i].User, _ = hostfs.ReadWithDeadline(ctx, in.FS, "a socket's user", func(h hostfs.FS) (string, error) { return in.Users.Name(h, s.uid), nil }) // empty if the read is stuck
	}
	return described
}

func readEphemeral(h hostfs.FS) (e snapshot.EphemeralPorts, err error) {
	const dir = "/proc/sys/net/ipv4/"
	span, err := h.Word(dir + "ip_local_port_range")
	if err != nil {
		return e, err
	}
	if _, err := fmt.Sscan(span, &e.First, &e.Last); err != nil {
		return e, fmt.Errorf("ip_local_port_range is %.40q", span)
	}
	reserved, err := h.Word(dir + "ip_local_reserved_ports")
	if e.Reserved = facts.Sanitize(reserved); facts.Absent(err) {
		return e, nil
	}
	return e, err
}
