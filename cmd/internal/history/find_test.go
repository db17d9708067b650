package history

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func TestTheNodesFolderIsFoundOnlyInsideTheRoot(t *testing.T) {
	root, linked := t.TempDir(), t.TempDir()
	if dir := Find(root); dir != "" {
		t.Errorf("an empty root has %s", dir)
	}
	recordAt(t, remembering(t, root+DefaultDir), 0, "x")
	must(t, os.MkdirAll(filepath.Dir(linked+DefaultDir), 0o755))
	must(t, os.Symlink(root+DefaultDir, linked+DefaultDir))
	if Find(root) != root+DefaultDir || Find(linked) != "" {
		t.Errorf("found %q, and through a link %q", Find(root), Find(linked))
	}
}

func TestARebootEndsNoFault(t *testing.T) {
	m := remembering(t, t.TempDir())
	recordAt(t, m, 0, "x")
	m.Record(t.Context(), hostAt(time.Hour, 4, snapshot.Machine{Boot: "b"}), health.Report{Profile: health.Cron})
	if r := read(t, m.Dir); !r.Findings[0].Ongoing {
		t.Errorf("%+v", r)
	}
}

func TestASlowWriterUndoesNothing(t *testing.T) {
	m := remembering(t, t.TempDir())
	recordAt(t, m, 10*time.Second, "x")
	recordAt(t, m, 5*time.Second) // it saw the host before the fault
	recordAt(t, m, 15*time.Second, "x")
	recordAt(t, m, 25*time.Second)
	recordAt(t, m, 20*time.Second, "x") // and this one before its end
	if r := read(t, m.Dir); len(r.Episodes) != 1 || r.Episodes[0].Seconds != 15 {
		t.Errorf("%+v", r.Episodes)
	}
}
