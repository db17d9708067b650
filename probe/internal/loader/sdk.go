package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu"
	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/hostfs"
	"github.com/tpuprobe/tpuprobe/probe/internal/metrics"
	"github.com/tpuprobe/tpuprobe/probe/internal/source"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Turns keeps the probes of one node to one read of the SDK in [snapshot.SDKSpacing].
type Turns interface {
	// TakeSDK reports whether the caller may read these metrics now. If so, it then calls ShareSDK.
	TakeSDK(ctx context.Context, metrics []string) bool
	ShareSDK(context.Context, snapshot.SDKReading)
	// LastSDK returns the last reading that was shared, however old.
	LastSDK(context.Context) snapshot.SDKReading
}

// longestBorrowed is the greatest age of another probe's reading that still tells of the present.
// It allows for a reader that comes once a minute and misses its turn by a moment.
const longestBorrowed = 150 * time.Second

// sdkState is what a Loader keeps of the SDK.
type sdkState struct {
	last   snapshot.SDKReading
	unsent bool // it was read in this probe
	// wanted names the metrics asked for since then. The next read covers them
	// all, or a request could lose its turn to another every time.
	wanted []string
}

// ReadSDK reads the monitoring SDK. Its values wait for [Loader.ChooseSeries].
func (l *Loader) ReadSDK(ctx context.Context, in *source.Input) {
	l.fromSDK, l.sdkErr = l.readSDK(ctx, in)
}

func (l *Loader) readSDK(ctx context.Context, in *source.Input) ([]snapshot.Series, error) {
	// An SDK that hangs must leave time for what follows the probe, such as the active test.
	ctx, cancel := hostfs.FirstHalf(ctx)
	defer cancel()
	asked := slices.DeleteFunc(slices.Clone(in.Metrics), func(m snapshot.Metric) bool { return len(m.SDK) == 0 })
	for _, m := range asked {
		l.sdk.want(m.Name)
	}
	due := !l.sdk.last.Within(snapshot.SDKSpacing, time.Now())
	lib, refusal := l.loadableNow(ctx, in)
	switch {
	case l.NoSDK:
		refusal = facts.Declined("libtpu's SDK is not read with --no-sdk, nor after --wait had to wait")
	case lib.InProcess && abortsOnUnknownNames(in):
		refusal = facts.Declined("the SDK of this libtpu can abort the program, so it is read only in a child")
	case refusal == nil && due && in.Snapshot.ChangingHands():
		refusal = facts.Declined("libtpu's SDK is not read while a job starts or ends, as that can crash the control agent")
	case refusal == nil && due && !l.takeTurn(ctx, in):
		refusal = facts.Declined("libtpu's SDK is read only once a minute on a node, and it was another probe's turn")
	}
	if refusal != nil {
		return l.borrowSDK(ctx, in, lib, asked, refusal), nil
	}
	if due {
		read, err := askSDK(ctx, in, lib, l.sdk.wanted)
		if err != nil {
			return nil, err
		}
		l.sdk = sdkState{last: read, unsent: true}
	}
	in.Snapshot.SDK = l.sdk.last.SDK
	return l.sdk.last.Series, nil
}

func (s *sdkState) want(metric string) {
	if !slices.Contains(s.wanted, metric) {
		s.wanted = append(s.wanted, metric)
	}
}

// takeTurn reports whether the node's other probes leave this read to us. They then go by it too.
func (l *Loader) takeTurn(ctx context.Context, in *source.Input) bool {
	if l.Turns == nil {
		return true
	}
	last := l.shared(ctx, in)
	if !l.Turns.TakeSDK(ctx, l.sdk.wanted) {
		return false
	}
	for _, s := range last.Series {
		l.sdk.want(s.Name)
	}
	return true
}

// shared returns the node's last reading, unless it is too old.
func (l *Loader) shared(ctx context.Context, in *source.Input) snapshot.SDKReading {
	if l.Turns != nil && len(in.Snapshot.Chips()) > 0 {
		if last := l.Turns.LastSDK(ctx); last.Within(longestBorrowed, time.Now()) {
			return last
		}
	}
	return snapshot.SDKReading{}
}

// borrowSDK stands in for a read that this probe may not make, with another's if there is a recent one.
func (l *Loader) borrowSDK(ctx context.Context, in *source.Input, lib libtpu.Library, asked []snapshot.Metric, refusal error) []snapshot.Series {
	in.Snapshot.SDK = facts.Of(snapshot.SourceSDK, snapshot.SDK{}, refusal)
	series, shared := sdkSeries(asked, nil, refusal), l.shared(ctx, in)
	for _, s := range shared.Series {
		if i := slices.IndexFunc(series, func(own snapshot.Series) bool { return own.Name == s.Name }); i >= 0 {
			series[i], l.sdk.last.Job = s, shared.Job
		}
	}
	if lib.Path != "" && lib.Path == shared.Library { // how another library failed says nothing of this one
		in.Snapshot.SDK = shared.SDK
	}
	return series
}

// abortsOnUnknownNames reports whether the library's SDK may end the process
// that asks for a metric it lacks. That of 0.0.23 does, and that of 0.0.32 does not.
func abortsOnUnknownNames(in *source.Input) bool {
	lib, _ := in.Snapshot.Library.Get()
	var release int
	_, err := fmt.Sscanf(lib.Version, "0.0.%d", &release)
	return err == nil && release < 32
}

func askSDK(ctx context.Context, in *source.Input, lib libtpu.Library, wanted []string) (snapshot.SDKReading, error) {
	asked := slices.DeleteFunc(snapshot.Metrics(), func(m snapshot.Metric) bool { return !slices.Contains(wanted, m.Name) })
	var names []string
	for _, m := range asked {
		if names = append(names, m.SDK...); m.SDKTotal != "" {
			names = append(names, m.SDKTotal)
		}
	}
	values, loadErr := lib.ReadSDK(ctx, names)
	failure, err := classifyLoadError(in, loadErr)
	if f := (*libtpu.Failure)(nil); failure != nil && errors.As(loadErr, &f) && (f.Kind == libtpu.NoSymbol || f.Kind == libtpu.Unsupported) {
		failure.NoSymbol = true
		loadErr = facts.NotPresent("this libtpu has no monitoring SDK that tpuprobe knows")
	} else if failure != nil {
		loadErr = facts.GapError{Gap: snapshot.Gap{Reason: facts.GapOf(loadErr).Reason, Detail: failure.Message}}
		if f.Kind == libtpu.Refused {
			failure = nil // an error is an answer, and the library is not broken
		}
	}
	return snapshot.SDKReading{
		Time: time.Now(), Library: lib.Path,
		SDK: facts.Of(snapshot.SourceSDK, snapshot.SDK{Failure: failure}, err), Series: sdkSeries(asked, values, loadErr),
	}, WrongRequest(err)
}

// sdkSeries converts what the SDK gave. A metric that it did not get to has failure as its gap.
func sdkSeries(asked []snapshot.Metric, values []libtpu.SDKMetric, failure error) []snapshot.Series {
	read := func(m snapshot.Metric, names ...string) ([]snapshot.Point, error) {
		err := facts.NotPresent("libtpu's SDK has no values for it")
		for _, name := range names {
			switch i := slices.IndexFunc(values, func(v libtpu.SDKMetric) bool { return v.Name == name }); {
			case i < 0 && failure != nil:
				return nil, failure
			case i >= 0 && values[i].Err != "":
				err = errors.New(values[i].Err)
			case i >= 0 && len(values[i].Values) > 0:
				return parseSDK(m, values[i])
			}
		}
		return nil, err
	}
	var series []snapshot.Series
	for _, m := range asked {
		points, err := read(m, m.SDK...)
		if m.SDKTotal != "" {
			totals, _ := read(m, m.SDKTotal) // a capacity that is not known stays nil
			if points = metrics.WithTotals(points, totals); len(points) > 0 {
				err = nil
			}
		}
		series = append(series, snapshot.Series{Name: m.Name, Points: facts.Of(snapshot.SourceSDK, points, err)})
	}
	return series
}

// ChooseSeries keeps gRPC's values where both have some, as they carry device
// ids and whole distributions.
func (l *Loader) ChooseSeries(ctx context.Context, in *source.Input, fromGRPC []snapshot.Series) []snapshot.Series {
	fromSDK := l.fromSDK
	l.fromSDK = nil
	if answered := in.Snapshot.Answered(); l.sdk.unsent {
		l.sdk.last.Job, l.sdk.unsent = answered, false
		if l.Turns != nil {
			l.Turns.ShareSDK(ctx, l.sdk.last)
		}
	} else if l.sdk.last.Job && !answered && in.Request.Has(snapshot.SourceGRPC) {
		// The SDK may not be read again yet, and its values are those of a job that has ended.
		fromSDK = slices.Clone(fromSDK)
		for i, s := range fromSDK {
			if m, _ := snapshot.MetricByName(s.Name); m.Shape != snapshot.ShapeScore {
				fromSDK[i].Points = facts.Of[[]snapshot.Point](snapshot.SourceSDK, nil, facts.NotPresent("the job has ended"))
			}
		}
	}
	var chosen []snapshot.Series
	for _, m := range in.Metrics {
		if m.Exporter != "" || m.Shape.OfCores() || slices.ContainsFunc(chosen, func(s snapshot.Series) bool { return s.Name == m.Name }) {
			continue
		}
		var options []snapshot.Series
		for _, s := range slices.Concat(fromGRPC, fromSDK) {
			if s.Name == m.Name {
				options = append(options, s)
			}
		}
		if len(options) > 0 {
			chosen = append(chosen, slices.MaxFunc(options, func(a, b snapshot.Series) int { return seriesRank(a) - seriesRank(b) }))
		} else if m.Wire == "" {
			gap := facts.Of[[]snapshot.Point](snapshot.SourceSDK, nil, facts.Declined("libtpu's SDK was not read"))
			chosen = append(chosen, snapshot.Series{Name: m.Name, Points: gap})
		}
	}
	return chosen
}

// seriesRank ranks a series: one with measurements, then one with only rows, then any other.
func seriesRank(s snapshot.Series) int {
	points, _ := s.Points.Get()
	if slices.ContainsFunc(points, func(p snapshot.Point) bool { return p.Value != nil || p.Distribution != nil }) {
		return 2
	}
	return min(len(points), 1)
}
