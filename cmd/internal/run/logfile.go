package run

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// transcribe is the scribe's main. The output comes on stdin, and then the ending on a pipe of its own.
func transcribe() {
	ending := helperFile(0)
	becomeHelper()
	waiting := &backlog{grown: make(chan struct{}, 1)}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = io.Copy(waiting, os.Stdin) // any end will do
	}()

	log := logFile{dir: os.Args[1], began: time.Now()}
	var said bool
	warn := func(err error) {
		if err != nil && !said {
			said = true
			_ = writeAll(1, fmt.Appendf(nil, "the log cannot be kept for now: %v\n", err)) // the run may be gone
		}
	}
	for last, pause := false, time.Duration(0); !last; {
		select {
		case <-time.After(pause):
		case <-waiting.grown:
		case <-ended:
			last = true
		}
		began := time.Now()
		rest, err := log.append(waiting.take())
		waiting.putBack(rest)
		warn(err)
		// A bucket takes one change a second to an object, and may copy all of it for each.
		pause = max(2*time.Second, 10*time.Since(began))
	}
	if text, _ := io.ReadAll(ending); len(text) > 0 { // a run that was killed leaves none
		warn(log.end(text))
	}
}

// A logFile is one attempt's output. It has one writer, and needs no lock, link or rename, which NFS
// and buckets do badly. It is closed after each write, as only then do they pass the data on.
type logFile struct {
	dir   string
	began time.Time
	stem  string // its path without the extension, once it exists
}

func (l *logFile) create() error {
	if l.stem != "" {
		return nil
	}
	if err := os.MkdirAll(l.dir, 0o777); err != nil {
		return err
	}
	for ; ; l.began = l.began.Add(time.Millisecond) {
		stem := filepath.Join(l.dir, l.began.UTC().Format("20060102T150405.000Z"))
		f, err := os.OpenFile(stem+".log", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			l.stem = stem
			return f.Close()
		} else if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// append returns what it could not write.
func (l *logFile) append(text []byte) (rest []byte, err error) {
	if err := l.create(); err != nil || len(text) == 0 {
		return text, err
	}
	f, err := os.OpenFile(l.stem+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o666)
	if err != nil {
		return text, err
	}
	n, err := f.Write(text)
	return text[n:], errors.Join(err, f.Close())
}

func (l *logFile) end(text []byte) error {
	if err := l.create(); err != nil {
		return err
	}
	f, err := os.OpenFile(l.stem+".json", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = errors.Join(err, f.Close()); err != nil {
		_ = os.Remove(f.Name()) // half of it would be an input that cannot be read
	}
	return err
}

// A backlog is the output that waits for the folder. When it is full, the oldest goes: the end tells most.
type backlog struct {
	grown chan struct{} // signalled when it is time to write, however recently that was done

	mu      sync.Mutex
	text    []byte
	dropped int
}

const maxBacklog = 32 << 20

func (b *backlog) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	const batch = maxBacklog / 32
	before := len(b.text)
	if b.text = append(b.text, p...); len(b.text)/batch > before/batch {
		select {
		case b.grown <- struct{}{}:
		default:
		}
	}
	b.trim()
	return len(p), nil
}

func (b *backlog) trim() {
	if len(b.text) > maxBacklog {
		cut := len(b.text) - maxBacklog/2
		cut += bytes.IndexByte(b.text[cut:], '\n') + 1
		b.text, b.dropped = append(b.text[:0], b.text[cut:]...), b.dropped+cut
	}
}

func (b *backlog) take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := b.text
	if b.dropped > 0 {
		text = append(fmt.Appendf(nil, "\ntpuprobe: %d bytes are left out here, as this folder did not take them in time\n", b.dropped), text...)
	}
	b.text, b.dropped = nil, 0
	return text
}

func (b *backlog) putBack(text []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(text) > 0 {
		b.text = append(text, b.text...)
		b.trim()
	}
}
