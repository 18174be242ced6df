package tui

import (
	"fmt"
	"strings"

	"github.com/oxpen/oxpen/internal/text"
)

// statusLines gives the chosen session's servers, gauges and latest warning.
func (d *dashboard) statusLines(width int) (lines []string) {
	s, _ := d.session(d.current(sessionsPane))
	if s.Notice != "" {
		lines = append(lines, yellow.Render("! "+text.Safe(s.Notice)))
	}
	if _, ok := d.source.(Publisher); ok && len(s.Unpublished) > 0 {
		lines = append(lines, fmt.Sprintf("a server listens on port %d  ", s.Unpublished[0])+keys("o", "publish"))
	}
	if len(s.Published) > 0 {
		lines = append(lines, blue.Render(text.Safe(strings.Join(s.Published, ", "))))
	}
	const narrowest = 44
	columns := max(width/narrowest, 1)
	for i, g := range s.Gauges {
		if cell := g.render(width/columns - min(columns-1, 1)*2); i%columns == 0 {
			lines = append(lines, cell)
		} else {
			lines[len(lines)-1] += "  " + cell
		}
	}
	return lines
}

func (g Gauge) render(width int) string {
	const bar = 8
	style, full := green, min(max(int(g.Share*bar+0.5), 0), bar)
	if g.Share >= 1 {
		style = red
	} else if g.Share >= 0.8 {
		style = yellow
	}
	return spread(style.Render(strings.Repeat("█", full))+faint.Render(strings.Repeat("░", bar-full))+" "+text.Safe(g.Name), text.Safe(g.Used)+faint.Render(" of "+text.Safe(g.Allowed)), width)
}
