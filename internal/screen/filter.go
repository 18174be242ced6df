package screen

import "strconv"

const (
	bell   = 0x07
	cancel = 0x18
	sub    = 0x1a
	escape = 0x1b
	del    = 0x7f
	c1CSI  = 0x9b
	c1End  = 0x9c
	c1OSC  = 0x9d

	// inertCommand is an operating system command that no terminal knows.
	inertCommand      = 65000
	maxSequence       = 256
	maxUnfinished     = 1 << 20
	shiftOut, shiftIn = 0x0e, 0x0f
)

type filterState uint8

const (
	inText filterState = iota
	afterEscape
	inControl       // after CSI
	inCommandNumber // after OSC
	inString        // in the body of another command
	inCharset       // after an intermediate byte of an escape
	inClipboard     // in the body of OSC 52
)

// A filter watches the output on its way to the user's terminal. It notes the
// modes that are switched on, and disarms the commands that reach the clipboard.
//
// It changes the number of such a command and drops nothing, so it need not
// agree with the terminal on where the command ends.
type filter struct {
	clipboard bool // the command may set it

	state        filterState
	continuation int  // bytes left of a UTF-8 character
	previous     byte // the last byte that was no C0 control
	sequence     []byte
	number       int // of a command, or -1 before its first digit
	modes        modes
	wide         []int  // where the last pass has bytes beyond ASCII inside a command
	unfinished   []byte // what the terminal has got of a sequence or character that is not whole yet
}

// pass appends to out what the terminal is to get for in.
func (f *filter) pass(out, in []byte) []byte {
	start := len(out)
	f.wide = f.wide[:0]
	for _, b := range in {
		idle := f.state == inText && f.continuation == 0
		if idle {
			start, f.unfinished = len(out), f.unfinished[:0]
		}
		if idle && b >= ' ' && b < del {
			out = append(out, b)
		} else {
			if out = f.step(out, b); b > del && (f.state == inString || f.state == inClipboard) {
				f.wide = append(f.wide, len(out)-1)
			}
		}
	}
	if f.state == inText && f.continuation == 0 {
		f.unfinished = f.unfinished[:0]
	} else if len(f.unfinished) < maxUnfinished {
		f.unfinished = append(f.unfinished, out[start:]...)
	}
	return out
}

func (f *filter) step(out []byte, b byte) []byte {
	c1 := f.isC1(b)
	// Terminals pass over other control characters in the middle of a sequence.
	skipped := b == del || b < ' ' && b != escape && b != cancel && b != sub
	if f.state == inCommandNumber {
		switch {
		case b >= '0' && b <= '9':
			f.number = min(max(f.number, 0)*10+int(b-'0'), inertCommand)
			return out
		case skipped && b != bell:
			return out
		}
		return append(f.endNumber(out, b, c1), b)
	}
	switch {
	case f.begins(b, c1):
	case f.state == inClipboard && b == '?':
		// Reading the clipboard is never allowed.
		f.state, b = inText, cancel
	case (f.state == inClipboard || f.state == inString) && b == bell:
		f.state = inText
	case b == shiftOut || b == shiftIn:
		f.modes.shifted = b == shiftOut
	case skipped:
	case f.state == inCharset:
		f.modes.designate(f.sequence[0], b)
		f.state = inText
	case f.state == afterEscape:
		f.escaped(b)
	case f.state == inControl && b >= '@':
		f.modes.control(string(f.sequence), b)
		f.state = inText
	case f.state == inControl && len(f.sequence) < maxSequence:
		f.sequence = append(f.sequence, b)
	}
	return append(out, b)
}

// isC1 reports whether b is an 8-bit control: alone, or encoded as UTF-8.
func (f *filter) isC1(b byte) bool {
	c1 := b >= 0x80 && b < 0xa0 && (f.continuation == 0 || f.previous == 0xc2)
	switch {
	case b >= 0xf0:
		f.continuation = 3
	case b >= 0xe0:
		f.continuation = 2
	case b >= 0xc2:
		f.continuation = 1
	case b >= 0x80 && b < 0xc0 && f.continuation > 0:
		f.continuation--
	default:
		f.continuation = 0
	}
	f.previous = b
	return c1
}

// begins handles the bytes that start a sequence, or abandon one, in any state.
func (f *filter) begins(b byte, c1 bool) bool {
	switch {
	case b == escape:
		f.state = afterEscape
	case b == cancel || b == sub || c1 && b == c1End:
		f.state = inText
	case c1 && b == c1CSI:
		f.escaped('[')
	case c1 && b == c1OSC:
		f.escaped(']')
	default:
		return false
	}
	return true
}

func (f *filter) escaped(b byte) {
	switch b {
	case '[':
		f.state, f.sequence = inControl, f.sequence[:0]
	case ']':
		f.state, f.number = inCommandNumber, -1
	case 'P', 'X', '^', '_':
		f.state = inString
	case '(', ')', '*', '+', '#', '%', ' ':
		f.state, f.sequence = inCharset, append(f.sequence[:0], b)
	default:
		f.modes.escape(b)
		f.state = inText
	}
}

// endNumber writes the number of a command that has been held back. next is the byte after it.
func (f *filter) endNumber(out []byte, next byte, c1 bool) []byte {
	const xterm, kitty, iTerm = 52, 5522, 1337
	if f.state = inString; next == bell {
		f.state = inText
	}
	switch {
	case f.number == xterm && f.clipboard && next == ';':
		f.state = inClipboard
	case f.number == xterm || f.number == kitty || f.number == iTerm && !f.clipboard:
		f.number = inertCommand
	case next > '~' || next > ' ' && next < '0':
		// A terminal may pass over this byte, or take it for a sign, and read more digits.
		f.number = inertCommand
	}
	if f.number >= 0 {
		out = strconv.AppendInt(out, int64(f.number), 10)
	}
	f.begins(next, c1)
	return out
}

// undo returns what puts the terminal back as the command found it.
func (f *filter) undo() []byte {
	var out []byte
	if f.state != inText {
		out = append(out, cancel)
	}
	return f.modes.undo(out)
}
