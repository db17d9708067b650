package libtpu

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/pjrt"
)

// maxChildReply bounds all that one child sends, in bytes.
const maxChildReply = 32 << 20

// noDevice is the local id of work that is for no device.
const noDevice = -1

// An event is one piece of an answer; a child sends each as a line of JSON.
// Exactly one field is set.
type event struct {
	Position *position       `json:",omitempty"`
	Plugin   *Plugin         `json:",omitempty"` // replaces the one before
	Metric   *SDKMetric      `json:",omitempty"`
	Platform *pjrt.Platform  `json:",omitempty"`
	Device   *DeviceResult   `json:",omitempty"` // replaces any with its id
	Exchange *ExchangeResult `json:",omitempty"` // replaces any of its kind between its devices
	Untested *Untested       `json:",omitempty"`
	End      *ending         `json:",omitempty"`
}

// A position is the work that is about to start, and gets the blame for a crash.
type position struct {
	Step
	LocalID int
	Between []int `json:",omitempty"` // the devices of an exchange
}

// An ending makes an answer complete.
type ending struct{ Failure *Failure }

func at(stage string) event {
	return event{Position: &position{Step: Step{Stage: stage}, LocalID: noDevice}}
}

// readEvents passes a child's events to yield, up to and including the end.
// Input that stops early is no error, even within a line: the child died, and
// its exit status tells more.
func readEvents(r io.Reader, yield func(event)) error {
	limited := &io.LimitedReader{R: r, N: maxChildReply + 1}
	lines := bufio.NewReader(limited)
	for {
		line, err := lines.ReadBytes('\n')
		switch {
		case limited.N == 0:
			return fmt.Errorf("it is above the limit of %d MiB", maxChildReply>>20)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		// An empty object takes 3 bytes here and many times that once decoded.
		if bytes.Count(line, []byte("{")) > 2*pjrt.MaxDevices {
			return fmt.Errorf("it has more objects than %d devices need", pjrt.MaxDevices)
		}
		var e event
		if err := json.Unmarshal(line, &e); err != nil {
			return err
		}
		if err := e.validate(); err != nil {
			return err
		}
		if e.Position != nil && e.Position.Round > 1 { // none is kept, and a burn-in has no end of them
			limited.N += int64(len(line))
		}
		yield(e)
		if e.End != nil {
			return nil
		}
	}
}

func (e event) validate() error {
	if e == (event{}) {
		return errors.New("a line says nothing")
	}
	if e.End != nil && e.End.Failure != nil {
		switch kind := e.End.Failure.Kind; kind {
		case NotLoaded, NoSymbol, Unsupported, Mismatch, Refused, BadReply:
		default:
			return fmt.Errorf("%q is not a failure that a child can report", kind)
		}
	}
	return nil
}

// A transcript gathers events into an answer.
type transcript struct {
	progress func(Step)
	position position
	plugin   Plugin
	metrics  []SDKMetric
	trial    TrialResult
	end      *ending
}

func newTranscript(progress func(Step)) *transcript {
	return &transcript{progress: progress, position: *at(stageLoad).Position}
}

func (t *transcript) add(e event) {
	switch {
	case e.End != nil:
		t.end = e.End
	case e.Position != nil:
		t.position, t.trial.Rounds = *e.Position, max(t.trial.Rounds, e.Position.Round)
		if t.progress != nil {
			t.progress(e.Position.Step)
		}
	case e.Plugin != nil:
		t.plugin = *e.Plugin
	case e.Metric != nil:
		t.metrics = append(t.metrics, *e.Metric)
	case e.Platform != nil:
		t.trial.Platform, t.trial.PlatformVersion = e.Platform.Name, e.Platform.Version
	case e.Device != nil:
		t.trial.Devices = put(t.trial.Devices, *e.Device, func(d DeviceResult) bool { return d.ID == e.Device.ID })
	case e.Exchange != nil:
		t.trial.Exchanges = put(t.trial.Exchanges, *e.Exchange, func(x ExchangeResult) bool {
			return x.AllReduce == e.Exchange.AllReduce && slices.Equal(x.Between, e.Exchange.Between)
		})
	case e.Untested != nil:
		t.trial.Untested = put(t.trial.Untested, *e.Untested, func(u Untested) bool { return u.Test == e.Untested.Test })
	}
}

// put adds an item to a list, in place of an earlier form of it.
func put[T any](list []T, item T, isEarlier func(T) bool) []T {
	if i := slices.IndexFunc(list, isEarlier); i >= 0 {
		list[i] = item
		return list
	}
	return append(list, item)
}

// failure places a failure at the work that was under way.
func (t *transcript) failure(kind FailureKind, message string) *Failure {
	return &Failure{Kind: kind, Stage: t.position.Stage, LocalID: t.position.LocalID, Message: oneLine(message)}
}

// reported returns the failure that a complete answer ends with, or nil.
func (t *transcript) reported() *Failure {
	if f := t.end.Failure; f != nil {
		return t.failure(f.Kind, f.Message)
	}
	return nil
}

// during words the work that was under way, to follow what happened to it.
func (t *transcript) during() string {
	switch t.position.Stage {
	case stageLoad:
		return " while loading"
	case stageInitialize:
		return " while initializing"
	case stageTopology:
		return " while describing the topology"
	case stageSDK:
		return " while reading SDK metrics"
	case stageClient:
		return " while opening the devices"
	case stageCompile:
		return " while compiling"
	case stageExecute:
		return fmt.Sprintf(" while executing on local device %d", t.position.LocalID)
	case stageHBM:
		return fmt.Sprintf(" while testing the HBM of local device %d", t.position.LocalID)
	case stageLink:
		return " while two devices exchanged data"
	case stageAllReduce:
		return " during an all-reduce"
	case stageSpeed:
		return fmt.Sprintf(" while timing local device %d", t.position.LocalID)
	case stageClose:
		return " while closing the devices"
	}
	return ""
}
