package input

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// maxFiles is how many names are taken from one folder with those below it, or from one archive.
const maxFiles = 1 << 16

var errTooManyFiles = fmt.Errorf("it has more than %d files", maxFiles)

// A file has been found, and is still to be opened.
type file struct {
	name, path string // as it is shown, and on the host
	info       fs.FileInfo
	err        error  // why there is no info
	target     string // if it is a link
	local      bool   // it is one of this host's own logs
	from       int64  // how much of its start is left out
}

type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	if stat, ok := info.Sys().(*unix.Stat_t); ok {
		return fileID{stat.Dev, stat.Ino}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{stat.Dev, stat.Ino}
}

// SameFile is [os.SameFile] for what hostfs describes.
func SameFile(a, b fs.FileInfo) bool { return idOf(a) == idOf(b) }

func describe(h hostfs.FS, name, place string) file {
	f := file{name: name, path: place}
	f.info, f.err = h.StatShown(place)
	f.target, _ = h.Readlink(place)
	return f
}

// isLitter reports whether a path is of the kind that tools leave beside people's files.
func isLitter(p string) bool {
	return slices.ContainsFunc(strings.Split(p, "/"), func(name string) bool {
		return strings.HasPrefix(name, "._") ||
			slices.Contains([]string{".git", ".DS_Store", "__MACOSX", "__pycache__", ".ipynb_checkpoints"}, name)
	})
}

// walk lists the regular files in a folder and below it. Links come last, so that what
// has two names goes by its own.
func walk(h hostfs.FS, name, place string) (files []file, err error) {
	top := describe(h, name, place)
	if top.err != nil {
		return nil, top.err
	}
	entered, names := map[fileID]bool{}, 0
	for plain, links := []file{top}, []file(nil); len(plain)+len(links) > 0; {
		if len(plain) == 0 {
			plain, links = links[:1:1], links[1:]
		}
		f := plain[0]
		plain = plain[1:]
		if f.err != nil || f.info.Mode().IsRegular() {
			files = append(files, f)
			continue
		}
		if !f.info.IsDir() || entered[idOf(f.info)] { // a socket or a device stores no lines
			continue
		}
		entered[idOf(f.info)] = true
		var inside []string
		if inside, f.err = h.List(f.path); f.err != nil {
			files = append(files, f)
		}
		if names += len(inside); names > maxFiles {
			return nil, errTooManyFiles
		}
		for _, base := range slices.DeleteFunc(inside, isLitter) {
			if child := describe(h, path.Join(f.name, base), f.path+"/"+base); child.target == "" {
				plain = append(plain, child)
			} else {
				links = append(links, child)
			}
		}
	}
	return files, nil
}

// readFiles reads each file once, whatever names it has.
func (in *Input) readFiles(ctx context.Context, h hostfs.FS, files []file) {
	var fresh []file
	for _, f := range files {
		switch {
		case f.target != "" && facts.Absent(f.err):
			in.loose[f.name] = f.target
		case f.err != nil:
			in.unread(f.name, f.err)
		case in.seen[idOf(f.info)]:
			in.reported += int(min(f.info.Size(), 1))
		default:
			in.seen[idOf(f.info)] = true
			in.total += f.info.Size() - f.from
			fresh = append(fresh, f)
		}
	}
	for _, f := range fresh {
		in.readFile(ctx, h, f)
	}
}

func (in *Input) readFile(ctx context.Context, h hostfs.FS, f file) {
	src := logs.Source{Name: f.name, Local: f.local, Modified: f.info.ModTime()}
	if in.passOverOld(src) {
		in.total -= f.info.Size()
		return
	}
	content, err := inTime(ctx, h, f.path, func(h hostfs.FS) (*os.File, error) {
		fd, _, err := h.OpenRegular(f.path)
		return os.NewFile(uintptr(fd), f.path), err
	})
	if err != nil {
		in.unread(f.name, err)
		return
	}
	defer content.Close()
	if f.from > 0 {
		src.Name += fmt.Sprintf(" (from byte %d)", f.from)
		_, _ = content.Seek(f.from, io.SeekStart) // a regular file always can
	}
	m := &meter{in: in, read: timed(ctx, h, f.path, content)}
	in.unpack(src, m, layer{meter: m, whole: io.NewSectionReader(content, 0, f.info.Size())})
}

// passOverOld notes a log that is too old to be read, and reports whether it is one.
func (in *Input) passOverOld(src logs.Source) bool {
	if !src.Modified.Before(in.opts.Since) {
		return false
	}
	in.reported++
	in.open(src).Close(nil)
	return true
}

func (in *Input) readStream(ctx context.Context, h hostfs.FS, src logs.Source, stream io.Reader) {
	m := &meter{in: in, read: timed(ctx, h, src.Name, stream)}
	in.unpack(src, m, layer{meter: m})
}

// timed returns a file's Read, which gives up at the deadline if there is one.
func timed(ctx context.Context, h hostfs.FS, name string, content io.Reader) func([]byte) (int, error) {
	if ctx.Done() == nil {
		return content.Read
	}
	own := make([]byte, 64<<10) // a read that was given up may still write
	return func(p []byte) (int, error) {
		room := own[:min(len(own), len(p))]
		n, err := inTime(ctx, h, name, func(hostfs.FS) (int, error) { return content.Read(room) })
		return copy(p, room[:n]), err
	}
}

// A meter counts what is read of a file. It also repeats an error, which a peek would use up.
type meter struct {
	in     *Input
	read   func([]byte) (int, error)
	err    error
	packed int64
	// unpacked is what each layer of archives has made of that.
	unpacked [maxLayers]int64
	members  int
}

func (m *meter) Read(p []byte) (n int, _ error) {
	if m.err == nil {
		n, m.err = m.read(p)
	}
	m.count(int64(n))
	return n, m.err
}

func (m *meter) count(n int64) {
	m.packed += n
	if m.in.done += n; m.in.opts.Progress != nil {
		m.in.opts.Progress(m.in.done, m.in.total)
	}
}
