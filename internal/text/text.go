// Package text makes strings from the sandbox fit to show to a person.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Safe escapes all that a terminal would act on or hide: control characters,
// line breaks, bidirectional controls and invalid UTF-8.
func Safe(s string) string {
	if !strings.ContainsFunc(s, unsafeRune) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unsafeRune(r) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// OrSpace is for strings.Map, where text must keep its width and need not be exact.
func OrSpace(r rune) rune {
	if unsafeRune(r) {
		return ' '
	}
	return r
}

func unsafeRune(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) }

// Command joins arguments as they would be typed at a shell.
func Command(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if arg == "" || strings.ContainsFunc(arg, needsQuotes) {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+=/.,:@%", r)
}

// Shorten cuts s to at most limit characters, and marks the cut.
func Shorten(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	for i := range s {
		if limit--; limit == 0 {
			return s[:i] + "…"
		}
	}
	return ""
}

// Abridge is Shorten for a command line or a path: it takes out the middle.
func Abridge(s string, limit int) string {
	if len(s) <= limit || utf8.RuneCountInString(s) <= limit {
		return s
	}
	runes, head := []rune(s), limit*3/5
	if len(runes) > 300 {
		head = limit / 4 // agents wrap a command in pages of set-up, and put it last
	}
	return string(runes[:head]) + "…" + string(runes[len(runes)-max(limit-head-1, 0):])
}

// Count gives "1 file" or "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List names the first few items and counts the rest.
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// GitQuote writes a path as git does: in quotes and with escapes, if it needs them.
func GitQuote(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return unsafeRune(r) || r == '"' || r == '\\' }) {
		return name
	}
	out := []byte{'"'}
	for _, b := range []byte(name) {
		switch i := strings.IndexByte("\"\\\t\n\r", b); {
		case i >= 0:
			out = append(out, '\\', `"\tnr`[i])
		case b < ' ' || b > '~':
			out = fmt.Appendf(out, `\%03o`, b)
		default:
			out = append(out, b)
		}
	}
	return string(append(out, '"'))
}

// Span gives a duration roughly, in one unit, such as "5m" or "3d".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}

// Size gives a number of bytes roughly, such as "1.5 MB".
func Size(bytes int64) string {
	size, units := float64(bytes), []string{"KB", "MB", "GB", "TB"}
	if size < 1000 {
		return Count(int(bytes), "byte")
	}
	for size /= 1000; size >= 1000 && len(units) > 1; units = units[1:] {
		size /= 1000
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}
