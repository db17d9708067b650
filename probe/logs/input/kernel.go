package input

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
)

const kmsg = "/dev/kmsg"

// A KernelRecord is one message of the kernel's.
type KernelRecord struct {
	Number uint64
	Time   time.Time
	Text   string
}

// KernelLog shows see the kernel's messages so far, oldest first.
func KernelLog(h hostfs.FS, see func(KernelRecord)) error {
	info, err := h.Stat(kmsg)
	if err != nil {
		return err
	}
	// Under another root it could be any device, and opening a chip's node would take the chip.
	isKmsg := info.Mode()&fs.ModeCharDevice != 0 && info.Sys().(*syscall.Stat_t).Rdev == unix.Mkdev(1, 11)
	if !isKmsg && !info.Mode().IsRegular() {
		return hostfs.PathError(kmsg, errors.New("it is not the kernel's log"))
	}
	fd, err := h.Open(kmsg, unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	defer fd.Close()
	boot, err := hostfs.BootTime(h)
	if err != nil {
		return err
	}
	err = hostfs.EachLine(&kmsgReader{fd: fd, buf: make([]byte, 16<<10)}, func(line string) bool {
		if r, ok := parseKernelRecord(line, boot); ok {
			see(r)
		}
		return true
	})
	return hostfs.PathError(kmsg, err)
}

// kernelRecords returns the newest messages. The kernel's ring holds fewer unless it was made huge.
func kernelRecords(ctx context.Context, h hostfs.FS) ([]KernelRecord, error) {
	const mostText = 8 << 20
	return inTime(ctx, h, kmsg, func(h hostfs.FS) (records []KernelRecord, err error) {
		held := 0
		err = KernelLog(h, func(r KernelRecord) {
			for records, held = append(records, r), held+len(r.Text); held > mostText; records = records[1:] {
				held -= len(records[0].Text)
			}
		})
		return records, err
	})
}

// parseKernelRecord reads "LEVEL,NUMBER,MICROSECONDS,FLAGS;text".
func parseKernelRecord(line string, boot time.Time) (KernelRecord, bool) {
	header, text, ok := strings.Cut(line, ";")
	fields := strings.SplitN(header, ",", 4)
	if !ok || len(fields) < 3 {
		return KernelRecord{}, false
	}
	number, numberErr := strconv.ParseUint(fields[1], 10, 64)
	micros, timeErr := strconv.ParseUint(fields[2], 10, 52)
	return KernelRecord{number, boot.Add(time.Duration(micros) * time.Microsecond), text}, numberErr == nil && timeErr == nil
}

// A kmsgReader turns /dev/kmsg, which wants room for a whole record in every
// read and never ends, into an ordinary reader.
type kmsgReader struct {
	fd   hostfs.Descriptor
	buf  []byte
	left bytes.Reader
}

func (k *kmsgReader) Read(p []byte) (int, error) {
	for k.left.Len() == 0 {
		n, err := k.fd.Read(k.buf)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return 0, io.EOF
		case err != nil && !errors.Is(err, unix.EPIPE): // EPIPE: the ring overtook us; go on from its oldest
			return 0, err
		}
		k.left.Reset(k.buf[:n])
	}
	return k.left.Read(p)
}
