package snapshot

import (
	"slices"
	"strings"
)

// A secrecy is what the name of a key, a flag or a header says of its value.
type secrecy int

const (
	public       secrecy = iota
	secretIfLong         // a token may be a language model's
	secretIfRandom
	alwaysSecret
	authScheme // the secret follows after a space
	cookies    // several secrets, with spaces between
)

// secretNames are the ends of names, in lower case and without marks. The first that fits counts.
var secretNames = [...]struct {
	end string
	secrecy
}{
	{"password", alwaysSecret}, {"passwd", alwaysSecret}, {"passphrase", alwaysSecret}, {"secret", alwaysSecret},
	{"apikey", alwaysSecret}, {"accesskey", alwaysSecret}, {"secretkey", alwaysSecret}, {"privatekey", alwaysSecret},
	{"accountkey", alwaysSecret}, {"accesskeyid", alwaysSecret}, {"googleaccessid", alwaysSecret},
	{"authorization", alwaysSecret}, {"cookie", cookies}, {"bearer", authScheme},
	{"accesstoken", alwaysSecret}, {"authtoken", alwaysSecret}, {"apitoken", alwaysSecret}, {"hftoken", alwaysSecret},
	{"pertoken", public}, {"firsttoken", public}, {"unexpectedtoken", public},
	{"token", secretIfLong}, {"pwd", secretIfLong}, {"pass", secretIfRandom},
	{"key", secretIfRandom}, {"keys", secretIfRandom}, {"auth", secretIfRandom}, {"login", secretIfRandom},
	{"credential", secretIfRandom}, {"credentials", secretIfRandom}, {"signature", secretIfRandom}, {"sig", secretIfRandom},
}

// secrecyOf judges the name that text ends with.
func secrecyOf(text string) secrecy {
	last := text[len(text)-1] | 0x20
	for i := range secretNames {
		if name := &secretNames[i]; name.end[len(name.end)-1] == last && endsWithName(text, name.end) {
			return name.secrecy
		}
	}
	return public
}

// endsWithName finds "apikey" at the end of API_KEY, --api-key, apiKey and "API key".
func endsWithName(text, name string) bool {
	i := len(text) - 1
	for j := len(name) - 1; j >= 0; i, j = i-1, j-1 {
		if i > 0 && (text[i] == '_' || text[i] == '-' || text[i] == ' ' || text[i] == '.') {
			i--
		}
		if i < 0 || text[i]|0x20 != name[j] {
			return false
		}
	}
	return true
}

// namedValue finds the secret value of the name whose last word is text[start:end].
func namedValue(text string, start, end int) (from, to int) {
	if end-start < 2 || end == len(text) || text[end] == '_' {
		return 0, 0
	}
	kind := secrecyOf(text[:end])
	if kind == public {
		return 0, 0
	}
	from, assigned := valueStart(text, end)
	if from == end {
		return 0, 0
	}
	kind = inContext(kind, text[max(0, start-64):end], assigned)
	from, quote := afterQuote(text, from)
	if endsWithName(text[:end], "authorization") {
		from = afterScheme(text, from)
	}
	valueEnd := func(text string, from int) int {
		switch {
		case quote != "":
			return quotedValueEnd(text, from, quote)
		case kind == cookies:
			return from + strings.IndexAny(text[from:]+"\n", "\r\n'")
		}
		return bareValueEnd(text, from)
	}
	head := lookAhead(text, from)
	if !kind.hides(head[:valueEnd(head, 0)]) {
		return 0, 0
	}
	return from, valueEnd(text, from)
}

// inContext corrects what a name's end says by the whole name, with which before ends, and by what follows it.
func inContext(kind secrecy, before string, assigned bool) secrecy {
	start := len(before)
	for start > 0 && (isAlnum(before[start-1]) || before[start-1] == '_' || before[start-1] == '-') {
		start--
	}
	name := before[start:]
	isFlag := strings.HasPrefix(name, "--") && !strings.HasPrefix(name, "---")
	inQuery := start > 0 && (before[start-1] == '?' || before[start-1] == '&')
	isVariable := name == strings.ToUpper(name) && strings.Contains(name, "_")
	switch {
	case kind == authScheme:
		return kind
	case !assigned && !isFlag: // a sentence
		return secretIfRandom
	case inQuery:
		return alwaysSecret
	case kind == secretIfRandom && isVariable:
		return secretIfLong
	}
	return kind
}

// hides reports whether a value under such a name is a secret.
func (s secrecy) hides(value string) bool {
	const shortest = 8
	if isPlaceholder(value) {
		return false
	}
	switch s {
	case secretIfRandom:
		return looksRandom(value) && value[0] != '/'
	case secretIfLong:
		isNumber := len(strings.TrimLeft(value, digits+".,-+e")) <= len("ms") && len(value) < randomRun
		return len(value) >= shortest && isAlnum(value[0]) && !isNumber || looksRandom(value) && value[0] != '/'
	case authScheme:
		isWord := strings.Trim(value[1:], "abcdefghijklmnopqrstuvwxyz") == "" && len(value) < randomRun
		return len(value) >= shortest && !isWord && !strings.HasPrefix(value, "realm=")
	}
	return true
}

// What stands for a value in a line of code, and the words with which a sentence goes on after a colon.
var (
	codeStarts = [...]string{mask, "${", "$(", "<", "{", "os.environ", "os.getenv", "self.", "args.", "config.", "Optional["}
	plainWords = [...]string{
		"", "none", "null", "nil", "true", "false", "str", "no", "not", "the", "a", "is", "must", "please", "invalid",
		"missing", "required", "expected", "failed", "permission",
	}
)

func isPlaceholder(value string) bool {
	isVariable := strings.HasPrefix(value, "$") && strings.Trim(value[1:], "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == ""
	return isVariable || slices.ContainsFunc(codeStarts[:], func(start string) bool { return strings.HasPrefix(value, start) }) ||
		slices.ContainsFunc(plainWords[:], func(word string) bool { return strings.EqualFold(value, word) })
}

// valueStart skips what parts a name from its value, as in `": `, `'] = `, `', ` or ` is `. It returns nameEnd if
// nothing does. A value is assigned by a colon or an equals sign.
func valueStart(text string, nameEnd int) (start int, assigned bool) {
	head := lookAhead(text, nameEnd)
	closed := strings.TrimLeft(head, `\"']`)
	rest := strings.TrimLeft(closed, " \t")
	for _, filler := range [...]string{"is", "provided"} {
		if after, ok := strings.CutPrefix(rest, filler); ok && after != "" && !isAlnum(after[0]) {
			rest = after
		}
	}
	for _, sign := range [...]string{"=", ":", "%3D"} {
		if after, ok := strings.CutPrefix(rest, sign); ok {
			isOperator := strings.HasPrefix(after, sign) // == or ::
			isEmpty := sign == "=" && rest == head && strings.HasPrefix(after, " ")
			if isOperator || isEmpty {
				return nameEnd, false
			}
			return nameEnd + len(head) - len(strings.TrimLeft(after, " \t")), true
		}
	}
	if closed != head { // an item in a list of arguments
		rest = strings.TrimPrefix(rest, ",")
	}
	if rest = strings.TrimLeft(rest, " \t"); rest == closed || strings.HasPrefix(strings.TrimLeft(rest, `"'`), "--") {
		return nameEnd, false
	}
	return nameEnd + len(head) - len(rest), false
}

// afterQuote skips the quote that opens a value, and returns the one that will close it.
func afterQuote(text string, i int) (int, string) {
	for _, opening := range [...]string{`"`, `'`, `\"`, `\'`, `b"`, `b'`, `["`, `['`} {
		if strings.HasPrefix(text[i:], opening) {
			return i + len(opening), strings.TrimLeft(opening, "b[")
		}
	}
	return i, ""
}

// afterScheme skips the word that says how an Authorization header is to be read.
func afterScheme(text string, i int) int {
	scheme, _, found := strings.Cut(lookAhead(text, i), " ")
	isScheme := func(s string) bool { return strings.EqualFold(s, scheme) }
	if found && slices.ContainsFunc([]string{"bearer", "basic", "token", "apikey", "oauth", "negotiate", "aws"}, isScheme) {
		return i + len(scheme) + 1
	}
	return i
}

func quotedValueEnd(text string, i int, quote string) int {
	for ; i < len(text) && text[i] != '\n' && !strings.HasPrefix(text[i:], quote); i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return min(i, len(text))
}

// bareValueEnd lets a password have marks, but for those before the next name and those that end a phrase.
func bareValueEnd(text string, from int) int {
	i := from
	for ; i < len(text) && text[i] > ' ' && strings.IndexByte(`"'\`, text[i]) < 0; i++ {
		if strings.IndexByte("&;,", text[i]) >= 0 && strings.HasPrefix(text[tokenEnd(text, i+1, "_-"):], "=") {
			break
		}
	}
	return from + len(strings.TrimRight(text[from:i], ".,;:)]}>`"))
}
