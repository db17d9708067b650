package snapshot

import (
	"slices"
	"strings"
)

// mask stands where a credential stood.
const mask = "***"

// MaskSecrets replaces each credential in another program's text with "***", and keeps the rest, line
// breaks too. It knows a credential by its prefix, by the name of its key, flag or header, or by its place
// in a URL. All of these stand before the secret, so text may lose its end first, but never its start.
// It reads the text once, and copies it only if it finds one.
func MaskSecrets(text string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		if !isAlnum(text[i]) {
			i++
			continue
		}
		end := i + 1
		for end < len(text) && isAlnum(text[end]) {
			end++
		}
		from, to := secretAt(text, i, end)
		if from < to && text[from:to] != mask {
			out.WriteString(text[copied:from])
			out.WriteString(mask)
			copied = to
		}
		i = max(end, to)
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// secretAt returns the bounds of the secret that the word text[start:end] begins or announces, or zeros.
func secretAt(text string, start, end int) (from, to int) {
	start = afterEscape(text, start, end)
	if from, to = prefixedToken(text, start); from < to {
		return from, to
	}
	switch word, rest := text[start:end], text[end:]; {
	case strings.HasPrefix(rest, "://"):
		return userInfo(text, end+len("://"))
	case word == "BEGIN":
		return privateKey(text, end)
	case (word == "u" || word == "user") && strings.HasSuffix(text[:start], "-"):
		return curlPassword(text, end)
	}
	return namedValue(text, start, end)
}

// afterEscape skips what an escape leaves at the start of a word: the n of \n, the 3D of %3D, a colour's 31m.
func afterEscape(text string, start, end int) int {
	if start == 0 {
		return start
	}
	switch word := text[start:end]; text[start-1] {
	case '\\':
		if strings.IndexByte("nrt", word[0]) >= 0 {
			return start + 1
		}
	case '%':
		return min(start+2, end)
	case '[', ';':
		if rest := strings.TrimLeft(word, digits); strings.HasPrefix(rest, "m") {
			return end - len(rest) + 1
		}
	}
	return start
}

// The starts of tokens. Ordinary names have the common ones too, as hf_hub_download does.
var (
	rarePrefixes = [...]string{
		"ya29.", "AIza", "GOCSPX-", "GOOG1", "1//0", // Google
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-",
		"xoxb-", "xoxp-", "xoxa-", "xoxr-", "xapp-", "hooks.slack.com/services/", "discord.com/api/webhooks/",
		"wandb_v1_", "KGAT_", "pypi-Ag", "dckr_pat_", "tskey-", "nvapi-", "sk-ant-", "sk-proj-", "sk_live_",
	}
	commonPrefixes = [...]string{"hf_", "api_org_", "sk-", "gsk_", "npm_", "AKIA", "ASIA", "eyJ"}
)

// prefixedToken keeps the prefix, which tells whose token it was.
func prefixedToken(text string, start int) (from, to int) {
	const shortest = 8
	rest := text[start:]
	if len(rest) < shortest || !mayStartToken(rest) {
		return 0, 0
	}
	starts := func(prefix string) bool { return strings.HasPrefix(rest, prefix) }
	if i := slices.IndexFunc(rarePrefixes[:], starts); i >= 0 {
		from = start + len(rarePrefixes[i])
		marks := "_-."
		if strings.HasSuffix(rarePrefixes[i], "/") {
			marks += "/"
		}
		if to = tokenEnd(text, from, marks); to-from >= shortest {
			return from, to
		}
	} else if i := slices.IndexFunc(commonPrefixes[:], starts); i >= 0 {
		from = start + len(commonPrefixes[i])
		if tokenEnd(text, from, "")-from >= randomRun || isDashedKey(text, from) {
			return from, tokenEnd(text, from, "_-.")
		}
	}
	return 0, 0
}

// mayStartToken spares most words the search of the prefixes.
func mayStartToken(s string) bool {
	switch s[:2] {
	case "ya", "AI", "GO", "1/", "gh", "gi", "gl", "xo", "xa", "ho", "di", "wa", "KG", "py", "dc", "ts", "nv", "sk",
		"hf", "ap", "gs", "np", "AK", "AS", "ey":
		return true
	}
	return false
}

// isDashedKey reports whether a random part follows one short word, as in hf_oauth_… or sk-svcacct-….
func isDashedKey(text string, from int) bool {
	head := lookAhead(text, from)
	return looksRandom(head[:tokenEnd(head, 0, "_-")])
}

// userInfo finds the user and the password of a URL whose authority starts at from.
// A token is often given as the user, so that goes too, unless it is a short name with no password.
func userInfo(text string, from int) (int, int) {
	url := lookAhead(text, from)
	if i := strings.IndexAny(url, " \t\r\n\"'<>"); i >= 0 {
		url = url[:i]
	}
	authority := url[:strings.IndexAny(url+"/", "/?#")]
	user, password, hasColon := strings.Cut(authority, ":")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		if at < randomRun && !strings.Contains(authority[:at], ":") {
			return 0, 0
		}
		return from, from + at
	}
	isPort := password == "" || strings.IndexByte(digits+"{$<%[", password[0]) >= 0
	if !hasColon || isPort || strings.HasPrefix(user, "[") {
		return 0, 0
	}
	if at := strings.IndexByte(url, '@'); at >= 0 { // the password has a slash
		return from, from + at
	}
	if isCut := from+len(authority) == len(text); isCut {
		return from, len(text)
	}
	return 0, 0
}

// privateKey finds the body of a PEM block, whose first line goes on at from.
func privateKey(text string, from int) (int, int) {
	label, _, found := strings.Cut(lookAhead(text, from), "-----")
	if !found || !strings.Contains(label, "PRIVATE KEY") {
		return 0, 0
	}
	from += len(label) + len("-----")
	body, _, _ := strings.Cut(text[from:], "-----END")
	return from, from + len(body)
}

// curlPassword finds the password in "-u NAME:PASSWORD". Docker's "-u UID:GID" has none.
func curlPassword(text string, flagEnd int) (from, to int) {
	name := flagEnd + len(lookAhead(text, flagEnd)) - len(strings.TrimLeft(lookAhead(text, flagEnd), ` ='",`))
	colon := tokenEnd(text, name, "_-.@")
	if name == flagEnd || strings.Trim(text[name:colon], digits) == "" || !strings.HasPrefix(text[colon:], ":") {
		return 0, 0
	}
	if strings.HasPrefix(text[colon:], "://") {
		return 0, 0
	}
	return colon + 1, bareValueEnd(text, colon+1)
}

const (
	digits = "0123456789"
	// randomRun is how many letters and digits in a row are more than a word of a name has.
	randomRun = 16
)

// lookAhead is as much of the text as may decide whether a secret starts at from. The bound keeps the time linear.
func lookAhead(text string, from int) string { return text[from:min(len(text), from+512)] }

// looksRandom reports whether s has a long run of letters and digits, with both.
func looksRandom(s string) bool {
	for i := 0; i < len(s); i++ {
		run := s[i:tokenEnd(s, i, "")]
		if len(run) >= randomRun && strings.ContainsAny(run, digits) && strings.Trim(run, digits) != "" {
			return true
		}
		i += len(run)
	}
	return false
}

// tokenEnd returns where the letters, digits and marks from i on end. A last full stop is the sentence's.
func tokenEnd(text string, i int, marks string) int {
	from := i
	for i < len(text) && (isAlnum(text[i]) || strings.IndexByte(marks, text[i]) >= 0) {
		i++
	}
	return from + len(strings.TrimRight(text[from:i], "."))
}

func isAlnum(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' }
