package stacks

// Numbers of the ELF format, for 64-bit files.
const (
	elfMagic     = 0x01_02_46_4c_45_7f // "\x7fELF", 64 bits, little-endian
	machineAMD64 = 62
	machineARM64 = 183

	segmentLoad    = 1
	segmentDynamic = 2

	tagHash    = 4
	tagStrings = 5
	tagSymbols = 6
	tagGNUHash = 0x6ffffef5

	maxTable = 1 << 10 // entries of the dynamic section, of the program header, or of one hash chain
)

// An object is a program or a library, as the loader has mapped it. Its symbols
// are looked up in memory, as its file may be in another container, on a mount
// that hangs, or replaced by an upgrade. A stripped file has them too.
type object struct {
	machine                         uint64
	bias                            uint64 // what the loader added to the file's addresses
	hash, gnuHash, strings, symbols uint64
}

// objectAt reads the headers of the file that is mapped at base.
func (m *memory) objectAt(base uint64) (o object, ok bool) {
	if m.number(base, 6) != elfMagic {
		return o, false
	}
	o.machine = m.number(base+18, 2)
	var dynamic uint64
	for i := range min(m.number(base+56, 2), maxTable) {
		header := base + m.word(base+32) + 56*i
		switch kind, offset, address := m.number(header, 4), m.word(header+8), m.word(header+16); {
		case kind == segmentLoad && offset == 0:
			o.bias = base - address
		case kind == segmentDynamic:
			dynamic = address
		}
	}
	tables := map[uint64]*uint64{tagHash: &o.hash, tagGNUHash: &o.gnuHash, tagStrings: &o.strings, tagSymbols: &o.symbols}
	for i := uint64(0); dynamic != 0 && i < maxTable; i++ {
		entry := o.bias + dynamic + 16*i
		tag, address := m.word(entry), m.word(entry+8)
		if tag == 0 {
			break
		}
		if address < o.bias { // glibc adds the bias in place, and musl does not
			address += o.bias
		}
		if table := tables[tag]; table != nil {
			*table = address
		}
	}
	return o, m.err == nil && o.symbols != 0
}

// symbol returns the address of what the first of the objects defines under a name, or 0.
func (m *memory) symbol(objects []object, name string) uint64 {
	for _, o := range objects {
		for _, index := range m.chain(o, name) {
			entry := o.symbols + 24*index
			defined := m.number(entry+6, 2) != 0
			if defined && m.cString(o.strings+m.number(entry, 4), len(name)+1) == name {
				return o.bias + m.word(entry+8)
			}
		}
	}
	return 0
}

// chain returns the indexes of the symbols that share a name's bucket in the object's hash table.
func (m *memory) chain(o object, name string) (indexes []uint64) {
	var gnu, sysv uint32 = 5381, 0
	for _, c := range []byte(name) {
		gnu = gnu*33 + uint32(c)
		sysv = sysv<<4 + uint32(c)
		sysv = (sysv ^ sysv>>24&0xf0) & 0x0fffffff
	}
	entry := func(table, i uint64) uint64 { return m.number(table+4*i, 4) }
	switch {
	case o.gnuHash != 0:
		count, first, buckets := entry(o.gnuHash, 0), entry(o.gnuHash, 1), o.gnuHash+16+8*entry(o.gnuHash, 2)
		for i := entry(buckets, uint64(gnu)%max(count, 1)); i != 0 && len(indexes) < maxTable; i++ {
			indexes = append(indexes, i)
			if isLast := entry(buckets, count+i-first)&1 != 0; isLast {
				break
			}
		}
	case o.hash != 0:
		count := entry(o.hash, 0)
		for i := entry(o.hash, 2+uint64(sysv)%max(count, 1)); i != 0 && len(indexes) < maxTable; i = entry(o.hash, 2+count+i) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
