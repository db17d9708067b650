// Package rpc calls the gRPC service of a running job. Metrics are fetched by their names
// on the wire; package probe gives them meaning.
package rpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tpuprobe/tpuprobe/libtpu/metricspb"
)

// Errors of a [Client] that are no fault.
var (
	// ErrRefused means that nothing listens: no job is running.
	ErrRefused = errors.New("connection refused")
	// ErrNoMetric means that the runtime answered, and lacks the metric or the method.
	ErrNoMetric = errors.New("the runtime does not offer it")
)

const (
	callTimeout = 2 * time.Second
	// A real reply has a few kilobytes.
	maxGRPCReply = 1 << 20
	// HLO details are program text. This is gRPC's own default, and so tpu-info's.
	maxHLOReply = 4 << 20
)

// A Client calls the metric service of one running job, in plain text
// and never through a proxy. Calls share one connection and may run side by
// side; each ends after two seconds, or sooner with its context. The client
// outlives the job: after a failure, the next call connects anew.
type Client struct {
	addr string
	mu   sync.Mutex
	conn *connection
}

type connection struct {
	*grpc.ClientConn
	mu      sync.Mutex
	dialErr error // gRPC flattens it into text
}

// NewClient returns a client of HOST:PORT. It connects at the first call.
func NewClient(addr string) *Client { return &Client{addr: addr} }

// Metric returns the samples of a metric, by its name on the wire.
func (c *Client) Metric(ctx context.Context, name string) ([]*metricspb.Sample, error) {
	var reply metricspb.MetricReply
	if err := c.call(ctx, "GetRuntimeMetric", &metricspb.MetricRequest{Name: name}, &reply, maxGRPCReply); err != nil {
		return nil, err
	}
	return reply.GetFamily().GetSamples(), nil
}

// Status returns the state of the cores. HLO details are expensive for the job.
func (c *Client) Status(ctx context.Context, hlo bool) (*metricspb.StatusReply, error) {
	var reply metricspb.StatusReply
	limit := maxGRPCReply
	if hlo {
		limit = maxHLOReply
	}
	if err := c.call(ctx, "GetTpuRuntimeStatus", &metricspb.StatusRequest{IncludeHlo: hlo}, &reply, limit); err != nil {
		return nil, err
	}
	return &reply, nil
}

// Close ends the connection.
func (c *Client) Close() error {
	c.mu.Lock()
	conn := c.conn
	c.conn = nil
	c.mu.Unlock()
	if conn == nil {
		return nil
	}
	return conn.Close()
}

func (c *Client) call(ctx context.Context, method string, request, reply proto.Message, limit int) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := c.connect()
	if err != nil {
		return fmt.Errorf("%s: %w", c.addr, err)
	}
	var trailer metadata.MD
	err = conn.Invoke(ctx, "/"+metricspb.Service+"/"+method, request, reply, grpc.MaxCallRecvMsgSize(limit), grpc.Trailer(&trailer))
	// gRPC sends a call before it reports the connection as ready, so an answer counts too.
	isSound := len(trailer) > 0 || conn.GetState() == connectivity.Ready
	switch code := status.Code(err); {
	case code == codes.OK:
		return nil
	case code == codes.NotFound, code == codes.Unimplemented && method != "GetRuntimeMetric":
		err = ErrNoMetric
	case code == codes.Unimplemented:
		err = errors.New("it speaks gRPC, but is not libtpu's metric service")
	case code == codes.DeadlineExceeded || ctx.Err() != nil:
		err = fmt.Errorf("no answer: %w", context.DeadlineExceeded)
	case code == codes.ResourceExhausted:
		err = fmt.Errorf("a reply is over the limit of %d MiB: %s", limit>>20, status.Convert(err).Message())
	case (code == codes.Unavailable || code == codes.Canceled) && !isSound:
		// On a sound connection the status is the runtime's, and must not end the other calls.
		err = c.drop(conn, err)
	default:
		err = fmt.Errorf("%s: %s", code, status.Convert(err).Message())
	}
	return fmt.Errorf("%s: %w", c.addr, err)
}

func (c *Client) connect() (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		return c.conn, nil
	}
	conn := new(connection)
	var err error
	conn.ClientConn, err = grpc.NewClient("passthrough:///"+url.PathEscape(c.addr), // an IPv6 zone has a %
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(maxGRPCReply), // spares the pings that size a window
		grpc.WithStaticConnWindowSize(maxGRPCReply),
		grpc.WithMaxHeaderListSize(64<<10),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(boundedCodec{})),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			socket, err := Dial(ctx, addr)
			conn.mu.Lock()
			defer conn.mu.Unlock()
			conn.dialErr = err
			return socket, err
		}))
	if err != nil {
		return nil, err
	}
	c.conn = conn
	return conn, nil
}

// drop closes a broken connection, whose back-off would hide the next job for
// up to two minutes, and returns the cause. Calls that the closing cancels get
// the same cause.
func (c *Client) drop(conn *connection, err error) error {
	conn.mu.Lock()
	if conn.dialErr == nil {
		conn.dialErr = fmt.Errorf("no gRPC answer: %s", status.Convert(err).Message())
	}
	cause := conn.dialErr
	conn.mu.Unlock()
	c.mu.Lock()
	first := c.conn == conn
	if first {
		c.conn = nil
	}
	c.mu.Unlock()
	if first {
		_ = conn.Close() // its only error is "already closed"
	}
	return cause
}

// Dial connects to a job's TCP port. It takes "localhost" as 127.0.0.1 and then
// ::1 without asking a resolver, which can be slow or broken on a sick host.
// Where nothing listens, the error is [ErrRefused].
func Dial(ctx context.Context, addr string) (net.Conn, error) {
	addrs := []string{addr}
	if host, port, err := net.SplitHostPort(addr); err == nil && (host == "localhost" || host == "") {
		addrs = []string{"127.0.0.1:" + port, "[::1]:" + port}
	}
	var dialer net.Dialer
	var errs []error
	for _, a := range addrs {
		conn, err := dialer.DialContext(ctx, "tcp", a)
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	if errors.Is(errors.Join(errs...), syscall.ECONNREFUSED) {
		return nil, ErrRefused
	}
	return nil, errs[0]
}
