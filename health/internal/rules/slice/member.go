package slice

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/internal/tpuenv"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A member is what the comparisons need of one host's snapshot. The snapshot
// itself is let go, as thousands of them do not fit in memory.
type member struct {
	source, hostname string
	time             time.Time
	worker           int  // -1 if not known
	slice            int  // -1 outside a job of several slices
	slices           int  // how many the job has, by this host; 0 if it does not say
	size             int  // how many workers its slice has; 0 if it does not say
	sized            bool // something describes its slice
	listed           int  // the hosts in its list

	accelerator                         string
	chips, libtpu, frameworks, hostList trait
	duty, hloTime                       *float64 // means over the devices
	configured                          trait    // the accelerator type that it is told, if any

	job       job
	cores     *cores
	hang      hangSigns
	test      *chipTest
	lastError string
	unserved  []*engine.HostRule
}

// A trait is a property of a host in words, and empty if it could not be read.
type trait string

func traitOf(value string, known bool) trait {
	if !known {
		return ""
	}
	return trait(value)
}

func digest(source string, s *snapshot.Snapshot, hosts *hostList) *member {
	m := &member{
		source: source, hostname: s.Hostname, time: s.Time, worker: workerOf(s), accelerator: s.AcceleratorType(),
		chips: chipsOf(s), libtpu: libtpuOf(s), frameworks: frameworksOf(s), duty: meanDuty(s), hloTime: meanHLOTime(s),
	}
	m.slice, m.slices = sliceOf(s)
	m.configured, m.job, m.cores = configuredType(s), jobOf(s, m.slices > 1), coresOf(s)
	m.test = chipTestOf(s)
	_, envRead := s.Env.Get()
	m.hostList, m.listed, m.size = traitOf(hosts.described, envRead), hosts.length, sizeOf(s, hosts.length)
	m.sized = tellsSize(s, m.size)
	return m
}

func compareMembers(a, b *member) int {
	if a.slice != b.slice || a.worker != b.worker {
		return cmp.Or(cmp.Compare(a.slice, b.slice), cmp.Compare(a.worker, b.worker))
	}
	return cmp.Or(strings.Compare(a.source, b.source), strings.Compare(a.hostname, b.hostname), a.time.Compare(b.time))
}

func workerOf(s *snapshot.Snapshot) int {
	if id, ok := s.WorkerID(); ok {
		return id
	}
	if _, id, ok := snapshot.SplitVMName(s.Hostname); ok {
		return id
	}
	return -1
}

// sliceOf returns the host's slice and the number of slices. GKE sets both for a
// job of one slice too, which is no job of several.
func sliceOf(s *snapshot.Snapshot) (id, count int) {
	number := func(name string) int {
		n, err := strconv.ParseUint(strings.TrimSpace(s.Setting(name).Value), 10, 16)
		if err != nil {
			return -1
		}
		return int(n)
	}
	id, count = number(tpuenv.SliceID), max(number(tpuenv.Slices), 0)
	if id == 0 && count == 1 {
		id = -1
	}
	return id, count
}

// sizeOf returns how many workers the host's slice has, or 0 for one or an unknown number.
func sizeOf(s *snapshot.Snapshot, listed int) int {
	// Where containers share a 7x host, worker ids count them, and the host list counts hosts.
	perHost, chips, given := 1, len(s.Chips()), len(s.GivenChips())
	if gen, _ := s.Generation(); gen.Functions > 1 && given > 0 && listed > 1 {
		perHost = chips / given
	}
	n := listed * perHost
	if mesh, ok := s.Mesh(); ok {
		n = max(n, mesh.Slice.Size()/mesh.Host.Size())
	}
	if _, all, ok := snapshot.ParseAcceleratorType(s.AcceleratorType()); ok && chips >= 4 {
		n = max(n, all/chips*perHost)
	}
	if n == 1 {
		return 0
	}
	return n
}

// A hostList is a variable that lists a slice's hosts, and what is compared of it.
type hostList struct {
	value, described string
	length           int
}

// hostListOf reuses the last list if it can, as thousands of hosts have the same long one.
func (s *Slice) hostListOf(host *snapshot.Snapshot) *hostList {
	v, list := host.Setting(tpuenv.Hosts), s.lastList.Load()
	if list == nil || list.value != v.Value {
		names := v.List()
		list = &hostList{v.Value, describeHostList(names), len(names)}
		s.lastList.Store(list)
	}
	return list
}

func describeHostList(names []string) string {
	switch list := strings.ToLower(strings.Join(names, ",")); {
	case list == "":
		return "no host list"
	case len(list) > 60:
		return fmt.Sprintf("the host list %.40s... (%d hosts, checksum %08x)", list, len(names), crc32.ChecksumIEEE([]byte(list)))
	default:
		return "the host list " + list
	}
}
