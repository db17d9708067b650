package rpc

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tpuprobe/tpuprobe/fakes"
	"github.com/tpuprobe/tpuprobe/libtpu/metricspb"
)

const dutyMetric = "tpu.runtime.tensorcore.dutycycle.percent"

func clientOf(t *testing.T, addr string) *Client {
	c := NewClient(addr)
	t.Cleanup(func() { noError(t, c.Close()) })
	return c
}

func startJob(t *testing.T, spec fakes.Spec) (*fakes.Host, *Client) {
	t.Helper()
	spec.Accelerator, spec.Faults = "v6e-4", append(spec.Faults, "job", "containers-only")
	host, err := spec.Start()
	noError(t, err)
	t.Cleanup(func() { noError(t, host.Close()) })
	return host, clientOf(t, host.MetricsAddr)
}

// serveMetrics answers each call with no samples, or with the error for the metric's name.
func serveMetrics(t *testing.T, addr string, answer func(name string) error) (port string) {
	t.Helper()
	l, err := net.Listen("tcp", addr)
	if err != nil {
		t.Skipf("cannot listen on %s: %v", addr, err)
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var request metricspb.MetricRequest
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		if err := answer(request.GetName()); err != nil {
			return err
		}
		return stream.SendMsg(new(metricspb.MetricReply))
	}))
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	_, port, _ = net.SplitHostPort(l.Addr().String())
	return port
}

func TestCallsShareOneConnection(t *testing.T) {
	host, c := startJob(t, fakes.Spec{})
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if samples, err := c.Metric(t.Context(), dutyMetric); len(samples) != 4 || err != nil {
				t.Errorf("got %d samples, %v", len(samples), err)
			}
			if _, err := c.Metric(t.Context(), "no.such.metric"); !errors.Is(err, ErrNoMetric) {
				t.Errorf("got %v", err)
			}
		})
	}
	wg.Wait()
	if host.Connections() != 1 || host.Requests() != 40 {
		t.Errorf("%d connections for %d calls", host.Connections(), host.Requests())
	}
}

func TestClientOutlivesTheJob(t *testing.T) {
	host, c := startJob(t, fakes.Spec{})
	for range 3 {
		_, err := c.Metric(t.Context(), dutyMetric)
		noError(t, err)
		noError(t, host.StopJob())
		// The first calls may still meet the connection as it breaks.
		for try := 0; !errors.Is(err, ErrRefused); try++ {
			if _, err = c.Metric(t.Context(), dutyMetric); err == nil || try > 1000 {
				t.Fatalf("with no job: got %v", err)
			}
		}
		noError(t, host.StartJob())
	}
}

func TestAnUnavailableMetricEndsNoOtherCall(t *testing.T) {
	arrived, release := make(chan struct{}), make(chan struct{})
	c := clientOf(t, "127.0.0.1:"+serveMetrics(t, "127.0.0.1:0", func(name string) error {
		if name == "bad" {
			return status.Error(codes.Unavailable, "not collected yet")
		}
		close(arrived)
		<-release
		return nil
	}))
	good := make(chan error, 1)
	go func() {
		_, err := c.Metric(t.Context(), "good")
		good <- err
	}()
	select {
	case <-arrived:
	case err := <-good:
		t.Fatal(err)
	}
	if _, err := c.Metric(t.Context(), "bad"); err == nil || !strings.Contains(err.Error(), "not collected yet") {
		t.Errorf("got %v", err)
	}
	close(release)
	noError(t, <-good)
}

func TestAnotherGRPCService(t *testing.T) {
	c := clientOf(t, "127.0.0.1:"+serveMetrics(t, "127.0.0.1:0", func(string) error { return status.Error(codes.Unimplemented, "") }))
	if _, err := c.Metric(t.Context(), dutyMetric); err == nil || errors.Is(err, ErrNoMetric) || !strings.Contains(err.Error(), "not libtpu's") {
		t.Errorf("a metric: got %v", err)
	}
	if _, err := c.Status(t.Context(), false); !errors.Is(err, ErrNoMetric) {
		t.Errorf("the status, which an old runtime lacks too: got %v", err)
	}
}

func TestACallEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := clientOf(t, "127.0.0.1:"+serveMetrics(t, "127.0.0.1:0", func(string) error {
		cancel()
		<-t.Context().Done()
		return nil
	}))
	if _, err := c.Metric(ctx, dutyMetric); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestIPv6(t *testing.T) {
	port := serveMetrics(t, "[::1]:0", func(string) error { return nil })
	addrs := []string{"[::1]:", "[::1%lo]:"}
	// "localhost" tries IPv4 first, where the port might be somebody else's.
	if l, err := net.Listen("tcp4", "127.0.0.1:"+port); err == nil {
		noError(t, l.Close())
		addrs = append(addrs, "localhost:", ":")
	}
	for _, host := range addrs {
		if _, err := clientOf(t, host+port).Metric(t.Context(), dutyMetric); err != nil {
			t.Error(err)
		}
	}
}

// Go reads the proxy variables once and spares loopback addresses. So this runs
// in a fresh process, and reaches its server as 0.0.0.0, which means this host.
func TestNoProxy(t *testing.T) {
	const variable = "TEST_METRICS_PORT"
	if port := os.Getenv(variable); port != "" {
		_, err := clientOf(t, "0.0.0.0:"+port).Metric(t.Context(), dutyMetric)
		noError(t, err)
		return
	}
	idle, err := fakes.Start("v6e-4", "containers-only") // its port refuses, so a call through it fails
	noError(t, err)
	defer func() { noError(t, idle.Close()) }()
	proxy := "http://" + idle.MetricsAddr
	cmd := exec.Command("/proc/self/exe", "-test.run=^TestNoProxy$", "-test.v")
	cmd.Env = []string{
		variable + "=" + serveMetrics(t, "127.0.0.1:0", func(string) error { return nil }),
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "https_proxy=" + proxy, "grpc_proxy=" + proxy,
	}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestReplyLimits(t *testing.T) {
	wire := func(m proto.Message) []byte {
		data, err := proto.Marshal(m)
		noError(t, err)
		return data
	}
	sized := func(n int) []byte { // two tags, and two lengths of three bytes
		return wire(&metricspb.MetricReply{Family: &metricspb.Family{Description: make([]byte, n-8)}})
	}
	nested := func(lists int) []byte {
		a := new(metricspb.Attribute)
		for range lists {
			a = &metricspb.Attribute{Value: &metricspb.Value{Kind: &metricspb.Value_List_{List: &metricspb.Value_List{Attributes: []*metricspb.Attribute{a}}}}}
		}
		return wire(&metricspb.MetricReply{Family: &metricspb.Family{Samples: []*metricspb.Sample{{Attribute: a}}}})
	}
	large := wire(&metricspb.StatusReply{Host: make([]byte, 3<<20)})
	_, c := startJob(t, fakes.Spec{Replies: []fakes.Reply{
		{Name: "full", Wire: sized(1 << 20)}, {Name: "overfull", Wire: sized(1<<20 + 1)},
		{Name: "deep", Wire: nested(9)}, {Name: "too deep", Wire: nested(10)},
		{Name: "status", Wire: large}, {Name: "status-hlo", Wire: large},
	}})
	check := func(name string, err error, want string) {
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	for name, want := range map[string]string{"full": "", "overfull": "over the limit of 1 MiB", "deep": "", "too deep": "recursion"} {
		_, err := c.Metric(t.Context(), name)
		check(name, err, want)
	}
	_, err := c.Status(t.Context(), false)
	check("status", err, "over the limit of 1 MiB")
	_, err = c.Status(t.Context(), true)
	check("status with HLO", err, "")

	_, c = startJob(t, fakes.Spec{Replies: []fakes.Reply{{Name: "status-hlo", Wire: wire(&metricspb.StatusReply{Host: make([]byte, 4<<20)})}}})
	_, err = c.Status(t.Context(), true)
	check("status with too much HLO", err, "over the limit of 4 MiB")
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
