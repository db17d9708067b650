package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/pjrt"
)

// chunk bounds one transfer, and with it the host memory that the test needs.
const chunk = 16 << 20

// Pattern writes size bytes, rounded up to a multiple of 8, to a device's
// memory and reads them back. Every chunk is written before the first is read,
// so that each takes memory of its own. The time is that of the transfers.
func Pattern(c pjrt.Client, d pjrt.Device, size int64) (Outcome, error) {
	if d.MemoryLimit > 0 && size > d.MemoryLimit {
		return Outcome{}, fmt.Errorf("cannot write %d bytes: the device has %d", size, d.MemoryLimit)
	}
	length := func(offset int64) int64 { return (min(chunk, size-offset) + 7) &^ 7 }
	wantBuf, gotBuf := make([]byte, length(0)), make([]byte, length(0))

	var held []pjrt.Buffer
	defer func() { pjrt.FreeAll(held) }()
	var o Outcome
	for offset := int64(0); offset < size; offset += chunk {
		want := fill(wantBuf[:length(offset)], d.ID, offset)
		start := time.Now()
		b, err := c.Upload(d, pjrt.U32(), want)
		o.Elapsed += time.Since(start)
		if err != nil {
			return o, fmt.Errorf("write at byte %d: %w", offset, err)
		}
		held = append(held, b)
	}
	for i, b := range held {
		offset := int64(i) * chunk
		got := gotBuf[:length(offset)]
		start := time.Now()
		err := b.Download(got)
		o.Elapsed += time.Since(start)
		if err != nil {
			return o, fmt.Errorf("read at byte %d: %w", offset, err)
		}
		if want := fill(wantBuf[:len(got)], d.ID, offset); !bytes.Equal(got, want) {
			at := firstDifference(got, want)
			o.Wrong = fmt.Sprintf("HBM byte %d is %#02x, want %#02x", offset+int64(at), got[at], want[at])
			break
		}
	}
	return o, nil
}

// firstDifference takes two slices of one length that are not equal.
func firstDifference(a, b []byte) (at int) {
	for a[at] == b[at] {
		at++
	}
	return at
}

// fill writes the pattern into b. It depends on the device and the offset, so
// that data from the wrong place does not pass.
func fill(b []byte, deviceID int, offset int64) []byte {
	seed := uint64(deviceID)<<44 + uint64(offset)
	for i := 0; i < len(b); i += 8 {
		binary.LittleEndian.PutUint64(b[i:], scramble(seed+uint64(i)))
	}
	return b
}
