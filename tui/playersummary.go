package tui

import (
	"fmt"

	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
)

// A destination is an item of the summary that has a moment.
type destination struct {
	story.Item
	stage stage
	row   int
}

// shares divides the lines that are free among the sections, so that each is in sight.
func shares(sections []story.Section, free int) []int {
	given := make([]int, len(sections))
	for round, more := 0, true; more; round++ {
		more = false
		for i, s := range sections {
			if given[i] < len(s.Items) && (free > 0 || round == 0) {
				given[i], free, more = given[i]+1, free-1, true
			}
		}
	}
	return given
}

func (p *player) summaryRows() (rows []row, destinations []destination) {
	sum, room := p.summary, p.height-3
	rows = []row{{left: []piece{{faint, "$ "}, {bold, sum.Command}}, long: 1}}
	for _, f := range sum.Facts {
		rows = append(rows, row{left: []piece{{faint, fmt.Sprintf("%-9s", f.Label)}, {toneStyles[f.Tone], f.Text}}})
	}
	free, airy := room-len(rows)-len(sum.Sections)-1, room >= 32
	if airy {
		free -= len(sum.Sections) - 1
	}
	for i, share := range shares(sum.Sections, free) {
		s := sum.Sections[i]
		if airy || i == 0 {
			rows = append(rows, row{})
		}
		heading := row{left: []piece{{accent.Bold(true), s.Title}, {plain, "  " + s.Count}}}
		if left := len(s.Items) - share; s.Partial {
			heading.right = []piece{{faint, "more than are listed"}}
		} else if left > 0 {
			heading.right = []piece{{faint, fmt.Sprint(left, " more not listed")}}
		}
		rows = append(rows, heading)
		for _, item := range s.Items[:share] {
			if item.Seq > 0 {
				destinations = append(destinations, destination{item, map[bool]stage{true: changesStage, false: eventsStage}[i == 0], len(rows)})
			}
			rows = append(rows, row{left: []piece{{toneStyles[item.Tone], "  " + item.Mark + " "}, {plain, text.Abridge(item.Text, p.width*2/3)}, {faint, "  " + item.Detail}}})
		}
	}
	return rows, destinations
}

func (p *player) drawSummary() []string {
	rows, destinations := p.summaryRows()
	chosen, room := -1, p.height-3
	if p.chosen > 0 && p.chosen <= len(destinations) {
		chosen = destinations[p.chosen-1].row
	}
	var content []string
	for i, r := range rows {
		content = append(content, r.render(p.width-4, i == chosen))
	}
	outcome := p.summary.Outcome
	f := frame{style: faint, title: bold.Render("Session " + text.Safe(p.name)), note: toneStyles[outcome.Tone].Render(outcome.Text)}
	return f.around(content[max(chosen+1-room, 0):], p.width, p.height-1)
}
