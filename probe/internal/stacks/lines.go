package stacks

// lineAt returns the line of an instruction, which is counted in units of two
// bytes, or 0 if it belongs to none. ok is false if the code is not that long.
// The format is that of CPython's InternalDocs/code_objects.md, from 3.11.
func lineAt(table []byte, line, instruction int) (_ int, ok bool) {
	const (
		oneLine    = 10 // to 12: the line is 0 to 2 after the last
		noColumns  = 13
		long       = 14
		noLocation = 15
	)
	for i, b := range table {
		if b&0x80 == 0 { // only an entry's first byte has this bit
			continue
		}
		form := int(b >> 3 & 15)
		switch {
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		case form > oneLine && form < noColumns:
			line += form - oneLine
		}
		if instruction -= int(b&7) + 1; instruction >= 0 {
			continue
		}
		if form == noLocation {
			return 0, true
		}
		return line, line >= 0
	}
	return 0, false
}

// signedVarint reads six bits a byte, the lowest first. The very lowest is the sign.
func signedVarint(data []byte) int {
	n := 0
	for i, b := range data[:min(len(data), 6)] {
		if n |= int(b&63) << (6 * i); b&64 == 0 {
			break
		}
	}
	if n&1 != 0 {
		return -(n >> 1)
	}
	return n >> 1
}

// lineAt310 is lineAt for 3.10, whose table has pairs of a length in bytes and a change of line.
func lineAt310(table []byte, line, instruction int) (_ int, ok bool) {
	const noLine = -128
	for left := 2 * instruction; len(table) >= 2; table = table[2:] {
		change := int(int8(table[1]))
		if change != noLine {
			line += change
		}
		if left -= int(table[0]); left >= 0 {
			continue
		}
		if change == noLine {
			return 0, true
		}
		return line, line >= 0
	}
	return 0, false
}
