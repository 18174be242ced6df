package screen

import (
	"regexp"
	"testing"
)

// through gives the output byte by byte, as the worst reads would.
func through(f *filter, output string) string {
	var shown []byte
	for i := range len(output) {
		shown = f.pass(shown, []byte{output[i]})
	}
	return string(shown)
}

func TestFilterLeavesOrdinaryOutputAlone(t *testing.T) {
	for _, output := range []string{
		"plain ❝52; text\r\n", "\x1b[1;31mred\x1b[m", "\x1b]0;title\a", "\x1b]8;;https://example.com/?a\x1b\\link\x1b]8;;\x1b\\", "\x1b]11;?\a",
		"\x1b[?1049h\x1b[?25l\x1b[>1u\x1b=full screen\x1b>\x1b[<u\x1b[?25h\x1b[?1049l", "\x1b[?1000h\x1bc", "\xff\xfe",
	} {
		var f filter
		if got := through(&f, output) + string(f.undo()); got != output {
			t.Errorf("%q became %q", output, got)
		}
	}
}

func TestFilterGuardsTheClipboard(t *testing.T) {
	for _, c := range []struct {
		clipboard    bool
		output, want string
	}{
		{false, "\x1b]52;c;aGk=\a", "\x1b]65000;c;aGk=\a"},
		{false, "\x1b]005\n2;c;?\a", "\x1b]65000;c;?\a"},
		{false, "\x1b\x00]52;", "\x1b\x00]65000;"},
		{false, "\u009d52;", "\u009d65000;"},
		{false, "\x9d52;", "\x9d65000;"},
		{false, "\x1b]4294967348;", "\x1b]65000;"},
		{false, "\x1bPtmux;\x1b\x1b]52;", "\x1bPtmux;\x1b\x1b]65000;"},
		{false, "\x1b]1337;Copy=:aGk=\a", "\x1b]65000;Copy=:aGk=\a"},
		{true, "\x1b]52;c;aGk=\a?", "\x1b]52;c;aGk=\a?"},
		{true, "\x1b]52;c;?\a", "\x1b]52;c;\x18\a"},
		{true, "\x1b]5522;type=read", "\x1b]65000;type=read"},
	} {
		if got := through(&filter{clipboard: c.clipboard}, c.output); got != c.want {
			t.Errorf("%q became %q, want %q", c.output, got, c.want)
		}
	}
}

func TestFilterUndoesWhatIsLeft(t *testing.T) {
	for output, want := range map[string]string{
		"\x1b[?25l":                   "\x1b[?25h\x1b[m",
		"\x1b[>1u\x1b[?1049h\x1b[>1u": "\x1b[<1u\x1b[?1049l\x1b[<1u\x1b[m",
		"\x1b[>4;2m\x1b[2;9r":         "\x1b[>4m\x1b7\x1b[r\x1b8\x1b[m",
		"\x1b]5":                      "\x18",
	} {
		var f filter
		if through(&f, output); string(f.undo()) != want {
			t.Errorf("after %q: got %q, want %q", output, f.undo(), want)
		}
	}
}

func FuzzFilterLetsNoClipboardCommandThrough(f *testing.F) {
	f.Add("\x1b]\x1b]52;c;aGk=\a")
	f.Add("\x1b[\x1b]0\r52;")
	command := regexp.MustCompile(`\x1b[\x00-\x17]*\][0\x00-\x06]*52;`)
	f.Fuzz(func(t *testing.T, output string) {
		if got := through(&filter{}, output); command.MatchString(got) {
			t.Errorf("it became %q", got)
		}
	})
}
