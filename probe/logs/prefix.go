package logs

import (
	"cmp"
	"strings"
)

// An origin is the host that a line's wrapper names.
type origin struct {
	host string
	id   int // a worker's or a task's, plus one, so that zero is none
}

// A line is one line of a log, with its prefixes read.
type line struct {
	origin
	process string // what tells it from the lines of other processes of its host
	rank    int    // plus one; a host may have several
	fromRun bool   // tpuprobe run wrote it
	stamp   stamp  // the outermost, which is the likeliest to have a year and a zone
	level   Level  // the innermost
	body    string

	// What the search found in it.
	raw   string
	signs sign
	code  string
	use   Use
}

// inherit gives a line what stood before an earlier message on the same line of the file.
func (l *line) inherit(wrapper line) {
	if l.origin == (origin{}) {
		l.origin = wrapper.origin
	}
	if l.process == "" && l.rank == 0 {
		l.process, l.rank = wrapper.process, wrapper.rank
	}
	if wrapper.stamp.hasZone {
		l.setStamp(wrapper.stamp)
	}
}

// within gives a line what an export knows of it.
func (l *line) within(e *Entry) {
	if !e.Time.IsZero() {
		l.stamp = stamp{e.Time.UTC(), true, true}
	}
	if l.origin == (origin{}) {
		l.host = e.Host
	}
	l.level = cmp.Or(l.level, e.Level)
}

// parseLine takes off the prefixes that launchers and loggers add, in any order.
// Each takes one space with it, so that a traceback keeps its indentation.
func parseLine(text string) line {
	l := line{body: strings.TrimLeft(text, " \t")}
	indented := len(l.body) < len(text)
	const mostPrefixes = 10
	for range mostPrefixes {
		if l.body == "" || l.body[0] == ' ' || l.cutGlog() || l.cutRun() {
			break
		}
		if !l.cutStamp() && !l.cutBracket() && !l.cutProcess() && !l.cutWord() {
			break
		}
	}
	if indented && !l.stamp.exists && l.origin == (origin{}) && l.process == "" && l.rank == 0 {
		return line{body: text}
	}
	if l.level == NoLevel && shaped(l.body, `{"`) {
		l.level = levelInJSON(l.body)
	}
	return l
}

func (l *line) setStamp(st stamp) {
	if !l.stamp.exists {
		l.stamp = st
	}
}

func (l *line) setID(id int, rank bool) {
	switch {
	case rank:
		l.rank = id + 1
	case l.id == 0:
		l.id = id + 1
	}
}

// cutRun reads the "tpuprobe: " or "tpuprobe[slice 1 worker 2]: " of our own lines. The worker
// counts as a rank, since the job's own lines have no such label.
func (l *line) cutRun() bool {
	rest, ours := strings.CutPrefix(l.body, "tpuprobe")
	if !ours {
		return false
	}
	who, message, found := strings.Cut(rest, ":")
	if !found || who != "" && (who[0] != '[' || who[len(who)-1] != ']') {
		return false
	}
	if id, ok := numberAfter(who, "worker "); ok {
		l.rank = id + 1
	}
	l.fromRun, l.process, l.body = true, l.body[:len("tpuprobe")+len(who)], strings.TrimPrefix(message, " ")
	return true
}

// levelInJSON returns the level of a line that a logger wrote as JSON.
func levelInJSON(body string) Level {
	for _, key := range [...]string{`"level":`, `"levelname":`, `"severity":`} {
		if _, value, found := strings.Cut(body, key); found {
			name, _, _ := strings.Cut(strings.TrimLeft(value, ` "`), `"`)
			level, _ := cutLevel(strings.ToUpper(name))
			return level
		}
	}
	return NoLevel
}

// advance moves on to rest, past the punctuation between two prefixes.
func (l *line) advance(rest string) bool {
	if shaped(rest, " - ") || shaped(rest, " | ") && l.level == NoLevel && l.stamp.exists {
		rest = rest[2:]
	}
	if rest = strings.TrimPrefix(rest, ":"); shaped(rest, " ") || shaped(rest, "\t") {
		rest = rest[1:]
	}
	l.body = rest
	return true
}

func (l *line) cutGlog() bool {
	level, st, rest := cutGlog(l.body)
	if level == NoLevel {
		return false
	}
	l.setStamp(st)
	l.level, l.body = level, rest
	return true
}

// findGlog looks for a glog prefix behind a progress bar or an unknown wrapper.
func (l *line) findGlog() {
	for i := 1; l.level == NoLevel && i+8 < len(l.body); i++ {
		if l.body[i+8] == ':' && shaped(l.body[i:], "?9999 99:99:99") && levelOfLetter(l.body[i]) != NoLevel {
			l.body = l.body[i:]
			l.cutGlog()
		}
	}
}

func (l *line) cutStamp() bool {
	st, rest := cutStamp(l.body)
	if !st.exists {
		return false
	}
	l.setStamp(st)
	switch {
	case shaped(rest, ": ? ") && levelOfLetter(rest[2]) != NoLevel: // TensorFlow's logger
		l.level, l.body = levelOfLetter(rest[2]), afterSource(rest[4:])
		return true
	case shaped(rest, " stdout ? "), shaped(rest, " stderr ? "): // a container runtime's file
		rest = rest[len(" stdout F"):]
	case !isDigit(l.body[0]): // syslog goes on with "host program[pid]: "
		if source, message, ok := strings.Cut(rest, ": "); ok && strings.Count(source, " ") == 2 {
			l.host, _, _ = strings.Cut(source[1:], " ")
			l.body = message
			return true
		}
	}
	l.advance(rest)
	if source, message, _ := strings.Cut(l.body, " "); l.level != NoLevel && isSource(source) { // vLLM's "file.py:12] "
		l.body = message
		return true
	}
	if shaped(l.body, "9") { // Levanter's "0 - name - file:9 - LEVEL :: "
		head, message, _ := strings.Cut(l.body, " :: ")
		if level, _ := cutLevel(head[strings.LastIndexByte(head, ' ')+1:]); level != NoLevel {
			l.level, l.body = level, message
			return true
		}
	}
	if _, after, _ := strings.Cut(l.body, " "); shaped(after, "- ") {
		if level, _ := cutLevel(after[2:]); level != NoLevel { // Python's "time - name - LEVEL - "
			l.body = after[2:]
		}
	}
	return true
}

func isSource(word string) bool {
	return strings.HasSuffix(word, "]") && word[0] != '[' && strings.Contains(word, ".py:")
}

// cutBracket reads a prefix in square brackets. It leaves those that it does not
// know, which belong to the message.
func (l *line) cutBracket() bool {
	if l.body[0] != '[' {
		return false
	}
	inside, rest, ok := strings.Cut(l.body[1:], "]")
	if !ok || inside == "" {
		return false
	}
	st, afterStamp := cutStamp(inside)
	level, afterLevel := cutLevel(inside)
	id, rank, isLabel := label(inside)
	switch {
	case shaped(inside, "pod/"):
		l.host, _, _ = strings.Cut(inside[len("pod/"):], "/")
	case shaped(inside, "resource.labels."): // Cloud Logging's text, whose level says only stdout or stderr
		l.level = NoLevel
	case st.exists && shaped(afterStamp, " ? 9"): // Ray's native code
		l.setStamp(st)
		l.level = levelOfLetter(afterStamp[1])
	case st.exists:
		l.setStamp(st)
		if level, _ := cutLevel(strings.TrimLeft(afterStamp, " :")); level != NoLevel {
			l.level = level
		}
	case level != NoLevel:
		st, _ = cutStamp(strings.TrimSpace(afterLevel))
		l.level = level
		l.setStamp(st)
	case isLabel:
		l.setID(id, rank)
	case shaped(rest, ":") && isRole(inside): // torchrun --tee
		l.process = inside
	case shaped(rest, "<std???>:"): // mpirun --tag-output: [job,rank]
		_, after, _ := strings.Cut(inside, ",")
		id, _, _ = cutNumber(after, maxIDDigits)
		l.setID(id, true)
		rest = rest[len("<stdout>"):]
	case l.host != "" && isNumber(inside): // xla_dist: time address [worker]
		l.setID(number(inside), false)
	case isMachineName(inside):
		l.host = inside
	case l.level != NoLevel && strings.Contains(inside, ":") && isDigit(inside[len(inside)-1]): // [file.py:12]
	case strings.Count(inside, ".") == 1 && strings.Trim(inside, " .0123456789") == "": // dmesg's uptime
	default:
		return false
	}
	return l.advance(rest)
}

// isRole reports whether a word is a name and a local rank, as in "default1".
func isRole(word string) bool {
	digits := strings.TrimLeft(word, "abcdefghijklmnopqrstuvwxyz_")
	return digits != word && isNumber(digits)
}

// cutProcess reads the "(name pid=N, ip=ADDRESS) " of Ray, SkyPilot and vLLM.
func (l *line) cutProcess() bool {
	if l.body[0] != '(' {
		return false
	}
	inside, rest, ok := strings.Cut(l.body[1:], ")")
	if !ok || !strings.Contains(inside, "pid=") && !strings.Contains(inside, "ip=") {
		return false
	}
	if _, address, ok := strings.Cut(inside, "ip="); ok {
		l.host, _, _ = strings.Cut(address, ",")
	}
	if id, ok := numberAfter(inside, ", rank="); ok { // SkyPilot's rank is the host's
		l.setID(id, false)
	}
	l.process = inside
	return l.advance(rest)
}

// cutWord reads a prefix that is one word: a level, srun's task or a host's name.
func (l *line) cutWord() bool {
	if level, rest := cutLevel(l.body); level != NoLevel {
		l.level = level
		return l.advance(rest)
	}
	word, rest, _ := strings.Cut(l.body, " ")
	if l.stamp.exists && isAddress(word) && shaped(rest, "[9") {
		l.host, l.body = word, rest
		return true
	}
	name, ok := strings.CutSuffix(word, ":")
	if !ok {
		if rest, ok = strings.CutPrefix(strings.TrimLeft(rest, " "), "| "); !ok || isNumber(name) {
			return false
		}
	}
	id, rank, isLabel := label(name)
	switch {
	case l.level != NoLevel:
		return false
	case isNumber(name) && l.id == 0:
		l.setID(number(name), false)
	case isLabel:
		l.setID(id, rank)
	case isMachineName(name):
		l.host = name
	default:
		return false
	}
	l.body = rest
	return true
}

// cutLevel reads the name of a level, as a whole word.
func cutLevel(s string) (Level, string) {
	n := 0
	for n < len(s) && s[n] >= 'A' && s[n] <= 'Z' {
		n++
	}
	if n < len(s) && s[n] != ' ' && s[n] != ':' {
		return NoLevel, s
	}
	switch s[:n] {
	case "DEBUG", "INFO":
		return Info, s[n:]
	case "WARN", "WARNING":
		return Warning, s[n:]
	case "ERROR", "CRITICAL":
		return Error, s[n:]
	case "FATAL":
		if !shaped(s[n:], " ERROR") { // that is a message, not a prefix
			return FatalLevel, s[n:]
		}
	}
	return NoLevel, s
}

// numberAfter returns the number that follows a text in s.
func numberAfter(s, text string) (int, bool) {
	_, rest, _ := strings.Cut(s, text)
	n, _, ok := cutNumber(rest, maxIDDigits)
	return n, ok
}
