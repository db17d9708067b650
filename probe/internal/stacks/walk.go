package stacks

import (
	"errors"
	"slices"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	maxThreads = 4096
	maxDepth   = 1 << 17
	// keptFrames are kept of a deeper stack, half from each end.
	keptFrames   = 4096
	maxLineTable = 4 << 20
	maxText      = 16 << 20 // in the frames of one process

	// agreeing is how many walks of a thread that may be running must show a frame. One
	// walk can join the frames of two moments, but that does not happen the same way so often.
	agreeing = 16
	tries    = 4 * agreeing
)

// A threadState is one of an interpreter's threads.
type threadState struct {
	address, interpreter uint64
	pthread              uint64
	// Either may be the kernel's id in the process's own pid namespace. Python
	// has none in 3.10, and early in 3.11 a forked child keeps its parent's.
	pythonsID, libcsID int
}

// A call is one frame of a walk.
type call struct{ frame, code, instruction uint64 }

// A gil is the state of the interpreter's lock.
type gil struct {
	address  uint64
	last     uint64 // the thread that has it, or had it last
	locked   bool
	switches uint64
}

// A stack is what one thread was doing.
type stack struct {
	threadState
	name    string
	frames  []snapshot.Frame
	omitted int
	// partial is set when the innermost calls changed too fast to be read.
	partial bool
	gil     gil
	err     error
}

func (s stack) hasGIL() bool { return s.gil.locked && s.gil.last == s.address }

// waitsOn reports whether a futex is the condition variable that threads queue at for the lock.
func (g gil) waitsOn(futex uint64) bool {
	const conditionSize = 48
	return g.address != 0 && futex-(g.address+gilCondition) < conditionSize
}

// stacks reads every thread, the oldest first.
func (p *python) stacks() ([]stack, error) {
	var threads []threadState
	if !p.retry(func() { threads = p.threads() }) || len(threads) == 0 {
		return nil, p.err
	}
	slices.Reverse(threads)
	names := p.threadNames(threads[0].interpreter)
	var stacks []stack
	for _, t := range threads {
		s, alive := p.stackOf(t)
		if s.name = names[t.pthread]; s.err != nil && !errors.Is(s.err, errTorn) {
			return nil, s.err
		}
		if alive {
			stacks = append(stacks, s)
		}
	}
	return stacks, nil
}

// retry reads afresh until no read is torn, and reports whether that came about.
func (p *python) retry(read func()) bool {
	for range tries {
		p.refresh()
		if read(); !errors.Is(p.err, errTorn) {
			break
		}
	}
	return p.err == nil
}

// threads lists those of all interpreters, the newest first.
func (p *python) threads() (threads []threadState) {
	interpreter := p.get(p.runtime, runtimeInterpreters)
	for n := 0; interpreter != 0; n++ {
		previous := uint64(0)
		for t := p.get(interpreter, interpreterThreads); t != 0; previous, t = t, p.get(t, threadNext) {
			// A thread that ended under the walk has lost its links.
			p.expect(p.get(t, threadPrevious) == previous && p.get(t, threadInterpreter) == interpreter)
			if threads = append(threads, p.threadAt(t)); len(threads) > maxThreads {
				p.fail(errTooLarge)
			}
		}
		p.expect(n < maxThreads)
		interpreter = p.get(interpreter, interpreterNext)
	}
	return threads
}

func (p *python) threadAt(address uint64) threadState {
	t := threadState{address: address, interpreter: p.get(address, threadInterpreter), pthread: p.get(address, threadPthread)}
	if p.at.has(threadKernelID) {
		t.pythonsID = int(p.get(address, threadKernelID))
	}
	if p.err == nil && t.pthread != 0 {
		t.libcsID = int(p.number(t.pthread+p.at[pthreadKernelID], 4))
		p.forgive() // another libc has less there
	}
	return t
}

func (p *python) gilOf(t threadState) gil {
	address := p.runtime + p.at[runtimeGIL]
	if p.at.has(interpreterGIL) {
		address = p.get(t.interpreter, interpreterGIL)
	}
	return gil{address, p.word(address + gilHolder), p.number(address+gilLocked, 4) == 1, p.word(address + gilSwitches)}
}

// stackOf reads a thread without pausing it. One walk does for a thread that
// the lock kept from running. Of any other, only what many walks agree on counts.
func (p *python) stackOf(t threadState) (s stack, alive bool) {
	s.threadState = t
	var calls []call
	alive = true
	walk := func() {
		calls = p.walk(t)
		p.forgetPages() // the thread must still be the same one after the walk
		if now := p.threadAt(t.address); p.err == nil && now != t {
			alive = false
		}
	}
	read := p.retry(func() {
		s.gil = p.gilOf(t)
		if walk(); alive {
			s.frames, s.omitted = p.describe(calls)
		}
	})
	if !read || !alive {
		return stack{threadState: t, err: p.err}, alive
	}
	if p.refresh(); s.gil.last != t.address && p.gilOf(t) == s.gil {
		return s, true
	}

	first, agreed := calls, len(calls)
	for range agreeing {
		if !p.retry(walk) || !alive {
			return stack{threadState: t, err: p.err}, alive
		}
		agreed = min(agreed, outerInCommon(first, calls))
	}
	if s.partial = agreed < len(first); s.partial {
		s.err = p.keepOuter(&s, first[len(first)-agreed:])
	}
	return s, true
}

// keepOuter cuts a stack down to the calls that stayed.
func (p *python) keepOuter(s *stack, calls []call) error {
	p.refresh()
	s.frames, s.omitted = p.describe(calls)
	if !p.expect(len(s.frames) > 0) {
		s.frames = nil
	}
	return p.err
}

// outerInCommon counts the outer calls that two walks share. The innermost of them may have moved on to another line.
func outerInCommon(a, b []call) (n int) {
	for n < min(len(a), len(b)) {
		x, y := a[len(a)-1-n], b[len(b)-1-n]
		if x.frame != y.frame || x.code != y.code {
			break
		}
		if n++; x.instruction != y.instruction {
			break
		}
	}
	return n
}

// walk follows a thread's frames, the innermost first.
func (p *python) walk(t threadState) (calls []call) {
	frame := p.get(t.address, threadFrame)
	if p.at.has(cframeFrame) {
		frame = p.get(frame, cframeFrame)
	}
	fromC := false
	// A chain that is read while it changes can loop. Brent's method finds that early.
	for depth, mark := 1, uint64(0); frame != 0 && p.expect(frame != mark); depth++ {
		if depth&(depth-1) == 0 {
			mark = frame
		}
		if depth > maxDepth {
			p.fail(errTooLarge)
		}
		if fromC = p.at.has(frameOwner) && p.number(frame+p.at[frameOwner], 1) >= ownedByC; !fromC {
			const tagBits = 3 // of a reference, from 3.14
			calls = append(calls, call{frame, p.get(frame, frameCode) &^ tagBits, p.get(frame, frameInstruction)})
		}
		frame = p.get(frame, frameCaller)
	}
	// A generator that yields lets go of its caller an instant before its thread lets go of it.
	p.expect(fromC || p.minor < 12 || len(calls) == 0)
	if p.minor == 10 {
		for i := range calls {
			calls[i].instruction = uint64(int32(calls[i].instruction))
		}
	}
	return calls
}

// describe gives calls their files, lines and names.
func (p *python) describe(calls []call) (frames []snapshot.Frame, omitted int) {
	if omitted = max(len(calls)-keptFrames, 0); omitted > 0 {
		calls = slices.Concat(calls[:keptFrames/2], calls[len(calls)-keptFrames/2:])
	}
	known := make(map[call]snapshot.Frame) // recursion repeats them
	for _, c := range calls {
		c.frame = 0
		f, ok := known[c]
		if !ok {
			f = p.frameOf(c)
			known[c] = f
		}
		const overhead = 40
		if p.text += overhead + len(f.File) + len(f.Function); p.text > maxText {
			p.fail(errTooLarge)
		}
		if p.err != nil {
			return nil, 0
		}
		// From 3.13 a frame that has no source stands between a class's call and its __init__.
		if isShim := f.File == "__init__"; !isShim {
			frames = append(frames, f)
		}
	}
	return frames, omitted
}

func (p *python) frameOf(c call) snapshot.Frame {
	table := p.get(c.code, codeLines)
	if !p.expect(p.is(c.code, p.codeType) && p.is(table, p.bytesType)) {
		return snapshot.Frame{}
	}
	f := snapshot.Frame{
		File: p.str(p.get(c.code, codeFile)), Function: p.str(p.get(c.code, codeName)),
		Line: int(int32(p.number(c.code+p.at[codeFirstLine], 4))),
	}
	decode, instruction := lineAt310, int64(c.instruction)
	if p.at.has(codeBytecode) {
		decode, instruction = lineAt, int64(c.instruction-c.code-p.at[codeBytecode])/2
	}
	lines := p.bytes(table+bytesData, p.word(table+objectLength), maxLineTable)
	if notBegun := instruction == -1; notBegun || len(lines) == 0 {
		return f
	}
	line, inCode := decode(lines, f.Line, int(instruction))
	p.expect(inCode && instruction >= 0)
	f.Line = line
	return f
}
