package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tpuprobe/tpuprobe/cmd/internal/reports"
	"github.com/tpuprobe/tpuprobe/health/explain"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

const (
	// jobsFile is apart from the host's own records: a job outlives a machine, and they start afresh with each.
	jobsFile    = "jobs"
	maxAttempts = 200
	// relaunchWithin tells a launcher's retry, whose wait is lost time, from a person's new start. It is our own choice.
	relaunchWithin = time.Hour
)

// TooOften is how many equal failures in a row, with no step gained, show that another try is no use.
const TooOften = 3

// An Ending is how an attempt ended.
type Ending struct {
	explain.Attempt
	Seconds   float64
	Preempted bool
}

// RecordJob remembers that a command was started at a time, and how that attempt ended. While it runs,
// end is nil. It returns how often the job has now failed in this way with no step gained.
func (m *Memory) RecordJob(ctx context.Context, command []string, start time.Time, end *Ending) (repeats int) {
	if !m.Writes() {
		return 0
	}
	attempt := attemptOf(command, start, end)
	m.mu.Lock()
	defer m.mu.Unlock()
	all, err := visit(ctx, m, func(f folder) ([]reports.Attempt, error) { return f.putAttempt(m.patience(), attempt) })
	if m.report(err); err != nil {
		return 0
	}
	return repeatsOf(triesUpTo(attempt, all))
}

// triesUpTo returns the attempts of a job that ran one after another, up to last. Workers that share
// the folder each record the same try, and only one of those counts.
func triesUpTo(last reports.Attempt, all []reports.Attempt) []reports.Attempt {
	const rounding = 1 // second
	tries := []reports.Attempt{last}
	for _, a := range slices.Backward(all) {
		gap := tries[len(tries)-1].Start.Sub(a.Start).Seconds()
		if a.Job == last.Job && gap > 0 && a.Seconds < gap+rounding {
			tries = append(tries, a)
		}
	}
	slices.Reverse(tries)
	return tries
}

func attemptOf(command []string, start time.Time, end *Ending) reports.Attempt {
	hash := sha256.Sum256([]byte(strings.Join(command, "\x00")))
	a := reports.Attempt{Job: fmt.Sprintf("%x", hash[:3]), Start: start.UTC().Truncate(time.Millisecond), Outcome: explain.NoEnd}
	if end == nil {
		return a
	}
	a.Seconds, a.Outcome, a.LastStep, a.Preempted = end.Seconds, end.Outcome, end.LastStep, end.Preempted
	if c := end.Cause; c != nil {
		brief := func(s string) string { return snapshot.PlainText(s[:min(len(s), 400)]) }
		a.Cause = &reports.AttemptCause{Code: c.Code, Owner: c.Owner, Action: c.Action, Summary: brief(c.Summary)}
		if w := c.Where; w != nil {
			a.Cause.Where = &explain.Where{File: brief(w.File), Line: w.Line, Function: brief(w.Function), Package: brief(w.Package)}
		}
	}
	return a
}

// readJobs returns a state that has only the attempts, oldest first.
func (f folder) readJobs() (st state, err error) {
	data, err := f.readFile(jobsFile)
	if err == nil {
		err = st.decode(data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return state{}, fmt.Errorf("%s: %w", f.path(jobsFile), err)
	}
	return st, nil
}

// putAttempt stores an attempt in place of its own start, and returns all that are kept.
func (f folder) putAttempt(patience time.Duration, attempt reports.Attempt) (all []reports.Attempt, err error) {
	err = f.locked(patience, func() error {
		st, err := f.readJobs()
		if err != nil {
			return err
		}
		all = st.attempts
		if i := slices.IndexFunc(all, func(a reports.Attempt) bool { return a.Job == attempt.Job && a.Start.Equal(attempt.Start) }); i >= 0 {
			all[i] = attempt
		} else {
			all = append(all, attempt)
		}
		all = all[max(0, len(all)-maxAttempts):]
		records := make([]record, len(all))
		for i := range all {
			records[i].Attempt = &all[i]
		}
		return f.replace(jobsFile, encode(records), true)
	})
	return all, err
}

// counts reports whether an attempt can be one of a run of equal failures.
func counts(a reports.Attempt) bool {
	failed := a.Outcome == explain.Failed || a.Outcome == explain.Hung
	return failed && !a.Preempted && a.Cause != nil && a.LastStep != nil
}

func sameFailure(a, b *reports.AttemptCause) bool {
	place := func(c *reports.AttemptCause) explain.Where { return *cmp.Or(c.Where, new(explain.Where)) }
	return a.Code == b.Code && a.Owner == b.Owner && place(a) == place(b)
}

// repeatsOf returns the length of the run of equal failures with which one job's attempts end.
// An attempt that does not count leaves the run as it is, unless it gains a step or finishes.
func repeatsOf(attempts []reports.Attempt) (repeats int) {
	var failure *reports.AttemptCause
	furthest := 0
	for _, a := range attempts {
		gained := a.LastStep != nil && a.LastStep.Step > furthest
		switch {
		case counts(a) && failure != nil && sameFailure(a.Cause, failure) && !gained:
			repeats++
		case counts(a):
			repeats, failure, furthest = 1, a.Cause, a.LastStep.Step
		case gained || a.Outcome == explain.Finished:
			repeats, failure = 0, nil
		}
	}
	if len(attempts) == 0 || !counts(attempts[len(attempts)-1]) {
		return 0
	}
	return repeats
}

// weigh fills in what each attempt gained and lost, by those of the same job before and after it.
func weigh(attempts []reports.Attempt) {
	furthest, previous := map[string]int{}, map[string]*reports.Attempt{}
	for i := range attempts {
		a := &attempts[i]
		if p := previous[a.Job]; p != nil && isLoss(*p) {
			if wait := a.Start.Sub(p.Start).Seconds() - p.Seconds; wait > 0 && wait <= relaunchWithin.Seconds() {
				p.LostSeconds += math.Round(wait)
			}
		}
		if previous[a.Job] = a; a.LastStep != nil {
			a.StepsGained = new(max(0, a.LastStep.Step-furthest[a.Job]))
			furthest[a.Job] += *a.StepsGained
		}
		if isLoss(*a) {
			a.LostSeconds = math.Round(secondsWithoutGain(*a))
		}
		if a.Outcome == explain.Finished {
			delete(furthest, a.Job)
		}
	}
}

func isLoss(a reports.Attempt) bool { return a.Cause != nil && a.Outcome != explain.Finished }

// secondsWithoutGain counts all of a failed attempt whose steps are not known, as nothing shows that it saved any.
func secondsWithoutGain(a reports.Attempt) float64 {
	switch {
	case a.StepsGained == nil && a.Outcome == explain.Stopped:
		return 0 // it was given time to save
	case a.StepsGained == nil || *a.StepsGained == 0:
		return a.Seconds
	case a.LastStep.Time.IsZero():
		return 0
	}
	return min(max(a.Seconds-a.LastStep.Time.Sub(a.Start).Seconds(), 0), a.Seconds)
}

// lossesOf sums up weighed attempts by their cause, the costliest first.
func lossesOf(attempts []reports.Attempt) []reports.Loss {
	losses := []reports.Loss{}
	for _, a := range attempts {
		if !isLoss(a) {
			continue
		}
		i := slices.IndexFunc(losses, func(l reports.Loss) bool { return l.Code == a.Cause.Code && l.Owner == a.Cause.Owner })
		if i < 0 {
			i, losses = len(losses), append(losses, reports.Loss{Code: a.Cause.Code, Owner: a.Cause.Owner})
		}
		losses[i].Times++
		losses[i].Seconds += a.LostSeconds
	}
	slices.SortStableFunc(losses, func(a, b reports.Loss) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return losses
}
