package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tpuprobe/tpuprobe/probe/logs"
)

// maxEntry is the most of one line or entry that is held: four times Cloud Logging's own limit.
const maxEntry = 1 << 20

var errNotText = errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")

// readText reads a file that is not packed. It returns what kept it from being read to its end.
func (in *Input) readText(src logs.Source, data *bufio.Reader) error {
	data, head, err := plainText(data)
	switch {
	case head == "" && !errors.Is(err, io.EOF):
		return err
	case isBinary(head):
		return errNotText
	}
	isBlank := strings.TrimSpace(head) == "" && err != nil
	var read func(io.Reader, func(logs.Entry)) error
	switch table, isTable := findCSVHeader(head); {
	case isNotebook(head):
		src.Kind, read = logs.Notebook, readNotebook
	case isJSONLog(head):
		src.Host, read = podOf(src.Name), readJSON
	case isYAMLExport(head):
		read = readYAML
	case isTable:
		read = table.read
	case isKubeletLog(head):
		src.Host, read = podOf(src.Name), readKubelet
	default:
		if split := splitterOf(head); split != nil {
			return in.readQuoted(src, data, split)
		}
	}
	w := in.open(src)
	if read != nil {
		err = read(data, func(e logs.Entry) { in.reported++; w.Entry(e) })
	} else if _, err = w.ReadFrom(data); !isBlank {
		in.reported++
	}
	w.Close(nil)
	return err
}

// plainText returns a text as UTF-8 whose lines end in LF, and its start. Most need no change, and cost no copy.
func plainText(data *bufio.Reader) (_ *bufio.Reader, head string, err error) {
	if first, _ := data.Peek(1); len(first) > 0 && first[0] >= 0xef { // as each byte order mark starts
		data = bufio.NewReaderSize(transform.NewReader(data, unicode.BOMOverride(transform.Nop)), headSize)
	}
	start, err := data.Peek(headSize)
	// A progress bar has no LF either, but starts with its CR.
	if bytes.IndexByte(start, '\r') > 0 && !bytes.Contains(start, []byte("\n")) {
		data = bufio.NewReaderSize(endLinesAtCR(data), headSize)
		start, err = data.Peek(headSize)
	}
	return data, string(start), err
}

func endLinesAtCR(text io.Reader) io.Reader {
	return readFunc(func(p []byte) (int, error) {
		n, err := text.Read(p)
		for i, c := range p[:n] {
			if c == '\r' {
				p[i] = '\n'
			}
		}
		return n, err
	})
}

// isBinary reports whether more than 1 in 50 bytes are control characters that no log
// has. A run of zeros counts once, since a crash or a rotation leaves such holes in a file.
func isBinary(head string) bool {
	odd := 0
	for i, c := range []byte(head) {
		if c < ' ' && (c < '\a' || c > '\r') && c != '\x1b' && (i == 0 || c != 0 || head[i-1] != 0) {
			odd++
		}
	}
	return odd > 1 && odd*50 > len(head)
}

// firstLines returns the lines in which a form must show. A prompt or a title may come before it.
func firstLines(head string) []string {
	const most = 8
	lines := strings.SplitN(head, "\n", most+1)
	return lines[:min(len(lines), most)]
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// eachPiece cuts a text into pieces, and shows each with the number of its first line.
// size gives the length of the first piece, or 0 if that is not yet whole.
func eachPiece(text io.Reader, size func([]byte) int, see func(line int, piece []byte)) error {
	pieces := bufio.NewScanner(text)
	pieces.Buffer(make([]byte, 4*headSize), maxEntry)
	pieces.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		n := size(data)
		if n == 0 && (atEOF || len(data) == maxEntry) {
			n = len(data)
		}
		if n == 0 {
			return 0, nil, nil
		}
		return n, data[:n], nil
	})
	for line := 1; pieces.Scan(); line += bytes.Count(pieces.Bytes(), []byte("\n")) {
		see(line, pieces.Bytes())
	}
	return pieces.Err()
}

func lineSize(data []byte) int { return bytes.IndexByte(data, '\n') + 1 }

func withoutLineEnd(s string) string { return strings.TrimSuffix(strings.TrimSuffix(s, "\n"), "\r") }

// A joiner makes whole lines of what a process wrote to its two streams in parts.
type joiner struct {
	emit    func(logs.Entry)
	pending [2]struct {
		first logs.Entry
		text  []byte
	}
}

func (j *joiner) add(stream string, part logs.Entry) {
	p := &j.pending[0]
	if stream == "stderr" {
		p = &j.pending[1]
	}
	if len(p.text) == 0 {
		p.first = part
	}
	if p.text = append(p.text, part.Text...); strings.HasSuffix(part.Text, "\n") || len(p.text) > maxEntry {
		p.first.Text, p.text = withoutLineEnd(string(p.text)), p.text[:0]
		j.emit(p.first)
	}
}

func (j *joiner) flush() {
	for i, stream := range [...]string{"stdout", "stderr"} {
		if len(j.pending[i].text) > 0 {
			j.add(stream, logs.Entry{Text: "\n"})
		}
	}
}
