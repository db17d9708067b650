package catalog

// Fatal reports whether the message alone shows that a job failed.
func (e Entry) Fatal() bool { return (e.Role == Cause || e.Role == Follows) && !e.Survivable }

// ConcernsHost reports whether an entry in libtpu's log says something about the host's next
// job too: it is fatal, and a rule deals with it or the site has added it.
func (c Catalog) ConcernsHost(e *Entry) bool { return (e.Rule != "" || c.siteHas(e.Code)) && e.Fatal() }

// MayConcernHost reports whether a line has the text of such an entry. It tries only those, and so is quick.
func (c Catalog) MayConcernHost(line string) bool {
	for e := range c.All() {
		if !c.ConcernsHost(e) {
			continue
		}
		if _, ok := e.match(line); ok {
			return true
		}
	}
	return false
}
