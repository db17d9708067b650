package libtpu

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tpuprobe/tpuprobe/fakes"
)

func TestExercise(t *testing.T) {
	t.Setenv("TPU_LOAD_LIBRARY", "1")
	t.Setenv("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")
	r := newRig(t, "", func(l *fakes.Library) { l.DevicesPerChip = 2 })
	defer closeFiles(holdNode(t, r.Nodes[0])) // not visible, so not opened

	var steps []Step
	got, err := r.isolated().Exercise(t.Context(), Trial{
		Env:      []string{"TPU_VISIBLE_CHIPS=3"},
		HBMBytes: 16<<20 + 3, // a second chunk, of an odd size
		Progress: func(s Step) { steps = append(steps, s) },
	})
	noError(t, err)
	if got.Platform != "tpu" || !strings.HasPrefix(got.PlatformVersion, "TFRT TPU v6 lite\n") || len(got.Devices) != 2 {
		t.Fatalf("got %+v", got)
	}
	for i, d := range got.Devices {
		want := DeviceResult{
			Device:  Device{ID: i, Kind: "TPU v6 lite", Coords: []int64{0, 0, 0}, CoreOnChip: i},
			LocalID: i, HBMLimit: 64 << 20, Elapsed: max(d.Elapsed, 1), HBMElapsed: max(d.HBMElapsed, 1),
			Speeds: Speeds{max(d.Speeds.Compute, 1), max(d.Speeds.HBM, 1), max(d.Speeds.ToDevice, 1), max(d.Speeds.FromDevice, 1)},
		}
		if diff := cmp.Diff(want, d); diff != "" {
			t.Error(diff)
		}
	}
	const once = 20 // a device that a busy machine made slow is timed again
	steps = slices.Delete(steps, min(once, len(steps)-1), len(steps)-1)
	if diff := cmp.Diff([]Step{
		{"load", 0, 0, 0}, {"client", 0, 0, 0},
		{"compile", 1, 2, 1}, {"execute", 1, 2, 1}, {"hbm", 1, 2, 1},
		{"compile", 2, 2, 1}, {"execute", 2, 2, 1}, {"hbm", 2, 2, 1},
		{"compile", 1, 2, 1}, {"all-reduce", 0, 0, 1}, // two devices of one chip have no link
		{"compile", 1, 2, 1}, {"speed", 1, 2, 1}, {"compile", 1, 2, 1}, {"speed", 1, 2, 1}, {"speed", 1, 2, 1},
		{"compile", 2, 2, 1}, {"speed", 2, 2, 1}, {"compile", 2, 2, 1}, {"speed", 2, 2, 1}, {"speed", 2, 2, 1},
		{"close", 0, 0, 0},
	}, steps); diff != "" {
		t.Error(diff)
	}
	if load := r.calls(t, "dlopen")[0]; !strings.HasSuffix(load, " TPU_SKIP_MDS_QUERY=1 TPU_LOG_DIR=disabled TPU_VISIBLE_CHIPS=3") || strings.Contains(load, "LOAD") {
		t.Errorf("wrong variables: %s", load)
	}
	if info, err := os.Stat(r.LockFile); err != nil || info.Mode() != 0o600 {
		t.Errorf("the lock file: %v, %v", info, err)
	}
}

func TestExerciseFindsTheBadDevice(t *testing.T) {
	for fault, tt := range map[fakes.LibraryFault]struct{ wrong, err string }{
		fakes.WrongBit:   {wrong: `element \[3,17\] is \S+, want -?\d+`},
		fakes.WrongHBM:   {wrong: `HBM byte 2048 is 0x\w\w, want 0x\w\w`},
		fakes.FailAlloc:  {err: `PJRT_Client_BufferFromHostBuffer: RESOURCE_EXHAUSTED.*`},
		fakes.SlowDevice: {},
		fakes.LibNoisy:   {},
	} {
		t.Run(string(fault), func(t *testing.T) {
			r := newRig(t, fault)
			got, err := r.isolated().Exercise(t.Context(), Trial{HBMBytes: 4096})
			if err != nil || len(got.Devices) != 4 {
				t.Fatalf("got %+v, %v", got, err)
			}
			for i, d := range got.Devices {
				want := `^\|$`
				if i == 2 {
					want = `^` + tt.wrong + `\|` + tt.err + `$`
				}
				if !regexp.MustCompile(want).MatchString(d.Wrong + "|" + d.Err) {
					t.Errorf("device %d: got %+v", i, d)
				}
			}
			// The fake sleeps for this long, so no load on the machine can break the bound.
			if d := got.Devices[2]; fault == fakes.SlowDevice && d.Elapsed < 50*time.Millisecond {
				t.Errorf("the slow device took %v", d.Elapsed)
			}
			r.wantFree(t)
		})
	}
}

func TestExerciseHoldsThePatternAtOnce(t *testing.T) {
	r := newRig(t, "", func(l *fakes.Library) { l.Chips, l.HBM = 1, 17<<20 })
	got, err := r.isolated().Exercise(t.Context(), Trial{HBMBytes: 17 << 20})
	if err != nil || got.Devices[0].Err != "" {
		t.Fatalf("all of the HBM: got %+v, %v", got, err)
	}
	order := regexp.MustCompile(`FromHost|ToHost|Buffer_Destroy|Compile`).FindAllString(strings.Join(r.calls(t, ""), "\n"), -1)
	if got := strings.Join(order, " "); !strings.Contains(got, "FromHost FromHost ToHost ToHost Buffer_Destroy Buffer_Destroy Compile") {
		t.Errorf("got %s", got)
	}
	got, err = r.isolated().Exercise(t.Context(), Trial{HBMBytes: 17<<20 + 1})
	if err != nil || got.Devices[0].Err != "cannot write 17825793 bytes: the device has 17825792" {
		t.Errorf("a byte more: got %+v, %v", got, err)
	}
}

func TestExerciseWithoutMemoryStats(t *testing.T) {
	got, err := newRig(t, "", func(l *fakes.Library) { l.Chips, l.HBM = 1, 0 }).isolated().Exercise(t.Context(), Trial{HBMBytes: 1})
	if err != nil || got.Devices[0].HBMLimit != 0 || got.Devices[0].Err+got.Devices[0].Wrong != "" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestExerciseWithoutClient(t *testing.T) {
	refused := func(t *testing.T, r rig, kind FailureKind, pattern string, env ...string) {
		t.Helper()
		_, err := r.isolated().Exercise(t.Context(), Trial{Env: env})
		wantFailure(t, err, kind, "client", pattern)
	}
	refused(t, newRig(t, fakes.FailClient), Refused, `Failed to connect to \[::\]:8353`)
	refused(t, newRig(t, fakes.LibOld), Unsupported, "has no PJRT_Client_Create")
	refused(t, newRig(t, fakes.LibSegfault), Crashed, "SIGSEGV")

	r := newRig(t, "")
	lock := holdLock(t, r.LockFile)
	refused(t, r, Refused, fmt.Sprintf("already in use by process with pid %d", os.Getpid()))
	node := holdNode(t, r.Nodes[3])
	refused(t, r, Refused, "Device or resource busy; Couldn't open iommu group", "TPU_CHIPS_PER_PROCESS_BOUNDS=2,4,1") // those bounds take no lock
	closeFiles(lock, node)

	t.Setenv("TPU_WORKER_HOSTNAMES", "a,b")
	t.Setenv("TPU_HOST_BOUNDS", "1,2,1")
	refused(t, r, Refused, "SliceBuilder.*TPU_WORKER_HOSTNAMES", "TPU_HOST_BOUNDS=1,1,1")
	_, err := r.isolated().Exercise(t.Context(), Trial{Env: []string{"TPU_WORKER_HOSTNAMES=localhost", "TPU_HOST_BOUNDS="}})
	noError(t, err)
}

func TestExerciseBlamesNoDeviceForASizeRefusal(t *testing.T) {
	got, err := newRig(t, fakes.NewerPJRT).isolated().Exercise(t.Context(), Trial{})
	if wantFailure(t, err, Mismatch, "execute", "Unexpected PJRT_ExecuteOptions size"); len(got.Devices) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestExerciseHangs(t *testing.T) {
	r := newRig(t, fakes.HangCompile)
	got, err := r.isolated().Exercise(r.until(t, "PJRT_Client_Compile", 1), Trial{})
	if f := wantFailure(t, err, TimedOut, "compile", "while compiling"); f.LocalID != -1 || got.Platform != "tpu" {
		t.Errorf("got local id %d and %+v", f.LocalID, got)
	}
	r.wantFree(t)

	r = newRig(t, fakes.HangExecute)
	got, err = r.isolated().Exercise(r.until(t, "PJRT_LoadedExecutable_Execute", 2*5+1), Trial{})
	if f := wantFailure(t, err, TimedOut, "execute", "on local device 2"); f.LocalID != 2 || len(got.Devices) != 2 {
		t.Errorf("got local id %d and %+v", f.LocalID, got)
	}
	r.wantFree(t)
}

func TestExerciseRefusesWrongTrials(t *testing.T) {
	r := newRig(t, "")
	for _, trial := range []Trial{{HBMBytes: -1}, {Env: []string{"KEY"}}, {Env: []string{"=value"}}, {Env: []string{"KEY=\x00"}}} {
		_, err := r.isolated().Exercise(t.Context(), trial)
		if _, blamed := errors.AsType[*Failure](err); err == nil || blamed {
			t.Errorf("%+v: got %v, want an error that does not blame the library", trial, err)
		}
	}
}

func TestExerciseRealPlugin(t *testing.T) {
	l := Library{Path: os.Getenv("PJRT_CPU_PLUGIN")}
	if l.Path == "" {
		t.Skip("set PJRT_CPU_PLUGIN to the path of a PJRT plugin that has a device here")
	}
	got, err := l.Exercise(t.Context(), Trial{HBMBytes: 40 << 20})
	t.Logf("%+v", got)
	if err != nil || len(got.Devices) == 0 {
		t.Fatalf("got %d devices, %v", len(got.Devices), err)
	}
	for _, d := range got.Devices {
		if s := d.Speeds; d.Wrong != "" || d.Err != "" || min(s.Compute, s.HBM, s.ToDevice, s.FromDevice) <= 0 {
			t.Errorf("got %+v", d)
		}
	}
	if want := "[0 1] [1 2] [2 3] all[0 1 2 3]"; exchangesOf(got) != want || got.Untested != nil {
		t.Errorf("got %s and %v, want %s", exchangesOf(got), got.Untested, want)
	}
}
