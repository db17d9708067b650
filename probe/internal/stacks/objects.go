package stacks

import (
	"encoding/binary"
	"iter"
	"unicode/utf8"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	maxName    = 4096    // characters of a path or a name
	maxEntries = 1 << 17 // of a dict
)

// A python is a process's memory, read as the objects of its build.
type python struct {
	*memory
	*build
	text int // bytes in the frames so far
}

// get reads a field that is a pointer, or as wide as one.
func (p *python) get(structure uint64, f field) uint64 { return p.word(structure + p.at[f]) }

func (p *python) is(object, kind uint64) bool {
	return object != 0 && p.word(object+objectType) == kind
}

// str reads a string that lies right after its header, as all do but those of a subclass.
func (p *python) str(object uint64) string {
	state, length := p.number(object+stringState, 1), p.word(object+objectLength)
	width, compact, ascii := state>>2&7, state&(1<<5) != 0, state&(1<<6) != 0
	if !p.expect(p.is(object, p.stringType) && compact && (width == 1 || width == 2 || width == 4) && length <= maxName) {
		return ""
	}
	start := p.at[unicodeText]
	if ascii {
		start = p.at[asciiText]
	}
	data := p.bytes(object+start, length*width, 4*maxName)
	text := make([]byte, 0, len(data))
	for ; len(data) > 0; data = data[width:] {
		var unit [4]byte
		copy(unit[:], data[:width])
		r := rune(binary.LittleEndian.Uint32(unit[:]))
		if isRawByte := r >= 0xdc80 && r <= 0xdcff; isRawByte { // of a path that the locale could not decode
			text = append(text, byte(r))
		} else {
			text = utf8.AppendRune(text, r)
		}
	}
	return snapshot.PlainText(string(text))
}

// An entry is one item of a dict. Its hash is 0 where all keys are strings.
type entry struct{ hash, key, value uint64 }

// entries yields the items of a table of keys. values is 0 unless they are kept apart, as an instance's are.
func (p *python) entries(keys, values uint64) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		count := p.get(keys, keysCount)
		first, hashed := p.firstEntry(keys)
		for i := uint64(0); i < count && p.expect(count <= maxEntries); i++ {
			var e entry
			at := first + 16*i
			if hashed {
				e.hash, at = p.word(first+24*i), first+24*i+8
			}
			e.key, e.value = p.word(at), p.word(at+8)
			if values != 0 {
				e.value = p.word(values + p.at[valuesItems] + 8*i)
			}
			if e.key != 0 && e.value != 0 && !yield(e) {
				return
			}
		}
	}
}

// firstEntry skips the indexes that begin a table of keys, and tells whether its entries have hashes.
func (p *python) firstEntry(keys uint64) (address uint64, hashed bool) {
	indexes := keys + p.at[keysIndexes]
	if p.minor > 10 {
		return indexes + 1<<p.number(keys+keysLogIndexBytes, 1), p.number(keys+keysKind, 1) == 0
	}
	switch size := p.word(keys + keysSize); {
	case size <= 0xff:
		return indexes + size, true
	case size <= 0xffff:
		return indexes + 2*size, true
	default:
		return indexes + 4*size, true
	}
}

func (p *python) items(dict uint64) iter.Seq[entry] {
	if !p.is(dict, p.dictType) {
		return func(func(entry) bool) {}
	}
	return p.entries(p.word(dict+dictKeys), p.word(dict+dictValues))
}

// lookUp returns the value whose key is the given string, or 0.
func (p *python) lookUp(entries iter.Seq[entry], name string) uint64 {
	for e := range entries {
		if p.word(e.key+objectLength) == uint64(len(name)) && p.is(e.key, p.stringType) && p.str(e.key) == name {
			return e.value
		}
	}
	return 0
}

// attributes yields those of an instance. From 3.11 it has no dict until somebody asks for one.
func (p *python) attributes(object uint64) iter.Seq[entry] {
	kind := p.word(object + objectType)
	if offset := p.word(kind + typeDictOffset); int64(offset) > 0 || p.minor == 10 {
		return p.items(p.word(object + offset))
	}
	dict, values := p.word(object-managedDictBefore), uint64(0)
	switch {
	case p.minor == 11:
		values = p.word(object - managedDictBefore - 8)
	case p.minor == 12 && dict&1 != 0:
		values = dict + 1
	case p.minor > 12 && dict == 0:
		values = object + p.word(kind+typeBasicSize)
	}
	if values == 0 {
		return p.items(dict)
	}
	return p.entries(p.get(kind, typeSharedKeys), values)
}

// threadNames returns the names that the threading module knows, by pthread id.
func (p *python) threadNames(interpreter uint64) map[uint64]string {
	p.refresh()
	if p.threadTable == 0 {
		if module := p.lookUp(p.items(p.get(interpreter, interpreterModules)), "threading"); module != 0 {
			p.threadTable = p.lookUp(p.items(p.word(module+moduleDict)), "_active")
		}
	}
	names := make(map[uint64]string)
	for _, e := range collect(p.items(p.threadTable), maxThreads) {
		p.refresh() // one thread that has ended must not cost the others their names
		name := p.str(p.lookUp(p.attributes(e.value), "_name"))
		if p.err == nil {
			names[e.hash] = name // an integer of this size is its own hash
		}
	}
	return names
}

func collect(entries iter.Seq[entry], most int) (all []entry) {
	for e := range entries {
		if all = append(all, e); len(all) == most {
			break
		}
	}
	return all
}
