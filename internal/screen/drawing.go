package screen

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Drawing keeps of a command's output only what draws: text, colours, and what moves, erases or scrolls.
// Titles, links, images, the clipboard, queries and the modes of the keyboard and the mouse are dropped.
//
// It writes each sequence anew, whole, so a terminal cannot read its result in another way. The zero value is ready.
type Drawing struct {
	state    filterState
	sequence []byte
	half     []byte // of a character
	modes    modes
}

const (
	enterAlternate = "\x1b[?1049h"
	leaveAlternate = "\x1b[?1049l"
	saveCursor     = "\x1b7"
	restoreCursor  = "\x1b8"

	// plainModes takes back the modes that a Drawing lets through, but for the alternate screen. The cursor stays.
	plainModes = saveCursor + "\x1b[?6l\x1b[?69l\x1b[r" + restoreCursor + "\x1b[?7h\x1b[?25h\x1b[4l\x0f\x1b(B\x1b)B\x1b[m"
	// Blank stands in for a reset, which would also wipe a terminal's scrollback.
	Blank = leaveAlternate + plainModes + "\x1b[H\x1b[2J"

	maxControl = 120 // bytes of parameters
	maxCount   = 999
)

// Pass appends to out what is kept of in.
func (d *Drawing) Pass(out, in []byte) []byte {
	if len(d.half) > 0 {
		in, d.half = append(d.half, in...), nil
	}
	for len(in) > 0 {
		size := 1
		switch b := in[0]; {
		case d.state == inText && b >= ' ' && b < del:
			for size < len(in) && in[size] >= ' ' && in[size] < del {
				size++
			}
			out = append(out, in[:size]...)
		case d.state == inText && b > del:
			if !utf8.FullRune(in) {
				d.half = slices.Clone(in)
				return out
			}
			var r rune
			if r, size = utf8.DecodeRune(in); r >= 0xa0 { // beneath are the 8-bit controls
				out = utf8.AppendRune(out, r)
			}
		default:
			out = d.step(out, b)
		}
		in = in[size:]
	}
	return out
}

// Undo returns what puts a terminal's modes back after all that was passed.
func (d *Drawing) Undo() []byte {
	return append(d.mode(nil, alternateScreen, true, false), plainModes...)
}

func (d *Drawing) step(out []byte, b byte) []byte {
	switch {
	case b == escape:
		d.state, d.sequence = afterEscape, d.sequence[:0]
	case b == cancel || b == sub || d.state == inString && b == bell:
		d.state = inText
	case d.state == inString && b == '\n':
		// A string that nobody ends must not hide all that follows.
		d.state = inText
		return append(out, '\r', '\n')
	case d.state == inString || b >= del:
	case b == shiftOut || b == shiftIn:
		d.modes.shifted = b == shiftOut
		return append(out, b)
	case b >= '\b' && b <= '\r':
		return append(out, b)
	case b < ' ':
	case d.state == inControl && b >= '@':
		d.state = inText
		return d.control(out, b)
	case d.state == inControl || b < '0':
		if len(d.sequence) <= maxControl {
			d.sequence = append(d.sequence, b)
		}
	default:
		return d.escaped(out, b)
	}
	return out
}

func (d *Drawing) escaped(out []byte, b byte) []byte {
	switch d.state = inText; {
	case len(d.sequence) > 0:
		if slot := string(d.sequence); (slot == "(" || slot == ")") && (b == '0' || b == 'B') {
			d.modes.designate(slot[0], b)
			return append(out, escape, slot[0], b)
		}
	case b == '[':
		d.state = inControl
	case strings.IndexByte("]PX^_", b) >= 0:
		d.state = inString
	case strings.IndexByte("78DM", b) >= 0:
		return append(out, escape, b)
	case b == 'E':
		return append(out, '\r', '\n')
	case b == 'c':
		d.modes = modes{}
		return append(out, Blank...)
	}
	return out
}

func (d *Drawing) control(out []byte, final byte) []byte {
	params, private := bytes.CutPrefix(d.sequence, []byte("?"))
	switch {
	case len(params) >= maxControl || slices.ContainsFunc(params, func(b byte) bool { return b < '0' || b > ';' || b == ':' && final != 'm' }):
	case final == 'h' || final == 'l':
		for param := range bytes.SplitSeq(params, []byte(";")) {
			number, _ := strconv.Atoi(string(param))
			out = d.mode(out, number, private, final == 'h')
		}
	case private:
	case final == 's' && len(params) == 0 && !d.modes.on(sideMargins):
		return append(out, saveCursor...)
	case final == 'u' && len(params) == 0:
		return append(out, restoreCursor...)
	case final == 'J' && bytes.ContainsRune(params, '3'): // the scrollback
	case strings.IndexByte("@ABCDEFGHIJKLMPSTXZ`abdefmrs", final) >= 0:
		start := len(out) + len("\x1b[")
		if out = clamped(append(out, escape, '['), params); final == 'r' {
			d.modes.margins = string(out[start:])
		}
		return append(out, final)
	}
	return out
}

// clamped appends parameters, none of them above maxCount: an emulator loops for as long as one says.
func clamped(out, params []byte) []byte {
	for len(params) > 0 {
		number, digits := 0, 0
		for ; digits < len(params) && params[digits] <= '9'; digits++ {
			number = min(number*10+int(params[digits]-'0'), maxCount)
		}
		if digits == 0 {
			out, digits = append(out, params[0]), 1
		} else {
			out = strconv.AppendInt(out, int64(number), 10)
		}
		params = params[digits:]
	}
	return out
}

func (d *Drawing) mode(out []byte, number int, private, on bool) []byte {
	switch {
	case !private && number == 4:
		if d.modes.insert = on; on {
			return append(out, "\x1b[4h"...)
		}
		return append(out, "\x1b[4l"...)
	case !private:
	case number == 47 || number == 1047 || number == alternateScreen:
		// A terminal that is told to leave it twice moves its cursor.
		if d.modes.alternate != on {
			d.modes.alternate = on
			return setMode(out, alternateScreen, on)
		}
	case number == origin || number == wrap || number == cursor || number == sideMargins:
		d.modes.set(strconv.Itoa(number), on)
		return setMode(out, number, on)
	}
	return out
}
