package catalog

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// A Topic is the built-in entries on one subject.
type Topic struct {
	Title   string
	Entries []Entry
}

// The linker lays out a pointer to a table, while a copy of its slice would take
// code that runs at start-up.
var topics = []struct {
	title   string
	entries *[]Entry
}{
	{"Starting the TPU", &startUp},
	{"Versions and imports", &versions},
	{"Device memory", &deviceMemory},
	{"The host's memory, disk and network", &resources},
	{"The program", &program},
	{"Halts and hardware errors", &hardware},
	{"Hosts that wait for each other", &coordination},
	{"Megascale", &megascale},
	{"Pathways", &pathways},
	{"Signals and preemption", &signals},
	{"Other errors, by their kind", &kinds},
	{"Messages that wrap another", &wrappers},
	{"Harmless messages", &harmless},
	{"Signs of progress", &progress},
}

// Topics returns the built-in entries by subject. The caller must not change them.
func Topics() []Topic {
	all := make([]Topic, len(topics))
	for i, topic := range topics {
		all[i] = Topic{topic.title, *topic.entries}
	}
	return all
}

// A Catalog is the built-in entries with a site's own laid over them. The zero
// value has only the built-in ones.
type Catalog struct {
	site []Entry
}

// New lays a site's entries over the built-in ones. They win on any line that
// they match, and one with a built-in code replaces that entry.
func New(site []Entry) (Catalog, error) {
	var c Catalog
	for _, e := range site {
		if err := e.Validate(); err != nil {
			return Catalog{}, err
		}
		if c.siteHas(e.Code) {
			return Catalog{}, fmt.Errorf("two messages have the code %q", e.Code)
		}
		c.site = append(c.site, e)
	}
	return c, nil
}

// Site returns the entries that [New] was given.
func (c Catalog) Site() []Entry { return slices.Clone(c.site) }

func (c Catalog) siteHas(code string) bool {
	return slices.ContainsFunc(c.site, func(e Entry) bool { return e.Code == code })
}

func (c Catalog) builtIn() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, topic := range topics {
			for i := range *topic.entries {
				if e := &(*topic.entries)[i]; !c.siteHas(e.Code) && !yield(e) {
					return
				}
			}
		}
	}
}

// All yields every entry, the site's first. The caller must not change them.
func (c Catalog) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for i := range c.site {
			if !yield(&c.site[i]) {
				return
			}
		}
		c.builtIn()(yield)
	}
}

// Entries returns every entry, the site's first. The caller must not change their lists.
func (c Catalog) Entries() []Entry {
	var all []Entry
	for e := range c.All() {
		all = append(all, *e)
	}
	return all
}

// Find returns the entry that has a code.
func (c Catalog) Find(code string) (Entry, bool) {
	for e := range c.All() {
		if e.Code == code {
			return *e, true
		}
	}
	return Entry{}, false
}

// Match returns the entry that tells most about a line. It tries every phrase, so
// a caller with much text picks its lines first.
func (c Catalog) Match(line string) (Entry, bool) {
	var best choice
	for i := range c.site {
		best.consider(&c.site[i], line)
	}
	if best.entry == nil {
		for e := range c.builtIn() {
			best.consider(e, line)
		}
	}
	if best.entry == nil {
		return Entry{}, false
	}
	return *best.entry, true
}

// Best is [Catalog.Match] for a caller that has already found which entries have
// a phrase in the line.
func (c Catalog) Best(line string, candidates []*Entry) (*Entry, bool) {
	var site, builtIn choice
	for _, e := range candidates {
		if c.siteHas(e.Code) {
			site.consider(e, line)
		} else {
			builtIn.consider(e, line)
		}
	}
	if site.entry != nil {
		return site.entry, true
	}
	return builtIn.entry, builtIn.entry != nil
}

// Kind returns the last resort for the line of an error. frame is the innermost one of
// its traceback, or empty.
func (c Catalog) Kind(line, frame string) (*Entry, bool) {
	var best choice
	for i := range kinds {
		e := &kinds[i]
		switch {
		case c.siteHas(e.Code):
		case e.RaisedIn == nil:
			best.weigh(e, line)
		case slices.ContainsFunc(e.RaisedIn, func(path string) bool { return strings.Contains(frame, path) }):
			best.weigh(e, line+"\n"+frame)
		}
	}
	return best.entry, best.entry != nil
}

// A choice is the best entry so far for one line.
type choice struct {
	entry  *Entry
	length int
}

// consider weighs any entry but a last resort.
func (c *choice) consider(e *Entry, line string) {
	if !e.LastResort {
		c.weigh(e, line)
	}
}

// weigh keeps the entry of the higher rank, then the one that matches more
// text. The code settles a tie, so that the order of entries never matters.
func (c *choice) weigh(e *Entry, line string) {
	length, ok := e.match(line)
	if !ok {
		return
	}
	if c.entry == nil || cmp.Or(e.rank()-c.entry.rank(), length-c.length, strings.Compare(c.entry.Code, e.Code)) > 0 {
		c.entry, c.length = e, length
	}
}

// rank orders the entries that match one line. A harmless line may quote an error,
// an error may quote its cause, and a progress bar may stand before any of them.
func (e *Entry) rank() int {
	switch {
	case e.Role == Harmless:
		return 5
	case e.Role == Progress:
		return 0
	case e.Role == Wraps:
		return 1
	case e.General:
		return 2
	case e.Role == Follows:
		return 3
	}
	return 4
}

// match reports whether the line matches, and by how many bytes.
func (e *Entry) match(line string) (length int, ok bool) {
	for _, phrase := range e.Phrases {
		if len(phrase) > length && strings.Contains(line, phrase) {
			length = len(phrase)
		}
	}
	if length == 0 {
		return 0, false
	}
	for _, text := range e.Also {
		if !strings.Contains(line, text) {
			return 0, false
		}
		length += len(text)
	}
	for _, text := range e.Unless {
		if strings.Contains(line, text) {
			return 0, false
		}
	}
	return length, true
}
