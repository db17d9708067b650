package fakes

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	google     = 0x1ae0
	vfioDriver = "vfio-pci"
	none       = -1
)

// A function is one entry of the PCI bus, with its device node.
type function struct {
	address               string
	vendor, id, subsystem uint16
	class                 uint32
	driver                string
	group, accel          int // none, or its number
	width                 int // of its link, out of 16; 0 for plain PCI
	nonFatal, fatal       int
	status                string // the accel driver's
	config                configState
	node                  nodeState
	noIOMMU               bool      // its group is one that VFIO made up
	port                  *function // the root port above it, if any
	isRootPort            bool      // fatal then counts the errors below it
}

type configState int

const (
	configNormal configState = iota
	configAllOnes
	configBlocks
)

type nodeState int

const (
	nodeNormal nodeState = iota
	nodeAbsent
	nodeDirectory
	nodeRootOnly
	nodeStale
)

// nodePath returns the node that the kernel makes for f, if it makes one.
func (f *function) nodePath() string {
	switch {
	case f.driver == "":
		return ""
	case f.accel != none:
		return "/dev/accel" + itoa(f.accel)
	case f.driver == vfioDriver && f.group != none && f.noIOMMU:
		return "/dev/vfio/noiommu-" + itoa(f.group)
	case f.driver == vfioDriver && f.group != none:
		return "/dev/vfio/" + itoa(f.group)
	}
	return ""
}

func (f *function) sysfsPath() string {
	if f.port != nil {
		return f.port.sysfsPath() + "/" + f.address
	}
	return "sys/devices/pci" + f.address[:7] + "/" + f.address
}

func (f *function) accelPath() string { return f.sysfsPath() + "/accel/accel" + itoa(f.accel) }

// nodesOf returns the nodes of the chips that a process could open.
func nodesOf(chips ...[]*function) []string {
	var nodes []string
	for _, f := range slices.Concat(chips...) {
		if path := f.nodePath(); path != "" && f.node != nodeAbsent {
			nodes = append(nodes, path)
		}
	}
	return nodes
}

func chipFunctions(m machine) [][]*function {
	// These are the places and groups of one real 7x host.
	slots7x := []string{"00:03", "00:04", "c0:00", "c0:02"}
	groups7x := []int{4, 3, 5, 0, 1, 2, 6, 7}
	// And these of one real v6e-8.
	slotsV6e8 := []string{"00:0b", "00:0c", "00:0d", "00:0e", "80:00", "80:01", "80:02", "80:03"}
	groupsV6e8 := []int{3, 2, 4, 7, 5, 6, 1, 0}

	chips := make([][]*function, m.chips)
	for i := range chips {
		for n := range m.chip.functions {
			f := &function{
				address: fmt.Sprintf("0000:00:%02x.0", 4+i), vendor: google, id: m.chip.id, subsystem: m.chip.subsystem,
				class: 0xff0000, driver: vfioDriver, group: i, accel: none, width: 16,
			}
			switch {
			case !m.chip.vfio:
				f.driver, f.group, f.accel, f.status = "accel", none, i, "ALIVE"
			case m.chip.functions == 2:
				f.address, f.group = fmt.Sprintf("0000:%s.%d", slots7x[i], n), groups7x[2*i+n]
			case m.chip.name == "v6e" && m.chips == 8:
				f.address, f.group = "0000:"+slotsV6e8[i]+".0", groupsV6e8[i]
			}
			chips[i] = append(chips[i], f)
		}
	}
	return chips
}

// otherFunctions returns what a VM has beside its chips. Three are Google's.
func otherFunctions(iommu bool) []*function {
	all := []*function{
		{address: "0000:00:00.0", vendor: 0x8086, id: 0x1237, class: 0x060000},
		{address: "0000:00:01.0", vendor: 0x8086, id: 0x7110, class: 0x060100},
		{address: "0000:00:01.3", vendor: 0x8086, id: 0x7113, class: 0x068000},
		{address: "0000:00:02.0", vendor: google, id: 0x001f, class: 0x010802, driver: "nvme", width: 4},
		{address: "0000:00:0f.0", vendor: google, id: 0x0042, subsystem: 0x0058, class: 0x020000, driver: "gvnic", width: 16},
		{address: "0000:00:13.0", vendor: google, id: 0x0065, class: 0x088000},
		{address: "0000:00:14.0", vendor: 0x1af4, id: 0x1005, subsystem: 0x0004, class: 0x00ff00, driver: "virtio-pci"},
	}
	for i, f := range all {
		f.group, f.accel = none, none
		if iommu {
			f.group = 10 + i
		}
	}
	return all
}

func (p *plan) functions() []*function { return append(slices.Concat(p.bus...), p.others...) }

func (p *plan) writeDevices(t *tree) {
	t.dir("sys")
	for _, name := range []string{"null", "zero", "random", "nvme0", "nvme0n1"} {
		t.file("dev/"+name, "")
	}
	if p.chip.vfio || slices.ContainsFunc(p.others, func(f *function) bool { return f.driver == vfioDriver }) {
		t.dir("dev/vfio")
		if !p.noControl {
			t.file("dev/vfio/vfio", "")
			t.own("dev/vfio/vfio", superuser, 0o666)
		}
	}
	for _, f := range p.functions() {
		f.writeNode(t)
		if !p.noSysfs {
			f.writeSysfs(t)
		}
	}
	if !p.noSysfs {
		t.file("sys/kernel/mm/transparent_hugepage/enabled", p.hugePages+"\n")
	}
}

// writeNode makes a plain file, since a device node takes privileges.
func (f *function) writeNode(t *tree) {
	switch path := f.nodePath(); {
	case path == "" || f.node == nodeAbsent:
	case f.node == nodeDirectory:
		t.dir(path)
	case f.node == nodeStale:
		t.dir(filepath.Dir(path))
		t.do(path, makeNullDevice)
		t.own(path, superuser, 0o666)
	case f.node == nodeRootOnly:
		t.file(path, "")
		t.own(path, superuser, 0o600)
	default:
		t.file(path, "")
		t.own(path, superuser, 0o666)
	}
}

// makeNullDevice makes a node with the number of /dev/null, which is safe to open.
func makeNullDevice(path string) error {
	err := unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(1, 3)))
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("a device node %w, with CAP_MKNOD", ErrNeedsRoot)
	}
	return err
}

func (f *function) writeSysfs(t *tree) {
	dir := f.sysfsPath()
	t.file(dir+"/vendor", fmt.Sprintf("0x%04x\n", f.vendor))
	t.file(dir+"/device", fmt.Sprintf("0x%04x\n", f.id))
	t.file(dir+"/subsystem_vendor", fmt.Sprintf("0x%04x\n", f.vendor))
	t.file(dir+"/subsystem_device", fmt.Sprintf("0x%04x\n", f.subsystem))
	t.file(dir+"/class", fmt.Sprintf("0x%06x\n", f.class))
	t.relativeLink("sys/bus/pci/devices/"+f.address, dir)

	switch f.config {
	case configNormal:
		t.file(dir+"/config", f.configHeader())
	case configAllOnes:
		t.file(dir+"/config", strings.Repeat("\xff", 64))
	case configBlocks:
		t.do(dir+"/config", func(path string) error { return unix.Mkfifo(path, 0o644) })
		t.own(dir+"/config", superuser, 0o644)
	}
	if f.width > 0 {
		t.file(dir+"/current_link_width", itoa(f.width)+"\n")
		t.file(dir+"/max_link_width", "16\n")
		t.file(dir+"/aer_dev_fatal", aerCounts("FATAL", f.fatal))
		t.file(dir+"/aer_dev_nonfatal", aerCounts("NONFATAL", f.nonFatal))
	}
	if f.isRootPort {
		t.file(dir+"/aer_rootport_total_err_fatal", itoa(f.fatal)+"\n")
	}
	if node := f.nodePath(); f.accel == none && node != "" {
		t.file("sys/class/vfio/"+filepath.Base(node)+"/dev", "243:"+itoa(f.group)+"\n")
	}
	if f.driver != "" {
		driver := "sys/bus/pci/drivers/" + f.driver
		t.relativeLink(driver+"/"+f.address, dir)
		t.relativeLink(dir+"/driver", driver)
	}
	if f.group != none {
		group := "sys/kernel/iommu_groups/" + itoa(f.group)
		t.relativeLink(group+"/devices/"+f.address, dir)
		t.relativeLink(dir+"/iommu_group", group)
		if f.noIOMMU {
			t.file(group+"/name", "vfio-noiommu\n")
		}
	}
	if f.accel != none && f.driver != "" {
		t.link(f.accelPath()+"/device", "../../../"+f.address)
		t.relativeLink("sys/class/accel/accel"+itoa(f.accel), f.accelPath())
		t.file(f.accelPath()+"/dev", "121:"+itoa(f.accel)+"\n")
		if f.status != "" {
			t.file(f.accelPath()+"/status", f.status+"\n")
		}
	}
}

// configHeader returns the 64 bytes of configuration space that any user may read.
func (f *function) configHeader() string {
	b := make([]byte, 64)
	binary.LittleEndian.PutUint16(b[0x00:], f.vendor)
	binary.LittleEndian.PutUint16(b[0x02:], f.id)
	binary.LittleEndian.PutUint16(b[0x04:], 0x0006) // command: memory space and bus master
	binary.LittleEndian.PutUint32(b[0x08:], f.class<<8)
	binary.LittleEndian.PutUint16(b[0x2c:], f.vendor)
	binary.LittleEndian.PutUint16(b[0x2e:], f.subsystem)
	return string(b)
}

func aerCounts(severity string, n int) string {
	return fmt.Sprintf("Undefined 0\nDLP 0\nSDES 0\nTLP 0\nFCP 0\nCmpltTO %d\nCmpltAbrt 0\nUnxCmplt 0\nRxOF 0\nMalfTLP 0\nECRC 0\nUnsupReq 0\nACSViol 0\nTOTAL_ERR_%s %[1]d\n", n, severity)
}
