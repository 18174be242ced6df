package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// privateModes are those that leave a shell unusable if a program dies with them changed.
var privateModes = [...]privateMode{
	{number: 2026}, // synchronised output, first so that the rest is drawn
	{number: 1049, screen: true}, {number: 1047, screen: true}, {number: 47, screen: true},
	{number: 1},                                                                                                 // application cursor keys
	{number: 9}, {number: 1000}, {number: 1002}, {number: 1003}, {number: 1006}, {number: 1015}, {number: 1016}, // mouse
	{number: 1004},                 // focus reports
	{number: 2004},                 // bracketed paste
	{number: 2031}, {number: 2048}, // reports of the colour scheme and the size
	{number: 7, normally: true},  // line wrap
	{number: 25, normally: true}, // visible cursor
}

type privateMode struct {
	number   int
	normally bool // on in a fresh terminal
	screen   bool // the alternate screen
}

// modes holds what the command has changed in the terminal and not changed back.
type modes struct {
	changed   [len(privateModes)]bool
	keypad    bool
	otherKeys bool // xterm's modifyOtherKeys
	margins   bool
	alternate bool
	// keyboards counts the pushes of kitty's keyboard protocol, which has a stack for each screen.
	keyboards, alternateKeyboards int
}

func (m *modes) escape(b byte) {
	switch b {
	case '=', '>':
		m.keypad = b == '='
	case 'c':
		*m = modes{}
	}
}

// control notes a control sequence, given what stands between CSI and its final byte.
func (m *modes) control(params string, final byte) {
	if params == "" {
		m.margins = m.margins && final != 'r'
		return
	}
	stack := &m.keyboards
	if m.alternate {
		stack = &m.alternateKeyboards
	}
	switch prefix, rest := params[0], params[1:]; {
	case prefix == '?' && (final == 'h' || final == 'l'):
		for param := range strings.SplitSeq(rest, ";") {
			m.set(param, final == 'h')
		}
	case prefix == '>' && final == 'u':
		*stack++
	case prefix == '<' && final == 'u':
		n, _ := strconv.Atoi(rest)
		*stack = max(*stack-max(n, 1), 0)
	case prefix == '>' && final == 'm' && strings.HasPrefix(rest, "4"):
		m.otherKeys = rest == "4;1" || rest == "4;2"
	case prefix <= ';' && final == 'r':
		m.margins = true
	}
}

func (m *modes) set(param string, on bool) {
	number, _ := strconv.Atoi(param)
	i := slices.IndexFunc(privateModes[:], func(p privateMode) bool { return p.number == number })
	if i < 0 {
		return
	}
	m.changed[i] = on != privateModes[i].normally
	if privateModes[i].screen {
		m.alternate = on
	}
}

func (m *modes) undo(out []byte) []byte {
	start := len(out)
	if m.alternate && m.alternateKeyboards > 0 {
		out = fmt.Appendf(out, "\x1b[<%du", m.alternateKeyboards)
	}
	for i, mode := range privateModes {
		if final := 'l'; m.changed[i] && (m.alternate || !mode.screen) {
			if mode.normally {
				final = 'h'
			}
			out = fmt.Appendf(out, "\x1b[?%d%c", mode.number, final)
		}
	}
	if m.keyboards > 0 {
		out = fmt.Appendf(out, "\x1b[<%du", m.keyboards)
	}
	if m.otherKeys {
		out = append(out, "\x1b[>4m"...)
	}
	if m.keypad {
		out = append(out, "\x1b>"...)
	}
	if len(out) > start {
		// The program did not clean up, so its colours may be left too. Resetting the margins moves the cursor.
		if m.margins {
			out = append(out, "\x1b7\x1b[r\x1b8"...)
		}
		out = append(out, "\x1b[m"...)
	}
	return out
}
