package history

import (
	"slices"

	"github.com/tpuprobe/tpuprobe/health"
	"github.com/tpuprobe/tpuprobe/health/triage"
	"github.com/tpuprobe/tpuprobe/probe/snapshot"
)

// isFinding reports whether a result tells of something that this check saw.
func isFinding(r health.Result) bool { return r.Code != "" && r.Silenced == nil && !r.Remembered }

// addVerdict ends and begins episodes, and returns the indexes of the new ones.
func (st *state) addVerdict(s *snapshot.Snapshot, report health.Report, flags []string) (begun []int) {
	profile := string(report.Profile)
	// Another writer's later snapshot got in first, and this one must not undo what that showed.
	late := st.present.Time.After(s.Time)
	st.endEpisodes(st.present, func(e Episode) bool {
		now, _ := report.Result(e.Rule)
		// What is seen again after a reboot is another episode, whose action may differ.
		again := e.Profile == profile && isFinding(now) && e.is(now) && differs(e.Boot, st.machine.Boot)
		if late && e.Start.After(s.Time) || !again && !report.Ends(s, e.Episode) {
			return false
		}
		if !isFinding(now) {
			st.count(e.Profile, e.Rule, health.Pass.String())
		}
		return true
	})
	for _, r := range report.Results {
		known := func(e Episode) bool {
			return e.is(r) && (e.Profile == profile && e.End.IsZero() || late && e.End.After(s.Time))
		}
		if !isFinding(r) || slices.ContainsFunc(st.episodes, known) {
			continue
		}
		st.count(profile, r.Rule, r.Status.String())
		begun = append(begun, len(st.episodes))
		chips := r.About().Chips
		st.episodes = append(st.episodes, Episode{Began: st.present.Clock, Flags: flags, Episode: snapshot.Episode{
			Profile: profile, Rule: r.Rule, Status: r.Status.String(), Code: r.Code, Owner: string(r.Owner), Action: string(r.Action),
			Summary: r.Summary[:min(len(r.Summary), 400)], RestsOn: r.RestsOn,
			Chips: chips[:min(len(chips), 16)], Boot: st.machine.Boot, Start: st.present.Time,
		}})
	}
	return begun
}

func (e Episode) is(r health.Result) bool {
	return e.Rule == r.Rule && e.Code == r.Code && e.Status == r.Status.String()
}

// A notice is a finding that somebody was told of.
type notice struct {
	Rule   string `json:"rule"`
	Code   string `json:"code"`
	Status string `json:"status"`
}

// tell notes the findings that concern whoever keeps the host, and reports whether they have changed.
func (st *state) tell(report health.Report) bool {
	var now []notice
	for _, r := range report.Results {
		ofJobs := r.Owner == triage.Job || r.Owner == triage.Peer || r.Owner == triage.Host && !r.OfMachine()
		before := slices.IndexFunc(st.told, func(n notice) bool { return n.Rule == r.Rule })
		switch {
		case r.Code != "" && r.Silenced == nil && !ofJobs:
			now = append(now, notice{r.Rule, r.Code, r.Status.String()})
		case r.Status == health.Skip && r.Skipped != triage.NotApplicable && before >= 0:
			now = append(now, st.told[before]) // it was not checked, so nothing is new
		}
	}
	changed := !slices.Equal(now, st.told)
	st.told = now
	return changed
}
