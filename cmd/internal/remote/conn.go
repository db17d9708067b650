package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	fastjson "github.com/go-json-experiment/json/v1"

	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A host says lines of the form "MARK WORD TEXT". All else is a banner, or a login script's chatter.
const mark = "tpuprobe-on-1"

// The words that a host says.
const (
	wordHere    = "here"    // its shell runs
	wordSend    = "send"    // it waits for the binary
	wordRefused = "refused" // it cannot run the agent, for the reason in the text
	wordReady   = "ready"   // the agent waits for questions
	wordBusy    = "busy"    // the agent works on one
	wordTell    = "tell"    // a step of that work, for people
	wordAnswer  = "answer"
	wordFailed  = "failed"
)

// maxAnswer bounds a line from a host.
const maxAnswer = 64 << 20

// A Refusal is the error of a host that is up, and cannot do what is asked.
type Refusal struct{ Err error }

func (r Refusal) Error() string { return r.Err.Error() }

// Refused reports whether err is a [Refusal].
func Refused(err error) bool { return errors.As(err, new(Refusal)) }

// A Conn is a connection to the agent on one host. It takes one question at a time.
type Conn struct {
	// Tell, if set, is told the steps that the host takes while it answers.
	Tell func(step string)

	p        *process
	lines    *bufio.Scanner
	patience time.Duration
	detach   func() bool
	wait     func() error
	heard    atomic.Pointer[time.Time] // nil unless an answer is awaited
}

// Dial starts the agent on a host. The connection ends with ctx, and must be closed.
func (s *Slice) Dial(ctx context.Context, h *Host) (*Conn, error) {
	if h.down != nil {
		return nil, h.down
	}
	for try := 1; ; try++ {
		c, err := s.dial(ctx, h)
		// sshd drops connections at random while many log in (MaxStartups), as on a jump host.
		dropped := err != nil && strings.Contains(err.Error(), "kex_exchange_identification")
		if !dropped || try == 4 {
			return c, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(rand.N(time.Duration(try) * time.Second)):
		}
	}
}

func (s *Slice) dial(ctx context.Context, h *Host) (*Conn, error) {
	argv, err := s.agentCommand()
	if err != nil {
		return nil, Refusal{err}
	}
	release, err := take(ctx, s.dialing)
	if err != nil {
		return nil, err
	}
	defer release()
	p, err := s.start(h.command(argv))
	if err != nil {
		return nil, Refusal{err}
	}
	c := &Conn{
		p: p, lines: bufio.NewScanner(p.stdout), patience: max(s.target.Patience, 5*heartbeat),
		detach: context.AfterFunc(ctx, p.stop), wait: sync.OnceValue(p.wait),
	}
	c.lines.Buffer(nil, maxAnswer)
	for reached := false; ; reached = true {
		p.watch(s.target.Patience)
		word, text, err := c.next()
		switch {
		case err != nil && reached && !p.silent.Load():
			return nil, Refusal{err} // as by sudo, or a libc that is too old
		case err != nil:
			return nil, err
		case word == wordReady:
			p.watch(0)
			return c, nil
		case word == wordRefused:
			c.Close()
			return nil, Refusal{errors.New(snapshot.PlainText(string(text)))}
		case word == wordSend:
			release()
			if err := s.send(ctx, p); err != nil {
				c.Close()
				return nil, Refusal{err}
			}
		}
	}
}

// send writes the binary. If the host stops reading, what it says next tells why.
func (s *Slice) send(ctx context.Context, p *process) error {
	p.watch(0)
	release, err := take(ctx, s.sending)
	if err != nil {
		return err
	}
	defer release()
	packed, err := s.payload.packed()
	for part := range slices.Chunk(packed, 64<<10) {
		p.alive()
		if _, err := p.stdin.Write(part); err != nil {
			break
		}
	}
	return err
}

// next returns the next thing that the host says, which is valid until the call after. An error has closed c.
func (c *Conn) next() (word string, text []byte, err error) {
	for c.lines.Scan() {
		if _, said, ok := bytes.Cut(c.lines.Bytes(), []byte(mark+" ")); ok {
			word, text, _ := bytes.Cut(said, []byte(" "))
			return string(word), text, nil
		}
	}
	c.detach()
	if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
		c.p.stop()
		_ = c.wait() // the error is our own signal
		return "", nil, fmt.Errorf("its answer is larger than the limit of %d MiB", maxAnswer>>20)
	}
	return "", nil, cmp.Or(c.wait(), c.p.complaint("the connection has ended"))
}

// A question is a line to the agent.
type question struct {
	Topic string          `json:"topic"`
	Body  json.RawMessage `json:"body"`
}

// Ask returns the host's answer as JSON, which is valid until the next question. After a
// [Refusal] the connection can go on; any other error has ended it.
func (c *Conn) Ask(topic string, body any) ([]byte, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, Refusal{err}
	}
	c.p.watch(c.patience)
	defer c.p.watch(0)
	c.heard.Store(new(time.Now()))
	defer c.heard.Store(nil)
	_ = json.NewEncoder(c.p.stdin).Encode(question{topic, encoded}) // if the tool has ended, next tells why
	for {
		word, text, err := c.next()
		switch {
		case err != nil:
			return nil, err
		case word == wordAnswer:
			return text, nil
		case word == wordFailed:
			return nil, Refusal{errors.New(snapshot.PlainText(string(text)))}
		case word == wordTell && c.Tell != nil:
			c.Tell(snapshot.PlainText(string(text)))
		case word != wordTell && word != wordBusy:
			c.Close() // the script, or gcloud, has begun again
			return nil, c.p.complaint("the connection has ended")
		}
		c.p.alive()
		c.heard.Store(new(time.Now()))
	}
}

// Quiet returns how long the host has said nothing while an answer is awaited. It may be called at any time.
func (c *Conn) Quiet() time.Duration {
	if heard := c.heard.Load(); heard != nil {
		return time.Since(*heard)
	}
	return 0
}

// Ask is [Conn.Ask] with the answer decoded.
func Ask[T any](c *Conn, topic string, body any) (answer T, err error) {
	text, err := c.Ask(topic, body)
	if err != nil {
		return answer, err
	}
	// Unlike encoding/json, this passes over a snapshot in the answer at little cost.
	if err := fastjson.Unmarshal(text, &answer); err != nil {
		return answer, Refusal{fmt.Errorf("its answer is damaged: %w", err)}
	}
	return answer, nil
}

// ClockError returns how far the host's clock is ahead of ours. It is zero unless it is more than the
// journey of a question could explain, so that clocks which agree are left as they are.
func (c *Conn) ClockError() (time.Duration, error) {
	var ahead, doubt time.Duration
	for try := range 3 {
		sent := time.Now()
		theirs, err := Ask[time.Time](c, topicClock, nil)
		if err != nil {
			return 0, err
		}
		if half := time.Since(sent) / 2; try == 0 || half < doubt {
			ahead, doubt = theirs.Sub(sent.Add(half)), half
		}
	}
	if ahead.Abs() <= doubt {
		return 0, nil
	}
	return ahead, nil
}

// Close ends the agent and the tool, and waits for the tool.
func (c *Conn) Close() {
	c.detach()
	_ = c.wait() // all answers are in
}

// Each connects to all hosts side by side, and calls work with each connection or with the reason for none.
// It calls progress after each host, and closes the connections.
func (s *Slice) Each(ctx context.Context, progress func(), work func(i int, c *Conn, err error)) {
	var all sync.WaitGroup
	for i, h := range s.Hosts {
		all.Go(func() {
			c, err := s.Dial(ctx, h)
			if err == nil {
				defer c.Close()
			}
			work(i, c, err)
			progress()
		})
	}
	all.Wait()
}
