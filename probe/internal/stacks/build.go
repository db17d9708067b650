package stacks

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
)

var errNotPython = errors.New("it is not Python")

// A build is what stays the same while a Python process lives.
type build struct {
	version string
	minor   int
	at      layout
	// The addresses of _PyRuntime, and of the types that tell an object from stale memory.
	runtime, codeType, stringType, bytesType, dictType uint64
	// threadTable is the address of threading._active, once it has been found.
	threadTable uint64
}

// mappedPythons returns the addresses of the files that may hold the interpreter,
// in the order of the dynamic linker's search: the program, and then those named
// for Python. named reports whether there is one of these.
func mappedPythons(h hostfs.FS, dir string) (bases []uint64, named bool, err error) {
	program, _ := h.Readlink(dir + "/exe") // the map is refused as well, if this is
	starts := make(map[string]uint64)
	err = h.Lines(dir+"/maps", func(line string) bool { // "55d0c000-55d0d000 rw-p 00001000 fe:01 42   /usr/bin/python3"
		slash := strings.IndexByte(line, '/')
		if slash < 0 {
			return true
		}
		file := line[slash:]
		forPython := isNamedForPython(path.Base(file))
		if file != program && !forPython {
			return true
		}
		// A file that is only mapped to be read has no writable part after its start.
		switch fields := strings.Fields(line[:slash]); {
		case len(fields) < 3:
		case strings.Trim(fields[2], "0") == "":
			start, _, _ := strings.Cut(fields[0], "-")
			starts[file], _ = strconv.ParseUint(start, 16, 64) // zero is no start
		case strings.Contains(fields[1], "w") && starts[file] != 0:
			place := len(bases)
			if file == program {
				place = 0
			}
			bases, named = slices.Insert(bases, place, starts[file]), named || forPython
			delete(starts, file)
		}
		const most = 16
		return len(bases) < most
	})
	return bases, named, err
}

func isNamedForPython(name string) bool {
	name = strings.TrimPrefix(name, "lib")
	return strings.HasPrefix(name, "python") || strings.HasPrefix(name, "pypy")
}

// identify finds the interpreter among the mapped files. With an error, the build may still have its version.
func (m *memory) identify(bases []uint64) (b build, err error) {
	var objects []object
	var machine uint64
	for _, base := range bases {
		if o, ok := m.objectAt(base); ok {
			objects, machine = append(objects, o), o.machine // under an emulator, the program's own is another
		}
		m.refresh()
	}
	find := func(name string) uint64 { return m.symbol(objects, name) }
	b = build{
		runtime: find("_PyRuntime"), codeType: find("PyCode_Type"), stringType: find("PyUnicode_Type"),
		bytesType: find("PyBytes_Type"), dictType: find("PyDict_Type"),
	}
	final := true
	switch version := find("Py_Version"); {
	case version != 0:
		const finalRelease = 0xf
		v := m.word(version)
		b.minor, final = int(v>>16&0xff), v>>4&0xf == finalRelease && v>>24 == 3
		b.version = fmt.Sprintf("%d.%d.%d", v>>24&0xff, b.minor, v>>8&0xff)
	case find("Py_NewRef") != 0: // came with 3.10, as Py_Version did with 3.11
		b.minor, b.version = 10, "3.10"
	}
	debug := find("_Py_RefTotal") != 0 || find("_Py_NegativeRefcount") != 0
	switch {
	case m.err != nil:
		return build{}, m.err
	case b.codeType == 0:
		return b, errNotPython
	case b.minor < oldestMinor:
		return b, unsupported("it is older than Python 3.10")
	case b.minor > newestMinor:
		return b, unsupported("it is Python " + b.version)
	case !final:
		return b, unsupported("it is a pre-release")
	case debug:
		return b, unsupported("it is a debug build")
	case machine != machineAMD64 && machine != machineARM64:
		return b, unsupported("it is built for neither amd64 nor arm64")
	}
	b.at = layoutOf(b.minor, machine)
	return b, m.lookUpPublished(&b)
}

// lookUpPublished fills in the offsets that the process itself gives.
func (m *memory) lookUpPublished(b *build) error {
	if b.at[runtimeInterpreters] < published {
		return nil
	}
	m.expect(m.cString(b.runtime, 8) == "xdebugpy" && int(m.word(b.runtime+debugVersion)>>16&0xff) == b.minor)
	if m.word(b.runtime+debugFreeThreaded) != 0 {
		return unsupported("it is a free-threaded build")
	}
	for f, place := range b.at {
		if place != none && place >= published {
			b.at[f] = m.word(b.runtime + place - published)
			m.expect(b.at[f] < published)
		}
	}
	return m.err
}

func unsupported(what string) error {
	return facts.Declined(fmt.Sprintf("%s, and only regular builds of CPython 3.%d to 3.%d are read; "+
		"try py-spy, or have the job call faulthandler.dump_traceback_later", what, oldestMinor, newestMinor))
}
