package tui

import (
	"fmt"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// A diffLine is one line of a hunk, escaped.
type diffLine struct {
	sign     byte
	old, new int // its numbers, or 0
	text     string
	tokens   []token
	from, to int // the part that differs from the line that it replaces, or is replaced by
}

// A fileDiff is a file's hunks, ready to be laid out.
type fileDiff struct {
	hunks  [][]diffLine
	digits int // of the highest line number
	binary bool
	err    error
}

func readDiff(f workspace.Change) *fileDiff {
	hunks, binary, err := f.Hunks()
	d, fresh := &fileDiff{binary: binary, err: err}, lexerFor(f.Path)
	before, after := f.Sides()
	for _, h := range hunks {
		// A file of Windows's would have a mark on every line. It shows where the endings differ.
		crlf := true
		for _, line := range h.Lines {
			crlf = crlf && (strings.HasSuffix(line, "\r\n") || !strings.HasSuffix(line, "\n"))
		}
		oldLexer, newLexer, oldLine, newLine := fresh, fresh, h.OldLine, h.NewLine
		lines := make([]diffLine, len(h.Lines))
		for i, raw := range h.Lines {
			l := diffLine{sign: raw[0], text: showable(raw[1:], crlf)}
			if l.sign != '+' {
				l.old, l.tokens, oldLine = oldLine, oldLexer.tokens(l.text), oldLine+1
			}
			if l.sign != '-' {
				l.new, l.tokens, newLine = newLine, newLexer.tokens(l.text), newLine+1
			}
			if !strings.HasSuffix(raw, "\n") && l.sign != ' ' && before.Mode.IsRegular() && after.Mode.IsRegular() {
				l.text += " ∅"
			}
			lines[i] = l
		}
		for i := 0; i < len(lines); {
			i += pairUp(lines[i:], markDifference)
		}
		d.hunks, d.digits = append(d.hunks, lines), len(fmt.Sprint(max(oldLine, newLine)))
	}
	return d
}

// markDifference marks whole words, and nothing if most of the line differs.
func markDifference(a, b *diffLine) {
	if a == nil || b == nil || a == b {
		return
	}
	x, y := a.text, b.text
	head, tail := 0, 0
	for head < min(len(x), len(y)) && x[head] == y[head] {
		head++
	}
	for head > 0 && inWord(x[head-1]) {
		head--
	}
	for head+tail < min(len(x), len(y)) && x[len(x)-1-tail] == y[len(y)-1-tail] {
		tail++
	}
	for tail > 0 && inWord(x[len(x)-tail]) {
		tail--
	}
	if len(strings.TrimSpace(x[:head]))+tail >= max(len(x), len(y))/3 {
		a.from, a.to, b.from, b.to = head, len(x)-tail, head, len(y)-tail
	}
}

func showable(line string, crlf bool) string {
	if line = strings.TrimSuffix(line, "\n"); crlf {
		line = strings.TrimSuffix(line, "\r")
	}
	return text.Safe(strings.ReplaceAll(line, "\t", "    "))
}

// A cell is as much of a line as fits on one row. Long lines wrap, so that nothing hides beyond the edge.
type cell struct {
	line     *diffLine
	from, to int
}

func wrapLine(l *diffLine, width int) (cells []cell) {
	if l == nil {
		return nil
	} else if len(l.text) <= width {
		return []cell{{l, 0, len(l.text)}}
	}
	from, used := 0, 0
	for at := 0; at < len(l.text); {
		size, wide := 1, 1
		if l.text[at] >= 0x80 || at+1 < len(l.text) && l.text[at+1] >= 0x80 {
			var cluster string
			cluster, wide = ansi.FirstGraphemeCluster(l.text[at:], ansi.GraphemeWidth)
			size = len(cluster)
		}
		if used+wide > width && at > from {
			cells, from, used = append(cells, cell{l, from, at}), at, 0
		}
		at, used = at+size, used+wide
	}
	return append(cells, cell{l, from, len(l.text)})
}

// A diffRow is one row of the screen: a note, a hunk's heading, or one or two cells.
type diffRow struct {
	hunk        int // or -1, for a note
	note        string
	left, right cell
}

func (r diffRow) isHeading() bool { return r.hunk >= 0 && r.left.line == nil && r.right.line == nil }

// textWidth is the room beside the numbers and the sign.
func (d *fileDiff) textWidth(width int, split bool) int {
	if split {
		return max((width-2)/2-d.digits-3, 4)
	}
	return max(width-2*d.digits-5, 4)
}

func (d *fileDiff) layOut(rows []diffRow, width int, split bool) []diffRow {
	room := d.textWidth(width, split)
	for h, lines := range d.hunks {
		rows = append(rows, diffRow{hunk: h})
		add := func(left, right *diffLine) {
			a, b := wrapLine(left, room), wrapLine(right, room)
			for i := range max(len(a), len(b)) {
				row := diffRow{hunk: h}
				if i < len(a) {
					row.left = a[i]
				}
				if i < len(b) {
					row.right = b[i]
				}
				rows = append(rows, row)
			}
		}
		for i := 0; i < len(lines); {
			if !split {
				add(&lines[i], nil)
				i++
				continue
			}
			i += pairUp(lines[i:], add)
		}
	}
	return rows
}

// pairUp sets the first run of removed lines beside the added ones, and counts what it took.
func pairUp(lines []diffLine, add func(left, right *diffLine)) int {
	if lines[0].sign == ' ' {
		add(&lines[0], &lines[0])
		return 1
	}
	removed, end := 0, 0
	for ; end < len(lines) && lines[end].sign != ' '; end++ {
		if lines[end].sign == '-' {
			removed++
		}
	}
	for i := range max(removed, end-removed) {
		var left, right *diffLine
		if i < removed {
			left = &lines[i]
		}
		if removed+i < end {
			right = &lines[removed+i]
		}
		add(left, right)
	}
	return end
}

var (
	signStyles  = map[byte]lipgloss.Style{'+': green, '-': red, ' ': plain}
	tokenStyles = map[token]lipgloss.Style{keywordToken: urgent, stringToken: yellow, numberToken: accent, commentToken: blue}
)

// draw gives a cell with the chosen numbers of its line. A removed line is red throughout.
func (c cell) draw(digits, room int, taken bool, numbers func(*diffLine) []int) string {
	l := c.line
	if l == nil {
		return strings.Repeat(" ", digits+3+room)
	}
	base, gutter, sign := signStyles[l.sign], "", string(l.sign)
	for _, n := range numbers(l) {
		if n == 0 || c.from > 0 {
			gutter += strings.Repeat(" ", digits+1)
		} else {
			gutter += fmt.Sprintf("%*d ", digits, n)
		}
	}
	if !taken {
		return faint.Render(gutter + sign + " " + fit(l.text[c.from:c.to], room))
	}
	var body strings.Builder
	kindAt := func(at int) token {
		if at < len(l.tokens) {
			return l.tokens[at]
		}
		return otherToken
	}
	for at := c.from; at < c.to; {
		end, kind, style := at, kindAt(at), base
		differs := func(at int) bool { return at >= l.from && at < l.to }
		for end < c.to && kindAt(end) == kind && differs(end) == differs(at) {
			end++
		}
		if own, ok := tokenStyles[kind]; ok && (l.sign == ' ' || l.sign == '+' && kind != commentToken) {
			style = own
		}
		body.WriteString(style.Reverse(differs(at)).Bold(kind == keywordToken && l.sign != ' ').Faint(l.sign == ' ' && kind != otherToken).Render(l.text[at:end]))
		at = end
	}
	if l.sign == ' ' {
		return faint.Render(gutter) + "  " + fit(body.String(), room)
	}
	return base.Render(gutter) + base.Bold(true).Reverse(true).Render(sign) + " " + fit(body.String(), room)
}

func (d *fileDiff) draw(r diffRow, width int, split, taken bool) string {
	room := d.textWidth(width, split)
	if !split {
		return r.left.draw(d.digits, room, taken, func(l *diffLine) []int { return []int{l.old, l.new} })
	}
	return r.left.draw(d.digits, room, taken, func(l *diffLine) []int { return []int{l.old} }) + faint.Render("│") +
		r.right.draw(d.digits, room, taken, func(l *diffLine) []int { return []int{l.new} })
}
