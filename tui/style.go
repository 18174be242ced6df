// Package tui holds oxpen's screens: the prompt, the dashboard, the review and the player.
//
// All text that it is given may come from a sandbox, and is escaped before it is shown. Outside a
// recording it uses only the terminal's own sixteen colours, so it suits a light background as well as a dark one.
package tui

import (
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
)

var (
	plain    = lipgloss.NewStyle()
	bold     = plain.Bold(true)
	faint    = plain.Faint(true)
	red      = plain.Foreground(lipgloss.Red)
	green    = plain.Foreground(lipgloss.Green)
	yellow   = plain.Foreground(lipgloss.Yellow)
	blue     = plain.Foreground(lipgloss.Blue)
	accent   = plain.Foreground(lipgloss.Cyan)
	urgent   = plain.Foreground(lipgloss.Magenta)
	selected = plain.Reverse(true)
)

// fit cuts or pads styled text to a width.
func fit(s string, width int) string {
	s = ansi.Truncate(s, max(width, 0), "…")
	return s + strings.Repeat(" ", max(width-ansi.StringWidth(s), 0))
}

// spread puts right at the right edge, and cuts left to make room.
func spread(left, right string, width int) string {
	if right == "" {
		return fit(left, width)
	}
	return fit(fit(left, width-ansi.StringWidth(right)-1)+" "+right, width)
}

// A frame is a border with a label in three of its corners.
type frame struct {
	style               lipgloss.Style
	title, note, footer string
}

func (f frame) edge(left, label, note, right string, width int) string {
	pad := func(s string) string {
		if s == "" {
			return ""
		}
		return " " + s + " "
	}
	note = pad(note)
	label = pad(ansi.Truncate(label, max(width-6-ansi.StringWidth(note), 0), "…"))
	rule := strings.Repeat("─", max(width-4-ansi.StringWidth(label+note), 0))
	return fit(f.style.Render(left+"─")+label+f.style.Render(rule)+note+f.style.Render("─"+right), width)
}

// around returns height lines, each of exactly width cells.
func (f frame) around(content []string, width, height int) []string {
	lines, side := []string{f.edge("╭", f.title, f.note, "╮", width)}, f.style.Render("│")
	for i := range height - 2 {
		line := ""
		if i < len(content) {
			line = content[i]
		}
		lines = append(lines, side+" "+fit(line, width-4)+" "+side)
	}
	return append(lines, f.edge("╰", f.footer, "", "╯", width))
}

// keys lists pairs of a key and what it does.
func keys(pairs ...string) string {
	var parts []string
	for i := 0; i < len(pairs); i += 2 {
		parts = append(parts, accent.Bold(true).Render(pairs[i])+" "+pairs[i+1])
	}
	return strings.Join(parts, "  ")
}
