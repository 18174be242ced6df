package screen

import (
	"bytes"
	"fmt"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// A Canvas is no larger than this, in cells.
const (
	MaxWidth  = 500
	MaxHeight = 150
)

// A Canvas is a screen that no terminal follows, for a recording. It takes any bytes, in bounded memory,
// and is not safe for concurrent use.
type Canvas struct {
	// Scrolled, if set, is told of each line that leaves the top of the screen, or is wiped with all of it.
	Scrolled func(line string)
	// Switching, if set, is called before the alternate screen comes or goes.
	Switching func()

	drawing  Drawing
	kept     []byte
	emulator *vt.Emulator
	pen      uv.Style
	saved    place
	// The emulator's own alternate screen has a scrollback that cannot be limited, so the canvas stands in for it.
	beneath *covered
}

// A place is where the cursor was saved, and with which pen.
type place struct {
	at  uv.Position
	pen uv.Style
}

func (p place) restore(out []byte) []byte {
	return fmt.Appendf(out, "\x1b[%d;%dH\x1b[m%s", p.at.Y+1, p.at.X+1, p.pen.String())
}

// covered is the main screen, while the alternate one is shown.
type covered struct {
	lines []Line
	place
}

// NewCanvas returns an empty one.
func NewCanvas(width, height int) *Canvas {
	c := &Canvas{}
	c.reset(FitCanvas(width, height))
	return c
}

// FitCanvas gives the size that a Canvas has for a terminal's.
func FitCanvas(width, height int) (int, int) {
	width, height = fit(width, height)
	return min(width, MaxWidth), min(height, MaxHeight)
}

func (c *Canvas) reset(width, height int) {
	e := vt.NewEmulator(width, height)
	e.SetScrollbackSize(1)
	// A handler that returns false leaves the sequence to the emulator's own.
	e.RegisterCsiHandler('m', func(params ansi.Params) bool {
		uv.ReadStyle(params, &c.pen)
		return false
	})
	e.RegisterEscHandler('7', func() bool {
		c.saved = c.here()
		return false
	})
	e.RegisterEscHandler('8', func() bool {
		c.pen = c.saved.pen
		return false
	})
	c.emulator, c.pen, c.saved, c.beneath = e, uv.Style{}, place{}, nil
}

func (c *Canvas) here() place { return place{c.emulator.CursorPosition(), c.pen} }

// Size is in cells.
func (c *Canvas) Size() (width, height int) { return c.emulator.Width(), c.emulator.Height() }

// Alternate reports whether a full-screen program is shown.
func (c *Canvas) Alternate() bool { return c.beneath != nil }

// survive starts afresh if the emulator has tripped.
func (c *Canvas) survive(width, height int) {
	if recover() != nil {
		c.reset(width, height)
	}
}

// Resize follows the terminal, which drops its margins then and keeps the cursor's line in sight.
func (c *Canvas) Resize(width, height int) {
	if width, height = FitCanvas(width, height); width == c.emulator.Width() && height == c.emulator.Height() {
		return
	}
	defer c.survive(width, height)
	if over := c.emulator.CursorPosition().Y + 1 - height; over > 0 && !c.Alternate() {
		c.write(fmt.Appendf(nil, "\x1b[%dS", over))
	}
	c.emulator.Resize(width, height)
	c.drawing.modes.margins = ""
	// The emulator would later restore a cursor to beyond the edge.
	if !c.saved.at.In(c.emulator.Bounds()) {
		c.write(c.here().restore(append(c.saved.restore(nil), saveCursor...)))
	}
}

// Draw takes a command's output.
func (c *Canvas) Draw(output []byte) {
	defer c.survive(c.Size())
	then := Drawing{modes: c.drawing.modes} // follows, to tell the modes at each switch
	c.kept = c.drawing.Pass(c.kept[:0], output)
	for rest := c.unscrolled(c.kept); len(rest) > 0; {
		i := bytes.Index(rest, []byte(enterAlternate[:len(enterAlternate)-1]))
		if i < 0 {
			c.write(rest)
			return
		}
		c.write(rest[:i])
		then.Pass(nil, rest[:i])
		c.switchScreen(bytes.HasPrefix(rest[i:], []byte(enterAlternate)), &then.modes)
		rest = rest[i+len(enterAlternate):]
	}
}

// unscrolled leaves out the lines of a long log that would only scroll off, and keeps their effect on the pen.
func (c *Canvas) unscrolled(drawing []byte) []byte {
	if m := &c.drawing.modes; c.Scrolled != nil || m.margins != "" || m.on(sideMargins) {
		return drawing
	}
	// So many lines take the cursor to the bottom, and then all that was there off the top.
	cut := len(drawing)
	for range 2*c.emulator.Height() + 1 {
		if cut = bytes.LastIndex(drawing[:cut], []byte("\r\n")); cut < 0 {
			return drawing
		}
	}
	var pen []byte
	for at := 0; at < len(drawing); at++ {
		if b := drawing[at]; b == shiftIn || b == shiftOut || b == escape && drawing[at+1] != '[' {
			return drawing
		} else if b != escape {
			continue
		}
		start := at
		for at += 2; drawing[at] < '@'; {
			at++
		}
		switch sequence := drawing[start : at+1]; {
		case drawing[at] != 'm' && drawing[at] != 'K':
			return drawing
		case drawing[at] == 'K' || at > cut:
		case string(sequence) == "\x1b[m" || string(sequence) == "\x1b[0m":
			pen = append(pen[:0], sequence...)
		default:
			pen = append(pen, sequence...)
		}
	}
	return append(pen, drawing[cut:]...)
}

func (c *Canvas) write(drawing []byte) {
	if c.Scrolled == nil {
		_, _ = c.emulator.Write(drawing) // fails only once it is closed
		return
	}
	const portion, lines = 512, 1024 // only a flood of wipes scrolls off more lines than it has bytes
	if c.emulator.Scrollback().MaxLines() != lines {
		c.emulator.SetScrollbackSize(lines)
	}
	for len(drawing) > 0 {
		n := Whole(drawing, portion)
		_, _ = c.emulator.Write(drawing[:n]) // likewise
		for _, line := range c.emulator.Scrollback().Lines() {
			c.Scrolled(lineOf(line).String())
		}
		c.emulator.ClearScrollback()
		drawing = drawing[n:]
	}
}

// Whole returns how much of data to take, up to limit, so as to cut no character and, if it can, no cluster.
func Whole(data []byte, limit int) int {
	if len(data) <= limit {
		return len(data)
	}
	for n := limit; n > max(limit-32, 0); n-- {
		if data[n] < 0x80 {
			return n
		}
	}
	for n := limit; n > max(limit-4, 0); n-- {
		if data[n] >= 0xc0 {
			return n
		}
	}
	return limit
}

func (c *Canvas) switchScreen(alternate bool, m *modes) {
	if alternate == c.Alternate() {
		return
	} else if c.Switching != nil {
		c.Switching()
	}
	var out []byte
	if alternate {
		c.beneath = &covered{c.Frame().Lines, c.here()}
		out = c.beneath.restore(paint(nil, nil))
	} else {
		out = c.beneath.restore(m.redoDrawing(paint([]byte(plainPaint), c.uncovered())))
		c.beneath = nil
	}
	_, _ = c.emulator.Write(out) // fails only once it is closed
}

// uncovered gives the lines of the main screen that fit. The window may have shrunk since it was covered.
func (c *Canvas) uncovered() []Line {
	height := c.emulator.Height()
	lines := c.beneath.lines[max(c.beneath.at.Y+1-height, 0):]
	return lines[:min(len(lines), height)]
}

// plainPaint is as much of plainDrawing as a Drawing keeps.
const plainPaint = "\x1b[?6l\x1b[?69l\x1b[?7l\x1b[4l\x1b[r\x0f\x1b(B"

func paint(out []byte, lines []Line) []byte {
	out = append(out, "\x1b[m\x1b[H\x1b[J"...)
	for y, line := range lines {
		if len(line) > 0 {
			out = fmt.Appendf(out, "\x1b[%dH%s", y+1, line.ANSI())
		}
	}
	return out
}

// AtEdge reports whether the next character may wrap, which a KeyFrame cannot tell.
func (c *Canvas) AtEdge() bool { return c.emulator.CursorPosition().X >= c.emulator.Width()-1 }

// KeyFrame returns what makes an empty Canvas of the same size show this one, and go on from there.
func (c *Canvas) KeyFrame() []byte {
	out := []byte(plainPaint)
	if c.Alternate() {
		out = append(c.beneath.restore(paint(out, c.uncovered())), enterAlternate...)
	}
	out = append(c.saved.restore(paint(out, c.Frame().Lines)), saveCursor...)
	m, here := &c.drawing.modes, c.here()
	here.at.Y = max(here.at.Y-m.top(), 0)
	return new(Drawing).Pass(nil, here.restore(m.redoDrawing(out)))
}
