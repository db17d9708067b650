package libtpu

import (
	"context"
	"errors"
	"strings"
	"unicode"

	"github.com/tpuprobe/tpuprobe/libtpu/internal/dl"
)

// A FailureKind says in which way a library failed.
type FailureKind string

// The kinds of Failure.
const (
	NotLoaded   FailureKind = "not-loaded"  // dlopen failed
	NoSymbol    FailureKind = "no-symbol"   // the library lacks the entry point
	Unsupported FailureKind = "unsupported" // the SDK's header differs, or PJRT is too old for the call
	Mismatch    FailureKind = "mismatch"    // PJRT is too new: it refuses the size of a call's arguments
	Refused     FailureKind = "refused"     // the library returned an error
	Crashed     FailureKind = "crashed"     // a signal ended the child; the message names it
	Exited      FailureKind = "exited"      // the library called exit
	TimedOut    FailureKind = "timed-out"   // the context ended, by its deadline or by cancellation
	BadReply    FailureKind = "bad-reply"   // the answer was malformed or above a limit
)

// The stages of the work, as Step and Failure name them.
const (
	stageLoad       = "load"
	stageInitialize = "initialize"
	stageTopology   = "topology"
	stageSDK        = "sdk"
	stageClient     = "client"
	stageCompile    = "compile"
	stageExecute    = "execute"
	stageHBM        = "hbm"
	stageLink       = "link"
	stageAllReduce  = "all-reduce"
	stageSpeed      = "speed"
	stageClose      = "close"
)

// A Failure is an error that the library is to blame for. Other errors mean
// that it could not be asked: a wrong request, or a child that did not start.
type Failure struct {
	Kind FailureKind

	// Stage is "load"; then "initialize" or "topology" for Describe, "sdk" for
	// ReadSDK, and the stages of a [Step] for Exercise.
	Stage string

	LocalID int    // the device being worked on, else -1
	Message string // one line, with the library's last useful line of stderr if there is one

	cause   error
	aborted bool // the child ended by SIGABRT
}

func (f *Failure) Error() string { return f.Message }

// Unwrap returns the context's error for a failure of kind TimedOut.
func (f *Failure) Unwrap() error { return f.cause }

// failureOf classifies an error from the library. The transcript adds where it happened.
func failureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	kind := Refused
	if e, ok := errors.AsType[*dl.Error](err); ok {
		kind = [...]FailureKind{
			dl.NotLoaded:   NotLoaded,
			dl.NoSymbol:    NoSymbol,
			dl.Unsupported: Unsupported,
			dl.Mismatch:    Mismatch,
			dl.Refused:     Refused,
			dl.Malformed:   BadReply,
		}[e.Cause]
	}
	return &Failure{Kind: kind, Message: err.Error()}
}

// timedOut is the failure for a context that ended before the work did.
func (t *transcript) timedOut(ctx context.Context) *Failure {
	what, cause := "the call was canceled", ctx.Err()
	// A caller's watchdog cancels, and gives the deadline as its cause.
	if errors.Is(cause, context.DeadlineExceeded) || errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		what, cause = "the library did not answer in time", context.DeadlineExceeded
	}
	f := t.failure(TimedOut, what+t.during())
	f.cause = cause
	return f
}

// oneLine makes a library's text fit to print: one line, of bounded length,
// with no control characters.
func oneLine(s string) string {
	const limit = 2000
	s = strings.Join(strings.FieldsFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if len(s) > limit {
		s = s[:limit] + "..."
	}
	return strings.ToValidUTF8(s, "?")
}
