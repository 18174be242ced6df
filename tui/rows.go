package tui

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// A row is a line of a pane. Its text is escaped only when it is drawn, so that none can be missed.
type row struct {
	id          string
	left, right []piece
	// long is the piece of left that loses its middle if room is short, or 0 if the end is cut.
	long int
}

type piece struct {
	style lipgloss.Style
	text  string
}

func (r row) holds(wanted string) bool {
	return slices.ContainsFunc(slices.Concat(r.left, r.right), func(p piece) bool { return strings.Contains(strings.ToLower(p.text), wanted) })
}

func (r row) render(width int, highlighted bool) string {
	join := func(pieces []piece) string {
		var line strings.Builder
		for _, p := range pieces {
			if highlighted {
				p.style = plain
			}
			line.WriteString(p.style.Render(text.Safe(p.text)))
		}
		return line.String()
	}
	left, right := r.left, join(r.right)
	if r.long > 0 {
		left = slices.Clone(left)
		room := width - lipgloss.Width(join(left[:r.long])+right) - min(len(right), 1)
		left[r.long].text = text.Abridge(text.Safe(left[r.long].text), max(room, 4))
	}
	if highlighted {
		return selected.Render(spread(join(left), right, width))
	}
	return spread(join(left), right, width)
}

// rows lists what a pane shows, after its search.
func (d *dashboard) rows(id paneID) []row {
	var rows []row
	switch s := d.chosen; {
	case id == questionsPane:
		rows = d.questionRows()
	case id == sessionsPane:
		rows = mapped(d.sessions, d.sessionRow)
	case s == nil:
	case id == filesPane:
		rows = mapped(s.files, fileRow)
	case id == hostsPane:
		rows = mapped(s.hosts, hostRow)
	case id == activityPane:
		rows = mapped(s.events, eventRow)
	case id == refusalsPane:
		rows = mapped(s.refusals, refusalRow)
	}
	if wanted := strings.ToLower(d.panes[id].filter); wanted != "" {
		rows = slices.DeleteFunc(rows, func(r row) bool { return !r.holds(wanted) })
	}
	return rows
}

func mapped[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

func nameOf(s Session) string { return cmp.Or(s.Name, s.ID[:min(len(s.ID), 8)]) }

func (d *dashboard) questionRows() (rows []row) {
	for _, q := range d.questions() {
		s, _ := d.session(q.Session)
		state := piece{faint, "for the next try"}
		if q.Waiting > 0 {
			state = piece{urgent, "held " + text.Span(d.now().Sub(q.Asked))}
		}
		rows = append(rows, row{q.ID, []piece{{bold, nameOf(s)}, {faint, " wants to " + verb(q.Kind) + " "}, {plain, q.Target}}, []piece{state}, 2})
	}
	return rows
}

// mark tells the states apart without colour too.
func mark(s Session) piece {
	switch {
	case len(s.Questions) > 0:
		return piece{urgent.Bold(true), "? "}
	case s.State == workspace.Running && s.Notices > 0:
		return piece{yellow, "● "}
	case s.State == workspace.Running:
		return piece{green, "● "}
	case s.State == workspace.Interrupted:
		return piece{yellow, "! "}
	case s.Exit != nil && !slices.Contains([]int{0, 129, 130, 143}, *s.Exit): // those are a hang-up, Ctrl-C and a stop
		return piece{red, "✗ "}
	}
	return piece{faint, "○ "}
}

func (d *dashboard) sessionRow(s Session) row {
	return row{
		id: s.ID, left: []piece{mark(s), {bold, nameOf(s)}, {blue, " " + path.Base(s.Root)}, {faint, " " + text.Shorten(s.Command, maxTarget)}},
		right: []piece{{faint, text.Span(d.now().Sub(s.Started))}},
	}
}

func fileRow(f File) row {
	return row{left: []piece{{statusStyles[f.Status], string(rune(f.Status)) + " "}, {plain, f.Path}}, right: lineCounts(f.Added, f.Removed), long: 1}
}

func lineCounts(added, removed int) (counts []piece) {
	if added > 0 {
		counts = append(counts, piece{green, fmt.Sprint("+", added)})
	}
	if removed > 0 {
		counts = append(counts, piece{red, fmt.Sprint(" -", removed)})
	}
	return counts
}

func verdictMark(e event.Event) piece {
	if e.Denied() {
		return piece{red, "✗ "}
	}
	return piece{green, "✓ "}
}

func hostRow(t tally) row {
	return row{left: []piece{verdictMark(t.Event), {plain, t.Target}}, right: []piece{{faint, fmt.Sprint(t.count)}}, long: 1}
}

func refusalRow(t tally) row {
	return row{left: []piece{{red, text.Abridge(t.Target, 60)}, {faint, "  " + story.Reason(t.Event)}}, right: []piece{{faint, fmt.Sprint(t.count)}}}
}

func eventRow(e event.Event) row {
	return lineRow(e.Time.Local().Format(time.TimeOnly), story.Describe(e))
}
