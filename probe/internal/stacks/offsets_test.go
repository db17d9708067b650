package stacks

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// inHeaders is each field as C names it. "|" parts the names of successive
// versions, each with the first minor version that has it.
var inHeaders = map[field]string{
	runtimeInterpreters: "10 _PyRuntimeState,interpreters.head | 13 runtime_state.interpreters_head",
	runtimeGIL:          "10 _PyRuntimeState,ceval.gil | 12",
	interpreterGIL:      "12 PyInterpreterState,ceval.gil | 13 interpreter_state.ceval_gil",
	interpreterNext:     "10 PyInterpreterState,next | 13 interpreter_state.next",
	interpreterThreads:  "10 PyInterpreterState,tstate_head | 11 PyInterpreterState,threads.head | 13 interpreter_state.threads_head",
	interpreterModules:  "10 PyInterpreterState,modules | 12 PyInterpreterState,imports.modules | 13 interpreter_state.imports_modules",
	threadPrevious:      "10 PyThreadState,prev | 13 thread_state.prev",
	threadNext:          "10 PyThreadState,next | 13 thread_state.next",
	threadInterpreter:   "10 PyThreadState,interp | 13 thread_state.interp",
	threadPthread:       "10 PyThreadState,thread_id | 13 thread_state.thread_id",
	threadKernelID:      "11 PyThreadState,native_thread_id | 13 thread_state.native_thread_id",
	threadFrame:         "10 PyThreadState,frame | 11 PyThreadState,cframe | 13 thread_state.current_frame",
	cframeFrame:         "11 _PyCFrame,current_frame | 13",
	frameCode:           "10 PyFrameObject,f_code | 11 _PyInterpreterFrame,f_code | 13 interpreter_frame.executable",
	frameCaller:         "10 PyFrameObject,f_back | 11 _PyInterpreterFrame,previous | 13 interpreter_frame.previous",
	frameInstruction:    "10 PyFrameObject,f_lasti | 11 _PyInterpreterFrame,prev_instr | 13 interpreter_frame.instr_ptr",
	frameOwner:          "11 _PyInterpreterFrame,owner | 13 interpreter_frame.owner",
	codeFile:            "10 PyCodeObject,co_filename | 13 code_object.filename",
	codeName:            "10 PyCodeObject,co_name | 11 PyCodeObject,co_qualname | 13 code_object.qualname",
	codeFirstLine:       "10 PyCodeObject,co_firstlineno | 13 code_object.firstlineno",
	codeLines:           "10 PyCodeObject,co_linetable | 13 code_object.linetable",
	codeBytecode:        "11 PyCodeObject,co_code_adaptive | 13 code_object.co_code_adaptive",
	asciiText:           "10 sizeof(PyASCIIObject)",
	unicodeText:         "10 sizeof(PyCompactUnicodeObject)",
	keysCount:           "10 ? | 11 PyDictKeysObject,dk_nentries", // 3.10 installs no header for it
	keysIndexes:         "10 ? | 11 PyDictKeysObject,dk_indices",
	valuesItems:         "10 ? | 11 PyDictValues,values",
	typeSharedKeys:      "11 PyHeapTypeObject,ht_cached_keys",
	pthreadKernelID:     "10 ?", // nor does glibc; the tests that run Python cover both
}

var constantsInHeaders = []struct {
	value uint64
	names string
}{
	{objectType, "10 PyObject,ob_type"},
	{objectLength, "10 PyVarObject,ob_size"},
	{objectLength, "10 PyASCIIObject,length"},
	{bytesData, "10 PyBytesObject,ob_sval"},
	{stringState, "10 PyASCIIObject,state"},
	{moduleDict, "10 PyModuleObject,md_dict"},
	{dictKeys, "10 PyDictObject,ma_keys"},
	{dictValues, "10 PyDictObject,ma_values"},
	{typeBasicSize, "10 PyTypeObject,tp_basicsize"},
	{typeDictOffset, "10 PyTypeObject,tp_dictoffset"},
	{keysLogIndexBytes, "11 PyDictKeysObject,dk_log2_index_bytes"},
	{keysKind, "11 PyDictKeysObject,dk_kind"},
	{managedDictBefore, "11 (-MANAGED_DICT_OFFSET) | 12 | 13 (-MANAGED_DICT_OFFSET)"},
	{gilHolder, "10 GIL,last_holder"},
	{gilLocked, "10 GIL,locked"},
	{gilSwitches, "10 GIL,switch_number"},
	{gilCondition, "10 GIL,cond"},
	{debugVersion, "13 _Py_DebugOffsets,version"},
	{debugFreeThreaded, "13 _Py_DebugOffsets,free_threaded"},
	{ownedByC, "12 (FRAME_OWNED_BY_CSTACK) | 14 (FRAME_OWNED_BY_INTERPRETER)"},
}

// expression returns the C for one version of such names.
func expression(names string, minor int) (c string) {
	for part := range strings.SplitSeq(names, "|") {
		var from int
		var name string
		if _, _ = fmt.Sscan(part, &from, &name); from <= minor {
			c = name
		}
	}
	switch {
	case c == "" || c == "?" || strings.Contains(c, "("):
		return c
	case strings.Contains(c, ","):
		return "offsetof(" + c + ")"
	}
	return fmt.Sprintf("%d + offsetof(_Py_DebugOffsets, %s)", published, c)
}

const headers = `#define Py_BUILD_CORE
#define NDEBUG
#include <Python.h>
#include <stddef.h>
#include <frameobject.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_moduleobject.h>
#if PY_MINOR_VERSION > 10
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#endif
#if PY_MINOR_VERSION > 13
#include <internal/pycore_interpframe.h>
#endif
typedef struct _gil_runtime_state GIL;
`

// installed returns the folder of one of the builds that .ci/stacks installs.
func installed(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("STACKS_PYTHONS")
	if dir == "" {
		t.Skip("STACKS_PYTHONS is not set; .ci/stacks installs them")
	}
	return filepath.Join(dir, name)
}

func TestOffsetsAreThoseOfTheHeaders(t *testing.T) {
	for _, arch := range []struct {
		name, compiler string
		machine        uint64
	}{{"amd64", "gcc", machineAMD64}, {"arm64", "aarch64-linux-gnu-gcc", machineARM64}} {
		for minor := oldestMinor; minor <= newestMinor; minor++ {
			name := fmt.Sprintf("%s-3.%d", arch.name, minor)
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				include := fmt.Sprintf("-I%s/include/python3.%d", installed(t, name), minor)
				want := wantedOf(t, minor, arch.machine)
				got := evaluate(t, exec.Command(arch.compiler, include, "-x", "c", "-S", "-o", "-", "-"), want)
				for c, ours := range want {
					if theirs, ok := got[c]; !ok || theirs != ours {
						t.Errorf("%s is %d in the headers, and %d in the table", c, theirs%published, ours%published)
					}
				}
			})
		}
	}
}

// wantedOf returns our value for each expression.
func wantedOf(t *testing.T, minor int, machine uint64) map[string]uint64 {
	want := make(map[string]uint64)
	for f, ours := range layoutOf(minor, machine) {
		c := expression(inHeaders[field(f)], minor)
		if (c == "") != (ours == none) {
			t.Errorf("field %d is %q in C, and %d in the table", f, c, ours)
		}
		want[c] = ours
	}
	for _, k := range constantsInHeaders {
		want[expression(k.names, minor)] = k.value
	}
	maps.DeleteFunc(want, func(c string, _ uint64) bool { return c == "" || c == "?" })
	return want
}

// evaluate has a compiler write the values into its assembly, so that nothing has to run.
func evaluate(t *testing.T, compiler *exec.Cmd, expressions map[string]uint64) map[string]uint64 {
	source := headers + "void values(void) {\n"
	for c := range expressions {
		source += fmt.Sprintf("__asm__(\"@@ %%c0 %s\" :: \"n\"(%s));\n", c, c)
	}
	compiler.Stdin = strings.NewReader(source + "}\n")
	out, err := compiler.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	values := make(map[string]uint64)
	for line := range strings.Lines(string(out)) {
		if words := strings.SplitN(strings.TrimSpace(line), " ", 3); words[0] == "@@" {
			var value uint64
			_, _ = fmt.Sscan(words[1], &value)
			values[words[2]] = value
		}
	}
	return values
}
