// Package facts turns what a reader got, or the error that it met, into a fact.
package facts

import (
	"context"
	"errors"
	"io/fs"
	"syscall"
	"time"

	"github.com/tpuprobe/tpuprobe/libtpu/rpc"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// A GapError carries a gap whose reason no system error expresses.
type GapError struct{ snapshot.Gap }

func (e GapError) Error() string { return e.String() }

// NotPresent is the error for what the host does not have.
func NotPresent(detail string) error {
	return GapError{snapshot.Gap{Reason: snapshot.NotPresent, Detail: detail}}
}

// Declined is the error for what the probe chose not to read.
func Declined(detail string) error {
	return GapError{snapshot.Gap{Reason: snapshot.Declined, Detail: detail}}
}

// Absent reports whether err says that a file or a process is not there.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESRCH)
}

// GapOf returns the gap that an error leaves.
func GapOf(err error) snapshot.Gap {
	if g := (GapError{}); errors.As(err, &g) {
		return g.Gap
	}
	reason := snapshot.Malformed
	switch {
	case Absent(err), errors.Is(err, rpc.ErrRefused), errors.Is(err, rpc.ErrNoMetric):
		reason = snapshot.NotPresent
	case errors.Is(err, fs.ErrPermission):
		reason = snapshot.Denied
	case errors.Is(err, context.Canceled):
		reason = snapshot.Cancelled
	case errors.Is(err, context.DeadlineExceeded):
		reason = snapshot.TimedOut
	}
	return snapshot.Gap{Reason: reason, Detail: Sanitize(err.Error())}
}

// Sanitize makes another program's text safe to keep and to print. A secret that the cut divides is still masked.
func Sanitize(s string) string {
	const limit = 4 << 10
	if len(s) > limit {
		s = s[:limit] + "..."
	}
	return snapshot.PlainText(s)
}

// Of stamps the outcome of reading a source.
func Of[T any](source snapshot.Source, v T, err error) snapshot.Fact[T] {
	origin := snapshot.Origin{Source: source, Time: Now()}
	if err != nil {
		return snapshot.Missing[T](GapOf(err), origin)
	}
	return snapshot.Known(v, origin)
}

// Part is factOf for a fact inside another, whose origin it shares.
func Part[T any](v T, err error) snapshot.Fact[T] {
	if gap := (snapshot.Gap{}); err != nil {
		if gap = GapOf(err); gap.Reason == snapshot.NotPresent {
			gap.Detail = "" // its place says what is absent
		}
		return snapshot.Missing[T](gap, snapshot.Origin{})
	}
	return snapshot.Known(v, snapshot.Origin{})
}

// Now is in the form that JSON keeps, so that a replay computes the same ages.
func Now() time.Time { return time.Now().UTC().Truncate(time.Millisecond) }
