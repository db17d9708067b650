package input

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"strings"

	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// The limits on archives, as docs/limits.md states them.
const (
	// headSize is how much of a file's start tells its form.
	headSize = 16 << 10
	// maxLayers allows for a zip of each host's tar.gz, with rotated and gzipped files in those.
	maxLayers = 4
	// An input may unpack to freeBytes, and then to maxRatio times its size. Logs pack 10 to 50 times.
	freeBytes = 256 << 20
	maxRatio  = 200
	// maxHeld is the size of a zip's index, and of a whole zip that is no file of its own. Both must be in memory.
	maxHeld = 8 << 20
)

// A layer is where in a file some bytes come from.
type layer struct {
	meter *meter
	depth int
	whole *io.SectionReader // the same bytes for reading in any order, if that can be done
}

// inner returns what a layer unpacks to, within the limit.
func (l layer) inner(content io.Reader) (io.Reader, layer) {
	m := l.meter
	return readFunc(func(p []byte) (int, error) {
		if m.unpacked[l.depth] > freeBytes+maxRatio*m.packed {
			return 0, fmt.Errorf("it unpacks to over %d times its size; if it is a log, unpack it first", maxRatio)
		}
		n, err := content.Read(p)
		m.unpacked[l.depth] += int64(n)
		return n, err
	}), layer{meter: m, depth: l.depth + 1}
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

// packing returns the name of the format that a file starts with, or "".
func packing(head []byte) string {
	for _, format := range [...]struct {
		at          int
		magic, name string
	}{
		{0, "\x1f\x8b", "gzip"}, {0, "PK\x03\x04", "zip"}, {0, "PK\x05\x06", "zip"},
		{0, "\xfd7zXZ\x00", "xz"}, {0, "\x28\xb5\x2f\xfd", "zstd"}, {4, "1AY&SY", "bzip2"}, {0, "\x04\x22\x4d\x18", "lz4"},
		{0, "7z\xbc\xaf", "7z"}, {0, "Rar!\x1a", "rar"}, {257, "ustar\x00", "tar"}, {257, "ustar  \x00", "tar"},
	} {
		if bytes.HasPrefix(head[min(format.at, len(head)):], []byte(format.magic)) {
			return format.name
		}
	}
	return ""
}

// unpack reads a file, whatever it is packed in.
func (in *Input) unpack(src logs.Source, content io.Reader, l layer) {
	if in.buffers[l.depth] == nil {
		in.buffers[l.depth] = bufio.NewReaderSize(nil, headSize) // a larger read passes through without a copy
	}
	data := in.buffers[l.depth]
	data.Reset(content)
	head, _ := data.Peek(headSize) // an error comes again
	var err error
	switch format := packing(head); {
	case format == "":
		err = in.readText(src, data)
	case l.depth == maxLayers:
		err = fmt.Errorf("it is packed more than %d times; unpack it first", maxLayers)
	case format == "gzip":
		var unzipped *gzip.Reader
		if unzipped, err = gzip.NewReader(data); err == nil {
			content, l = l.inner(unzipped)
			in.unpack(src, content, l)
		}
	case format == "tar":
		in.readArchive(src.Name, func() error { return in.readTar(src, data, l) })
	case format == "zip":
		in.readArchive(src.Name, func() error { return in.readZip(src, data, l) })
	default:
		err = fmt.Errorf("it is packed with %s; unpack it first", format)
	}
	if err != nil {
		in.unread(src.Name, err)
	}
}

func (in *Input) readArchive(name string, read func() error) {
	in.expect(name, errNoLog, func() {
		if err := read(); err != nil {
			in.unread(name, err)
		}
	})
}

// member names a file in another, as if that were a folder.
func member(outer logs.Source, name string) logs.Source {
	outer.Name += path.Clean("/" + strings.ReplaceAll(name, `\`, "/"))
	return outer
}

func (in *Input) readTar(src logs.Source, data *bufio.Reader, l layer) error {
	archive := tar.NewReader(data)
	for ; l.meter.members < maxFiles; l.meter.members++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// Another archive may follow, as from "gcloud --worker=all --command 'tar c'". And only
			// gzip's last bytes tell that all before them were right.
			if err = skipZeros(data); errors.Is(err, io.EOF) {
				return nil
			}
			archive = tar.NewReader(data)
		}
		switch {
		case err != nil:
			return err
		case header == nil || isLitter(header.Name):
		case header.Typeflag == tar.TypeSymlink:
			in.loose[member(src, header.Name).Name] = header.Linkname
		case header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse:
			one := member(src, header.Name)
			if one.Modified = header.ModTime; !in.passOverOld(one) {
				content, inner := l.inner(archive)
				in.unpack(one, content, inner)
			}
		}
	}
	return errTooManyFiles
}

// skipZeros passes over the padding at a tar's end.
func skipZeros(data *bufio.Reader) error {
	for {
		block, err := data.Peek(data.Size())
		rest := bytes.TrimLeft(block, "\x00")
		if _, _ = data.Discard(len(block) - len(rest)); len(rest) > 0 {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (in *Input) readZip(src logs.Source, data io.Reader, l layer) error {
	if l.whole == nil {
		held, err := io.ReadAll(io.LimitReader(data, maxHeld+1))
		if err != nil {
			return err
		} else if len(held) > maxHeld {
			return fmt.Errorf("a zip of over %d MiB must be a file of its own; save or unpack it first", maxHeld>>20)
		}
		l.whole = io.NewSectionReader(bytes.NewReader(held), 0, int64(len(held)))
	} else {
		l.meter.count(l.whole.Size() - l.meter.packed)
	}
	index := &rationed{l.whole, maxHeld}
	archive, err := zip.NewReader(index, l.whole.Size())
	if errors.Is(err, zip.ErrFormat) {
		return errors.New("it is a zip that is cut short or damaged")
	} else if err != nil {
		return err
	}
	index.left = math.MaxInt64
	if l.meter.members += len(archive.File); l.meter.members > maxFiles {
		return errTooManyFiles
	}
	for _, f := range archive.File {
		if f.Mode().IsDir() || isLitter(f.Name) {
			continue
		}
		one := member(src, f.Name)
		if err := in.readZipped(one, f, l); err != nil {
			in.unread(one.Name, err)
		}
	}
	return nil
}

func (in *Input) readZipped(src logs.Source, f *zip.File, l layer) error {
	const encrypted = 1
	if f.Flags&encrypted != 0 {
		return errors.New("it needs a password; unpack it first")
	}
	unzipped, err := f.Open()
	if err != nil {
		return fmt.Errorf("%w; unpack it first", err)
	}
	defer unzipped.Close()
	content, l := l.inner(unzipped)
	if f.Mode()&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(content, headSize))
		in.loose[src.Name] = string(target)
		return err
	}
	// Its time may be in any zone, so it is not passed over for its age.
	src.Modified = f.Modified
	in.unpack(src, content, l)
	return nil
}

// A rationed reader stops the library from taking in an index of any size.
type rationed struct {
	io.ReaderAt
	left int64
}

func (r *rationed) ReadAt(p []byte, at int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, fmt.Errorf("its index is over %d MiB; unpack it first", maxHeld>>20)
	}
	return r.ReaderAt.ReadAt(p, at)
}
