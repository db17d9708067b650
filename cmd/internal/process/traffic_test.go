package process

import (
	"io"
	"net"
	"os"
	"slices"
	"testing"
)

func TestTrafficCountsWhatWasDialled(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	check(err)
	defer dialled.Close()
	served, err := listener.Accept()
	check(err)
	defer served.Close()
	pass := func(from, to net.Conn, size int64) {
		go from.Write(make([]byte, size)) //nolint:errcheck // the read tells
		_, err := io.CopyN(io.Discard, to, size)
		check(err)
	}

	var ours, others Traffic
	for round := uint64(1); round <= 2; round++ {
		pass(dialled, served, 50000)
		pass(served, dialled, 700) // which also acknowledges the first
		check(ours.Update([]int{os.Getpid()}))
		const handshake = 1
		if ours.Sent != round*50000+handshake || ours.Received != round*700 || !slices.Equal(ours.Listening, []int{os.Getpid()}) {
			t.Errorf("round %d: got %+v", round, ours)
		}
	}
	check(others.Update([]int{1 << 30}))
	if others.Sent != 0 || others.Listening != nil {
		t.Errorf("of another process: got %+v", others)
	}
}
