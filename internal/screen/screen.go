// Package screen follows a command's output on its way to a terminal. It keeps the clipboard out
// of reach, and knows enough of the screen and its modes to lend it out, or to show it somewhere else.
//
// It restores text, colours, the cursor and modes, but not images. A [Canvas] does as much for a recording.
package screen

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

const (
	scrollback = 2000 // lines that an attach shows again
	maxSide    = 1000 // cells
)

// A Screen is not safe for concurrent use.
type Screen struct {
	filter   filter
	emulator *vt.Emulator
	reply    func([]byte)
	half     []byte // of a character, which a prompt must not come between
	pen      uv.Style
	beneath  []byte // the main screen, while the alternate one covers it
}

// New returns an empty screen. If reply is not nil, it gets what a terminal would answer to the output. Close it after use.
func New(width, height int, clipboard bool, reply func([]byte)) *Screen {
	s := &Screen{filter: filter{clipboard: clipboard}, reply: reply}
	s.reset(fit(width, height))
	return s
}

// fit gives a terminal that has no size the usual one.
func fit(width, height int) (int, int) {
	if width <= 0 || height <= 0 {
		return 80, 24
	}
	return min(width, maxSide), min(height, maxSide)
}

func (s *Screen) reset(width, height int) {
	e := vt.NewEmulator(width, height)
	e.SetScrollbackSize(scrollback)
	// A handler that returns false leaves the sequence to the emulator's own.
	e.RegisterCsiHandler('m', func(params ansi.Params) bool {
		uv.ReadStyle(params, &s.pen)
		return false
	})
	e.RegisterCsiHandler(ansi.Command('?', 0, 'h'), func(params ansi.Params) bool {
		if !e.IsAltScreen() && slices.ContainsFunc(params, func(p ansi.Param) bool { return p.Param(0) == alternateScreen || p.Param(0) == 1047 }) {
			s.beneath = s.moveCursor(s.paint(nil), 0)
		}
		return false
	})
	// The emulator would loop for as long as a count says.
	for _, final := range "bIXZ" {
		e.RegisterCsiHandler(int(final), func(params ansi.Params) bool {
			if count, _, _ := params.Param(0, 1); count > 4*maxSide {
				params[0] = 4 * maxSide
			}
			return false
		})
	}
	go func() {
		for buf := make([]byte, 1024); ; {
			n, err := e.Read(buf)
			if err != nil {
				return
			} else if s.reply != nil {
				s.reply(slices.Clone(buf[:n]))
			}
		}
	}()
	s.emulator = e
}

// Close ends the replies.
func (s *Screen) Close() { _ = s.emulator.Close() } // never fails

// guarded starts afresh if the emulator trips over the sandbox's output. That must not end a session.
func (s *Screen) guarded(f func()) {
	width, height := s.Size()
	defer func() {
		if recover() != nil {
			s.Close()
			s.reset(width, height)
		}
	}()
	f()
}

// Feed appends to out what the terminal is to get for the command's output.
func (s *Screen) Feed(out, output []byte) []byte {
	if len(s.half) > 0 {
		output, s.half = append(s.half, output...), nil
	}
	for i := max(len(output)-utf8.UTFMax+1, 0); i < len(output); i++ {
		if !utf8.FullRune(output[i:]) {
			output, s.half = output[:i], slices.Clone(output[i:])
		}
	}
	start := len(out)
	out = s.filter.pass(out, output)
	s.guarded(func() {
		// The emulator would take a byte of a title such as "✳" for its end, and print the rest.
		for _, i := range s.filter.wide {
			_, _ = fmt.Fprintf(s.emulator, "%s%%%02X", out[start:i], out[i])
			start = i + 1
		}
		_, _ = s.emulator.Write(out[start:]) // fails only once it is closed
	})
	return out
}

// Size is in cells.
func (s *Screen) Size() (width, height int) { return s.emulator.Width(), s.emulator.Height() }

// Resize follows the terminal, which drops its margins then.
func (s *Screen) Resize(width, height int) {
	if width, height = fit(width, height); width != s.emulator.Width() || height != s.emulator.Height() {
		s.guarded(func() { s.emulator.Resize(width, height) })
		s.filter.modes.margins = ""
	}
}

// Lines returns the text on the screen, without its colours.
func (s *Screen) Lines() []string { return strings.Split(s.emulator.String(), "\n") }

// Transcript is Lines, after what has scrolled off the top.
func (s *Screen) Transcript() string {
	var text strings.Builder
	for _, line := range s.emulator.Scrollback().Lines() {
		text.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return text.String() + strings.TrimRight(s.emulator.String(), " \n")
}

// Undo returns what puts the terminal back as the command found it.
func (s *Screen) Undo() []byte { return append(s.filter.pass(nil, s.half), s.filter.undo()...) }

// interrupt ends a sequence that the terminal has only half of.
const interrupt = "\x18\x1b\\"

// Cover returns what readies the terminal for something else to be drawn. Feed nothing until Uncover.
// The modes of the mouse and the keyboard stay as they are.
func (s *Screen) Cover() (out []byte) {
	if len(s.filter.unfinished) > 0 {
		out = append(out, interrupt...)
	}
	// The terminal keeps the main screen itself, with whatever it held before the command began.
	if !s.filter.modes.alternate {
		out = setMode(out, alternateScreen, true)
	}
	return setMode(append(out, plainDrawing...), paste, true)
}

// Uncover returns what brings back the screen as it was at Cover.
func (s *Screen) Uncover() (out []byte) {
	if m := &s.filter.modes; m.alternate {
		out = s.resume(s.paint(nil))
	} else {
		out = setMode(m.redoDrawing(append(out, "\x1b[m"...)), alternateScreen, false)
		out = append(setMode(out, cursor, m.on(cursor)), s.pen.String()...)
	}
	return append(out, s.filter.unfinished...)
}

// Snapshot returns what makes a terminal at a shell's prompt show this screen, and go on from there.
func (s *Screen) Snapshot() (out []byte) {
	_, height := s.Size()
	// Both times, line feeds push what is on the screen into the terminal's own scrollback.
	out = fmt.Appendf(out, "%s%s\x1b[H", strings.Repeat("\n", height), plainDrawing)
	if earlier := s.emulator.Scrollback().Lines(); len(earlier) > 0 {
		for _, line := range earlier {
			out = fmt.Appendf(out, "%s\x1b[m\r\n", line.Render())
		}
		out = append(out, strings.Repeat("\n", height-1)...)
	}
	m := &s.filter.modes
	if m.alternate {
		out = setMode(m.mainKeyboard.redo(append(out, s.beneath...)), alternateScreen, true)
	}
	out = m.redo(m.keyboard().redo(s.paint(out)))
	return append(s.resume(out), s.filter.unfinished...)
}

func (s *Screen) paint(out []byte) []byte {
	out = append(out, "\x1b[m\x1b[H\x1b[J"...)
	for y, line := range strings.Split(s.emulator.Render(), "\n") {
		out = fmt.Appendf(out, "\x1b[%dH%s\x1b[m", y+1, strings.TrimSuffix(line, "\r"))
	}
	return out
}

// resume follows paint, and leaves the terminal ready for the command's next byte.
func (s *Screen) resume(out []byte) []byte {
	m := &s.filter.modes
	return append(s.moveCursor(m.redoDrawing(out), m.top()), s.pen.String()...)
}

func (s *Screen) moveCursor(out []byte, top int) []byte {
	at := s.emulator.CursorPosition()
	return fmt.Appendf(out, "\x1b[%d;%dH", max(at.Y-top, 0)+1, at.X+1)
}
