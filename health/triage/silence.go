package triage

import (
	"errors"
	"fmt"
	"path"
	"time"
)

// A Silence keeps findings from counting in a verdict; they still show, marked.
// It covers those of one Rule, those with one Code, or with both set those of
// that rule with that code. It holds on the Hosts whose names match one of its
// patterns (see [path.Match]; none for all hosts), for snapshots taken before
// Until (zero for ever). It must give a Reason.
type Silence struct {
	Rule   string    `json:"rule,omitempty"`
	Code   string    `json:"code,omitempty"`
	Hosts  []string  `json:"hosts,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason"`
}

// Validate reports what is wrong with s, whatever rules and codes there are.
func (s Silence) Validate() error {
	switch {
	case s.Rule == "" && s.Code == "":
		return errors.New("a silence needs a rule or a code")
	case s.Reason == "":
		return errors.New("a silence needs a reason")
	}
	for _, pattern := range s.Hosts {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("%q is not a pattern of host names, such as pool-a-*", pattern)
		}
	}
	return nil
}
