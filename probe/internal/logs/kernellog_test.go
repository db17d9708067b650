package logs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

var booted = time.Unix(1.7e9, 0).UTC()

// parsed reads a log that has one of the lines each second.
func parsed(t *testing.T, lines ...string) kernelLog {
	t.Helper()
	var records strings.Builder
	for i, line := range lines {
		fmt.Fprintf(&records, "3,%d,%d000000,-;%s\n", i, i+1, line)
	}
	return readRecords(t, records.String())
}

func readRecords(t *testing.T, records string) kernelLog {
	t.Helper()
	root := t.TempDir()
	err := os.CopyFS(root, fstest.MapFS{"dev/kmsg": {Data: []byte(records)}, "proc/stat": {Data: fmt.Append(nil, "btime ", booted.Unix())}})
	h, rootErr := hostfs.New(root)
	log, readErr := readKmsg(h)
	if err := errors.Join(err, rootErr, readErr); err != nil {
		t.Fatal(err)
	}
	return log
}

func TestKernelLinesAreClassified(t *testing.T) {
	type event = snapshot.KernelEvent
	agent := event{Kind: snapshot.KernelCrash, Process: "vbar_control_ag", PID: 18}
	fatal := event{Kind: snapshot.KernelPCIeFatal, Device: "0000:02:00.0"}
	for line, want := range map[string]event{
		"vbar_control_ag[18]: segfault at 0 ip 0000000000401139 sp 00007ffd1b21e6f0 error 6": agent,
		"traps: vbar_control_ag[18] general protection fault ip:401139 sp:7ffd1b21 error:0":  agent,
		"traps: vbar_control_ag[18] trap invalid opcode ip:401139 sp:7ffd1b21 error:0":       agent,
		"a[1] b[7]: segfault at 0": {Kind: snapshot.KernelCrash, Process: "a[1] b", PID: 7},
		"Out of memory: Killed process 9 ((sd-pam)) total-vm:4kB, anon-rss:0kB":                           {Kind: snapshot.KernelOOMKill, Process: "(sd-pam)", PID: 9},
		"Memory cgroup out of memory: Killed process 9 (ray::Worker)":                                     {Kind: snapshot.KernelOOMKill, Process: "ray::Worker", PID: 9},
		"python3 invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0":                                 {Kind: snapshot.KernelOOMInvoked, Process: "python3"},
		"vfio-pci 0000:02:00.0: AER: PCIe Bus Error: severity=Uncorrected (Fatal), type=Inaccessible":     fatal,
		"vfio-pci 0000:02:00.0: AER: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Inaccessible":   fatal,
		"pcieport 0000:00:05.0: AER: Uncorrectable (Fatal) error message received from 0000:02:00.0":      fatal,
		"DMAR: [DMA Read NO_PASID] Request device [04:00.0] fault addr 0x1000 [fault reason 0x06] PTE":    {Kind: snapshot.KernelDMAFault, Device: "04:00.0"},
		"vfio-pci 0000:c0:02.1: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x0003 address=0x0 flags=0x0]": {Kind: snapshot.KernelDMAFault, Device: "0000:c0:02.1"},
		"vfio_pin_pages_remote: RLIMIT_MEMLOCK (8388608) exceeded":                                        {Kind: snapshot.KernelPinRefused},

		"vfio-pci 0000:02:00.0: PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Transaction Layer": {},
		"oom_reaper: reaped process 18 (vbar_control_ag), now anon-rss:0kB":                                 {},
		"[   18]     0    18  3758148   128911  2760704        0         -1000 vbar_control_ag":             {},
	} {
		if got := classifyKernelLine(line); got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", line, got, want)
		}
	}
}

func TestOnlyTheAgentsCrashesReachTheOldKey(t *testing.T) {
	crashes := []string{
		"traps: vbar_control_ag[18] trap invalid opcode ip:401139",
		"grpcpp_sync_ser[19]: segfault at 0 ip 401139 sp 7ffd error 6 in vbar_control_agent[401000+1000]",
		"Out of memory: Killed process 20 (vbar_control_ag) total-vm:4kB",
	}
	log := parsed(t, append([]string{"python3[7]: segfault at 0", "vbar_control_ag invoked oom-killer: order=0", "Out of memory: Killed process 9 (python3)"}, crashes...)...)
	var got []string
	for _, line := range log.agentCrashes {
		got = append(got, line.Text)
	}
	if !slices.Equal(got, crashes) || len(log.events) != 6 {
		t.Errorf("got %q and %d events", got, len(log.events))
	}
}

func TestAFloodHidesNoOtherEvent(t *testing.T) {
	lines := []string{"Out of memory: Killed process 9 (python3)"}
	for i := range 1000 {
		lines = append(lines, fmt.Sprintf("worker-%d[%[1]d]: segfault at 0", i), "healthAgent invoked oom-killer: order=0", "Out of memory and no killable processes...")
	}
	events := parsed(t, lines...).events
	loop := snapshot.KernelEvent{
		Kind: snapshot.KernelOOMStuck, Process: "healthAgent", Count: 1000,
		First: booted.Add(4 * time.Second), Time: booted.Add(3001 * time.Second), Text: lines[3],
	}
	if len(events) != maxSubjects+3 || events[0].Process != "python3" || events[1].Process != "worker-936" || events[len(events)-1] != loop {
		t.Errorf("got %d events: %+v", len(events), events)
	}
}

func TestRecordedLoopOfTheHealthAgent(t *testing.T) {
	dir := os.Getenv("RECORDED_CASES")
	if dir == "" {
		t.Skip("set RECORDED_CASES to the folder that has hosts/")
	}
	records, err := os.ReadFile(filepath.Join(dir, "hosts", "v4-healthagent-oom.kmsg"))
	if err != nil {
		t.Fatal(err)
	}
	log := readRecords(t, string(records))
	if e := log.events; len(e) != 2 || e[0].Kind != snapshot.KernelOOMStuck || e[1].Kind != snapshot.KernelOOMInvoked || e[1].Process != "healthAgent" || log.agentCrashes != nil {
		t.Errorf("got %+v", log)
	}
}
