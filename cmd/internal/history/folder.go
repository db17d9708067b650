package history

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// DefaultDir is the state folder that the shipped services share.
const DefaultDir = "/var/lib/tpuprobe"

// The files of a state folder.
const (
	journalFile = "journal"
	recentFile  = "recent"
	sdkFile     = "sdk"
	lockFile    = "lock"
	// maxFileSize is four times what the bounds on the records allow.
	maxFileSize = 4 << 20
)

// A folder holds the state on disk. Each file is replaced by a rename, so a
// reader, a kill or a full disk finds the old one or the new one.
type folder struct{ dir string }

func (f folder) path(names ...string) string {
	return filepath.Join(append([]string{f.dir}, names...)...)
}

// exists is false only for a folder that is known to hold no history.
func (f folder) exists() bool {
	for _, name := range []string{journalFile, recentFile, jobsFile} {
		if _, err := os.Lstat(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
	}
	return false
}

// read returns the state, which is empty for a folder that is not there yet.
func (f folder) read() (state, error) {
	var st state
	for _, name := range []string{recentFile, journalFile} {
		data, err := f.readFile(name)
		if err == nil {
			err = st.decode(data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return state{}, fmt.Errorf("%s: %w", f.path(name), err)
		}
	}
	return st, nil
}

// open follows no link and waits for no writer, as others may be able to write in the folder.
func (f folder) open(name string, flags int) (*os.File, error) {
	return os.OpenFile(f.path(name), flags|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o644)
}

func (f folder) readFile(name string) ([]byte, error) {
	file, err := f.open(name, os.O_RDONLY)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize))
}

// update changes the state under the folder's lock, and returns it.
func (f folder) update(patience time.Duration, change func(*state)) (st state, err error) {
	err = f.locked(patience, func() error {
		if st, err = f.read(); err != nil {
			return err
		}
		before := st.journal()
		change(&st)
		if journal := st.journal(); !bytes.Equal(journal, before) {
			if err := f.replace(journalFile, journal, true); err != nil {
				return err
			}
		}
		return f.replace(recentFile, st.recent(), false)
	})
	return st, err
}

// locked does work under the lock of the folder, which it makes if need be.
func (f folder) locked(patience time.Duration, work func() error) error {
	if err := os.MkdirAll(f.dir, 0o755); err != nil {
		return err
	}
	lock, err := f.lock(patience)
	if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

// lock takes a lock that the kernel gives back when its holder dies. Only the
// folder's owner may open the file, or any reader could hold the lock for ever.
func (f folder) lock(patience time.Duration) (*os.File, error) {
	file, err := os.OpenFile(f.path(lockFile), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	for end := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return file, nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(end) {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", file.Name(), err), file.Close())
		}
	}
}

// replace writes a file whole or not at all. Under the lock one name serves for
// every new file, so a kill leaves at most one behind. A durable one outlasts a power cut.
func (f folder) replace(name string, data []byte, durable bool) error {
	const fresh = ".new"
	_ = os.Remove(f.path(fresh)) // the open tells if it is still there
	file, err := f.open(fresh, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(f.path(fresh)) // to give the space back
		return err
	}
	return os.Rename(f.path(fresh), f.path(name))
}
