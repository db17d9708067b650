package engine

import (
	"slices"

	"github.com/tpuprobe/tpuprobe/health/catalog"
)

// Settings are what a site has chosen.
type Settings struct {
	Profile     Profile
	Skip        []string
	Require     []string
	ExpectChips int
	MinCores    int
	Levels      []Level
	Tunings     []Tuning
	Silences    []Silence
	Messages    catalog.Catalog
}

// A Level overrides the worst status of one rule in one profile. Raising a rule
// that only ever warns to Fail makes each of its findings a failure.
type Level struct {
	Rule    string
	Profile Profile
	Status  Status // Warn, Fail, or Skip for "not run"
}

// override returns the level that the site has given a rule in this profile.
func (s Settings) override(id string) (Status, bool) {
	for _, l := range slices.Backward(s.Levels) {
		if l.Rule == id && l.Profile == s.Profile {
			return l.Status, true
		}
	}
	return Unknown, false
}
