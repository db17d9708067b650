package serve

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
)

// handler serves the routes. All of them only read the state; a client that
// has gone away is no error of ours, so writes are not checked.
func (s *state) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if st := s.current(); st.ready {
			plain(w, http.StatusOK, "ready: "+st.reason)
		} else {
			plain(w, http.StatusServiceUnavailable, "not ready: "+st.reason)
		}
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if st := s.current(); st.stale {
			plain(w, http.StatusServiceUnavailable, st.reason)
		} else {
			plain(w, http.StatusOK, "ok")
		}
	})
	mux.HandleFunc("GET /report", s.document(func(d documents) page { return d.report }))
	mux.HandleFunc("GET /snapshot", s.document(func(d documents) page { return d.snapshot }))
	mux.HandleFunc("GET /metrics", s.metrics)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		plain(w, http.StatusOK, "tpuprobe: /readyz /healthz /report /snapshot /metrics")
	})
	return http.MaxBytesHandler(mux, 4<<10)
}

func plain(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, text+"\n")
}

// document refuses to serve a stale page, which a slice's verdict would take for the present.
func (s *state) document(choose func(documents) page) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		st := s.current()
		if st.last == nil || st.stale {
			plain(w, http.StatusServiceUnavailable, st.reason)
			return
		}
		shown := st.last.remote
		if caller, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && caller.Addr().IsLoopback() {
			shown = st.last.local
		}
		body, err := choose(shown)()
		if err != nil {
			plain(w, http.StatusInternalServerError, err.Error())
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}
}

// metrics keeps serving a stale result: its timestamp is what alerts look at.
func (s *state) metrics(w http.ResponseWriter, _ *http.Request) {
	st := s.current()
	var body []byte
	if st.last != nil {
		var err error
		if body, err = st.last.metrics(); err != nil {
			plain(w, http.StatusInternalServerError, err.Error())
			return
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(body)
	writeGauge(w, "tpuprobe_ready", "1 while /readyz answers 200.", st.ready)
	writeGauge(w, "tpuprobe_config_ok", "0 while the config file is refused, and the last good one is in force.", !s.badSettings.Load())
}

func writeGauge(w io.Writer, name, help string, set bool) {
	value := 0
	if set {
		value = 1
	}
	_, _ = fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s gauge\n%[1]s %[3]d\n", name, help, value)
}
