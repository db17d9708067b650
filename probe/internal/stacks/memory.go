package stacks

import (
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	// maxSteps bounds the work on one process, whatever its memory holds. A step is a field, or 64 bytes.
	maxSteps = 1 << 24
)

var (
	errTorn     = errors.New("its memory changed while it was read; try again")
	errTooLarge = errors.New("its stacks are larger than the limit")
)

// remote is the memory of the process with that pid. process_vm_readv refuses
// the mappings of a device, which /proc/PID/mem would read: there a stale
// pointer could touch a chip's registers.
type remote int

func (pid remote) ReadAt(into []byte, address int64) (int, error) {
	local := unix.Iovec{Base: &into[0]}
	local.SetLen(len(into))
	return unix.ProcessVMReadv(int(pid), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
}

// A memory reads untrusted memory a page at a time. After the first error
// every read gives zeros, so a caller may follow many pointers and check once.
type memory struct {
	from  io.ReaderAt
	err   error
	steps int
	held  [61]uint64 // the address of each page, or 0
	pages [61][pageSize]byte
}

// open starts over on another process.
func (m *memory) open(from io.ReaderAt) {
	m.from, m.err, m.steps = from, nil, 0
	m.refresh()
}

// refresh prepares for another try.
func (m *memory) refresh() {
	m.forgetPages()
	m.forgive()
}

func (m *memory) forgetPages() { clear(m.held[:]) }

// forgive forgets a torn read, and no other error.
func (m *memory) forgive() {
	if errors.Is(m.err, errTorn) {
		m.err = nil
	}
}

func (m *memory) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// expect notes a torn read unless what was read makes sense, and reports whether all is well.
func (m *memory) expect(sane bool) bool {
	if !sane {
		m.fail(errTorn)
	}
	return m.err == nil
}

func (m *memory) read(address uint64, into []byte) {
	if m.steps += 1 + len(into)/64; m.steps > maxSteps {
		m.fail(errTooLarge)
	}
	for rest := into; len(rest) > 0 && m.expect(address >= pageSize && address < 1<<62); {
		n := copy(rest, m.page(address &^ (pageSize - 1))[address%pageSize:])
		rest, address = rest[n:], address+uint64(n)
	}
	if m.err != nil {
		clear(into)
	}
}

func (m *memory) page(address uint64) []byte {
	slot := address / pageSize % uint64(len(m.held))
	page := m.pages[slot][:]
	if m.held[slot] == address {
		return page
	}
	m.held[slot] = 0
	m.steps += 8 // a system call costs more than a field
	switch n, err := m.from.ReadAt(page, int64(address)); {
	case n == pageSize:
		m.held[slot] = address
	case err == nil, errors.Is(err, unix.EFAULT):
		m.fail(errTorn)
	default:
		m.fail(err)
	}
	return page
}

// bytes reads n bytes, and takes more than limit for a torn read.
func (m *memory) bytes(address, n, limit uint64) []byte {
	if !m.expect(n <= limit) {
		return nil
	}
	data := make([]byte, n)
	m.read(address, data)
	return data
}

// number reads an unsigned integer of 1 to 8 bytes. Both architectures are little-endian.
func (m *memory) number(address uint64, size int) uint64 {
	var data [8]byte
	m.read(address, data[:size])
	return binary.LittleEndian.Uint64(data[:])
}

func (m *memory) word(address uint64) uint64 { return m.number(address, 8) }

// cString reads text that ends in a zero byte, and cuts it at limit.
func (m *memory) cString(address uint64, limit int) string {
	var text []byte
	for len(text) < limit {
		c := byte(m.number(address+uint64(len(text)), 1))
		if c == 0 {
			break
		}
		text = append(text, c)
	}
	return string(text)
}
