package screen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Private modes that are named elsewhere.
const (
	origin, wrap, cursor, sideMargins    = 6, 7, 25, 69
	alternateScreen, paste, synchronised = 1049, 2004, 2026
)

// privateModes are those that leave a shell unusable if a program dies with them changed.
var privateModes = [...]privateMode{
	{number: synchronised}, // first, so that the rest is drawn
	{number: alternateScreen, screen: true}, {number: 1047, screen: true}, {number: 47, screen: true},
	{number: 1}, // application cursor keys
	// The mouse.
	{number: 9}, {number: 1000}, {number: 1002}, {number: 1003}, {number: 1006}, {number: 1015}, {number: 1016},
	// Reports of the focus, the colour scheme and the size.
	{number: 1004}, {number: 2031}, {number: 2048},
	{number: paste}, {number: origin}, {number: sideMargins},
	{number: wrap, normally: true}, {number: cursor, normally: true},
}

type privateMode struct {
	number   int
	normally bool // on in a fresh terminal
	screen   bool // the alternate screen
}

// modes holds what the command has changed in the terminal and not changed back. Its strings are a sequence's parameters.
type modes struct {
	changed                            [len(privateModes)]bool
	keypad, insert, shifted, alternate bool
	otherKeys, margins, shape          string
	charsets                           [2]byte // G0 and G1; zero is ASCII
	// Kitty's keyboard protocol has a stack for each screen.
	mainKeyboard, alternateKeyboard keyboard
}

type keyboard struct {
	pushed []string
	set    string // beneath the pushes
}

const maxPushes = 16

func (m *modes) escape(b byte) {
	switch b {
	case '=', '>':
		m.keypad = b == '='
	case 'c':
		*m = modes{}
	}
}

func (m *modes) designate(slot, set byte) {
	if set == 'B' {
		set = 0
	}
	if slot == '(' || slot == ')' {
		m.charsets[slot-'('] = set
	}
}

func (m *modes) keyboard() *keyboard {
	if m.alternate {
		return &m.alternateKeyboard
	}
	return &m.mainKeyboard
}

// control notes a control sequence, given what stands between CSI and its final byte.
func (m *modes) control(params string, final byte) {
	rest := strings.TrimLeft(params, "<=>?")
	numbers := strings.TrimRight(rest, " ")
	if strings.Trim(numbers, "0123456789;") != "" {
		return
	}
	switch name := params[:len(params)-len(rest)] + rest[len(numbers):] + string(rune(final)); name {
	case "?h", "?l":
		for param := range strings.SplitSeq(numbers, ";") {
			m.set(param, final == 'h')
		}
	case "h", "l":
		if numbers == "4" {
			m.insert = final == 'h'
		}
	case ">u", "<u", "=u":
		m.keyboard().change(name[0], numbers)
	case ">m":
		if numbers == "4;1" || numbers == "4;2" {
			m.otherKeys = numbers
		} else if strings.HasPrefix(numbers, "4") {
			m.otherKeys = ""
		}
	case "r":
		m.margins = numbers
	case " q":
		m.shape = strings.TrimLeft(numbers, "0")
	}
}

func (k *keyboard) change(how byte, numbers string) {
	flags, _, _ := strings.Cut(numbers, ";")
	switch n, _ := strconv.Atoi(flags); {
	case how == '>':
		k.pushed = append(k.pushed[max(len(k.pushed)+1-maxPushes, 0):], flags)
	case how == '<':
		k.pushed = k.pushed[:max(len(k.pushed)-max(n, 1), 0)]
	case len(k.pushed) > 0:
		k.pushed[len(k.pushed)-1] = flags
	default:
		k.set = strings.TrimLeft(flags, "0")
	}
}

func (k keyboard) redo(out []byte) []byte {
	if k.set != "" {
		out = fmt.Appendf(out, "\x1b[=%s;1u", k.set)
	}
	for _, flags := range k.pushed {
		out = fmt.Appendf(out, "\x1b[>%su", flags)
	}
	return out
}

func (k keyboard) undo(out []byte) []byte {
	if len(k.pushed) > 0 {
		out = fmt.Appendf(out, "\x1b[<%du", len(k.pushed))
	}
	if k.set != "" {
		out = append(out, "\x1b[=0;1u"...)
	}
	return out
}

func indexOf(number int) int {
	return slices.IndexFunc(privateModes[:], func(p privateMode) bool { return p.number == number })
}

func (m *modes) set(param string, on bool) {
	number, _ := strconv.Atoi(param)
	if i := indexOf(number); i >= 0 {
		if m.changed[i] = on != privateModes[i].normally; privateModes[i].screen {
			m.alternate = on
		}
	}
}

func (m *modes) on(number int) bool {
	i := indexOf(number)
	return m.changed[i] != privateModes[i].normally
}

// top is the row from which the cursor's place is counted.
func (m *modes) top() int {
	if !m.on(origin) {
		return 0
	}
	first, _, _ := strings.Cut(m.margins, ";")
	top, _ := strconv.Atoi(first)
	return max(top-1, 0)
}

func setMode(out []byte, number int, on bool) []byte {
	if on {
		return fmt.Appendf(out, "\x1b[?%dh", number)
	}
	return fmt.Appendf(out, "\x1b[?%dl", number)
}

// redo sets, in a fresh terminal, the modes that have no bearing on drawing.
func (m *modes) redo(out []byte) []byte {
	for i, mode := range privateModes {
		if m.changed[i] && !mode.screen && !slices.Contains(drawingModes, mode.number) {
			out = setMode(out, mode.number, !mode.normally)
		}
	}
	if m.otherKeys != "" {
		out = fmt.Appendf(out, "\x1b[>%sm", m.otherKeys)
	}
	if m.keypad {
		out = append(out, "\x1b="...)
	}
	if m.shape != "" {
		out = fmt.Appendf(out, "\x1b[%s q", m.shape)
	}
	return out
}

var drawingModes = []int{origin, sideMargins, wrap, cursor, paste, synchronised}

// plainDrawing makes text appear as it is written, wherever the cursor is put. It moves the cursor.
const plainDrawing = "\x1b[?2026l\x1b[?25l\x1b[?6l\x1b[?69l\x1b[?7l\x1b[4l\x1b[r\x0f\x1b(B\x1b[m\x1b]8;;\x1b\\"

// redoDrawing takes back plainDrawing. It moves the cursor.
func (m *modes) redoDrawing(out []byte) []byte {
	out = fmt.Appendf(out, "\x1b[%sr", m.margins)
	for _, number := range drawingModes {
		out = setMode(out, number, m.on(number))
	}
	if m.insert {
		out = append(out, "\x1b[4h"...)
	}
	for i, set := range m.charsets {
		if set != 0 {
			out = append(out, escape, '('+byte(i), set)
		}
	}
	if m.shifted {
		out = append(out, shiftOut)
	}
	return out
}

func (m *modes) undo(out []byte) []byte {
	start := len(out)
	if m.alternate {
		out = m.alternateKeyboard.undo(out)
	}
	for i, mode := range privateModes {
		if m.changed[i] && (m.alternate || !mode.screen) {
			out = setMode(out, mode.number, mode.normally)
		}
	}
	out = m.mainKeyboard.undo(out)
	add := func(needed bool, sequence string) {
		if needed {
			out = append(out, sequence...)
		}
	}
	add(m.otherKeys != "", "\x1b[>4m")
	add(m.keypad, "\x1b>")
	if len(out) > start {
		// The program did not clean up, so these may be left too. Resetting the margins moves the cursor.
		add(m.margins != "", "\x1b7\x1b[r\x1b8")
		add(m.shape != "", "\x1b[0 q")
		add(m.insert, "\x1b[4l")
		add(m.shifted || m.charsets[0] != 0, "\x0f\x1b(B")
		add(true, "\x1b[m")
	}
	return out
}
