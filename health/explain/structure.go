package explain

import (
	"slices"
	"strings"

	"github.com/tpuprobe/tpuprobe/health/catalog"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/logs"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// This file finds the owner of an error whose message the catalogue does not know: from its
// class, its status, and whose code raised it.

// innermost returns the frame that raised an exception. Python's own library only does as it is told.
func (e *event) innermost() (snapshot.Frame, bool) {
	i := slices.IndexFunc(e.Frames, func(f snapshot.Frame) bool { return f.File != "" && f.Package() != "python" })
	if i < 0 {
		return snapshot.Frame{}, false
	}
	return e.Frames[i], true
}

// fromRuntime reports whether an exception only carries an error of native code. The frame
// that waited for the result has no part in that.
func (e *event) fromRuntime() bool {
	class := e.Class()
	return class == "" || class == "XlaRuntimeError" || class == "JaxRuntimeError" || logs.HasStatus(e.Text) ||
		strings.Contains(e.Text, "errors_impl.")
}

// isOwnMistake reports whether an event is a whole exception that the user's own code raised.
func (e *event) isOwnMistake() bool {
	frame, ok := e.innermost()
	return ok && frame.Own() && e.Kind == logs.Exception && !e.fromRuntime() && !strings.HasSuffix(e.Text, ":")
}

// infer gives an event the entry for its kind, unless the one for its message tells a cause.
func (j *job) infer(e *event) {
	// A call with wrong arguments may come from other versions, but not if it is the user's own.
	if e.code() == "keyword-unknown" && e.isOwnMistake() {
		e.entry = nil
	}
	isVague := e.entry == nil || e.entry.Role == catalog.Wraps
	if !isVague || e.isCut() || e.Kind == logs.Message && e.entry == nil || e.level == logs.Info {
		return
	}
	raisedIn := ""
	if len(e.Frames) > 0 {
		raisedIn = e.Frames[0].File
	}
	text := e.Text
	if e.Kind == logs.Fatal {
		text = e.Before.Text + " " + text
	}
	kind := j.Catalog.Kind(text, raisedIn)
	if kind == nil && (len(e.Frames) == 0 || strings.HasSuffix(e.Text, ":")) {
		kind = j.Catalog.Kind(e.Message(), raisedIn)
	}
	if kind != nil && kind.Code == catalog.LibraryRefused && e.isOwnMistake() {
		kind = nil // it runs from a checkout
	}
	if kind == nil && e.entry == nil {
		kind = j.entry(kindOfException(e))
	}
	if kind != nil {
		e.entry, e.inferred = kind, true
	}
}

// kindOfException returns the code for an exception by its class and its frames, or "".
func kindOfException(e *event) string {
	class := e.Class()
	frame, hasFrame := e.innermost()
	// These are what the world outside does to any code.
	isOutside := strings.Contains(e.Text, "[Errno ") || strings.Contains(class, "Connection") || e.is("OSError", "EOFError")
	switch {
	case e.fromRuntime(), isOutside:
		return ""
	case !hasFrame && e.is("KeyError", "IndexError", "TypeError", "ValueError", "AssertionError", "NameError"):
		return catalog.JobException
	case !hasFrame:
		return ""
	case frame.Own():
		return catalog.JobException
	case strings.Contains(class, "Timeout"):
		return ""
	case isImporting(e.Frames), e.is("NameError", "SyntaxError"):
		return catalog.LibraryBroke
	}
	return catalog.LibraryRefused
}

// isImporting reports whether a stack is in the import of an installed package, with none of
// the user's code inside that.
func isImporting(frames []snapshot.Frame) bool {
	for _, f := range frames {
		if f.File != "" && f.Own() {
			return false
		}
		isMain := strings.HasSuffix(f.File, "__main__.py")
		if f.Function == "<module>" && !isMain || strings.Contains(f.File, "importlib._bootstrap") {
			return true
		}
	}
	return false
}

// inferFromStack gives a crash the owner that its frames point to, and keeps its code.
func (j *job) inferFromStack(e *event) {
	hasOwner := e.entry != nil && e.entry.Owner != ""
	if e.Kind != logs.Crash && e.Kind != logs.Fatal || hasOwner || e.isStop() {
		return
	}
	in := func(names ...string) bool {
		return slices.ContainsFunc(e.Frames, func(f snapshot.Frame) bool { return containsAny(f.Function, names...) })
	}
	var kind *catalog.Entry
	switch {
	case isImporting(e.Frames), in("dlopen", "_dl_init", "_dl_open", "PyInit_", "_GLOBAL__sub_I"):
		kind = j.entry(catalog.LibraryBroke)
	case in("HloPass", "mlir::", "::Compile", "Compiler::", "Emitter", "RunHloPasses", "backend_compile", "xla::Hlo"):
		kind = j.entry("compiler-check")
	case in("torch_xla::"):
		kind = j.entry("torch-xla-check")
	default:
		return
	}
	entry := *kind
	if e.entry != nil && e.entry.Role == catalog.Cause {
		entry.Code, entry.Meaning, entry.LastResort = e.entry.Code, e.entry.Meaning+": "+kind.Meaning, false
	}
	e.entry, e.inferred = &entry, true
}

// where returns the frame that matters: the user's last, unless a library is at fault.
func (e *event) where() *Where {
	frame, found := e.innermost()
	if own := slices.IndexFunc(e.Frames, func(f snapshot.Frame) bool { return f.File != "" && f.Own() }); own >= 0 {
		if e.entry == nil || e.entry.Owner != triage.Environment {
			frame = e.Frames[own]
		}
	}
	if !found {
		return nil
	}
	return whereOf(frame, e.log)
}

func whereOf(f snapshot.Frame, log *logs.Log) *Where {
	return &Where{f.File, f.Line, f.Function, f.Package(), log.Packages[strings.ToLower(f.Package())]}
}
