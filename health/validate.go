package health

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Validate reports the first thing that is wrong with c.
func (c Config) Validate() error {
	hosts, slice := c.hostPlan(), c.slicePlan()
	if err := engine.ValidateProfile(hosts.Profile); err != nil {
		return err
	}
	if c.ExpectChips < 0 || c.ExpectChips > snapshot.MaxDevices {
		return fmt.Errorf("the expected number of chips is %d: want 1 to %d", c.ExpectChips, snapshot.MaxDevices)
	}
	if c.MinCores < 0 || c.MinCores > snapshot.MaxDevices {
		return fmt.Errorf("the least number of cores is %d: want 1 to %d", c.MinCores, snapshot.MaxDevices)
	}
	thresholds := slices.Concat(thresholdsOf(hosts.Rules), thresholdsOf(slice.Rules))
	for _, tuning := range c.Tunings {
		if !slices.ContainsFunc(thresholds, func(t *engine.Threshold) bool { return t.Name == tuning.Name }) {
			return fmt.Errorf("there is no threshold %q", tuning.Name)
		}
	}
	for _, t := range thresholds {
		if err := t.Validate(hosts.Settings); err != nil {
			return err
		}
	}
	for i, custom := range c.Custom {
		r, err := hosts.Rules[len(hosts.Rules)-len(c.Custom)+i], custom.validate()
		if hosts.Find(custom.ID) != r || slice.Find(custom.ID) != nil {
			err = errors.New("another rule has this id")
		}
		if err == nil && custom.Levels.Readiness.Trips() {
			err = fitsReadiness(r)
		}
		if err != nil {
			return fmt.Errorf("custom rule %q: %w", custom.ID, err)
		}
	}
	isRule := func(id string) bool { return hosts.Find(id) != nil || slice.Find(id) != nil }
	for _, id := range c.Skip {
		if !isRule(id) {
			return fmt.Errorf("cannot skip %q: there is no such rule", id)
		}
	}
	for _, id := range c.Require {
		if !hosts.Runs(id) && !slice.Runs(id) {
			return fmt.Errorf("cannot require %q: it is skipped, or no rule of the %s profile", id, hosts.Profile)
		}
	}
	for _, l := range c.Levels {
		err := validateLevel(l, hosts.Find(l.Rule))
		if r := slice.Find(l.Rule); r != nil {
			err = validateLevel(l, r)
		}
		if err != nil {
			return fmt.Errorf("level of %q: %w", l.Rule, err)
		}
	}
	return c.validateSilences(isRule)
}

func thresholdsOf[T any](rules []*engine.Rule[T]) []*engine.Threshold {
	var all []*engine.Threshold
	for _, r := range rules {
		all = append(all, r.Thresholds...)
	}
	return all
}

func validateLevel[T any](l Level, r *engine.Rule[T]) error {
	switch {
	case r == nil:
		return errors.New("there is no such rule")
	case !l.Status.Trips() && l.Status != Skip:
		return fmt.Errorf("%v is not a level: want warn, fail or skip", l.Status)
	case l.Profile == Readiness && l.Status.Trips():
		return fitsReadiness(r)
	}
	return engine.ValidateProfile(l.Profile)
}

func fitsReadiness[T any](r *engine.Rule[T]) error {
	for _, source := range r.Needs {
		if slices.Contains(costly, source) {
			return fmt.Errorf("it cannot run in readiness: it needs the %s source, and readiness loads no libtpu and scans no processes or packages", source)
		}
	}
	return nil
}
