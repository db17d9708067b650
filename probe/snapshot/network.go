package snapshot

import (
	"strconv"
	"strings"
)

// MaxPeers is the most ports of other hosts that a probe tries.
const MaxPeers = 32 << 10

// A PortUse says what a job needs a port for.
type PortUse string

// The uses.
const (
	PortMetrics     PortUse = "metrics"
	PortSlice       PortUse = "slice"       // libtpu's slice builder, on every host
	PortCoordinator PortUse = "coordinator" // of jax.distributed, on the first host
	PortRendezvous  PortUse = "rendezvous"  // of torch.distributed, on the first host
	PortMegascale   PortUse = "megascale"   // between slices
)

// A JobPort is a TCP port, and what a job needs it for, if that is known.
type JobPort struct {
	Port int     `json:"port"`
	Use  PortUse `json:"use,omitempty"`
}

// Sockets is what the kernel's TCP tables show of a job's ports.
type Sockets struct {
	Needed []JobPort `json:"needed,omitempty"` // those that the job will listen on
	Taken  []Socket  `json:"taken,omitempty"`  // one socket for each needed port that has any
	// Connecting have had to send their SYN again, to a job's port or to a listed host. Their port is the remote one.
	Connecting []Socket             `json:"connecting,omitempty"`
	Ephemeral  Fact[EphemeralPorts] `json:"ephemeral,omitzero"`
}

// A Socket is one TCP socket.
type Socket struct {
	JobPort
	Remote  string  `json:"remote,omitempty"` // empty for a listener
	Retries int     `json:"retries,omitempty"`
	User    string  `json:"user,omitempty"`
	Owner   Process `json:"owner,omitzero"` // zero if it is out of sight
}

// EphemeralPorts are those that the kernel gives to outgoing connections.
type EphemeralPorts struct {
	First    int    `json:"first"`
	Last     int    `json:"last"`
	Reserved string `json:"reserved,omitempty"` // as in ip_local_reserved_ports: "8431-8434,8471"
}

// HandsOut reports whether an outgoing connection can get the port.
func (e EphemeralPorts) HandsOut(port int) bool {
	for span := range strings.SplitSeq(e.Reserved, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, _ := strconv.Atoi(from) // zero is no port, and reserves none
		last, _ := strconv.Atoi(to)
		if first <= port && port <= max(first, last) {
			return false
		}
	}
	return e.First <= port && port <= e.Last
}

// Peers is the result of trying the ports of a job's hosts. It lists only those
// to which the way is not open, or a slice's snapshots would grow with its square.
type Peers struct {
	Hosts    int    `json:"hosts"`
	Ports    int    `json:"ports"` // on all hosts together
	Problems []Peer `json:"problems,omitempty"`
}

// A Peer is one port of one host.
type Peer struct {
	Host string `json:"host"`
	JobPort
	Worker int       `json:"worker"` // the host's place in the slice's list, or -1
	State  PeerState `json:"state"`
	Detail string    `json:"detail,omitempty"`
}

// A PeerState says why the way to a peer is not known to be open.
type PeerState string

// The states.
const (
	PeerUnresolved  PeerState = "unresolved"
	PeerSilent      PeerState = "silent"      // it neither accepted nor refused
	PeerUnreachable PeerState = "unreachable" // the network said so
	PeerBarred      PeerState = "barred"      // a probe never connects there
	PeerUntried     PeerState = "untried"     // the probe ran out of time or of sockets
)
