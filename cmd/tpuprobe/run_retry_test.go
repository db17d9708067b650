package main_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestOnlyAPreemptionIsRetriedAfterSIGTERM(t *testing.T) {
	t.Parallel()
	const (
		dies  = `echo ready; exec cat`
		saves = `trap 'exit 0' TERM; echo ready; read line`
		// What a job says as it is cancelled is no reason to try again.
		complains = `trap 'echo "E0101 00:00:00.000000 7 log.cc:1] No space left on device"; exit 3' TERM; echo ready; read line`
	)
	host := start(t, "v6e-4")
	for name, tt := range map[string]struct {
		job, key, value string
		signalled       bool
		exit            int
	}{
		"preempted":                      {dies, "preempted", "TRUE", true, 42},
		"preempted, and it saves":        {saves, "preempted", "TRUE", true, 42},
		"preempted, and it leaves first": {dies, "preempted", "TRUE", false, 42},
		"maintenance":                    {saves, "maintenance-event", "TERMINATE_ON_HOST_MAINTENANCE", true, 42},
		"finished before maintenance":    {dies, "maintenance-event", "TERMINATE_ON_HOST_MAINTENANCE", false, 0},
		"cancelled":                      {dies, "preempted", "FALSE", true, -1},
		"cancelled, and it saves":        {saves, "preempted", "FALSE", true, 0},
		"cancelled, and it complains":    {complains, "preempted", "FALSE", true, 3},
	} {
		t.Run(name, func(t *testing.T) {
			var announced atomic.Bool
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if announced.Load() && path.Base(r.URL.Path) == tt.key {
					_, _ = io.WriteString(w, tt.value)
				} else {
					http.NotFound(w, r)
				}
			}))
			defer server.Close()
			file := t.TempDir() + "/end"
			cmd := command(host, running(tt.job, "--profile", "readiness", "--timeout", "1m", "--metadata", "--retry-code", "42", "--output-file", file)...)
			cmd.Env = append(cmd.Env, "GCE_METADATA_HOST="+server.Listener.Addr().String())
			s := startSession(t, cmd)
			s.says("ready")
			announced.Store(true)
			if tt.signalled {
				must(t, s.Process.Signal(syscall.SIGTERM))
				awaitState(t, s.Process, "Z")
			}
			s.ends(tt.exit)
			if saved := contentOf(t, file); (decodeEnd(t, saved).Cause.Owner == "platform") != (tt.exit == 42) || strings.Contains(saved, `"retry":true`) != (tt.exit == 42) {
				t.Errorf("got %s", saved)
			}
		})
	}
}

// until reads as far as the first line that has the text.
func (s *session) until(text string) {
	s.t.Helper()
	for before := ""; ; {
		line, err := s.out.ReadString('\n')
		if strings.Contains(line, text) {
			return
		}
		if before += line; err != nil {
			s.t.Fatalf("no %q in %q: %v", text, before, err)
		}
	}
}

func TestAVictimWaits(t *testing.T) {
	t.Parallel()
	const victim = `echo 'F0101 00:00:00.000000 7 client.h:77] Terminating process because the JAX distributed service detected fatal errors. ` +
		`This most likely indicates that another task died' >&2; exit 134`
	host := start(t, "v6e-4")
	s := startSession(t, command(host, running(victim, "--retry-code", "42", "--peer-wait", "1h")...))
	s.until("waiting 1h0m0s")
	if r := run(t, host, running("true", "--wait", "0")...); r.code != 0 {
		t.Errorf("the chips are not free meanwhile: %+v", r)
	}
	must(t, s.Process.Signal(syscall.SIGTERM))
	s.ends(134)
	if r := run(t, host, running(victim, "--retry-code", "42", "--peer-wait", "10ms")...); r.code != 42 {
		t.Errorf("after the wait: %+v", r)
	}
	if r := run(t, host, running(victim, "--peer-wait", "1h")...); r.code != 134 {
		t.Errorf("without a retry code: %+v", r)
	}
}

func TestRetryTermTakesAnySIGTERMForAPreemption(t *testing.T) {
	t.Parallel()
	s := startSession(t, command(start(t, "v6e-4"), lightly(`trap 'exit 0' TERM; echo ready; read line`, "--retry-code", "42", "--retry-term")...))
	s.says("ready")
	must(t, s.Process.Signal(syscall.SIGTERM))
	s.until("the host is being preempted")
	s.ends(42)
}

func TestRunWithholdsTheRetryCodeFromAJobThatGetsNowhere(t *testing.T) {
	t.Parallel()
	const job = `for i in $STEPS; do echo "step $i loss 1"; done; echo 'E0101 00:00:00.000000 7 log.cc:1] No space left on device'; exit 3`
	host, dir := start(t, "v6e-4"), t.TempDir()
	attempts := []struct {
		steps string
		exit  int
	}{{"", 42}, {"", 42}, {"", 42}, {"1 2", 42}, {"1 2", 42}, {"1 2 3", 42}, {"3", 42}, {"3", 3}}
	for i, attempt := range attempts {
		cmd := command(host, running(job, "--retry-code", "42", "--state", dir, "--timeout", patientTimeout)...)
		cmd.Env = append(cmd.Env, "STEPS="+attempt.steps)
		if r := finish(t, host, cmd); r.code != attempt.exit || strings.Contains(r.stderr, "retry code is withheld") != (attempt.exit == 3) {
			t.Fatalf("attempt %d: got %+v; want exit %d", i, r, attempt.exit)
		}
	}
	r := run(t, host, "history", "--state", dir, "-o", "json")
	var past struct {
		Jobs []struct {
			Outcome string
			Cause   struct{ Code string }
		}
	}
	must(t, json.Unmarshal([]byte(r.stdout), &past))
	if n := len(attempts); len(past.Jobs) != n || past.Jobs[n-1].Outcome != "failed" || past.Jobs[n-1].Cause.Code != "disk-full" {
		t.Errorf("got %s", r.stdout)
	}
}
