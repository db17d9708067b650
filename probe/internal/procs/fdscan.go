package procs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
)

// An fdScanner reads the links in /proc/PID/fd. It is the hot loop on a busy
// host, so it reads each link relative to its folder, into one buffer. procfs's
// FileDescriptorTargets walks the whole path for each, and hides its errors.
type fdScanner struct {
	h       hostfs.FS
	dirents []byte
	target  [unix.PathMax]byte

	// The link that is being shown.
	dir  hostfs.Descriptor
	name string
	// staged is set when /proc is a tree of plain files, whose links would lead out of the root.
	staged bool
}

func newFDScanner(h hostfs.FS) *fdScanner {
	proc, _ := h.Resolve("/proc") // scan reports the error
	return &fdScanner{h: h, dirents: make([]byte, 16<<10), staged: !hostfs.IsProcfs(proc)}
}

// scan shows see the target of each of a process's descriptors.
func (s *fdScanner) scan(pid int, see func(target []byte)) error {
	proc, err := s.h.Resolve("/proc")
	if err != nil {
		return err
	}
	id := strconv.Itoa(pid)
	s.h.At.Store(new("/proc/" + id + "/fd"))
	n, err := s.scanDir(proc+"/"+id+"/fd", see)
	if n > 0 || err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}

	// When the main thread is a zombie, its folder is empty and root's, and the
	// descriptors are under the threads that live on. They share one table.
	tasks, openErr := hostfs.OpenFD(proc+"/"+id+"/task", unix.O_DIRECTORY)
	if openErr != nil {
		return err
	}
	defer tasks.Close()
	found := errors.New("found")
	var buf [2048]byte
	_ = tasks.EachName(buf[:], func(tid string) error { // the outcome is in err
		if tid == id {
			return nil
		}
		n, taskErr := s.scanDir(proc+"/"+id+"/task/"+tid+"/fd", see)
		if n == 0 && (taskErr == nil || facts.Absent(taskErr)) {
			return nil
		}
		err = taskErr
		return found
	})
	return err
}

func (s *fdScanner) scanDir(path string, see func([]byte)) (links int, err error) {
	dir, err := hostfs.OpenFD(path, unix.O_DIRECTORY)
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	show := func(name string) error {
		n, err := unix.Readlinkat(int(dir), name, s.target[:])
		if err == nil {
			links++
			s.dir, s.name = dir, name
			see(bytes.TrimSuffix(s.target[:n], []byte(" (deleted)")))
		}
		return err
	}
	// The kernel looks a descriptor up to list it, and again to read its link. They are
	// given out from 0 up, so count as far as the first hole, and list only what is behind it.
	for counting := !s.staged; counting; {
		counting = show(strconv.Itoa(links)) == nil
	}
	if links > 0 {
		const dots = 2 // . and .. come first
		if _, err := unix.Seek(int(dir), int64(dots+links), io.SeekStart); err != nil {
			return links, err
		}
	}
	err = dir.EachName(s.dirents, func(name string) error {
		err := show(name)
		if facts.Absent(err) || errors.Is(err, unix.ENAMETOOLONG) { // closed since the listing, or no node
			return nil
		}
		return err
	})
	return links, err
}

// identify returns the identity of the file whose link is being shown, or zero. It opens
// nothing, and does not wait for a network file system's server.
func (s *fdScanner) identify(target []byte) identity {
	if s.staged {
		id, _ := identify(s.h, string(target))
		return id
	}
	var st unix.Statx_t
	if unix.Statx(int(s.dir), s.name, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &st) != nil {
		return identity{}
	}
	return newIdentity(uint32(st.Mode), unix.Mkdev(st.Rdev_major, st.Rdev_minor), unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino)
}
