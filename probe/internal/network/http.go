package network

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/rpc"
	"github.com/tpuprobe/tpuprobe/probe/internal/facts"
)

const httpTimeout = 2 * time.Second

// A statusError is an answer that is neither a page nor "not found".
type statusError struct {
	url  string
	code int
	body string
}

func (e statusError) Error() string { return fmt.Sprintf("%s: status %d", e.url, e.code) }

// Fetch gets a page directly: no proxy, no redirect, and at most limit bytes.
func Fetch(ctx context.Context, url string, header http.Header, limit int) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, httpTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header
	transport := http.Transport{
		// The transport would let a dial outlive its request.
		DialContext:            func(_ context.Context, _, addr string) (net.Conn, error) { return rpc.Dial(ctx, addr) },
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: 64 << 10,
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusNotFound:
		return nil, facts.NotPresent(facts.Sanitize(url) + " is not found")
	case resp.StatusCode != http.StatusOK:
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 4<<10)) // the status is the error
		return nil, statusError{url, resp.StatusCode, string(body)}
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return nil, fmt.Errorf("%s: a web page, not a value", url)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, int64(limit)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	} else if len(body) > limit {
		return nil, fmt.Errorf("%s: the page is over the limit of %d MiB", url, limit>>20)
	}
	return body, nil
}
