package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/health/internal/seq"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func hostTables() []ruleTable {
	tenant := python(7310, "S", 9*time.Hour)
	tenant.Container, tenant.Pod = "0123456789ab", "f00d"
	half := func(chips string) edit {
		return env("TPU_VISIBLE_CHIPS="+chips, "TPU_CHIPS_PER_PROCESS_BOUNDS=1,2,1", "TPU_PROCESS_BOUNDS=1,1,1")
	}
	owned := onState(0, func(st *snapshot.ChipState) { st.Owned = known(true) })
	logs := func(f snapshot.File) edit { return func(s *snap) { f.Path = "/tmp/tpu_logs"; s.LogDir = known(f) } }
	madvise := func(s *snap) { s.HugePages = known("madvise") }
	locker := func(p snapshot.Process) edit {
		return all(lockedBy(p.PID, true), func(s *snap) { change(&s.Lock, func(l *snapshot.Lock) { l.By = p }) })
	}
	cron := Config{Profile: Cron}
	linked := func(usable bool) edit {
		return func(s *snap) {
			s.Lock = known(snapshot.Lock{File: snapshot.File{Exists: true, Symlink: true, Owner: "bob", Usable: usable}})
		}
	}
	return append(resourceTables(), []ruleTable{
		{"devices-free", Preflight, []scenario{
			{name: "free", want: Pass},
			{name: "job", edit: all(job, lockedBy(4112, true)), want: Fail, code: "chips-held", chips: chipsAt(0, 1, 2, 3), pids: []int{4112}, names: "python3|bob|3h|sudo kill 4112"},
			{name: "container", edit: holding(tenant), want: Fail, code: "chips-held", pids: []int{7310}, names: "0123456789ab|f00d"},
			{name: "orphans", machine: "v3 x4", edit: all(holding(python(5202, "S", time.Hour)), holding(python(5201, "S", time.Hour))), want: Fail, code: "chips-held", chips: chipsAt(0, 1, 2, 3), pids: []int{5201, 5202}},
			{name: "other half", machine: "v4 x4", edit: all(holding(tenant, 0, 1), half("2,3")), want: Pass},
			{name: "same half", machine: "v4 x4", edit: all(holding(tenant, 0, 1), half("0,1")), want: Fail, code: "chips-held", chips: chipsAt(0, 1), pids: []int{7310}},
			{name: "other half hidden", machine: "v4 x4", edit: all(hidden, owned, listening(8431), half("2,3")), want: Pass},
			{name: "owned", machine: "v4 x4", edit: all(hidden, owned), want: Fail, code: "chips-held-unseen", chips: chipsAt(0)},
			{name: "listener", edit: all(hidden, listening(8353, 8431)), want: Fail, code: "chips-held-unseen", names: "8431"},
			{name: "hidden lock", edit: all(hidden, lockedBy(9, false)), want: Fail, code: "chips-held-unseen", pids: []int{9}},
			{name: "a lock with no pid", edit: lockedBy(-1, false), want: Fail, code: "lock-nameless"},
			{name: "no sign", edit: hidden, want: Pass, names: "40"},
			{name: "stopped", edit: holding(python(6100, "T", time.Hour)), want: Fail, code: "chips-held-stale", pids: []int{6100}, also: "holder-stale"},
			{name: "letting go", edit: holding(snapshot.Process{PID: 7, State: "D", Exiting: true}), want: Fail, code: "chips-resetting", pids: []int{7}},
			{name: "launcher", edit: holding(snapshot.Process{PID: 7, State: "S", Ancestor: true}), want: Fail, code: "launcher-holds-tpu", pids: []int{7}},
			{name: "unfinished", edit: onProcesses(func(p *snapshot.Processes) { p.Unfinished = timedOut }), want: Unknown, code: "evidence-timed-out"},
			{name: "signs unread", edit: func(s *snap) { hidden(s); lose(&s.Listeners, denied) }, want: Unknown, code: "evidence-denied"},
		}},
		{"device-access", Preflight, []scenario{
			{name: "open", want: Pass},
			{name: "root only", edit: onNodes(func(f *snapshot.File) { f.Usable, f.Mode = false, 0o600 }, 0, 3), want: Fail, code: "node-denied", chips: chipsAt(0, 3), names: "alice|0600|chmod a+rw /dev/vfio/0 /dev/vfio/3"},
			{name: "no nodes", edit: noNodes(0), want: Skip},
			{name: "two steps back", edit: onFunctions(func(f *snapshot.Function) { f.Driver = "" }), want: Skip, names: "driver-bound"},
			{name: "unreadable", edit: func(s *snap) { lose(&s.Nodes, denied) }, want: Unknown},
		}},
		{"lockfile", Preflight, []scenario{
			{name: "absent", want: Pass},
			{name: "left", edit: leftLock("alice"), want: Pass},
			{name: "foreign", edit: leftLock("bob"), want: Fail, code: "lock-not-ours", names: "bob|sudo rm /tmp/libtpu_lockfile"},
			{name: "foreign in cron", edit: leftLock("bob"), config: cron, want: Pass},
			{name: "a link", edit: linked(true), want: Warn, code: "lock-linked"},
			{name: "another's link", edit: linked(false), want: Fail, code: "lock-linked"},
			{name: "another's link in cron", edit: linked(false), config: cron, want: Pass},
			{name: "no chip", edit: lockedBy(3300, true), want: Fail, code: "lock-held", pids: []int{3300}},
			{name: "no pid", edit: lockedBy(-1, true), want: Fail, code: "lock-held", names: "fuser"},
			{name: "no chip in cron", edit: all(lockedBy(3300, true), env("TPU_LOAD_LIBRARY=1")), config: cron, want: Warn, code: "lock-held", pids: []int{3300}},
			{name: "starting", edit: locker(python(3300, "S", 20*time.Second)), want: Fail, code: "lock-changing-hands", pids: []int{3300}},
			{name: "starting in cron", edit: locker(python(3300, "S", 59*time.Second)), config: cron, want: Pass},
			{name: "not starting in cron", edit: locker(python(3300, "S", time.Minute)), config: cron, want: Warn, code: "lock-held"},
			{name: "stopped as it started", edit: locker(python(3300, "T", time.Second)), want: Fail, code: "lock-held-stale"},
			{name: "launcher", edit: locker(snapshot.Process{PID: 7, Ancestor: true}), want: Fail, code: "launcher-holds-tpu"},
			{name: "job in cron", edit: all(job, lockedBy(4112, true)), config: cron, want: Pass},
			{name: "hidden in cron", edit: lockedBy(4112, false), config: cron, want: Pass},
			{name: "same process", edit: all(job, lockedBy(4112, true)), want: Skip, names: "devices-free"},
			{name: "nobody else says it", edit: all(job, lockedBy(4112, true)), config: Config{Skip: []string{"devices-free"}}, want: Fail, code: "lock-held", pids: []int{4112}},
			{name: "visible chips still lock", edit: all(holding(tenant, 0), lockedBy(7310, true), env("TPU_VISIBLE_CHIPS=3")), want: Fail, code: "lock-held", pids: []int{7310}, also: "visible-chips"},
			{name: "load library", edit: all(leftLock("bob"), env("TPU_LOAD_LIBRARY=1")), want: Skip},
			{name: "multiple", edit: all(leftLock("bob"), env("ALLOW_MULTIPLE_LIBTPU_LOAD=true")), want: Skip},
			{name: "not multiple", edit: all(leftLock("bob"), env("ALLOW_MULTIPLE_LIBTPU_LOAD=0", "TPU_CHIPS_PER_HOST_BOUNDS=2,2,1")), want: Fail, code: "lock-not-ours"},
			{name: "bounds", edit: all(leftLock("bob"), env("TPU_CHIPS_PER_HOST_BOUNDS=2,4,1")), want: Skip},
			{name: "torch", edit: all(leftLock("bob"), withTorch), want: Skip, names: "PyTorch/XLA"},
			{name: "unreadable", edit: func(s *snap) { lose(&s.Lock, denied) }, want: Unknown},
		}},
		{"holder-stale", Cron, []scenario{
			{name: "running", edit: job, want: Pass},
			{name: "stopped", edit: holding(python(6100, "T", time.Hour)), want: Warn, code: "holder-stopped", chips: chipsAt(0, 1, 2, 3), pids: []int{6100}},
			{name: "zombie", edit: holding(python(6100, "Z", time.Minute)), want: Warn, code: "holder-zombie", pids: []int{6100}},
			{name: "unreadable", edit: func(s *snap) { lose(&s.Processes, denied) }, want: Unknown},
		}},
		{"memlock", Preflight, []scenario{
			{name: "enough", edit: memlockAt(128<<20, false), want: Pass},
			{name: "a byte under", edit: memlockAt(128<<20-1, false), want: Warn, code: "memlock-too-low"},
			{name: "a byte over", edit: memlockAt(8<<20+1, false), want: Warn, code: "memlock-too-low"},
			{name: "known to fail", edit: memlockAt(8<<20, false), want: Fail, code: "memlock-too-low", names: "8 MiB|LimitMEMLOCK"},
			{name: "capability", edit: memlockAt(8<<20, true), want: Warn, code: "memlock-too-low"},
			{name: "threshold", edit: memlockAt(gib, false), config: Config{Tunings: []Tuning{{Name: "memlock_fail", Value: gib}}}, want: Fail, code: "memlock-too-low"},
			{name: "unreadable", edit: func(s *snap) { lose(&s.Self, denied) }, want: Unknown},
		}},
		{"disk-space", Cron, []scenario{
			{name: "full", edit: disk(100*gib, 200<<20, 1000, 500), want: Fail, code: "disk-full", names: "200 MiB|/tmp/tpu_logs|TPU_LOG_DIR"},
			{name: "1 GiB", edit: disk(100*gib, gib, 1000, 500), want: Pass},
			{name: "under 1 GiB", edit: disk(100*gib, gib-1, 1000, 500), want: Fail, code: "disk-full"},
			{name: "a tenth", edit: disk(1000, 100, 0, 0), want: Pass},
			{name: "under a tenth", edit: disk(1000, 99, 0, 0), want: Fail, code: "disk-full"},
			{name: "1% of inodes", edit: disk(100*gib, 40*gib, 1000, 10), want: Pass},
			{name: "fewer inodes", edit: disk(100*gib, 40*gib, 1000, 9), want: Fail, code: "inodes-used-up", names: "0.9%"},
			{name: "no size", edit: disk(0, 0, 0, 0), want: Skip},
			{name: "unreadable", edit: func(s *snap) { lose(&s.Disks, timedOut) }, want: Unknown, code: "evidence-timed-out"},
		}},
		{"log-dir", Preflight, []scenario{
			{name: "absent", want: Pass},
			{name: "own", edit: logs(snapshot.File{Exists: true, Directory: true, Usable: true}), want: Pass},
			{name: "foreign", edit: logs(snapshot.File{Exists: true, Directory: true, Owner: "root"}), want: Warn, code: "log-folder-denied", names: "/tmp/tpu_logs|root"},
			{name: "unreadable", edit: func(s *snap) { lose(&s.LogDir, denied) }, want: Unknown},
		}},
		{"hugepages", Preflight, []scenario{
			{name: "always", want: Pass},
			{name: "madvise", machine: "v5e x4", edit: madvise, want: Warn, code: "huge-pages-off", names: "madvise|transparent_hugepage/enabled"},
			{name: "v4", machine: "v4 x4", edit: madvise, want: Skip},
			{name: "unreadable", edit: func(s *snap) { lose(&s.HugePages, denied) }, want: Unknown},
		}},
	}...)
}

// chipsAt returns the addresses of the chips at those indexes.
func chipsAt(indexes ...int) []string {
	return seq.Map(indexes, func(i int) string { return fmt.Sprintf("0000:00:%02x.0", 4+i) })
}

func TestAHolderIsStoppedThroughWhatManagesIt(t *testing.T) {
	for name, c := range map[string]struct {
		holder snapshot.Process
		want   string
	}{
		"another's":       {snapshot.Process{User: "bob"}, "sudo kill 7"},
		"own":             {snapshot.Process{User: "alice"}, "kill 7"},
		"stopped":         {snapshot.Process{User: "alice", State: "T"}, "kill -KILL 7"},
		"frozen":          {snapshot.Process{User: "alice", Freezer: "/a b/freezer.state"}, "kill -KILL 7 && echo THAWED | sudo tee '/a b/freezer.state'"},
		"docker":          {snapshot.Process{Container: "c0ffee", Runtime: "docker"}, "sudo docker stop c0ffee"},
		"own container":   {snapshot.Process{User: "alice", Container: "c0ffee", Runtime: "docker", WithCaller: true}, "kill 7"},
		"unknown runtime": {snapshot.Process{Container: "c0ffee"}, "sudo kill 7"},
		"pod":             {snapshot.Process{Container: "c0ffee", Pod: "f00d"}, "kubectl get pods -A -o custom-columns=:metadata.namespace,:metadata.name,:metadata.uid | grep -F -e f00d"},
		"Slurm":           {snapshot.Process{User: "alice", SlurmJob: "42"}, "scancel 42"},
		"own Slurm job":   {snapshot.Process{User: "alice", SlurmJob: "42", WithCaller: true}, "kill 7"},
		"ancestor":        {snapshot.Process{SlurmJob: "42", Ancestor: true}, ""},
	} {
		c.holder.PID = 7
		got := resultOf(t, Check(build("v6e x4", holding(c.holder)), Config{Profile: Preflight}), "devices-free")
		if got.Command != c.want {
			t.Errorf("%s: got %q, want %q", name, got.Command, c.want)
		}
	}
}

func TestAHostFixSuitsThePlace(t *testing.T) {
	barred := onNodes(func(f *snapshot.File) { f.Usable, f.Refusal = false, "EPERM" }, 2)
	for place, want := range map[snapshot.Place][2]string{
		snapshot.OnVM:         {"prlimit", "DeviceAllow="},
		snapshot.InContainer:  {"--ulimit memlock=-1", "--device /dev/vfio/2"},
		snapshot.InKubernetes: {"containerd", "google.com/tpu"},
		snapshot.UnderSlurm:   {"PropagateResourceLimitsExcept", "--gres"},
	} {
		s := build("v6e x4", barred, memlockAt(8<<20, false))
		s.Place = known(place)
		report := Check(s, Config{Profile: Preflight})
		for i, rule := range []string{"memlock", "device-access"} {
			if fix := resultOf(t, report, rule).Fix; !strings.Contains(fix, want[i]) || strings.Contains(fix, "chmod") {
				t.Errorf("%s: %s says %q, want %s", place, rule, fix, want[i])
			}
		}
	}
}
