package snapshot_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func readDump(t *testing.T, lines []string) snapshot.Stacks {
	var d snapshot.DumpReader
	for _, line := range lines {
		if !d.Add(line) {
			t.Errorf("%q is not read back", line)
		}
	}
	return d.Stacks()
}

func TestADumpFoldsWhatIsEqual(t *testing.T) {
	own, library := snapshot.Frame{File: "/w/a.py", Line: 3, Function: "f"}, snapshot.Frame{File: "/usr/lib/python3.12/queue.py", Line: 9, Function: "get"}
	idle := func(id int, pipe string) snapshot.Thread {
		return snapshot.Thread{ID: id, Name: "pool", State: "waiting", Call: "read", Path: pipe, Frames: []snapshot.Frame{library, own}}
	}
	loader := func(pid int) snapshot.ProcessStacks {
		return snapshot.ProcessStacks{PID: pid, Parent: 7, Name: "py", Python: "3.12.1", Threads: []snapshot.Thread{idle(pid, "socket:[3]")}}
	}
	deep := snapshot.Thread{ID: 7, Name: "a\x1b[2J\nb", Main: true, State: "running", GIL: true, Frames: []snapshot.Frame{own, own, own}, Omitted: 5}
	got := snapshot.Stacks{Processes: []snapshot.ProcessStacks{
		{PID: 7, Parent: 1, Name: "py", Python: "3.12.1", Holder: true, Threads: []snapshot.Thread{deep, idle(8, "pipe:[1]"), idle(9, "pipe:[2]")}},
		loader(20), loader(21), loader(22),
	}}.Dump()
	want := []string{
		"Process 7 (py): Python 3.12.1, child of 1, holds chips",
		`  Thread 7 "a[2J b": main, holds the GIL, running`,
		"    > /w/a.py:3 f",
		"    > ... 2 more of the same",
		"    | ... 5 more are left out of the middle",
		`  Thread 8 "pool" and 1 more: waiting in read() on a pipe`,
		"    | /usr/lib/python3.12/queue.py:9 get",
		"    > /w/a.py:3 f",
		"Process 20 (py) and 2 more (21 22): Python 3.12.1, child of 7",
		`  Thread 20 "pool": waiting in read() on a socket`,
		"    | /usr/lib/python3.12/queue.py:9 get",
		"    > /w/a.py:3 f",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if back := readDump(t, got).Processes; len(back) != 2 || back[1].Name != "py" || len(back[0].Threads) != 2 {
		t.Errorf("it is read back as %+v", back)
	}
}

func TestADumpIsReadBackWhole(t *testing.T) {
	gap := snapshot.Gap{Reason: snapshot.Declined, Detail: "it is a debug build"}
	want := snapshot.Stacks{Processes: []snapshot.ProcessStacks{
		{PID: 7, Parent: 1, Name: "ray::A (x): y", Python: "3.10", Holder: true, Threads: []snapshot.Thread{
			{ID: 7, Name: `"名": main`, Main: true, State: "disk-sleep", Call: "read", Path: "/a, b/() on c", Frames: []snapshot.Frame{
				{File: "/a:1 b/ü.py", Line: 12, Function: "<generic parameters of f>"}, {File: "<string>", Function: "<module>"},
			}},
			{ID: 8, GIL: true, Partial: true, State: "running", Frames: []snapshot.Frame{{File: "a.py", Line: 1, Function: "f"}}},
			{Unread: gap},
		}},
		{PID: 9, Parent: 7, Name: "python3-dbg", Unread: gap, Threads: []snapshot.Thread{{ID: 9, Main: true, State: "stopped", Call: "futex"}}},
	}}
	if diff := cmp.Diff(want, readDump(t, want.Dump())); diff != "" {
		t.Error(diff)
	}
}

func TestADumpReaderRefusesOtherLines(t *testing.T) {
	var d snapshot.DumpReader
	others := []string{"", "Process 12: python train.py", `Thread 12 (idle): "MainThread"`, "Process 3 (a): done", "> step 3", "Thread 0x7f (most recent call first):"}
	if d.Add("> a.py:1 f") || !d.Add("Process 1 (a): child of 0") || !d.Add(`Thread 1 "": main`) || slices.ContainsFunc(others, d.Add) {
		t.Errorf("it has read %+v", d.Stacks())
	}
}

func FuzzDumpReader(f *testing.F) {
	f.Add("Process 7 (py): Python 3.12.1, child of 1", `Thread 8 "pool" and 1 more: waiting in read() on a pipe`, "> a.py:1 f")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		var d snapshot.DumpReader
		for _, line := range []string{a, b, c} {
			d.Add(line)
		}
		if lines := d.Stacks().Dump(); len(lines) > 3 {
			t.Errorf("three lines became %q", lines)
		}
	})
}

func TestAFramesPackage(t *testing.T) {
	for file, want := range map[string]string{
		"/w/train.py": "", "train.py": "", "<string>": "", "/w/queue.py": "", "/w/jax/model.py": "", "datasets.py": "",
		"/usr/lib/python3.12/queue.py": "python", "<frozen runpy>": "python", "queue.py": "python", "multiprocessing/pool.py": "python",
		"/v/lib/python3.12/site-packages/orbax/a.py": "orbax", "/usr/lib/python3/dist-packages/six.py": "six",
		"/src/jax/jax/_src/api.py": "jax", "torch/utils/data/dataloader.py": "torch",
	} {
		if got := (snapshot.Frame{File: file}).Package(); got != want {
			t.Errorf("%s: got %q, want %q", file, got, want)
		}
	}
}
