package metrics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	pb "github.com/tpuprobe/tpuprobe/libtpu/metricspb"
	"github.com/tpuprobe/tpuprobe/libtpu/rpc"
	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
	"github.com/tpuprobe/tpuprobe/probe/internal/probetest"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

func replying(t *testing.T, m snapshot.Metric, samples ...*pb.Sample) endpointReplies {
	t.Helper()
	points, err := convertSamples(m, samples)
	if err != nil {
		t.Fatal(err)
	}
	return endpointReplies{byWire: map[string]reply{m.Wire: {points: points}}}
}

func gauge(device int, value float64) *pb.Sample {
	return &pb.Sample{
		Attribute: &pb.Attribute{Key: []byte("device-id"), Value: &pb.Value{Kind: &pb.Value_Integer{Integer: int64(device)}}},
		Measure:   &pb.Sample_Gauge{Gauge: &pb.Gauge{Kind: &pb.Gauge_Real{Real: value}}},
	}
}

func histogram(layout *pb.Layout, counts []int64) *pb.Sample {
	d := &pb.Distribution{Layout: layout, BucketCounts: counts}
	for _, n := range counts {
		d.Count += n
	}
	return &pb.Sample{Measure: &pb.Sample_Distribution{Distribution: d}}
}

// Each layout comes with the upper bound of bucket i, worked out apart from the code under test.
var layouts = []struct {
	*pb.Layout
	upper func(i int) float64
}{
	{&pb.Layout{Kind: &pb.Layout_Exponential_{Exponential: &pb.Layout_Exponential{FiniteBuckets: 6, Growth: 2, Scale: 3}}},
		func(i int) float64 { return float64(int(3) << i) }},
	{&pb.Layout{Kind: &pb.Layout_Linear_{Linear: &pb.Layout_Linear{FiniteBuckets: 6, Width: 10, Offset: 5}}},
		func(i int) float64 { return []float64{5, 15, 25, 35, 45, 55, 65, 65}[i] }},
	{&pb.Layout{Kind: &pb.Layout_Explicit_{Explicit: &pb.Layout_Explicit{Bounds: []float64{1, 4, 9, 16, 25, 36, 49}}}},
		func(i int) float64 { return math.Pow(float64(min(i, 6)+1), 2) }},
}

func TestPercentilesAreOrderedInTheirBucketAndSurviveASplit(t *testing.T) {
	m, random := probetest.Metric("buffer_transfer_latency"), rand.New(rand.NewPCG(1, 2))
	merged := func(replies ...endpointReplies) *snapshot.Distribution {
		points, err := mergePoints(m, m.Wire, replies, "")
		if err != nil || len(points) != 1 {
			t.Fatal(points, err)
		}
		return points[0].Distribution
	}
	for round := range 3000 {
		layout := layouts[round%len(layouts)]
		whole, parts := make([]int64, 8), [3][8]int64{}
		var bucketOf []int // of each sample, in order
		for i := range whole {
			for range random.IntN(2) * random.IntN(40) {
				whole[i]++
				parts[random.IntN(3)][i]++
				bucketOf = append(bucketOf, i)
			}
		}
		part := func(i int) *pb.Sample { return histogram(layout.Layout, parts[i][:]) }
		one := merged(replying(t, m, histogram(layout.Layout, whole)))
		split := merged(replying(t, m, part(0), part(1)), replying(t, m, part(2)))
		last := 0.0
		for _, q := range []float64{0.5, 0.9, 0.95, 0.99, 0.999} {
			v, ok := one.Quantile(q)
			if other, otherOK := split.Quantile(q); v != other || ok != otherOK || ok != (len(bucketOf) > 0) {
				t.Fatalf("%v at %v: %v, %t whole; %v, %t split", whole, q, v, ok, other, otherOK)
			} else if !ok {
				continue
			}
			// The rank can fall between two samples, and so between two buckets.
			rank := q * float64(len(bucketOf))
			low, high := bucketOf[max(int(rank)-1, 0)], bucketOf[min(int(rank), len(bucketOf)-1)]
			lower := 0.0
			if low > 0 {
				lower = layout.upper(low - 1)
			}
			if v < last || v < lower || v > layout.upper(high) {
				t.Fatalf("%v at %v: %v after %v, in buckets %d to %d of %v", whole, q, v, last, low, high, layout.Layout)
			}
			last = v
		}
	}
}

func TestTheOrderOfRepliesAndSamplesChangesNothing(t *testing.T) {
	m, random := probetest.Metric(snapshot.MetricDuty), rand.New(rand.NewPCG(3, 4))
	for range 500 {
		ports := make([][]*pb.Sample, 1+random.IntN(4))
		devices := map[int]bool{}
		for i := range ports {
			for range random.IntN(6) {
				device := random.IntN(8)
				ports[i], devices[device] = append(ports[i], gauge(device, float64(random.IntN(100)))), true
			}
		}
		var first []snapshot.Point
		for round := range 4 {
			replies := []endpointReplies{{byWire: map[string]reply{m.Wire: {err: rpc.ErrRefused}}}}
			for _, samples := range ports {
				random.Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
				replies = slices.Insert(replies, random.IntN(len(replies)+1), replying(t, m, samples...))
			}
			points, err := mergePoints(m, m.Wire, replies, m.Wire)
			if round == 0 {
				first = points
			}
			if diff := cmp.Diff(first, points); diff != "" || err != nil || len(points) != len(devices) {
				t.Fatalf("%d points for %d devices, %v\n%s", len(points), len(devices), err, diff)
			}
		}
	}
}

func TestTwoPortsOfOneRuntimeCountOnce(t *testing.T) {
	latency, hbm := probetest.Metric("buffer_transfer_latency"), probetest.Metric(snapshot.MetricHBM)
	port := func(device int) endpointReplies {
		e := replying(t, latency, histogram(layouts[0].Layout, []int64{0, 10}))
		e.byWire[hbm.Wire] = replying(t, hbm, gauge(device, 1)).byWire[hbm.Wire]
		return e
	}
	points, err := mergePoints(latency, latency.Wire, []endpointReplies{port(0), port(1), port(0)}, hbm.Wire)
	if err != nil || len(points) != 1 || points[0].Distribution.Count != 20 {
		t.Errorf("got %+v, %v; want the 10 samples of each of two runtimes", points, err)
	}
}

func FuzzReplies(f *testing.F) {
	for _, layout := range layouts {
		wire, _ := proto.Marshal(&pb.Family{Samples: []*pb.Sample{gauge(1, math.Inf(1)), histogram(layout.Layout, []int64{1, 0, 2})}})
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		var family pb.Family
		var status pb.StatusReply
		_, _ = proto.Unmarshal(wire, &family), proto.Unmarshal(wire, &status) // what was read before an error is input too
		for _, name := range []string{snapshot.MetricHBM, snapshot.MetricSliceError, "hlo_exec_timing", "buffer_transfer_latency"} {
			probetest.Savable(t, facts.Part(convertSamples(probetest.Metric(name), family.GetSamples())))
		}
		probetest.Savable(t, facts.Part(convertCores(&status)))
	})
}
