package output

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// EscapeText makes s safe to print as one line. Control characters, bidirectional
// controls and invalid UTF-8 bytes are replaced by Go escape sequences.
func EscapeText(s string) string {
	if isPrintableASCII(s) || utf8.ValidString(s) && !strings.ContainsFunc(s, isControlRune) {
		return s
	}
	var escaped strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if isControlRune(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			escaped.WriteString(quoted[1 : len(quoted)-1])
		} else {
			escaped.WriteString(s[:size])
		}
		s = s[size:]
	}
	return escaped.String()
}

// isPrintableASCII is the fast path of an export, in which nearly all text is ids.
func isPrintableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

// JoinLines collapses a multi-line message, such as a driver's connection error, into one line.
func JoinLines(message string) string { return strings.Join(strings.Fields(message), " ") }

// isControlRune reports whether r is a control character, a bidirectional control, or a line or paragraph separator.
func isControlRune(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

var englishPrinter = message.NewPrinter(language.English)

// FormatNumber formats n with thousands separators.
func FormatNumber(n int64) string { return englishPrinter.Sprintf("%d", n) }

// FormatCount formats n with its singular or plural noun: "1 charge", "12,000 charges".
func FormatCount[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return englishPrinter.Sprintf("%d %s", n, noun)
}

// Capitalize converts the first letter of text, which must be ASCII and not empty, to upper case.
func Capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }
