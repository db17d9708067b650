package stacks

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
)

// An image is the pages of a process that a read of its stacks touched.
type image struct {
	pages map[int64][]byte
	from  io.ReaderAt // nil once it is whole
	bases []uint64
}

func (im *image) ReadAt(into []byte, address int64) (int, error) {
	if im.from != nil {
		page := make([]byte, pageSize)
		if _, err := im.from.ReadAt(page, address); err == nil {
			im.pages[address] = page
		}
	}
	if im.pages[address] == nil {
		return 0, unix.EFAULT
	}
	return copy(into, im.pages[address]), nil
}

func (im *image) stacks() ([]stack, error) {
	m := memories.Get().(*memory)
	defer memories.Put(m)
	m.open(im)
	b, err := m.identify(im.bases)
	if err != nil {
		return nil, err
	}
	return (&python{memory: m, build: &b}).stacks()
}

// imageOf has the reader's every field in it, and little else that the fuzzer could waste its changes on.
func imageOf(t testing.TB, version string) (im *image, words []int64) {
	pid := atRest(t, start(t, "env", "DEPTH=3", installed(t, "amd64-"+version+"/bin/python3"), "testdata/still.py", t.TempDir()).Process.Pid).PID
	h, _ := hostfs.New("")
	bases, _, err := mappedPythons(h, hostfs.ProcDir(pid))
	must(t, err)
	im = &image{pages: make(map[int64][]byte), from: remote(pid), bases: bases}
	_, err = im.stacks()
	must(t, err)
	im.from = nil
	for _, address := range slices.Sorted(maps.Keys(im.pages)) {
		for at := int64(0); at < pageSize; at += 8 {
			if binary.LittleEndian.Uint64(im.pages[address][at:]) != 0 {
				words = append(words, address+at)
			}
		}
	}
	return im, words
}

// The memory is a real interpreter's, in which the input overwrites words with
// numbers, or with other words, so that pointers cross and loop.
func FuzzStacks(f *testing.F) {
	type recorded struct {
		*image
		words []int64
	}
	var all []recorded
	for _, version := range []string{"3.10", "3.12", "3.14"} {
		im, words := imageOf(f, version)
		all = append(all, recorded{im, words})
	}
	for version := range uint8(len(all)) {
		f.Add(version, uint32(0), uint32(0), uint64(0))
		for _, stride := range []uint32{7, 61, 1021} {
			f.Add(version, stride, stride, uint64(0))
			f.Add(version, stride, stride, uint64(1))
			f.Add(version, stride, stride, uint64(1<<63-2))
		}
	}
	f.Fuzz(func(t *testing.T, version uint8, first, stride uint32, value uint64) {
		r := all[int(version)%len(all)]
		word := func(i uint64) []byte {
			address := r.words[i%uint64(len(r.words))]
			return r.pages[address&^(pageSize-1)][address%pageSize:][:8]
		}
		for i := range uint64(min(stride, 256)) {
			target := word(uint64(first) + i*uint64(stride))
			defer copy(target, slices.Clone(target))
			if value&1 == 0 {
				binary.LittleEndian.PutUint64(target, value>>1)
			} else {
				copy(target, word(uint64(first)+i*uint64(stride)+value>>1+1))
			}
		}
		stacks, err := r.stacks()
		if whole := stride == 0; whole && (err != nil || len(stacks) != 12) {
			t.Fatalf("%d stacks: %v", len(stacks), err)
		}
		for _, s := range stacks {
			for _, f := range s.frames {
				if !utf8.ValidString(f.File+f.Function) || len(s.frames) > keptFrames {
					t.Fatalf("%+v", s)
				}
			}
		}
	})
}

func FuzzLineTables(f *testing.F) {
	f.Add([]byte{0x80, 0, 0xe8, 0x7f, 0x7f, 1, 0xf8}, 1, 2)
	f.Fuzz(func(t *testing.T, table []byte, first, instruction int) {
		for _, decode := range []func([]byte, int, int) (int, bool){lineAt, lineAt310} {
			if line, ok := decode(table, first, instruction); ok && line < 0 {
				t.Errorf("line %d", line)
			}
		}
	})
}

// sameEverywhere is memory in which every word points to one address.
type sameEverywhere uint64

func (s sameEverywhere) ReadAt(into []byte, _ int64) (int, error) {
	for at := 0; at < len(into); at += 8 {
		binary.LittleEndian.PutUint64(into[at:], uint64(s))
	}
	return len(into), nil
}

// endless is memory in which every word points further on.
type endless struct{}

func (endless) ReadAt(into []byte, address int64) (int, error) {
	for at := 0; at < len(into); at += 8 {
		binary.LittleEndian.PutUint64(into[at:], uint64(address)+uint64(at)+256)
	}
	return len(into), nil
}

func TestEveryWalkEnds(t *testing.T) {
	for _, from := range []io.ReaderAt{sameEverywhere(pageSize), endless{}} {
		for minor := oldestMinor; minor <= 12; minor++ {
			p := &python{memory: new(memory), build: &build{minor: minor, at: layoutOf(minor, machineAMD64), runtime: pageSize}}
			p.open(from)
			if stacks, err := p.stacks(); len(stacks) > 0 || !errors.Is(err, errTorn) {
				t.Errorf("%T, 3.%d: %d stacks, %v", from, minor, len(stacks), err)
			}
			p.open(from)
			if p.walk(threadState{address: pageSize}); p.err == nil {
				t.Errorf("%T, 3.%d: the frames have an end", from, minor)
			}
		}
	}
}

func TestSymbolsInEitherHashTable(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("needs cc")
	}
	for _, flags := range [][]string{{"-Wl,--hash-style=sysv", "-pie", "-fPIE"}, {"-Wl,--hash-style=gnu", "-no-pie"}} {
		program := filepath.Join(t.TempDir(), "program")
		must(t, exec.Command("cc", append(flags, "-s", "-rdynamic", "-o", program, "testdata/future.c")...).Run())
		p := read(t, new(Reader), start(t, program).Process.Pid)[0]
		if p.Python != "3.15.1" || p.Unread != gapOf(unsupported("it is Python 3.15.1")) {
			t.Errorf("%v: %+v", flags, p)
		}
	}
}

func BenchmarkSample(b *testing.B) {
	pid := atRest(b, start(b, "env", "DEPTH=30", installed(b, "amd64-3.12/bin/python3"), "testdata/still.py", b.TempDir()).Process.Pid).PID
	r := new(Reader)
	for b.Loop() {
		read(b, r, pid)
	}
}
