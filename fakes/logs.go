package fakes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"
)

const logDir = "tmp/tpu_logs"

// A kernelLine is one record of /dev/kmsg.
type kernelLine struct {
	level int
	age   time.Duration
	text  string
}

func usualKernelLog() []kernelLine {
	return []kernelLine{
		{6, 287 * time.Hour, "VFIO - User Level meta-driver version: 0.3\n SUBSYSTEM=misc"},
		{6, 287 * time.Hour, "gvnic 0000:00:0f.0 ens12: Device link is up.\n SUBSYSTEM=pci\n DEVICE=+pci:0000:00:0f.0"},
		{3, 25 * time.Minute, outOfMemory(3977, "pt_data_worker", bob)},
	}
}

func outOfMemory(pid int, name string, uid int) string {
	return fmt.Sprintf("Memory cgroup out of memory: Killed process %d (%s) total-vm:4212480kB, anon-rss:511840kB, file-rss:30112kB, shmem-rss:0kB, UID:%d pgtables:1440kB oom_score_adj:0", pid, name, uid)
}

// A runtimeLog is libtpu's newest log.
type runtimeLog struct {
	age   time.Duration
	fatal bool
	last  string // an error that it ends with
	// stalledAt is the operation at which libtpu reports a stall, in its log and with a file.
	stalledAt string
}

func (p *plan) writeLogs(t *tree) {
	var kmsg strings.Builder
	for i, l := range p.kernelLog {
		fmt.Fprintf(&kmsg, "%d,%d,%d,-;%s\n", l.level, 810+i, p.now.Add(-l.age).Sub(p.boot()).Microseconds(), l.text)
	}
	if !p.container {
		t.file("dev/kmsg", kmsg.String())
	}

	t.dir(logDir)
	t.own("tmp", superuser, 0o777|fs.ModeSticky)
	if p.logOwner == superuser {
		t.own(logDir, superuser, 0o755)
	} else {
		t.own(logDir, p.logOwner, 0o777)
	}
	if l := p.lock; l != nil {
		t.file(lockPath, "")
		t.own(lockPath, l.uid, l.mode)
		t.touch(lockPath, p.now.Add(-l.age))
	}

	when := p.now.Add(-p.log.age)
	line := func(level byte, text string) string {
		return fmt.Sprintf("%c%s    3087 %s\n", level, when.Format("0102 15:04:05.000000"), text)
	}
	name := fmt.Sprintf("tpu_driver.%s.alice.log.INFO.%s.3087", p.hostname(), when.Format("20060102-150405"))
	path := logDir + "/" + name
	// A healthy run logs warnings and errors too.
	last := ""
	if p.log.last != "" {
		last = line('E', "driver.cc:212] "+p.log.last)
	}
	if p.log.stalledAt != "" {
		const coordinator = "tpu_diagnostic_coordinator.cc:616] "
		last = line('E', coordinator+fmt.Sprintf("TpuDiagnosticCoordinator: Stall detected on host %d.", p.worker)) +
			line('W', coordinator+fmt.Sprintf("TPU stall snapshot (PJRT_WATCHDOG): host %d: 4 in flight; top positions: HLO: %s x4", p.worker, p.log.stalledAt))
		file := fmt.Sprintf("tmp/tpu_stall_summary_host%d_%d_%s_%d.pb", p.worker, when.UnixMicro(), p.hostname(), p.job.pid)
		t.file(file, "")
		t.touch(file, when)
	}
	t.file(path, "Log file created at: "+when.Format("2006/01/02 15:04:05")+"\nRunning on machine: "+p.hostname()+"\n"+
		line('I', "init.cc:71] Starting the TPU driver")+
		line('W', "options.cc:112] No compilation cache is configured")+
		line('E', "profiler.cc:58] The profiler is not running; ignoring the request to stop it")+last)
	if p.log.fatal {
		tail := "\n" + strings.Repeat(line('I', "topology.cc:204] Waiting for the topology of the slice"), 4000) +
			line('E', "topology.cc:249] INTERNAL: Failed to get global TPU topology.") +
			line('I', "driver.cc:330] Closing the driver") +
			line('I', "driver.cc:341] The driver is closed")
		t.do(path, func(path string) error { return endAt(path, 2*gib, tail) })
	}
	t.touch(path, when)
	t.link(logDir+"/tpu_driver.INFO", name)
}

// endAt makes a file end with tail at that size. The hole before it takes no space.
func endAt(path string, size int64, tail string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte(tail), size-int64(len(tail)))
	return errors.Join(err, f.Close())
}
