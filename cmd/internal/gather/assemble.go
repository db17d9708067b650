package gather

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/cmd/internal/text"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// maxHeads bounds the search for the two halves of a line.
const maxHeads = 128

// An assembler puts snapshots together from pieces in any order.
type assembler struct {
	open  map[pieceKey]map[int]string // the data by number
	whole map[pieceKey]bool           // a piece of these that comes again is not the start of another snapshot
	held  int                         // bytes in open
	heads [][]byte                    // lines that another host's output cut into
	done  func(document)
}

// take reports whether the line had a piece or the start of one.
func (a *assembler) take(line []byte) bool {
	start := bytes.Index(line, []byte(pieceMark))
	rest := line
	for i := start; i >= 0; i = bytes.Index(rest, []byte(pieceMark)) {
		if p, ok := parsePiece(rest[i:]); ok {
			a.add(p)
			rest = rest[i+pieceText:]
			continue
		}
		a.heads = append(a.heads[max(len(a.heads)-maxHeads+1, 0):], bytes.Clone(rest[i:min(i+pieceText, len(rest))]))
		rest = rest[i+len(pieceMark):]
	}
	// A line that goes on after its last piece may end with the tail of another.
	return len(rest) > 0 && a.rejoin(line) || start >= 0
}

// rejoin takes the end of a line for the second half of a piece. Where the halves
// met other text is not marked, so the checksum finds the place.
func (a *assembler) rejoin(tail []byte) (found bool) {
	firstCut := max(pieceText-len(tail), 1)
	if len(tail) >= sumSize && tail[len(tail)-sumSize] != ' ' {
		firstCut = pieceText - sumSize + 1 // only a cut within the checksum leaves such an end
	}
	var joined [pieceText]byte
	// A line may also be cut within its mark, and then left no head.
	for i := len(a.heads); i >= 0; i-- {
		head := []byte(pieceMark)
		if i < len(a.heads) {
			head = a.heads[i]
		}
		for cut := firstCut; cut <= len(head) && cut < pieceText; cut++ {
			copy(joined[copy(joined[:], head[:cut]):], tail[len(tail)-(pieceText-cut):])
			if p, ok := parsePiece(joined[:]); ok {
				a.heads = slices.Delete(a.heads, i, min(i+1, len(a.heads)))
				a.add(p)
				if cut <= pieceText-sumSize {
					return true
				}
				found = true // a few digits can fit by chance, so the tail may be another's
				break
			}
		}
	}
	return found
}

func (a *assembler) add(p piece) {
	if a.whole[p.pieceKey] {
		return
	}
	if a.open[p.pieceKey] == nil {
		a.open[p.pieceKey] = make(map[int]string)
	}
	parts := a.open[p.pieceKey]
	if _, again := parts[p.number]; !again {
		parts[p.number], a.held = p.data, a.held+pieceSize
	}
	if len(parts) < p.count {
		return
	}
	delete(a.open, p.pieceKey)
	a.whole[p.pieceKey] = true
	a.held -= p.count * pieceSize
	var data strings.Builder
	for number := range p.count {
		data.WriteString(parts[number+1])
	}
	a.done(document{where: "host " + p.host, text: func() ([]byte, error) { return unpack(data.String()) }})
}

func unpack(data string) ([]byte, error) {
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
	if err != nil {
		return nil, fmt.Errorf("damaged pieces: %w", err)
	}
	return text.ReadAll(zip, snapshot.MaxSize)
}

// finish reports each snapshot that lacks a piece.
func (a *assembler) finish() {
	for _, key := range slices.SortedFunc(maps.Keys(a.open), func(a, b pieceKey) int { return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.id, b.id)) }) {
		err := fmt.Errorf("%d of the %d pieces of the snapshot of %s did not arrive whole", key.count-len(a.open[key]), key.count, key.host)
		a.done(document{where: "host " + key.host, text: func() ([]byte, error) { return nil, err }})
	}
}
