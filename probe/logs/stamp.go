package logs

import (
	"strings"
	"time"
)

// A stamp is a time as a line gives it.
type stamp struct {
	time            time.Time // in UTC if the line has no zone, and in the year 0 if it has none
	hasZone, exists bool
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// shaped reports whether s starts with the shape, in which 9 is any digit and ? any byte.
func shaped(s, shape string) bool {
	if len(s) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if c := shape[i]; c != '?' && c != s[i] && (c != '9' || !isDigit(s[i])) {
			return false
		}
	}
	return true
}

// cutNumber returns the number at the start of s, which has at most most digits.
func cutNumber(s string, most int) (n int, rest string, ok bool) {
	i := 0
	for ; i < len(s) && isDigit(s[i]); i++ {
		if i == most {
			return 0, s, false
		}
		n = n*10 + int(s[i]-'0')
	}
	return n, s[i:], i > 0
}

// number returns the value of digits that shaped has checked.
func number(digits string) int {
	n, _, _ := cutNumber(digits, len(digits))
	return n
}

// cutStamp reads a date and time in the forms of RFC 3339, Python's logging,
// glog's header, vLLM and syslog.
func cutStamp(s string) (stamp, string) {
	switch {
	case len(s) < len("01-02 15:04:05") || !isDigit(s[0]) && s[3] != ' ':
	case shaped(s, "9999-99-99?99:99:99"), shaped(s, "9999/99/99?99:99:99"):
		return cutClock(number(s[:4]), number(s[5:7]), number(s[8:10]), s[11:])
	case shaped(s, "99-99 99:99:99"):
		return cutClock(0, number(s[:2]), number(s[3:5]), s[6:])
	case shaped(s, "??? ?9 99:99:99"):
		if i := strings.Index("JanFebMarAprMayJunJulAugSepOctNovDec", s[:3]); i%3 == 0 {
			return cutClock(0, i/3+1, number(strings.TrimSpace(s[4:6])), s[7:])
		}
	}
	return stamp{}, s
}

// cutClock reads HH:MM:SS, with a fraction and a zone if they are there.
func cutClock(year, month, day int, s string) (stamp, string) {
	hour, minute, second := number(s[:2]), number(s[3:5]), number(s[6:8])
	nanos, rest := cutFraction(s[8:])
	st := stamp{exists: month >= 1 && month <= 12 && day >= 1 && day <= 31 && hour < 24 && year < 9000}
	st.time = time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	var offset time.Duration
	if offset, rest, st.hasZone = cutZone(rest); st.hasZone {
		st.time = st.time.Add(-offset)
	}
	return st, rest
}

func cutFraction(s string) (nanos int, rest string) {
	if !shaped(s, ".9") && !shaped(s, ",9") {
		return 0, s
	}
	i := 1
	for scale := int(time.Second / 10); i < len(s) && isDigit(s[i]); i, scale = i+1, scale/10 {
		nanos += int(s[i]-'0') * scale
	}
	return nanos, s[i:]
}

func cutZone(s string) (offset time.Duration, rest string, ok bool) {
	if shaped(s, " +9999") || shaped(s, " -9999") || shaped(s, " +99:99") || shaped(s, " -99:99") {
		s = s[1:]
	}
	var digits int
	switch {
	case shaped(s, "Z"):
		return 0, s[1:], true
	case shaped(s, " UTC"):
		return 0, s[4:], true
	case shaped(s, "+99:99"), shaped(s, "-99:99"):
		digits = 6
	case shaped(s, "+9999"), shaped(s, "-9999"):
		digits = 5
	default:
		return 0, s, false
	}
	offset = time.Duration(number(s[1:3]))*time.Hour + time.Duration(number(s[digits-2:digits]))*time.Minute
	if s[0] == '-' {
		offset = -offset
	}
	return offset, s[digits:], true
}

// cutGlog reads the prefix "E1225 03:02:11.123456 4711 file.cc:12] ". Before glog is
// set up, the date is 0000 and the seconds are those since 1970. Newer ones write the year too.
func cutGlog(s string) (level Level, st stamp, rest string) {
	year, date := 0, s
	if shaped(s, "?99999999 99:99:99") {
		year, date = number(s[1:5]), s[4:]
	}
	if !shaped(date, "?9999 99:99:99") || levelOfLetter(s[0]) == NoLevel {
		return NoLevel, st, s
	}
	level = levelOfLetter(s[0])
	if seconds, after, ok := cutNumber(date[12:], 10); ok && date[1:5] == "0000" {
		var nanos int
		nanos, rest = cutFraction(after)
		st = stamp{time.Unix(int64(seconds), int64(nanos)).UTC(), true, seconds >= 1e9}
	} else {
		st, rest = cutClock(year, number(date[1:3]), number(date[3:5]), date[6:])
	}
	return level, st, afterSource(rest)
}

// afterSource drops the "thread file.cc:12] " that ends a glog prefix.
func afterSource(s string) string {
	if i := strings.IndexByte(s, ']'); i > 0 && isDigit(s[i-1]) {
		s = s[i+1:]
	}
	return strings.TrimPrefix(s, " ")
}

func levelOfLetter(c byte) Level { return Level(strings.IndexByte("IWEF", c) + 1) }

// A clock completes the stamps of one log.
type clock struct {
	offset time.Duration // of the log's zone, if its header tells it
	// known is a time of the log that has a year, and guess stands in until there is one.
	known, guess time.Time
	guessed      bool
}

func (c *clock) read(st stamp) time.Time {
	if !st.exists {
		return time.Time{}
	}
	t := st.time
	if !st.hasZone {
		t = t.Add(-c.offset)
	}
	switch {
	case st.time.Year() > 1:
		c.known = t
		return t
	case c.known.IsZero():
		c.guessed = true
		return nearest(t, c.guess)
	}
	return nearest(t, c.known)
}

// nearest moves t to the year that brings it closest to another time, so that a
// log may run over New Year.
func nearest(t, to time.Time) time.Time {
	t = t.AddDate(to.Year()-t.Year(), 0, 0)
	switch gap := t.Sub(to); {
	case gap > halfYear:
		return t.AddDate(-1, 0, 0)
	case gap < -halfYear:
		return t.AddDate(1, 0, 0)
	}
	return t
}

const halfYear = 183 * 24 * time.Hour
