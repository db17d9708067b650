package run

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/probe/child"
)

// A witness is the helper in our process group. A signal that it gets too was sent to all
// of us, as by a terminal, "kill %1" or systemd, and so has reached the job already.
// Nothing in a signal itself tells that.
type witness struct {
	*child.Child
	reports chan sighting
	seen    []sighting
}

type sighting struct {
	signal syscall.Signal
	time   time.Time
}

// rollCall has the highest number, so a witness reports it after any signal that came before.
const rollCall = syscall.Signal(64)

// startWitness gives it the job's arguments, so that a "pkill -f" that finds us by them finds it too.
func startWitness(job []string) (*witness, error) {
	h, err := startHelper(&exec.Cmd{Args: append([]string{witnessName}, job...)})
	if err != nil {
		return nil, err
	}
	w := &witness{Child: h, reports: make(chan sighting, signalRoom)}
	go func() {
		defer close(w.reports)
		for number := make([]byte, 1); ; {
			if _, err := h.Answers.Read(number); err != nil {
				return
			}
			w.reports <- sighting{syscall.Signal(number[0]), time.Now()}
		}
	}()
	return w, nil
}

// saw reports whether the witness got a signal that we have just got.
func (w *witness) saw(sig syscall.Signal) bool {
	const (
		spread   = 20 * time.Millisecond // systemd and Slurm signal one process after another
		patience = 2 * time.Second
	)
	now := time.Now()
	time.Sleep(spread)
	_ = w.Process.Signal(rollCall) // the reports of a dead witness have ended
	for timeout, answered := time.After(patience), false; !answered; {
		select {
		case s, open := <-w.reports:
			if answered = !open || s.signal == rollCall; !answered {
				w.seen = append(w.seen, s)
			}
		case <-timeout:
			answered = true
		}
	}
	w.seen = slices.DeleteFunc(w.seen, func(s sighting) bool { return now.Sub(s.time) > patience })
	i := slices.IndexFunc(w.seen, func(s sighting) bool { return s.signal == sig })
	if i >= 0 {
		w.seen = slices.Delete(w.seen, i, i+1)
	}
	return i >= 0
}

// witnessSignals is the witness's main.
func witnessSignals() {
	signals := becomeHelper()
	go func() {
		for sig := range signals {
			_, _ = os.Stdout.Write([]byte{byte(sig.(syscall.Signal))}) // if nobody listens, stdin has ended too
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin) // any end will do
}
