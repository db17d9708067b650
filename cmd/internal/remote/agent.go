package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// AgentCommand is the first argument of this program when it answers for a host.
const AgentCommand = "on-agent"

const (
	heartbeat = time.Second
	// abandoned is how long an agent waits for a question. A connection can break without its end being told.
	abandoned = 15 * time.Minute

	topicClock = "clock"
)

// A Handler answers the questions on one topic. It may tell of its steps.
type Handler func(ctx context.Context, body json.RawMessage, tell func(step string)) (any, error)

// Handle returns the handler that calls answer with each question decoded.
func Handle[Q, A any](answer func(ctx context.Context, q Q, tell func(step string)) (A, error)) Handler {
	return func(ctx context.Context, body json.RawMessage, tell func(string)) (any, error) {
		var q Q
		if err := json.Unmarshal(body, &q); err != nil {
			return nil, err
		}
		return answer(ctx, q, tell)
	}
}

// Serve is the agent. It answers until its input ends, even in the middle of an answer. The arguments
// are those after [AgentCommand]: the folder to work in and, if it must be a certain one, the release.
func Serve(ctx context.Context, args []string, in io.Reader, out io.Writer, handlers map[string]Handler) error {
	switch {
	case len(args) == 0:
		return errors.New(AgentCommand + " is what --on runs on each host")
	case len(args) > 1 && args[1] != releaseID():
		return errors.New("this is another release")
	}
	_ = os.Chdir(args[0]) // it may be closed to us, and a relative path then names its own trouble
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	questions := make(chan question)
	go func() {
		defer cancel()
		for decoder := json.NewDecoder(in); ; {
			var q question
			if decoder.Decode(&q) != nil {
				return
			}
			questions <- q
		}
	}()
	a := agent{out: out, handlers: handlers}
	a.say(wordReady, "")
	for {
		select {
		case q := <-questions:
			a.await(ctx, q)
		case <-time.After(abandoned):
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

type agent struct {
	handlers map[string]Handler
	mu       sync.Mutex
	out      io.Writer
}

// say starts on a line of its own, whatever a login script has left unfinished.
func (a *agent) say(word, text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fmt.Fprintf(a.out, "\n%s %s %s\n", mark, word, strings.ReplaceAll(text, "\n", " ")) // if nobody listens, the input ends too
}

// await has a question answered, and meanwhile shows that the host is alive.
func (a *agent) await(ctx context.Context, q question) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if answer, err := a.answer(ctx, q); err != nil {
			a.say(wordFailed, err.Error())
		} else {
			a.say(wordAnswer, string(answer))
		}
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(heartbeat):
			a.say(wordBusy, "")
		case <-ctx.Done():
			select {
			case <-done: // it has ended its children
			case <-time.After(grace / 4):
			}
			return
		}
	}
}

func (a *agent) answer(ctx context.Context, q question) ([]byte, error) {
	if q.Topic == topicClock {
		return json.Marshal(time.Now())
	}
	handler, ok := a.handlers[q.Topic]
	if !ok {
		return nil, fmt.Errorf("its tpuprobe knows nothing of %q", q.Topic)
	}
	answer, err := handler(ctx, q.Body, func(step string) { a.say(wordTell, step) })
	if err != nil {
		return nil, err
	}
	return json.Marshal(answer)
}
