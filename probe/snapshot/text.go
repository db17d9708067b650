package snapshot

import (
	"strings"
	"unicode"
)

// PlainText makes text from another process safe to keep, and to print on one line.
// Credentials are masked as by [MaskSecrets], line breaks and tabs become spaces, and
// other control and formatting characters (escape, bidirectional overrides) are dropped.
func PlainText(s string) string {
	return MaskSecrets(strings.Map(func(r rune) rune {
		switch {
		case r >= ' ' && r <= '~':
			return r
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Cf, r):
			return -1
		}
		return r
	}, s))
}
