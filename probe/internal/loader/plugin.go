package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu"
	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/python"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// maxDescribed is the largest slice whose devices a snapshot lists in full.
const maxDescribed = 256

// reloadAfter spaces out new tries of a library that failed.
const reloadAfter = time.Minute

// A Loader reads the sources that load libtpu, and keeps their results between probes.
type Loader struct {
	Off, InProcess, NoSDK bool
	Software              *python.Reader // has the file to load
	Turns                 Turns          // nil where no other probe is known of

	plugin            pluginResult
	sdk               sdkState
	fromSDK           []snapshot.Series // of this probe
	pluginErr, sdkErr error
}

// Err returns, once, the error of a load that is the caller's fault and not the library's.
func (l *Loader) Err() error {
	err := cmp.Or(l.pluginErr, l.sdkErr)
	l.pluginErr, l.sdkErr = nil, nil
	return err
}

type pluginResult struct {
	key  string // the library's file and the topology that was asked for
	fact snapshot.Fact[snapshot.Plugin]
	when time.Time
}

// loadable returns the library to load, or the gap that stands in for it.
func (l *Loader) loadable(in *source.Input) (libtpu.Library, error) {
	lib, known := in.Snapshot.Library.Get()
	switch {
	case l.Off:
		return libtpu.Library{}, facts.Declined("loading libtpu is off")
	case len(in.Snapshot.Chips()) == 0 && l.Software.Libtpu == "":
		return libtpu.Library{}, facts.Declined("libtpu is not loaded on a host with no TPU")
	case !known:
		return libtpu.Library{}, facts.GapError{Gap: in.Snapshot.Library.Gap()}
	case lib.Path == "":
		return libtpu.Library{}, facts.NotPresent("there is no libtpu.so")
	case l.Software.File.Untrusted != "":
		return libtpu.Library{}, facts.Declined(facts.Sanitize(
			"root does not load a library that another user could have written: " + l.Software.File.Untrusted + "; --libtpu overrides this"))
	}
	return libtpu.Library{Path: l.Software.File.Path, InProcess: l.InProcess, Flags: in.Env.Get("LIBTPU_INIT_ARGS")}, nil
}

// loadableNow is loadable for a source that had to wait. A deadline that
// passed before the load must not be taken for a library that hangs.
func (l *Loader) loadableNow(ctx context.Context, in *source.Input) (libtpu.Library, error) {
	lib, err := l.loadable(in)
	if err == nil && ctx.Err() != nil {
		err = fmt.Errorf("no time was left to load libtpu: %w", ctx.Err())
	}
	return lib, err
}

// classifyLoadError sorts an error from package libtpu. The library's failure is a value; a
// run that was cancelled or never began says nothing about the library.
func classifyLoadError(in *source.Input, err error) (*snapshot.LoadFailure, error) {
	var f *libtpu.Failure
	if !errors.As(err, &f) || errors.Is(err, context.Canceled) {
		return nil, err
	}
	message := f.Message
	if in.FS.Root != "/" {
		message = strings.ReplaceAll(message, in.FS.Root+"/", "/")
	}
	return &snapshot.LoadFailure{NoSymbol: f.Kind == libtpu.NoSymbol, Mismatch: f.Kind == libtpu.Mismatch, Stage: f.Stage, Message: facts.Sanitize(message)}, nil
}

// WrongRequest picks out the one error of loading that is the caller's.
func WrongRequest(err error) error {
	if errors.Is(err, libtpu.ErrNoHook) {
		return err
	}
	return nil
}

// ReadPlugin fills what libtpu says of itself through PJRT.
func (l *Loader) ReadPlugin(ctx context.Context, in *source.Input) {
	l.pluginErr = l.readPlugin(ctx, in)
}

func (l *Loader) readPlugin(ctx context.Context, in *source.Input) error {
	lib, err := l.loadableNow(ctx, in)
	if err != nil {
		in.Snapshot.Plugin = facts.Of(snapshot.SourcePJRT, snapshot.Plugin{}, err)
		return nil
	}
	shape := shapeOf(in.Snapshot)
	key := fmt.Sprint(lib.Path, l.Software.File.Stamp, shape)
	if last, ok := l.plugin.fact.Get(); key != l.plugin.key || (!ok || last.Failure != nil) && time.Since(l.plugin.when) > reloadAfter {
		described, loadErr := lib.Describe(ctx, shape)
		plugin := convertPlugin(described, shape.Name, in.Snapshot)
		if plugin.Failure, err = classifyLoadError(in, loadErr); plugin.Failure != nil && plugin.Failure.Stage == "topology" {
			// The library loads. That it cannot describe our guess at the slice is no fault of the host.
			plugin.NoTopology, plugin.Failure = plugin.Failure.Message, nil
		}
		if WrongRequest(err) != nil {
			return err
		}
		l.plugin = pluginResult{key, facts.Of(snapshot.SourcePJRT, plugin, err), time.Now()}
	}
	in.Snapshot.Plugin = l.plugin.fact
	return nil
}

// shapeOf names the slice as PJRT does, with the options that MaxText passes.
func shapeOf(s *snapshot.Snapshot) libtpu.Shape {
	gen, _ := s.Generation()
	mesh, ok := s.Mesh()
	if !ok || gen.Topology == "" {
		return libtpu.Shape{}
	}
	shape := libtpu.Shape{Name: gen.Topology + ":" + mesh.Slice.String(), ChipConfig: "default", Wrap: make([]int64, 3)}
	if gen.TensorCores > gen.Devices {
		shape.ChipConfig = "megacore"
	}
	for i, side := range mesh.Host {
		shape.ChipsPerHost = append(shape.ChipsPerHost, int64(side))
		if len(mesh.Slice) == 3 && slices.Min(mesh.Slice) >= 4 || len(mesh.Slice) == 2 && gen.VFIO && mesh.Slice.Side(i) == 16 {
			shape.Wrap[i] = 1
		}
	}
	return shape
}

func convertPlugin(p libtpu.Plugin, topology string, s *snapshot.Snapshot) snapshot.Plugin {
	out := snapshot.Plugin{
		Platform: facts.Sanitize(p.Platform), PlatformVersion: facts.Sanitize(p.PlatformVersion),
		Topology: topology, NoTopology: facts.Sanitize(p.NoTopology), SliceDevices: len(p.Devices),
	}
	if p.APIMajor != 0 || p.APIMinor != 0 {
		out.APIVersion = fmt.Sprintf("%d.%d", p.APIMajor, p.APIMinor)
	}
	for _, a := range p.Attributes {
		out.Attributes = append(out.Attributes, snapshot.Variable{Name: facts.Sanitize(a.Name), Value: facts.Sanitize(a.Value)})
	}
	for line := range strings.Lines(p.PlatformVersion) {
		if strings.HasPrefix(line, "Built on ") {
			out.Build = facts.Sanitize(strings.TrimSpace(line))
		}
	}
	worker, _ := s.WorkerID()
	for _, d := range p.Devices {
		out.Kind = facts.Sanitize(d.Kind)
		if len(p.Devices) <= maxDescribed || d.ProcessIndex == worker && len(out.Devices) < maxDescribed {
			out.Devices = append(out.Devices, convertDevice(d))
		}
	}
	return out
}

func convertDevice(d libtpu.Device) snapshot.Device {
	out := snapshot.Device{ID: d.ID, Worker: d.ProcessIndex, CoreOnChip: d.CoreOnChip}
	for _, c := range d.Coords {
		out.Coords = append(out.Coords, int(c))
	}
	return out
}
