package triage

import (
	"cmp"
	"slices"
	"strings"
)

// A Finding is what a rule found on a host or a slice, or what a log tells of a job.
// One that warns, fails or is unknown has a kind, a fix and subjects.
type Finding struct {
	Rule     string   `json:"rule,omitempty"` // empty for what a log tells
	Status   Status   `json:"status"`
	Summary  string   `json:"summary"`            // starts with the cause, so it survives being cut short
	Evidence []string `json:"evidence,omitempty"` // each line adds a fact to the summary
	Fix      string   `json:"fix,omitempty"`      // in a rule's result, it ends with Command

	Kind
	Command  string    `json:"command,omitempty"`  // does what Fix says, and can be pasted whole
	Subjects *Subjects `json:"subjects,omitempty"` // nil for a pass or a skip

	// Silenced is the silence that keeps this finding from counting, if any.
	Silenced *Silence `json:"silenced,omitempty"`
	// Notable marks a pass or a skip that a reader needs to see, such as one that
	// rests on a part of the evidence.
	Notable bool `json:"notable,omitempty"`
	// Skipped says why a rule was skipped.
	Skipped SkipReason `json:"skipped,omitempty"`
	// Remembered marks a fault that an earlier check found, and whose rule has not been checked since.
	Remembered bool `json:"remembered,omitempty"`
	// RestsOn names what showed a fault, where a check without that cannot refute it.
	RestsOn string `json:"rests_on,omitempty"`
	// Minor marks an unknown of a rule that could at most have warned.
	Minor bool `json:"-"`
	// Others are the less grave findings of the same rule, until a report writes them into Evidence.
	Others []Finding `json:"-"`
}

// A SkipReason says why a rule gave no answer.
type SkipReason string

// The reasons for a skip.
const (
	NotApplicable SkipReason = ""            // there is nothing to judge, such as no job
	NoEvidence    SkipReason = "no-evidence" // it applies, and what it judges by was not to be had
	NotAsked      SkipReason = "not-asked"   // it was left out, or needs a flag that was not given
	Explained     SkipReason = "explained"   // another rule reports the cause
)

// Unchecked reports whether f's rule applies, and lacked its evidence.
func (f Finding) Unchecked() bool {
	return f.Status == Unknown || f.Skipped == NoEvidence || f.Remembered
}

// Resting returns f as a finding that a check without basis cannot refute.
func (f Finding) Resting(basis string) Finding {
	f.RestsOn = basis
	return f
}

// Counts reports whether f has a say in the verdict.
func (f Finding) Counts() bool { return f.Silenced == nil && !f.Minor }

// About returns what f concerns, which for a pass or a skip is nothing.
func (f Finding) About() Subjects {
	if f.Subjects == nil {
		return Subjects{}
	}
	return *f.Subjects
}

// WithCommand returns f with a line that can be pasted whole. Other people's text in it must be quoted.
func (f Finding) WithCommand(command string) Finding {
	f.Command = command
	return f
}

// AboutChips returns f with the chips at these PCI addresses as subjects.
func (f Finding) AboutChips(addresses ...string) Finding {
	f.Subjects = new(f.About())
	f.Subjects.Chips = union(f.Subjects.Chips, addresses)
	return f
}

// AboutPIDs returns f with these processes as subjects. An id that is not
// positive names no process, and is left out.
func (f Finding) AboutPIDs(pids ...int) Finding {
	f.Subjects = new(f.About())
	f.Subjects.PIDs = slices.DeleteFunc(union(f.Subjects.PIDs, pids), func(pid int) bool { return pid <= 0 })
	return f
}

// AboutWorkers returns f with these workers as subjects, less those with no id.
func (f Finding) AboutWorkers(ids ...int) Finding {
	f.Subjects = new(f.About())
	f.Subjects.Workers = slices.DeleteFunc(union(f.Subjects.Workers, ids), func(id int) bool { return id < 0 })
	return f
}

// Noted returns a pass or a skip that a report shows even when it is brief.
func (f Finding) Noted() Finding {
	f.Notable = true
	return f
}

func union[T cmp.Ordered](a, b []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// Advice returns the fix with its command, as one line.
func (f Finding) Advice() string {
	switch {
	case f.Fix == "":
		return f.Command
	case f.Command == "" || f.Fix == f.Command || strings.HasSuffix(f.Fix, ": "+f.Command):
		return f.Fix
	}
	return f.Fix + ": " + f.Command
}

// Findings collects what a rule with several conditions sees.
type Findings []Finding

// Add appends findings.
func (fs *Findings) Add(f ...Finding) { *fs = append(*fs, f...) }

// Or returns the gravest finding, the first among equals, which carries the
// others with it; or else the fallback. What is known to be wrong outranks what
// could not be read.
func (fs Findings) Or(fallback Finding) Finding {
	if len(fs) == 0 {
		return fallback
	}
	var all Findings
	for _, f := range fs {
		all = append(all, f.Parts()...)
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(b.Status, a.Status) })
	lead := all[0]
	lead.Others = all[1:]
	return lead
}

// Parts undoes [Findings.Or].
func (f Finding) Parts() Findings {
	others := f.Others
	f.Others = nil
	return append(Findings{f}, others...)
}
