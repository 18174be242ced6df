package console

import (
	"strings"
	"testing"
	"time"
)

func TestChords(t *testing.T) {
	// A | ends a read, and a ~ at its start is a long pause.
	for typed, want := range map[string]string{
		"dad":                              "dad",
		"x\x1dd":                           "x<d>",
		"\x1d|a|d":                         "<a>d",
		"\x1d|x":                           "\x1dx",
		"\x1d\x1d|d":                       "\x1dd",
		"\x1d|~d":                          "\x1dd",
		"\x1b[27;5;93~|d":                  "<d>",
		"\x1b[93;5u\x1b[93;5:3u|\x1b[100u": "<d>",
	} {
		var r chordReader
		var now time.Time
		got := ""
		for keys := range strings.SplitSeq(typed, "|") {
			if rest, paused := strings.CutPrefix(keys, "~"); paused {
				keys, now = rest, now.Add(time.Minute)
			}
			pass, chord := r.read([]byte(keys), now)
			if got += string(pass); chord != 0 {
				got += "<" + string(rune(chord)) + ">"
			}
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
}
