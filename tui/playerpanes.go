package tui

import (
	"fmt"
	"image"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
)

var toneStyles = map[story.Tone]lipgloss.Style{
	story.Plain: plain, story.Minor: faint, story.Major: bold, story.Good: green, story.Traffic: blue,
	story.Changed: yellow, story.Asked: urgent, story.Warning: yellow, story.Refused: red,
}

// lineRow begins with a time, and ends with the line's text.
func lineRow(when string, l story.Line) row {
	label, what := piece{faint, fmt.Sprintf(" %-7s ", l.Label)}, piece{toneStyles[l.Tone], l.Text}
	switch l.Tone {
	case story.Refused:
		what.text = "✗ " + what.text
	case story.Traffic, story.Changed, story.Asked, story.Good:
		label.style, what.style = what.style, plain
	default:
	}
	if l.Depth > 0 {
		label.text += strings.Repeat("  ", l.Depth-1) + "└ "
	}
	return row{left: []piece{{faint, when}, label, what}, long: 2}
}

func wrapped(s string, width int) []string {
	return strings.Split(ansi.Wrap(text.Safe(s), max(width, 1), ""), "\n")
}

// eventLines shows what has happened, and dimly what is about to. It also returns each line's event.
func (p *player) eventLines(width, room int) (lines []string, seqs []int64) {
	current, digits := p.current(), len(story.Stopwatch(p.clock.Length()))
	draw := func(i int) string {
		l := p.scene.lines[i]
		r := lineRow(fmt.Sprintf("%*s", digits, story.Stopwatch(p.clock.Elapsed(l.Time))), l)
		switch {
		case i > current:
			r.left = mapped(r.left, func(part piece) piece { return piece{faint, part.text} })
		case l.Ended.After(p.when):
			r.right = []piece{{faint, "…"}}
		case l.Result != "" && l.Failed:
			r.right = []piece{{yellow, l.Result}}
		case l.Result != "":
			r.right = []piece{{faint, l.Result}}
		}
		if i == current {
			return r.render(width, true)
		}
		return highlighted(r.render(width, false), p.query.filter)
	}
	var notes []string
	if indent := digits + 1; current >= 0 && !p.playing {
		l := p.scene.lines[current]
		if ansi.StringWidth(l.Text+l.Result)+indent+2*l.Depth+11 > width {
			notes = wrapped(l.Text, width-indent)
			notes = notes[:min(len(notes), (room-1)/2)]
		}
		if l.Detail != "" {
			notes = append(notes, wrapped(l.Detail, width-indent)...)
		}
		notes = mapped(notes[:min(len(notes), room-1)], func(note string) string { return strings.Repeat(" ", indent) + accent.Render(note) })
	}
	ahead := min((room-len(notes))/4, len(p.scene.lines)-1-current)
	for i := max(current+1+ahead+len(notes)-room, 0); i < len(p.scene.lines) && len(lines) < room; i++ {
		if lines = append(lines, draw(i)); i == current {
			lines = append(lines, notes...)
		}
		seqs = append(seqs, slices.Repeat([]int64{p.scene.lines[i].Seq}, len(lines)-len(seqs))...)
	}
	return lines, seqs
}

func (p *player) drawEvents(area image.Rectangle) []string {
	f := focused(frame{style: faint, title: "Events", note: faint.Render(clock(p.when))}, p.focus == eventsStage)
	if !p.inSight(changesStage) && len(p.files) > 0 {
		f.footer = faint.Render(text.Count(len(p.files), "file") + " changed so far")
	}
	lines, _ := p.eventLines(area.Dx()-4, area.Dy()-2)
	return f.around(lines, area.Dx(), area.Dy())
}

// layOutDiff wraps the shown file to the width that it has now.
func (p *player) layOutDiff() {
	width := p.areas()[changesStage].Dx() - 4
	if width <= 0 || width == p.diffWidth || p.diff == nil || len(p.files) == 0 {
		return
	}
	p.diffRows, p.diffWidth = nil, width
	notes := changeNotes(p.files[p.file], p.diff, true)
	if p.redacted[p.files[p.file].Path] {
		notes = append(notes, piece{yellow, story.Inexact})
	}
	for _, note := range notes {
		for _, line := range wrapped(note.text, width) {
			p.diffRows = append(p.diffRows, diffRow{hunk: -1, note: note.style.Render(line)})
		}
	}
	// The first hunk needs no rule above it.
	p.diffRows = slices.DeleteFunc(p.diff.layOut(p.diffRows, width, p.split), func(r diffRow) bool { return r.isHeading() && r.hunk == 0 })
	p.diffTop = min(p.diffTop, max(len(p.diffRows)-1, 0))
}

func (p *player) drawChanges(area image.Rectangle) []string {
	f, room := frame{style: faint, title: "Changes"}, area.Dy()-2
	if len(p.files) == 0 {
		return focused(f, p.focus == changesStage).around([]string{faint.Render("none so far")}, area.Dx(), area.Dy())
	}
	change := p.files[p.file]
	f = focused(f, p.focus == changesStage)
	f.title += " " + statusStyles[change.Status()].Render(statusOf(&change).text) + text.Abridge(text.Safe(change.Path), max(area.Dx()-26, 8))
	if len(p.diffRows) > room {
		f.note = faint.Render(fmt.Sprintf("%d%%", min(100*(p.diffTop+room)/len(p.diffRows), 100)))
	}
	if len(p.files) > 1 {
		f.footer = keys("] [", faint.Render(fmt.Sprintf("file %d of %d", p.file+1, len(p.files))))
	}
	var content []string
	for _, r := range p.diffRows[p.diffTop:min(p.diffTop+room, len(p.diffRows))] {
		switch {
		case r.hunk < 0:
			content = append(content, r.note)
		case r.isHeading():
			content = append(content, faint.Render(strings.Repeat("┄", p.diffWidth)))
		default:
			content = append(content, p.diff.draw(r, p.diffWidth, p.split, true))
		}
	}
	return f.around(content, area.Dx(), area.Dy())
}
