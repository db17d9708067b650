package process

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Traffic counts the bytes of processes' TCP connections, which /proc/PID/io leaves out. It counts only those
// that they have dialled: on the others they answer whoever asks for their metrics, us too.
type Traffic struct {
	Sent, Received uint64
	// Listening has the processes that listen on a port.
	Listening []int

	last map[uint32]tcpSocket // by inode
}

type tcpSocket struct {
	inode          uint32
	port           uint16 // its own
	listens        bool
	sent, received uint64
}

// Update adds what has passed since the last call. It sees only our own network namespace.
func (t *Traffic) Update(pids []int) error {
	owners := make(map[uint32]int)
	for _, pid := range pids {
		p, _ := procfs.NewProc(pid)
		files, _ := p.FileDescriptorTargets() // one that has ended has none
		for _, file := range files {
			var inode uint32
			if _, err := fmt.Sscanf(file, "socket:[%d]", &inode); err == nil {
				owners[inode] = pid
			}
		}
	}
	before := t.last
	t.last, t.Listening = make(map[uint32]tcpSocket), nil
	if len(owners) == 0 {
		return nil
	}
	v4, err := tcpSockets(unix.AF_INET)
	v6, _ := tcpSockets(unix.AF_INET6) // a kernel may lack it
	sockets := slices.DeleteFunc(append(v4, v6...), func(s tcpSocket) bool { return owners[s.inode] == 0 })
	served := make(map[uint16]bool)
	for _, s := range sockets {
		if s.listens {
			served[s.port], t.Listening = true, append(t.Listening, owners[s.inode])
		}
	}
	for _, s := range sockets {
		if old := before[s.inode]; !served[s.port] {
			t.Sent += s.sent - min(old.sent, s.sent)
			t.Received += s.received - min(old.received, s.received)
			t.last[s.inode] = s
		}
	}
	return err
}

// tcpSockets asks the kernel as ss(8) does. The layouts are those of sock_diag(7).
func tcpSockets(family byte) (sockets []tcpSocket, err error) {
	const (
		requestSize = unix.SizeofNlMsghdr + 56
		withInfo    = 1 << (infoAttribute - 1)
		states      = ^uint32(1 << unix.BPF_TCP_TIME_WAIT) // which are many, and nobody's
	)
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }() // nothing was written that could be lost
	header := unix.NlMsghdr{Len: requestSize, Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}
	request, _ := binary.Append(nil, binary.NativeEndian, header) // its size is fixed
	request = binary.NativeEndian.AppendUint32(append(request, family, unix.IPPROTO_TCP, withInfo, 0), states)
	if _, err := unix.Write(fd, append(request, make([]byte, requestSize-len(request))...)); err != nil {
		return nil, err
	}
	for buffer := make([]byte, 64<<10); ; {
		n, err := unix.Read(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			switch {
			case m.Header.Type == unix.SOCK_DIAG_BY_FAMILY && len(m.Data) >= replySize:
				sockets = append(sockets, socketOf(m.Data))
			case m.Header.Type == unix.NLMSG_DONE && !slices.ContainsFunc(m.Data, func(b byte) bool { return b != 0 }):
				return sockets, nil
			default:
				return nil, errors.New("the kernel does not list TCP sockets")
			}
		}
	}
}

const (
	replySize     = 72 // of inet_diag_msg
	infoAttribute = 2  // INET_DIAG_INFO

	bytesAcked, bytesReceived = 120, 128 // in tcp_info
)

func socketOf(reply []byte) tcpSocket {
	native := binary.NativeEndian
	s := tcpSocket{listens: reply[1] == unix.BPF_TCP_LISTEN, port: binary.BigEndian.Uint16(reply[4:]), inode: native.Uint32(reply[68:])}
	for rest := reply[replySize:]; len(rest) >= unix.SizeofRtAttr; {
		size := min(max(int(native.Uint16(rest)), unix.SizeofRtAttr), len(rest))
		if native.Uint16(rest[2:]) == infoAttribute && size >= unix.SizeofRtAttr+bytesReceived+8 {
			info := rest[unix.SizeofRtAttr:]
			s.sent, s.received = native.Uint64(info[bytesAcked:]), native.Uint64(info[bytesReceived:])
		}
		rest = rest[min((size+3)&^3, len(rest)):]
	}
	return s
}
