package health

import (
	"slices"

	"github.com/tpuprobe/tpuprobe/health/internal/engine"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// Result returns what the rule with that id found, if it is in the profile.
func (r Report) Result(rule string) (Result, bool) {
	i := slices.IndexFunc(r.Results, func(res Result) bool { return res.Rule == rule })
	if i < 0 {
		return Result{}, false
	}
	return r.Results[i], true
}

// Ends reports whether r, the verdict on s, shows an episode to be over. A rule that
// was not checked ends nothing. A fault of the machine ends in whichever profile
// its rule passes, and any other finding only in its own.
func (r Report) Ends(s *snapshot.Snapshot, e snapshot.Episode) bool {
	now, inProfile := r.Result(e.Rule)
	ownProfile, fault := e.Profile == string(r.Profile), engine.IsFault(e)
	switch {
	case fault && e.RestsOn == engine.OnJob && r.testedEveryChip(s):
		return true
	case fault && inProfile && now.Status == Pass:
		return true
	case !ownProfile || now.Remembered:
		return false
	case !inProfile: // the site has taken the rule out
		return !fault
	case now.Code == e.Code && now.Status.String() == e.Status:
		return false
	case e.Status == Unknown.String():
		return now.Skipped != triage.NotAsked
	case now.Status == Skip: // what was wrong with a job goes with it
		return now.Skipped == triage.NotApplicable && !engine.KindOf(e).OfMachine()
	}
	return now.Status != Unknown
}

// testedEveryChip lets a chip be slow, as a busy host can make one seem so.
func (r Report) testedEveryChip(s *snapshot.Snapshot) bool {
	compute, _ := r.Result("compute")
	run, ran := s.Compute.Get()
	sound := compute.Status == Pass || compute.Status == Warn && !compute.Remembered
	return ran && sound && run.Chips >= len(s.Chips())
}
