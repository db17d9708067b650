package stacks

// The versions of CPython that can be read, as minor numbers.
const (
	oldestMinor = 10
	newestMinor = 14
)

// A field is a place in one of CPython's structures.
type field int

const (
	runtimeInterpreters field = iota
	runtimeGIL                // the lock itself
	interpreterGIL            // a pointer to it
	interpreterNext
	interpreterThreads
	interpreterModules

	threadPrevious
	threadNext
	threadInterpreter
	threadPthread
	threadKernelID
	threadFrame
	cframeFrame // where threadFrame leads to a _PyCFrame first

	frameCode
	frameCaller
	frameInstruction // an index in 3.10, and then a pointer
	frameOwner

	codeFile
	codeName
	codeFirstLine
	codeLines
	codeBytecode

	asciiText
	unicodeText
	keysCount
	keysIndexes
	valuesItems
	typeSharedKeys
	pthreadKernelID // glibc's

	fieldCount
)

const (
	// none marks a field that a version lacks.
	none = 1 << 30
	// published is added to a place in _Py_DebugOffsets, where the process itself
	// says where the field is. From 3.13 a patch release may move it.
	published = 1 << 20
)

// A row is a field's offset in each version.
type row = [newestMinor - oldestMinor + 1]uint64

// offsets are those of amd64. A test checks each against its version's headers.
var offsets = [fieldCount]row{
	//                    3.10, 3.11, 3.12, 3.13, 3.14
	runtimeInterpreters: {32, 40, 40, published + 40, published + 40},
	runtimeGIL:          {352, 360, none, none, none},
	interpreterGIL:      {none, none, 384, published + 112, published + 120},
	interpreterNext:     {0, 0, 0, published + 64, published + 64},
	interpreterThreads:  {8, 16, 72, published + 72, published + 72},
	interpreterModules:  {856, 888, 944, published + 88, published + 96},

	threadPrevious:    {0, 0, 0, published + 160, published + 184},
	threadNext:        {8, 8, 8, published + 168, published + 192},
	threadInterpreter: {16, 16, 16, published + 176, published + 200},
	threadPthread:     {176, 152, 136, published + 192, published + 216},
	threadKernelID:    {none, 160, 144, published + 200, published + 224},
	threadFrame:       {24, 56, 56, published + 184, published + 208},
	cframeFrame:       {none, 8, 0, none, none},

	frameCode:        {32, 32, 0, published + 240, published + 264},
	frameCaller:      {24, 48, 8, published + 232, published + 256},
	frameInstruction: {96, 56, 56, published + 248, published + 272},
	frameOwner:       {none, 69, 70, published + 264, published + 288},

	codeFile:      {104, 112, 112, published + 280, published + 320},
	codeName:      {112, 128, 128, published + 296, published + 336},
	codeFirstLine: {40, 72, 68, published + 312, published + 352},
	codeLines:     {120, 136, 136, published + 304, published + 344},
	codeBytecode:  {none, 184, 192, published + 344, published + 384},

	asciiText:       {48, 48, 40, 40, 40},
	unicodeText:     {72, 72, 56, 56, 56},
	keysCount:       {32, 24, 24, 24, 24},
	keysIndexes:     {40, 32, 32, 32, 32},
	valuesItems:     {0, 0, 0, 8, 8},
	typeSharedKeys:  {none, 872, 880, 880, 880},
	pthreadKernelID: {720, 720, 720, 720, 720},
}

// arm64Offsets are the rows that differ there, as a mutex is larger.
var arm64Offsets = [...]struct {
	field
	row
}{
	{pthreadKernelID, row{208, 208, 208, 208, 208}},
}

// Offsets that are the same in every version that has them, on both architectures.
const (
	objectType     = 8
	objectLength   = 16 // of bytes and of a string
	bytesData      = 32
	stringState    = 32
	moduleDict     = 16
	dictKeys       = 32
	dictValues     = 40
	typeBasicSize  = 32
	typeDictOffset = 288

	keysSize          = 8 // in 3.10
	keysLogIndexBytes = 9 // from 3.11, as the next two
	keysKind          = 10
	managedDictBefore = 24 // the object

	gilHolder    = 8
	gilLocked    = 16
	gilSwitches  = 24
	gilCondition = 32

	debugVersion      = 8
	debugFreeThreaded = 16

	// ownedByC is the first of the owners whose frames run no Python, from 3.12.
	ownedByC = 3
)

// A layout has each field's offset in one build.
type layout [fieldCount]uint64

// layoutOf returns a version's column of the table, with the published fields still to be looked up.
func layoutOf(minor int, machine uint64) (l layout) {
	for f := range l {
		l[f] = offsets[f][minor-oldestMinor]
	}
	for _, o := range arm64Offsets {
		if machine == machineARM64 {
			l[o.field] = o.row[minor-oldestMinor]
		}
	}
	return l
}

func (l *layout) has(f field) bool { return l[f] != none }
