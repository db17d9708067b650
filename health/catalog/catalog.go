package catalog

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
)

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

// All yields every entry, the site's first. The caller must not change them.
func (c Catalog) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for i := range c.site {
			if !yield(&c.site[i]) {
				return
			}
		}
		for _, topic := range topics() {
			for i := range topic.Entries {
				if e := &topic.Entries[i]; !c.siteHas(e.Code) && !yield(e) {
					return
				}
			}
		}
	}
}

// Entries returns a copy of every entry, the site's first. The caller must not change their lists.
func (c Catalog) Entries() (all []Entry) {
	for e := range c.All() {
		all = append(all, *e)
	}
	return all
}

// ByCode returns every entry by its code. The caller must not change them.
func (c Catalog) ByCode() map[string]*Entry {
	const about = 400
	all := make(map[string]*Entry, about)
	for e := range c.All() {
		all[e.Code] = e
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
	e := c.Best(line, slices.Collect(c.All()))
	if e == nil {
		return Entry{}, false
	}
	return *e, true
}

// Best is [Catalog.Match] for a caller that has already found which entries have
// a phrase in the line. It returns nil if none matches.
func (c Catalog) Best(line string, candidates []*Entry) *Entry {
	var site, builtIn choice
	for _, e := range candidates {
		if c.siteHas(e.Code) {
			site.weigh(e, line)
		} else if !e.LastResort {
			builtIn.weigh(e, line)
		}
	}
	return cmp.Or(site.entry, builtIn.entry)
}

// Kind returns the last resort for the line of an error, or nil.
func (c Catalog) Kind(line string) *Entry {
	var best choice
	for e := range c.All() {
		if e.LastResort {
			best.weigh(e, line)
		}
	}
	return best.entry
}

// KindAt returns the last resort for any error that came from a function, or nil.
func (c Catalog) KindAt(file, function string) *Entry {
	frame := file + " " + function
	for e := range c.All() {
		if slices.ContainsFunc(e.Frames, func(text string) bool { return strings.Contains(frame, text) }) {
			return e
		}
	}
	return nil
}

// ConcernsHost reports whether an entry in libtpu's log says something about the host's next job
// too: it alone shows that a job failed, and a rule deals with it or the site has added it.
func (c Catalog) ConcernsHost(e *Entry) bool {
	isFatal := (e.Role == Cause || e.Role == Follows) && !e.Survivable
	return isFatal && (e.Rule != "" || c.siteHas(e.Code))
}

// MayConcernHost reports whether a text has a phrase of such an entry. It tries only those, and so is quick.
func (c Catalog) MayConcernHost(text string) bool {
	has := func(phrase string) bool { return strings.Contains(text, phrase) }
	sitesOwn := func(e Entry) bool { return slices.ContainsFunc(e.Phrases, has) }
	return slices.ContainsFunc(hostPhrases(), has) || slices.ContainsFunc(c.site, sitesOwn)
}

var hostPhrases = sync.OnceValue(func() (phrases []string) {
	var builtIn Catalog
	for e := range builtIn.All() {
		if builtIn.ConcernsHost(e) {
			phrases = append(phrases, e.Phrases...)
		}
	}
	return phrases
})

// A choice is the best entry so far for one line.
type choice struct {
	entry  *Entry
	length int
}

// weigh keeps the entry of the higher rank, then the one that matches more
// text. The code settles a tie, so that the order of entries never matters.
func (c *choice) weigh(e *Entry, line string) {
	length := e.match(line)
	if length == 0 {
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

// match returns by how many bytes a line matches, or 0 if it does not.
func (e *Entry) match(line string) (length int) {
	has := func(text string) bool { return strings.Contains(line, text) }
	for _, phrase := range e.Phrases {
		if len(phrase) > length && has(phrase) {
			length = len(phrase)
		}
	}
	if length == 0 || slices.ContainsFunc(e.Unless, has) {
		return 0
	}
	for _, text := range e.Also {
		if !has(text) {
			return 0
		}
		length += len(text)
	}
	return length
}
