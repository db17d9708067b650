package run

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/tpuprobe/tpuprobe/cmd/internal/events"
	"github.com/tpuprobe/tpuprobe/health/catalog"
)

// jobLogs are what is logged while a job runs. What is new is told by what was there
// before, and not by time: the kernel's stamps drift, libtpu's have no zone, and the
// job before ours may have failed a moment ago.
type jobLogs struct {
	root, logDir string
	messages     catalog.Catalog
	reader       *events.Reader
	stderr       io.WriteCloser
	oldSizes     map[string]int64 // of libtpu's logs, by name
	oldKernel    []*events.Event
}

// noLibtpuLogs is the value of TPU_LOG_DIR that turns them off.
const noLibtpuLogs = "disabled"

func watchLogs(root, logDir string, messages catalog.Catalog) *jobLogs {
	l := &jobLogs{root: root, logDir: cmp.Or(logDir, "/tmp/tpu_logs"), messages: messages}
	l.reader = events.NewReader(events.Options{Catalog: messages})
	l.stderr = l.reader.Sink("stderr")
	_, l.oldSizes = l.listLibtpuLogs()
	for _, stream := range l.readKernelLog().Streams {
		l.oldKernel = append(l.oldKernel, stream.Events...)
	}
	return l
}

// listen returns where a stream of the job's is copied to.
func (l *jobLogs) listen(stream string) io.Writer {
	if stream == "stdout" {
		return io.Discard
	}
	return l.stderr
}

// listLibtpuLogs returns their folder, and the size of each. Links are left out, as
// libtpu's own repeat a file, and anybody can plant others.
func (l *jobLogs) listLibtpuLogs() (folder string, sizes map[string]int64) {
	root, rootErr := filepath.Abs(l.root + "/")
	folder, err := filepath.Abs(l.logDir)
	if err != nil || rootErr != nil || l.logDir == noLibtpuLogs {
		return "", nil
	}
	if folder, err = securejoin.SecureJoin(root, folder); err != nil {
		return "", nil
	}
	entries, _ := os.ReadDir(folder) // there is none until libtpu first runs
	sizes = make(map[string]int64)
	for _, e := range entries {
		if !e.Type().IsRegular() || !strings.HasPrefix(e.Name(), "tpu_driver.") {
			continue
		}
		if info, err := e.Info(); err == nil {
			sizes[e.Name()] = info.Size()
		}
	}
	return folder, sizes
}

// own returns the job's stderr, which it closes, and what libtpu has logged since the start.
func (l *jobLogs) own() []*events.Log {
	_ = l.stderr.Close() // it never fails
	var unread []*events.Log
	folder, sizes := l.listLibtpuLogs()
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		old, shown := l.oldSizes[name], filepath.Join(l.logDir, name)
		if sizes[name] == old {
			continue
		} else if sizes[name] < old {
			old = 0
		}
		f, err := os.OpenFile(filepath.Join(folder, name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
		if err != nil {
			unread = append(unread, &events.Log{Name: shown, Err: err})
			continue
		}
		if old > 0 {
			shown += fmt.Sprintf(" (from byte %d)", old)
		}
		l.reader.Read(shown, io.NewSectionReader(f, old, sizes[name]-old)).Local = true
		f.Close()
	}
	return append(l.reader.Logs(), unread...)
}

// kernel returns what the kernel has logged since the start, as far as wanted.
func (l *jobLogs) kernel(wanted func(*events.Event) bool) *events.Log {
	log := l.readKernelLog()
	for _, stream := range log.Streams {
		stream.Events = slices.DeleteFunc(stream.Events, func(e *events.Event) bool {
			return !wanted(e) || slices.ContainsFunc(l.oldKernel, func(old *events.Event) bool { return old.Text == e.Text && old.Count >= e.Count })
		})
	}
	return log
}

func (l *jobLogs) readKernelLog() *events.Log {
	r := events.NewReader(events.Options{Catalog: l.messages})
	r.ReadHost(l.root, noLibtpuLogs)
	logs := r.Logs()
	return logs[slices.IndexFunc(logs, func(log *events.Log) bool { return log.Name == "/dev/kmsg" })]
}
