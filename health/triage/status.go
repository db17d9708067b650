package triage

import (
	"fmt"
	"strings"
)

// A Status is the outcome of one rule, or the verdict over all of them.
type Status int

// The statuses. The zero value is Unknown, so that a result which nobody
// filled in cannot be taken for a pass.
const (
	Unknown Status = iota // the rule applies, and its evidence could not be read
	Pass                  // checked and fine
	Skip                  // the rule does not apply
	Warn                  // worth a look, though a job will probably run
	Fail                  // a job will not run, or will run wrong
)

var statusNames = [...]string{Unknown: "unknown", Pass: "pass", Skip: "skip", Warn: "warn", Fail: "fail"}

// String returns the status in lower case, as JSON spells it.
func (s Status) String() string {
	if s < Unknown || s > Fail {
		return fmt.Sprintf("Status(%d)", int(s))
	}
	return statusNames[s]
}

// MarshalText implements [encoding.TextMarshaler].
func (s Status) MarshalText() ([]byte, error) {
	if s < Unknown || s > Fail {
		return nil, fmt.Errorf("%v is not a status", s)
	}
	return []byte(statusNames[s]), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler]. It accepts any letter case.
func (s *Status) UnmarshalText(text []byte) error {
	for i, name := range statusNames {
		if strings.EqualFold(name, string(text)) {
			*s = Status(i)
			return nil
		}
	}
	return fmt.Errorf("%q is not a status: want pass, warn, fail, skip or unknown", text)
}

// Trips reports whether s says that something is wrong. As a level, such a
// status means that the rule runs.
func (s Status) Trips() bool { return s == Warn || s == Fail }
