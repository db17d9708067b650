package gather

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A buffer has room for the snapshot of a host in the largest slice.
type buffer [128 << 10]byte

var (
	buffers = sync.Pool{New: func() any { return new(buffer) }}
	readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, len(buffer{})) }}
)

// maxUnfinished bounds the snapshots of one stream whose last piece has not come.
const maxUnfinished = 128 << 20

// A document is the text of one snapshot, which may still need unpacking.
type document struct {
	where string // in its stream
	text  func() ([]byte, error)
}

func plainDocument(where string, text []byte) document {
	return document{where, func() ([]byte, error) { return text, nil }}
}

func (d document) decode() (*snapshot.Snapshot, error) {
	text, err := d.text()
	if err != nil {
		return nil, err
	}
	return decodeFirst(text)
}

// scan judges the snapshots of a stream on all processors.
func (g *gatherer) scan(name string, r io.Reader) {
	var wg sync.WaitGroup
	defer wg.Wait()
	decode := func(source string, d document) {
		g.onDecoder(&wg, func() {
			s, err := d.decode()
			g.deliver(health.SliceHost{Source: source, Snapshot: s, Err: err})
		})
	}
	// A stream's only snapshot goes by the stream's name, so the first waits for a second.
	var first document
	count := 0
	err := split(r, g.ended, func(d document) {
		if count++; count == 1 {
			first = d
			return
		} else if count == 2 {
			decode(name+", "+first.where, first)
		}
		decode(name+", "+d.where, d)
	})
	if count == 1 {
		decode(name, first)
	} else if count == 0 && err == nil {
		err = errors.New("it holds no snapshot")
	}
	if err != nil {
		g.deliver(health.SliceHost{Source: name, Err: err})
	}
}

// Decode is [snapshot.Decode] for one snapshot that may also be in pieces.
func Decode(data []byte) (*snapshot.Snapshot, error) {
	s, err := snapshot.Decode(data)
	if err == nil || bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return s, err
	}
	var docs []document
	switch splitErr := split(bytes.NewReader(data), func() bool { return len(docs) > 1 }, func(d document) { docs = append(docs, d) }); {
	case splitErr != nil || len(docs) == 0:
		return nil, err
	case len(docs) > 1:
		return nil, errors.New("it holds several snapshots; give it to tpuprobe slice")
	}
	return docs[0].decode()
}

// split finds the snapshots in a stream: one to a line, after whatever label
// kubectl put before it, indented over many lines, cut by srun, or in pieces.
// Other lines are the noise of ssh and the like.
func split(r io.Reader, stop func() bool, found func(document)) error {
	file := readers.Get().(*bufio.Reader) // text.UTF8 would ask for 4 KiB at a time
	defer readers.Put(file)
	file.Reset(r)
	lines := bufio.NewScanner(text.UTF8(file))
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	lines.Buffer(buf[:], snapshot.MaxSize)

	pieces := assembler{open: make(map[pieceKey]map[int]string), whole: make(map[pieceKey]bool), done: found}
	defer pieces.finish()
	labelled := tasks{open: make(map[string][]byte), done: found}
	defer labelled.finish()
	var indented []byte
	start := 0
	endIndented := func() {
		if indented != nil {
			found(plainDocument(fmt.Sprint("line ", start), indented))
		}
		indented = nil
	}
	defer endIndented()

	for n := 1; !stop() && lines.Scan(); n++ {
		if pieces.held+labelled.held > maxUnfinished {
			return fmt.Errorf("its unfinished snapshots are over the limit of %d MiB", maxUnfinished>>20)
		}
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")) // files may have been joined
		whole := holdsSnapshot(line)
		if !whole && pieces.take(bytes.TrimRight(line, " \t\r")) || labelled.take(line) {
			continue
		}
		switch line = bytes.TrimRight(line, " \t\r"); {
		case string(line) == "{":
			endIndented() // cut short by the next one
			indented, start = []byte("{"), n
		case whole:
			endIndented()
			for _, doc := range splitLine(line) {
				found(plainDocument(fmt.Sprint("line ", n), bytes.Clone(doc)))
			}
		case indented != nil:
			if indented = append(indented, line...); string(line) == "}" || len(indented) > snapshot.MaxSize {
				endIndented()
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is over the limit of %d MiB", snapshot.MaxSize>>20)
	}
	return lines.Err()
}

func holdsSnapshot(text []byte) bool {
	_, object, _ := bytes.Cut(text, []byte(`{"`))
	return bytes.Contains(object, []byte(`"`+snapshot.Kind+`"`))
}

// splitLine separates snapshots that were joined with no newline, and drops
// what stands before them.
func splitLine(line []byte) (docs [][]byte) {
	opening := []byte(`{"kind":"` + snapshot.Kind + `"`) // inside a string the quotes would be escaped
	head, _, _ := bytes.Cut(line, opening)
	if i := bytes.Index(head, []byte(`{"`)); i >= 0 && holdsSnapshot(head) { // a tool has rewritten it, with spaces or sorted keys
		docs = append(docs, head[i:])
	}
	for rest := line[len(head):]; len(rest) > 0; {
		body, _, _ := bytes.Cut(rest[len(opening):], opening)
		end := len(opening) + len(body)
		docs, rest = append(docs, rest[:end]), rest[end:]
	}
	return docs
}

// decodeFirst passes over what follows a whole snapshot.
func decodeFirst(doc []byte) (*snapshot.Snapshot, error) {
	s, err := snapshot.Decode(doc)
	var first json.RawMessage
	if err != nil && json.NewDecoder(bytes.NewReader(doc)).Decode(&first) == nil && len(first) < len(doc) {
		return snapshot.Decode(first)
	}
	return s, err
}
