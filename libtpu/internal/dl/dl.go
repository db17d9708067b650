// Package dl loads C libraries, calls into them, and reads their memory.
package dl

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Table loads the library at path, calls its function entry, which takes no
// arguments, and returns the table that it points to. The library is never
// unloaded: it may have started threads.
func Table(path, entry string) (unsafe.Pointer, error) {
	// Given a bare name, dlopen would search the system's folders. Importing path/filepath
	// would have a child wait for the initialisers of protobuf.
	if !strings.HasPrefix(path, "/") {
		dir, err := os.Getwd()
		if err != nil {
			return nil, Errorf(NotLoaded, "%v", err)
		}
		path = dir + "/" + path
	}

	runtime.LockOSThread() // dlerror is per thread
	defer runtime.UnlockOSThread()
	lib, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		if arch := architecture(path); arch != "" && arch != runtime.GOARCH {
			// glibc reports this as "No such file or directory".
			return nil, Errorf(NotLoaded, "%s: wrong architecture: built for %s, and this host is %s", path, arch, runtime.GOARCH)
		}
		return nil, Errorf(NotLoaded, "%v", err)
	}
	fn, err := purego.Dlsym(lib, entry)
	if err != nil {
		return nil, Errorf(NoSymbol, "%s has no symbol %s", path, entry)
	}
	table, _, _ := purego.SyscallN(fn)
	if table == 0 {
		return nil, Errorf(Unsupported, "%s returned no table", entry)
	}
	return Pointer(table), nil
}

// architecture names the machine in an ELF file's header, or returns "".
func architecture(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	var header [20]byte
	if _, err := io.ReadFull(f, header[:]); err != nil || string(header[:4]) != "\x7fELF" {
		return ""
	}
	switch machine := binary.LittleEndian.Uint16(header[18:]); machine {
	case 62:
		return "amd64"
	case 183:
		return "arm64"
	default:
		return fmt.Sprintf("ELF machine %d", machine)
	}
}

// Call calls a C function that takes one pointer and returns one. The caller
// pins any Go memory that args points to.
func Call[T any](fn uintptr, args *T) uintptr {
	result, _, _ := purego.SyscallN(fn, uintptr(unsafe.Pointer(args)))
	return result
}

// SameLibrary reports whether all the addresses lie in one loaded library.
func SameLibrary(addresses ...uintptr) bool {
	dladdr, err := purego.Dlsym(purego.RTLD_DEFAULT, "dladdr")
	if err != nil {
		return false
	}
	var base uintptr
	for _, address := range addresses {
		var info struct{ _, base, _, _ uintptr } // Dl_info
		found, _, _ := purego.SyscallN(dladdr, address, uintptr(unsafe.Pointer(&info)))
		if int32(found) == 0 || base != 0 && info.base != base {
			return false
		}
		base = info.base
	}
	return true
}

// Exit ends the process as a C program does, running the exit handlers of
// every loaded library, which os.Exit would skip.
func Exit() {
	if exit, err := purego.Dlsym(purego.RTLD_DEFAULT, "exit"); err == nil {
		purego.SyscallN(exit, 0)
	}
	os.Exit(0)
}
