package screen

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func newScreen(t *testing.T) *Screen {
	t.Helper()
	s := New(20, 6, false, nil)
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *Screen) picture() string {
	m := s.filter.modes
	if !m.alternate {
		m.alternateKeyboard = keyboard{}
	}
	return fmt.Sprintf("%q %v %q %v", s.emulator.Render(), s.emulator.CursorPosition(), s.pen.String(), m)
}

var pieces = []string{
	"\rtext", "\r日本", "\r\n", "\r\n", "\x1b[1;31m", "\x1b[44m", "\x1b[m", "\x1b[3;4H", "\x1b[K", "\x1b[?25l", "\x1b[?25h",
	"\x1b[?1002;1006h", "\x1b[?2004h", "\x1b[?2004l", "\x1b[>5u", "\x1b[<u", "\x1b[>4;2m", "\x1b[2;5r", "\x1b[r", "\x1b[4 q", "\x1b=",
	"\x1b]0;✳ title\a", "\x1b[?7l", "\x1b[4h",
}

// A second Screen stands for the terminal. However the output is cut, it must end up as if nothing had come between.
func TestTerminalIsGivenBackAsItWas(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for round := range 300 {
		output := []string{"", "main\r\n\x1b[?1049h"}[round%2]
		for range 20 {
			output += pieces[r.IntN(len(pieces))]
		}
		cut := r.IntN(len(output))
		ours, covered, attached := newScreen(t), newScreen(t), newScreen(t)
		covered.Feed(nil, ours.Feed(nil, []byte(output[:cut])))
		covered.Feed(nil, fmt.Appendf(nil, "%s\x1b[2;2H\x1b[7mprompt%s", ours.Cover(), ours.Uncover()))
		attached.Feed(nil, append([]byte("$ oxpen attach\r\n"), ours.Snapshot()...))
		rest := ours.Feed(nil, []byte(output[cut:]))
		for name, terminal := range map[string]*Screen{"covered": covered, "attached": attached} {
			if terminal.Feed(nil, rest); terminal.picture() != ours.picture() {
				t.Fatalf("%s between %q and %q:\n got %s\nwant %s", name, output[:cut], output[cut:], terminal.picture(), ours.picture())
			}
		}
	}
}

func TestSnapshotHasWhatScrolledOff(t *testing.T) {
	ours, terminal := newScreen(t), newScreen(t)
	for i := range 30 {
		ours.Feed(nil, fmt.Appendf(nil, "line %d\r\n", i))
	}
	terminal.Feed(nil, append([]byte("earlier\r\n"), ours.Snapshot()...))
	if got := terminal.Transcript(); !strings.HasPrefix(got, "earlier\n") || !strings.HasSuffix(got, ours.Transcript()) {
		t.Errorf("the terminal has %q", got)
	}
}

func TestATitleIsNotOnTheScreen(t *testing.T) {
	s := newScreen(t)
	if s.Feed(nil, []byte("\x1b]0;✳ title\atext")); s.Transcript() != "text" {
		t.Errorf("the screen has %q", s.Transcript())
	}
}

func FuzzScreenOutlastsAnyOutput(f *testing.F) {
	for _, final := range "@ABCDEFGHIJKLMPSTXZ`abdegr" {
		f.Add("x\x1b[2000000000;2000000000" + string(final))
	}
	f.Add("\x1b[?69h\x1b[5;2000000000s\x1b[9L")
	f.Fuzz(func(t *testing.T, output string) {
		s := newScreen(t)
		s.Feed(nil, []byte(output))
		s.Resize(7, 3)
		if s.Feed(s.Snapshot(), []byte("\x18\x1bcok")); !strings.Contains(s.Transcript(), "ok") {
			t.Errorf("the screen has %q", s.Transcript())
		}
	})
}
