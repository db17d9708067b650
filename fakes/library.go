package fakes

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Library describes a fake libtpu.so: a real shared library, written in C,
// that answers PJRT and the monitoring SDK.
type Library struct {
	Kind           string // the device kind, as "TPU v6 lite"
	Generation     string // the prefix of the topology names that it accepts, as "v6e"
	DevicesPerChip int    // 0 means 1
	Chips          int    // the local chips that a client sees, unless TPU_VISIBLE_CHIPS names fewer
	HBM            int64  // bytes per device; 0 means that it does not say

	// Nodes are the real paths of the files that a client opens and locks with
	// flock, in chip order.
	Nodes []string

	// LockFile is the real path of the file that stands for
	// /tmp/libtpu_lockfile. If it is empty, no lock is taken.
	LockFile string

	SDK   []SDKValue
	Fault LibraryFault

	// CallLog, if set, is a file that gains a line for each entry point called:
	// its name ("dlopen" for the initialiser), pid=N, each flag for the metrics port, and
	// KEY=value for each TPU_* variable and ALLOW_MULTIPLE_LIBTPU_LOAD, separated by spaces.
	CallLog string
}

// An SDKValue is a metric that the fake's monitoring SDK knows.
type SDKValue struct {
	Name, Description string
	Values            []string
}

// A LibraryFault is a way for the fake library to be broken. The zero value is none.
type LibraryFault string

// The faults of a Library. Those of one device hit local device 2, or the last
// if there are fewer.
const (
	LibEmpty      LibraryFault = "lib-empty"       // the file has no bytes
	LibTruncated  LibraryFault = "lib-truncated"   // the file has 100 bytes
	LibWrongArch  LibraryFault = "lib-wrong-arch"  // the file is for another processor
	LibNoPJRT     LibraryFault = "lib-no-pjrt"     // GetPjrtApi is missing
	LibNoSDK      LibraryFault = "lib-no-sdk"      // GetLibtpuSdkApi is missing
	LibOld        LibraryFault = "lib-old"         // a short PJRT table before an unreadable page, and no SDK
	LibAbort      LibraryFault = "lib-abort"       // aborts on load
	LibSegfault   LibraryFault = "lib-segfault"    // crashes in PJRT_Plugin_Initialize
	LibExit       LibraryFault = "lib-exit"        // calls exit(0) on load
	LibNoisy      LibraryFault = "lib-noisy"       // prints to stdout and stderr, and otherwise works
	LibHang       LibraryFault = "lib-hang"        // hangs on load
	LibNoTopology LibraryFault = "lib-no-topology" // refuses every topology name
	SDKCrash      LibraryFault = "sdk-crash"       // crashes when asked for a metric
	SDKHang       LibraryFault = "sdk-hang"        // hangs when asked for a metric
	SDKError      LibraryFault = "sdk-error"       // returns an error for every metric
	SDKOld        LibraryFault = "sdk-old"         // aborts when asked for a metric that it lacks, as libtpu 0.0.17 does
	SDKShort      LibraryFault = "sdk-short"       // the SDK's table ends before the metrics, as in libtpu 0.0.2
	NewerPJRT     LibraryFault = "newer-pjrt"      // refuses the size of the options to execute
	WrongBit      LibraryFault = "wrong-bit"       // one device flips one bit of the product
	WrongHBM      LibraryFault = "wrong-hbm"       // one device flips one bit of the pattern
	SlowDevice    LibraryFault = "slow-device"     // one device takes 50 ms more for each execution
	SlowHBM       LibraryFault = "slow-hbm"        // one device's HBM has a fiftieth of its speed
	WrongWhenHot  LibraryFault = "wrong-when-hot"  // one device gets an element wrong from its 41st timed loop on
	BadLink       LibraryFault = "bad-link"        // the link from one device's chip to the first chip flips a bit
	HangLink      LibraryFault = "hang-link"       // what is sent over that link never arrives
	OneReplica    LibraryFault = "one-replica"     // each device of an exchange gets its own numbers back
	ProductOnly   LibraryFault = "product-only"    // compiles no program but the plain product
	HangCompile   LibraryFault = "hang-compile"    // compiling hangs
	HangExecute   LibraryFault = "hang-execute"    // one device hangs when it executes
	FailAlloc     LibraryFault = "fail-alloc"      // one device cannot allocate memory
	FailClient    LibraryFault = "fail-client"     // a client cannot reach the control agent
)

// Install puts the library at path, making its folder if need be, and its
// settings beside it in path+".settings". Other users can read both.
//
// It needs a C compiler, $CC or cc, unless the user's cache folder has the
// result of an earlier run. A process reads the settings when it first loads
// the library, so install each variant that one process loads at its own path.
func (l Library) Install(path string) error {
	image, err := l.image()
	if err != nil {
		return err
	}
	settings, err := l.settings()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := replaceFile(path+".settings", settings, 0o644); err != nil {
		return err
	}
	return replaceFile(path, image, 0o755)
}

// image returns the library's file, with the faults that are in the file itself.
func (l Library) image() ([]byte, error) {
	image, err := compiledLibrary()
	if err != nil {
		return nil, err
	}
	// A name of the same length moves nothing else in the file.
	without := func(symbol string) []byte {
		return bytes.ReplaceAll(image, []byte(symbol), []byte(strings.ToLower(symbol)))
	}
	switch l.Fault {
	case LibEmpty:
		return nil, nil
	case LibTruncated:
		return image[:100], nil
	case LibWrongArch:
		const machineOffset, amd64, arm64 = 18, 62, 183 // ELF's e_machine
		other := uint16(arm64)
		if binary.LittleEndian.Uint16(image[machineOffset:]) == arm64 {
			other = amd64
		}
		image = bytes.Clone(image)
		binary.LittleEndian.PutUint16(image[machineOffset:], other)
		return image, nil
	case LibNoPJRT:
		return without("GetPjrtApi"), nil
	case LibNoSDK, LibOld:
		return without("GetLibtpuSdkApi"), nil
	case "", LibAbort, LibSegfault, LibExit, LibNoisy, LibHang, LibNoTopology, SDKCrash, SDKHang, SDKError,
		SDKOld, SDKShort, NewerPJRT,
		WrongBit, WrongHBM, SlowDevice, HangCompile, HangExecute, FailAlloc, FailClient,
		SlowHBM, WrongWhenHot, BadLink, HangLink, OneReplica, ProductOnly:
		return image, nil
	}
	return nil, fmt.Errorf("unknown library fault %q", l.Fault)
}

// settings returns keys and values in turn, each ended by a NUL.
func (l Library) settings() ([]byte, error) {
	words := []string{
		"kind", l.Kind,
		"generation", l.Generation,
		"devices_per_chip", strconv.Itoa(max(l.DevicesPerChip, 1)),
		"chips", strconv.Itoa(l.Chips),
		"hbm", strconv.FormatInt(l.HBM, 10),
		"lock_file", l.LockFile,
		"fault", string(l.Fault),
		"call_log", l.CallLog,
	}
	for _, node := range l.Nodes {
		words = append(words, "node", node)
	}
	for _, m := range l.SDK {
		words = append(words, "metric", m.Name, "description", m.Description)
		for _, v := range m.Values {
			words = append(words, "value", v)
		}
	}
	var b []byte
	for _, w := range words {
		if strings.ContainsRune(w, 0) {
			return nil, fmt.Errorf("library setting %q contains a NUL", w)
		}
		b = append(append(b, w...), 0)
	}
	return b, nil
}
