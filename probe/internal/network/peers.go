package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	// lookupPatience outlasts the resolver's first retry, which comes after 5 s by default.
	lookupPatience = 6 * time.Second
	// dialPatience outlasts the SYNs that the kernel sends again after 1 and 3 s.
	dialPatience = 4 * time.Second
	// leastPatience is the shortest silence that says anything: one lost packet does not explain it.
	leastPatience = 1200 * time.Millisecond

	// mostLookups spares the name server, which all hosts of a slice ask at once.
	mostLookups = 64
	mostDials   = 4096
)

// Peers tries the way to a job's other hosts, if that is allowed.
type Peers struct{ Allowed bool }

// Read resolves each host once, and then connects to each port once.
func (p Peers) Read(ctx context.Context, in *source.Input) snapshot.Fact[snapshot.Peers] {
	result, err := p.read(ctx, in)
	return facts.Of(snapshot.SourcePeers, result, err)
}

func (p Peers) read(ctx context.Context, in *source.Input) (result snapshot.Peers, err error) {
	if !p.Allowed {
		return result, facts.Declined("--peers was not given")
	}
	job, err := readJobNetwork(ctx, in)
	peers := job.dials
	switch {
	case len(in.Snapshot.Chips()) == 0:
		return result, facts.NotPresent("the host has no TPU")
	case err != nil:
		return result, err
	case len(peers) == 0 && in.Snapshot.Setting("TPU_WORKER_HOSTNAMES").Value == "":
		return result, facts.NotPresent("nothing lists the slice's hosts; on a TPU VM, --metadata does")
	case len(peers) == 0:
		return result, facts.NotPresent("the job keeps to this host")
	case len(peers) > snapshot.MaxPeers:
		return result, fmt.Errorf("the job has more than %d addresses", snapshot.MaxPeers)
	}

	var hosts []string
	index := make(map[string]int)
	for _, peer := range peers {
		if _, seen := index[peer.Host]; !seen {
			index[peer.Host], hosts = len(hosts), append(hosts, peer.Host)
		}
	}
	// Without a name server each lookup takes all its patience, so together they get only so much.
	lookups, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	addresses, failures := make([][]netip.Addr, len(hosts)), make([]problem, len(hosts))
	atMost(min(mostLookups, spareSockets()), len(hosts), func(i int) { addresses[i], failures[i] = resolve(lookups, hosts[i]) })

	_, agentPort := splitAddress(path.Base(in.Env.Get("VBAR_CONTROL_SERVICE_URL")), snapshot.AgentPort)
	atMost(min(mostDials, spareSockets()), len(peers), func(i int) {
		peer := &peers[i]
		found := failures[index[peer.Host]]
		if peer.Port == snapshot.AgentPort || peer.Port == agentPort {
			found = problem{snapshot.PeerBarred, "port " + strconv.Itoa(peer.Port) + " is the control agent's"}
		} else if found.state == "" {
			found = reach(ctx, addresses[index[peer.Host]], peer.Port)
		}
		peer.State, peer.Detail = found.state, facts.Sanitize(found.detail)
	})
	result = snapshot.Peers{Hosts: len(hosts), Ports: len(peers)}
	result.Problems = slices.Concat(slices.DeleteFunc(peers, func(p snapshot.Peer) bool { return p.State == "" }))
	return result, nil
}

// A problem is why the way to a peer is not open. The zero problem is none.
type problem struct {
	state  snapshot.PeerState
	detail string
}

// spareSockets is how many peers may be tried at once. Each takes up to two
// descriptors, and half of the limit stays for the other sources.
func spareSockets() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // zero: one at a time
	return int(min(max(limit.Cur/4, 1), mostDials))
}

// atMost calls do for 0 to n-1, with that many workers side by side.
func atMost(workers, n int, do func(int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range min(workers, n) {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	running.Wait()
}

// patience returns how long to wait: the usual time, or most of what is left.
func patience(ctx context.Context, usual time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(usual, time.Until(deadline)/10*9)
	}
	return usual
}

// resolve returns a host's first address of each family.
func resolve(ctx context.Context, host string) ([]netip.Addr, problem) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, problem{}
	}
	wait := patience(ctx, lookupPatience)
	lookup, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	all, err := net.DefaultResolver.LookupNetIP(lookup, "ip", host)
	if err != nil {
		if errors.Is(ctx.Err(), context.Canceled) || lookup.Err() != nil && wait < lookupPatience {
			return nil, problem{snapshot.PeerUntried, "no time was left to resolve it"}
		}
		detail := err.Error()
		if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
			detail = "no such host"
		} else if ok {
			detail = "the name server gave no answer"
		}
		return nil, problem{snapshot.PeerUnresolved, detail}
	}
	var first []netip.Addr
	for _, ip := range all {
		if ip = ip.Unmap(); len(first) == 0 || len(first) == 1 && ip.Is4() != first[0].Is4() {
			first = append(first, ip)
		}
	}
	return first, problem{}
}

// reach finds no problem if the way is open to any of a host's addresses, as a job needs only one.
func reach(ctx context.Context, addresses []netip.Addr, port int) problem {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	problems := hostfs.SideBySide(addresses, func(ip netip.Addr) problem {
		found := knock(ctx, netip.AddrPortFrom(ip, uint16(port)))
		if found.state == "" {
			cancel()
		}
		return found
	})
	if slices.Contains(problems, problem{}) {
		return problem{}
	}
	return cmp.Or(problems...)
}

// barred reports whether ip is the metadata server's, or can be no host of a slice.
func barred(ip netip.Addr) bool {
	const metadataV6 = "fd20:ce::254"
	return !ip.IsGlobalUnicast() && !ip.IsLoopback() || ip.WithZone("").String() == metadataV6
}

// knock connects, sends nothing, and hangs up.
func knock(ctx context.Context, to netip.AddrPort) problem {
	if barred(to.Addr()) {
		return problem{snapshot.PeerBarred, to.Addr().String() + " is a link-local or special address"}
	}
	// The kernel times the silence. A deadline of ours could pass on a busy host with the answer unread.
	wait := patience(ctx, dialPatience)
	if wait < leastPatience {
		wait = dialPatience // an answer may still come in time, but no verdict of silence
	}
	dialer := net.Dialer{Control: func(_, _ string, c syscall.RawConn) (err error) {
		controlErr := c.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(wait.Milliseconds()))
		})
		return cmp.Or(controlErr, err)
	}}
	conn, err := dialer.DialContext(ctx, "tcp", to.String()) // DialTCP would bind, and so keep a port to itself
	if err == nil {
		// A reset leaves no TIME_WAIT here, on a port that the job may need.
		_, _ = conn.(*net.TCPConn).SetLinger(0), conn.Close() // the way is open, whatever these say
		return problem{}
	}
	switch errno, fromKernel := errors.AsType[syscall.Errno](err); {
	case errno == syscall.ECONNREFUSED, errno == syscall.ECONNRESET:
		return problem{}
	case errno == syscall.EHOSTUNREACH, errno == syscall.ENETUNREACH, errno == syscall.EACCES, errno == syscall.EPERM:
		return problem{snapshot.PeerUnreachable, to.String() + ": " + errno.Error()}
	case errno == syscall.ETIMEDOUT:
		return problem{snapshot.PeerSilent, fmt.Sprintf("%v neither accepted nor refused in %v", to, wait.Round(time.Second))}
	case fromKernel:
		return problem{snapshot.PeerUntried, to.String() + ": " + errno.Error()}
	}
	return problem{snapshot.PeerUntried, "no time was left to wait for " + to.String()}
}
