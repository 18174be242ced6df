package screen

import (
	"fmt"
	"image"
	"image/color"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/internal/text"
)

// A Frame is what a Canvas shows. Its text holds no control character.
type Frame struct {
	Width        int
	Lines        []Line
	Cursor       image.Point
	CursorHidden bool
}

// A Line lacks the blanks at its end.
type Line []Span

// A Span is text in one style.
type Span struct {
	Text  string
	Width int // in cells
	Style Style
}

// A Style says how text is drawn.
type Style struct {
	Foreground, Background Colour
	Attributes             Attributes
}

// Attributes are a set.
type Attributes uint8

// The attributes that are kept. Text that is to blink or to be invisible is shown as it is.
const (
	Bold Attributes = 1 << iota
	Faint
	Italic
	Underline
	Reverse
	Struck
)

// A Colour is the terminal's default if it is zero, else [Indexed] or [Direct] with the index or 0xRRGGBB added.
type Colour uint32

// The kinds of Colour.
const (
	Indexed Colour = 1 << 8
	Direct  Colour = 1 << 24
)

func colourOf(c color.Color) Colour {
	switch c := c.(type) {
	case nil:
		return 0
	case ansi.BasicColor:
		return Indexed | Colour(c)
	case ansi.IndexedColor:
		return Indexed | Colour(c)
	}
	r, g, b, _ := c.RGBA()
	return Direct | Colour(r>>8<<16|g>>8<<8|b>>8)
}

// sgr takes the code of black: 30 for text, and 40 behind it.
func (c Colour) sgr(out []byte, black Colour) []byte {
	switch {
	case c == 0:
		return out
	case c >= Direct:
		return fmt.Appendf(out, ";%d;2;%d;%d;%d", black+8, uint8(c>>16), uint8(c>>8), uint8(c))
	case c < Indexed+8:
		return fmt.Appendf(out, ";%d", black+c-Indexed)
	case c < Indexed+16:
		return fmt.Appendf(out, ";%d", black+60+c-Indexed-8)
	}
	return fmt.Appendf(out, ";%d;5;%d", black+8, c-Indexed)
}

func styleOf(s *uv.Style) Style {
	style := Style{Foreground: colourOf(s.Fg), Background: colourOf(s.Bg)}
	if s.Underline != uv.UnderlineNone {
		style.Attributes = Underline
	}
	for bit, theirs := range [...]uint8{uv.AttrBold, uv.AttrFaint, uv.AttrItalic, 0, uv.AttrReverse, uv.AttrStrikethrough} {
		if s.Attrs&theirs != 0 {
			style.Attributes |= 1 << bit
		}
	}
	return style
}

// Frame returns a copy of what is shown.
func (c *Canvas) Frame() Frame {
	width, height := c.Size()
	f := Frame{Width: width, Lines: make([]Line, height), Cursor: c.emulator.CursorPosition(), CursorHidden: !c.drawing.modes.on(cursor)}
	cells := make(uv.Line, width)
	for y := range height {
		for x := range width {
			cells[x] = *c.emulator.CellAt(x, y)
		}
		f.Lines[y] = lineOf(cells)
	}
	return f
}

func lineOf(cells uv.Line) (line Line) {
	end := len(cells)
	for end > 0 && (cells[end-1].Content == " " || cells[end-1].Width == 0) && cells[end-1].Style.IsZero() {
		end--
	}
	var span Span
	var content []byte
	for x := 0; x < end; {
		cell := &cells[x]
		style, width := styleOf(&cell.Style), min(max(cell.Width, 1), len(cells)-x)
		if style != span.Style && x > 0 {
			span.Text, content = string(content), content[:0]
			line, span = append(line, span), Span{}
		}
		content, span.Style, span.Width, x = append(content, shown(cell.Content, width)...), style, span.Width+width, x+width
	}
	if end > 0 {
		span.Text = string(content)
		line = append(line, span)
	}
	return line
}

// shown gives a cell's text, as wide as the cell and with nothing that a terminal would act on.
func shown(cluster string, width int) string {
	const longest, joiner = 40, '\u200d' // bytes; a family of four has 25
	if len(cluster) == 1 && cluster[0] >= ' ' && cluster[0] < del && width == 1 {
		return cluster
	}
	unsafe := func(r rune) bool {
		return r != joiner && r != '\ufffd' && text.OrSpace(r) != r && (r < 0xe000 || r > 0xf8ff)
	} // prompts draw with the private area
	if len(cluster) > longest || strings.ContainsFunc(cluster, unsafe) || ansi.StringWidth(cluster) != width {
		return strings.Repeat(" ", width)
	}
	return cluster
}

// String gives the text alone.
func (l Line) String() string {
	var s strings.Builder
	for _, span := range l {
		s.WriteString(span.Text)
	}
	return strings.TrimRight(s.String(), " ")
}

// Width is in cells.
func (l Line) Width() (width int) {
	for _, span := range l {
		width += span.Width
	}
	return width
}

// ANSI gives the text with sequences that only style it.
func (l Line) ANSI() string {
	var out []byte
	for _, span := range l {
		if span.Style == (Style{}) {
			out = append(out, span.Text...)
			continue
		}
		out = append(out, "\x1b[0"...)
		for bit, code := range []byte("123479") {
			if span.Style.Attributes&(1<<bit) != 0 {
				out = append(out, ';', code)
			}
		}
		out = span.Style.Background.sgr(span.Style.Foreground.sgr(out, 30), 40)
		out = append(append(append(out, 'm'), span.Text...), "\x1b[m"...)
	}
	return string(out)
}

// String gives the text alone, without the empty lines at its end.
func (f Frame) String() string {
	lines := make([]string, len(f.Lines))
	for y, line := range f.Lines {
		lines[y] = line.String()
	}
	return strings.TrimRight(strings.Join(lines, "\n"), "\n")
}
