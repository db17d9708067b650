package procs

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
)

func TestAScanShowsEachDescriptorOnceWhereverTheHolesAre(t *testing.T) {
	h, err := hostfs.New("")
	if err != nil {
		t.Fatal(err)
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, holes := range [][]int{nil, {0, 1}, {0, 4}, {0, 9}, {7, 8, 9}, {0, 1, 2, 4, 6, 8}} { // the scan's own folder fills the first
		var want, got []string
		var fds []int
		for i := range 12 {
			name := filepath.Join(dir, strconv.Itoa(i))
			fd, err := unix.Open(name, unix.O_CREAT|unix.O_CLOEXEC, 0o600)
			if err != nil {
				t.Fatal(err)
			}
			if fds = append(fds, fd); !slices.Contains(holes, i) {
				want = append(want, name)
			}
		}
		closeIf := func(isHole bool) {
			for i, fd := range fds {
				if slices.Contains(holes, i) == isHole {
					hostfs.Descriptor(fd).Close()
				}
			}
		}
		closeIf(true)
		err := newFDScanner(h).scan(os.Getpid(), func(target []byte) {
			if name := string(target); strings.HasPrefix(name, dir) {
				got = append(got, name)
			}
		})
		closeIf(false)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("with holes at %v: got %q, %v; want %q", holes, got, err, want)
		}
	}
}
