// Package input finds logs, takes them out of whatever they were saved in, and hands
// their lines to a [logs.Reader]. All that it could not read, it reports there as unread.
package input

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// Options say how to read.
type Options struct {
	// Since spares the files that were last written before it.
	Since time.Time
	// Progress, if set, is called often with the bytes read and the size of all files found so far.
	Progress func(done, total int64)
}

// An Input feeds one reader with the logs of one job. It is not safe for concurrent use.
// Its methods give up at their context's deadline, even on a read that is stuck.
type Input struct {
	reader *logs.Reader
	opts   Options

	done, total int64
	seen        map[fileID]bool
	opened      []logs.Source
	buffers     [maxLayers + 1]*bufio.Reader // one for each layer of packing, from file to file
	// loose are the links that lead to nothing, by name, with their targets.
	loose map[string]string
	// reported grows with anything that the reader is given, be it lines or a gap.
	reported int
}

// New returns an input that has read nothing yet.
func New(reader *logs.Reader, opts Options) *Input {
	return &Input{reader: reader, opts: opts, seen: map[fileID]bool{}, loose: map[string]string{}}
}

var (
	errEmpty   = errors.New("it is empty")
	errNoLog   = errors.New("it holds no log")
	errNotFile = errors.New("it is not a regular file")
)

// Paths reads files, folders and pipes that the user named, and stdin for "-".
func (in *Input) Paths(ctx context.Context, paths []string, stdin io.Reader) {
	defer in.finish()
	h, _ := hostfs.New("") // only a root can be wrong
	for _, name := range paths {
		if name == "-" {
			in.expect("stdin", errEmpty, func() { in.readStream(ctx, h, logs.Source{Name: "stdin"}, stdin) })
		} else if err := in.readPath(ctx, h, name); err != nil {
			in.unread(name, err)
		}
	}
}

func (in *Input) readPath(ctx context.Context, h hostfs.FS, name string) error {
	info, err := inTime(ctx, h, name, func(hostfs.FS) (fs.FileInfo, error) { return os.Stat(name) })
	if err != nil {
		return err
	}
	place := absolute(name)
	switch {
	case info.Mode()&fs.ModeDevice != 0: // opening a chip's node would take the chip
		return errNotFile
	case info.IsDir():
		files, err := inTime(ctx, h, name, func(h hostfs.FS) ([]file, error) { return walk(h, name, place) })
		if err == nil {
			in.expect(name, errNoLog, func() { in.readFiles(ctx, h, files) })
		}
		return err
	case info.Mode().IsRegular() && !isDescriptor(place):
		in.expect(name, errEmpty, func() { in.readFiles(ctx, h, []file{{name: name, path: place, info: info}}) })
		return nil
	}
	// A pipe is meant, as in <(kubectl logs job).
	pipe, err := inTime(ctx, h, name, func(hostfs.FS) (*os.File, error) { return os.Open(name) })
	if err != nil {
		return err
	}
	defer pipe.Close()
	if now, err := pipe.Stat(); err != nil || !os.SameFile(info, now) {
		return hostfs.ErrPlanted
	}
	in.expect(name, errEmpty, func() { in.readStream(ctx, h, logs.Source{Name: name}, pipe) })
	return nil
}

// isDescriptor reports whether a path is a file that the shell has opened, which may have no name.
func isDescriptor(p string) bool {
	return p == "/dev/stdin" || path.Dir(p) == "/dev/fd" || path.Dir(p) == "/proc/self/fd"
}

// absolute leaves each ".." in place, since its meaning depends on the links before it.
func absolute(p string) string {
	if dir, err := os.Getwd(); err == nil && !strings.HasPrefix(p, "/") {
		return dir + "/" + p
	}
	return p
}

// inTime runs one step that the kernel could hold for ever.
func inTime[T any](ctx context.Context, h hostfs.FS, name string, step func(hostfs.FS) (T, error)) (T, error) {
	if ctx.Done() == nil {
		return step(h)
	}
	return hostfs.ReadWithDeadline(ctx, h, name, step)
}

// expect reports an input as unread if reading it gives neither a line nor a gap.
func (in *Input) expect(name string, ifNothing error, read func()) {
	before := in.reported
	if read(); in.reported == before {
		in.unread(name, ifNothing)
	}
}

func (in *Input) unread(name string, err error) {
	in.reported++
	in.reader.Unread(name, err)
}

func (in *Input) open(src logs.Source) *logs.Writer {
	in.opened = append(in.opened, src)
	return in.reader.Open(src)
}

// finish settles what depends on all names.
func (in *Input) finish() {
	for _, names := range rotations(in.opened) {
		in.reader.Join(names...)
	}
	// A copy of libtpu's folder has links such as tpu_driver.INFO, which lead to where the files were.
	present := map[string]bool{}
	for _, src := range in.opened {
		present[path.Base(src.Name)] = true
	}
	for name, target := range in.loose {
		if !present[path.Base(target)] {
			in.unread(name, errors.New("it is a link to a file that is not there"))
		}
	}
	in.opened = nil
	clear(in.loose)
}
