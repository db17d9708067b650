package system

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// ReadKernel returns the kernel's release. A root with no /proc has that of the running one.
func ReadKernel(_ *source.Input, h hostfs.FS) (string, error) {
	release, err := h.Word("/proc/sys/kernel/osrelease")
	if facts.Absent(err) {
		var names unix.Utsname
		err = unix.Uname(&names)
		release = unix.ByteSliceToString(names.Release[:])
	}
	return facts.Sanitize(release), err
}

// ReadSystem reads the operating system's name and the time of its boot. No rule
// needs them, so what cannot be read is left empty.
func ReadSystem(_ *source.Input, h hostfs.FS) (snapshot.System, error) {
	var system snapshot.System
	if booted, err := hostfs.BootTime(h); err == nil {
		system.Booted = booted
	}
	text, _ := h.Head("/etc/os-release", 8<<10)
	settings := source.Environment(strings.Split(string(text), "\n"))
	value := func(key string) string { return strings.Trim(settings.Get(key), "\"'\r") }
	// Container-Optimized OS has one name for all of its builds.
	system.Release = facts.Sanitize(strings.TrimSpace(value("PRETTY_NAME") + " " + value("BUILD_ID")))
	return system, nil
}
