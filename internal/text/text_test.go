package text_test

import (
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/oxpen/oxpen/internal/text"
)

func TestForms(t *testing.T) {
	for _, c := range [][2]string{
		{text.Safe("é 日本"), "é 日本"},
		{text.Safe("a\x1b[2J\n\u202e\x9b"), `a\x1b[2J\n\u202e\x9b`},
		{text.Command([]string{"echo", "", "it's", "a=b"}), `echo '' 'it'\''s' a=b`},
		{text.Shorten("éééé", 3), "éé…"},
		{text.Shorten("ééé", 3), "ééé"},
		{text.List([]string{"a", "b", "c"}, 2), "a, b and 1 more"},
		{text.GitQuote("a b"), "a b"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzEscapes(f *testing.F) {
	f.Add("a\t\"\\\x1b\xff\u0085é")
	f.Fuzz(func(t *testing.T, s string) {
		quoted := text.GitQuote(s)
		if both := text.Safe(s) + quoted; !utf8.ValidString(both) || strings.ContainsFunc(both, unicode.IsControl) {
			t.Errorf("a control character is left in %q", both)
		}
		if back, err := strconv.Unquote(quoted); quoted != s && (err != nil || back != s) {
			t.Errorf("%s does not read back", quoted)
		}
	})
}
