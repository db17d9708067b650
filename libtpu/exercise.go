package libtpu

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/pjrt"
)

// A Trial says how to exercise the devices.
type Trial struct {
	Env      []string      // KEY=value over the caller's environment; "KEY=" unsets
	HBMBytes int64         // how much to write to each device and read back; 0 for none
	For      time.Duration // how long to repeat the tests, if nothing is wrong; 0 for one round
	Progress func(Step)    // if set, called on the caller's goroutine as each step starts
}

// A Step is a part of a trial.
type Step struct {
	// Stage is "load" and "client"; "compile", "execute" and "hbm" for each
	// device; "link" for each pair of neighbours; "all-reduce"; "speed" for each device;
	// and "close". Each further program has a "compile" before it.
	Stage string

	// Device counts from 1 to Devices. Both are 0 in a stage that is for no device.
	Device, Devices int

	// Round counts from 1, and is 0 before and after the tests.
	Round int
}

// A DeviceResult is what one device made of a trial.
type DeviceResult struct {
	Device
	LocalID    int           // PJRT's local hardware id
	HBMLimit   int64         // in bytes; 0 if the plugin does not say
	Elapsed    time.Duration // the best of a few executions, so that noise does not make a chip look slow
	HBMElapsed time.Duration // the transfers of the pattern, there and back
	Wrong      string        // the first wrong element or byte: "element [3,17] is 5, want 4"
	Err        string        // this device alone failed; the others still ran
	Speeds     Speeds
}

// Speeds are measured by the wall clock, and zero where they were not. Those of HBM and
// of transfers are measured only if the trial tests at least 16 MiB.
type Speeds struct {
	Compute                   float64 // bfloat16 operations a second
	HBM, ToDevice, FromDevice float64 // bytes a second
}

// An ExchangeResult is what came of sending numbers between two neighbours, or among all devices.
type ExchangeResult struct {
	AllReduce  bool
	Between    []int // indexes into the trial's Devices
	Wrong, Err string
}

// Untested is a test whose program the library would not compile.
type Untested struct{ Test, Why string }

// A TrialResult is the outcome of a trial.
type TrialResult struct {
	Platform, PlatformVersion string
	Devices                   []DeviceResult   // sorted by LocalID, then ID
	Exchanges                 []ExchangeResult // none if a device failed on its own
	Untested                  []Untested
	Rounds                    int // that were begun
}

type exerciseRequest struct {
	HBMBytes int64
	For      time.Duration
}

// Exercise opens this host's chips as a job does, lock included, and has each
// device multiply two matrices, hold a pattern in its memory and exchange numbers with
// the others. It then measures each one's speeds.
//
// It always works in a child, and returns once the child is reaped, so that
// the chips and the lock are free; the error says so if the child outlives
// being killed. With an error it returns the devices finished until then.
func (l Library) Exercise(ctx context.Context, trial Trial) (TrialResult, error) {
	if trial.HBMBytes < 0 {
		return TrialResult{}, fmt.Errorf("HBM size %d is negative", trial.HBMBytes)
	}
	for _, e := range trial.Env {
		if strings.Index(e, "=") < 1 {
			return TrialResult{}, fmt.Errorf("variable %q is not KEY=value", e)
		}
	}
	asAJob := l.unobtrusive(append([]string{"TPU_LOAD_LIBRARY=", "ALLOW_MULTIPLE_LIBTPU_LOAD="}, trial.Env...)...)
	t := newTranscript(trial.Progress)
	err := runInChild(ctx, l.Path, request{Exercise: &exerciseRequest{trial.HBMBytes, trial.For}}, asAJob, t)
	if f, ok := errors.AsType[*Failure](err); ok && t.position.Between != nil && f.Kind != Mismatch && f.Kind != Unsupported {
		t.add(event{Exchange: &ExchangeResult{AllReduce: f.Stage == stageAllReduce, Between: t.position.Between, Err: f.Message}})
	}
	return t.trial, err
}

func exercise(path string, request exerciseRequest, report func(event)) error {
	plugin, err := pjrt.Open(path)
	if err != nil {
		return err
	}
	// Initialising takes the lock, so a failure there is one to open the chips.
	report(at(stageClient))
	if err := plugin.Initialize(); err != nil {
		return err
	}
	client, err := plugin.NewClient()
	if err != nil {
		return err
	}
	if err := exerciseDevices(client, request, report); err != nil {
		_ = client.Close() // the first error is the cause
		return err
	}
	report(at(stageClose))
	return client.Close()
}
