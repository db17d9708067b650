package fakes

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// serveHTTP serves on the port until stop is called.
func serveHTTP(p port, handler http.Handler) (stop func(), err error) {
	l, err := p.listen()
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(l) // it always ends with an error
	}()
	return func() {
		_ = server.Close()
		<-done
	}, nil
}

// metadata is what the Compute Engine metadata server announces.
type metadata struct {
	maintenance, preempted, upcoming string
	machineType                      string // empty for none
	noAttributes                     bool
}

func (p *plan) metadataServer(requests *atomic.Int64) http.Handler {
	mux := http.NewServeMux()
	serve := func(path, value string) {
		mux.HandleFunc("GET /computeMetadata/v1/instance/"+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/text")
			fmt.Fprint(w, value)
		})
	}
	serve("maintenance-event", p.metadata.maintenance)
	serve("preempted", p.metadata.preempted)
	serve("upcoming-maintenance", p.metadata.upcoming)
	if p.metadata.machineType != "" {
		serve("machine-type", "projects/1/machineTypes/"+p.metadata.machineType)
	}
	if !p.metadata.noAttributes && p.typ != "" {
		var endpoints []string
		for i, name := range p.workers() {
			endpoints = append(endpoints, fmt.Sprintf("%s:%d:192.0.2.%d", name, i, 10+i))
		}
		serve("attributes/accelerator-type", p.typ)
		serve("attributes/agent-worker-number", itoa(p.worker))
		serve("attributes/worker-network-endpoints", strings.Join(endpoints, ","))
		serve("attributes/tpu-env", fmt.Sprintf("ACCELERATOR_TYPE: '%s'\nCHIPS_PER_HOST_BOUNDS: '%s'\nHOST_BOUNDS: '%s'\n"+
			"RUNTIME_VERSION: 'example.com/tpu/runtime:20260101'\nTOPOLOGY: '%s'\nWORKER_ID: '%d'\nZONE: 'us-east5-b'\n",
			p.typ, p.block(), p.hosts, p.shape(), p.worker))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { errorPage(w, http.StatusNotFound) })

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("Metadata-Flavor", "Google")
		if r.Header.Get("Metadata-Flavor") != "Google" {
			errorPage(w, http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func errorPage(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Type", "text/html; charset=UTF-8")
	w.WriteHeader(code)
	fmt.Fprintf(w, "<!DOCTYPE html>\n<html lang=en>\n<title>Error %d (%s)</title>\n</html>\n", code, http.StatusText(code))
}

func prometheusServer(page string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		fmt.Fprint(w, page)
	})
	return mux
}

// usualPage is what a job that checkpoints with Orbax and reads with PyGrain exports.
func usualPage() string {
	var b strings.Builder
	single := func(name, kind, labels string, value float64) {
		fmt.Fprintf(&b, "# TYPE %s %s\n%[1]s%[3]s %[4]g\n", name, kind, labels, value)
	}
	histogram := func(name, label string, unit float64) {
		fmt.Fprintf(&b, "# TYPE %s histogram\n", name)
		for i, count := range []int{3, 24, 36, 40} {
			fmt.Fprintf(&b, "%s_bucket{%s,le=\"%g\"} %d\n", name, label, unit*float64(int(1)<<(2*i)), count)
		}
		fmt.Fprintf(&b, "%s_bucket{%s,le=\"+Inf\"} 40\n%[1]s_count{%[2]s} 40\n%[1]s_sum{%[2]s} %[3]g\n", name, label, 330*unit)
	}
	single("process_open_fds", "gauge", "", 212)
	single("jax_orbax_write_gbytes", "gauge", "", 48.5)
	single("jax_orbax_write_gbytes_per_sec", "gauge", "", 1.75)
	single("jax_orbax_write_start_total", "counter", "", 40)
	single("jax_orbax_write_success_total", "counter", "", 39)
	single("jax_orbax_write_storage_type_total", "counter", `{storage_type="gcs"}`, 40)
	single("jax_orbax_read_start_total", "counter", "", 40)
	histogram("jax_checkpoint_write_async_total_duration_secs", `storage_type="gcs"`, 2)
	histogram("jax_orbax_read_total_duration_secs", `storage_type="gcs"`, 1)
	single("grain_python_dataset_prefetch_buffer_ready_count", "gauge", "", 16)
	single("grain_python_data_sources_bytes_read_total", "counter", `{source="ArrayRecordDataSource"}`, 3*gib)
	histogram("grain_python_dataset_source_read_time_ns", `source="ArrayRecordDataSource"`, 25000)
	return b.String()
}
