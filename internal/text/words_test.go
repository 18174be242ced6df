package text

import (
	"slices"
	"testing"
)

func FuzzWordsUndoesCommand(f *testing.F) {
	f.Add("it's", `a "b" \ $c;`)
	f.Add("", "\n\xff")
	f.Fuzz(func(t *testing.T, a, b string) {
		if got, err := Words(Command([]string{a, b})); !slices.Equal(got, []string{a, b}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestWords(t *testing.T) {
	for line, want := range map[string][]string{` a  "b \" \c" d\ e `: {"a", `b " \c`, "d e"}, "a && b": nil, "a 'b": nil, " ": nil} {
		if got, err := Words(line); !slices.Equal(got, want) || (err == nil) == (want == nil) {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
}
