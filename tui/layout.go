package tui

import (
	"fmt"
	"image"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// A paneID is also the pane's place in the order of Tab.
type paneID int

const (
	questionsPane paneID = iota
	sessionsPane
	filesPane
	hostsPane
	activityPane
	refusalsPane
	paneCount
)

var paneWords = [paneCount]struct{ title, empty string }{
	questionsPane: {"Questions", ""},
	sessionsPane:  {"Sessions", "none yet"},
	filesPane:     {"Changes", "none"},
	hostsPane:     {"Hosts", "none"},
	activityPane:  {"Activity", ""},
	refusalsPane:  {"Refusals", "none"},
}

// A pane is where the user is in a list.
type pane struct {
	cursor, top int
	follows     bool // the cursor stays on the last row
	filter      string
}

// settle brings the cursor within the rows, and into sight.
func (p *pane) settle(rows, room int) {
	if p.cursor = max(min(p.cursor, rows-1), 0); p.follows {
		p.cursor = max(rows-1, 0)
	}
	p.top = max(min(p.top, p.cursor, rows-room), p.cursor-room+1, 0)
}

const minWidth, minHeight = 60, 18

// areas gives each pane's place, with its border. The summary lies above the activity, and the last line is the footer's.
func (d *dashboard) areas() (a [paneCount]image.Rectangle) {
	top, bottom, split := 0, d.height-1, min(max(d.width*36/100, 30), 56)
	if n := len(d.questions()); n > 0 {
		top = min(n, d.height/8) + 2
	}
	body := bottom - top
	lower, middle := bottom-max(body/4, 3), top+body*2/5
	a[questionsPane] = image.Rect(0, 0, d.width, top)
	a[sessionsPane] = image.Rect(0, top, split, middle)
	a[filesPane] = image.Rect(0, middle, split, lower)
	a[hostsPane] = image.Rect(0, lower, split, bottom)
	a[activityPane] = image.Rect(split, min(top+4+len(d.statusLines(d.width-split-4)), lower-3), d.width, lower)
	a[refusalsPane] = image.Rect(split, lower, d.width, bottom)
	return a
}

func (d *dashboard) View() tea.View {
	return tea.View{Content: strings.Join(d.lines(), "\n"), AltScreen: true, MouseMode: tea.MouseModeCellMotion, WindowTitle: "oxpen"}
}

func (d *dashboard) lines() (lines []string) {
	if !d.loaded || d.width == 0 {
		return nil
	} else if d.width < minWidth || d.height < minHeight {
		return []string{fmt.Sprintf("The dashboard needs %dx%d.", minWidth, minHeight), keys("q", "quit")}
	}
	areas := d.areas()
	draw := func(ids ...paneID) (lines []string) {
		for _, id := range ids {
			lines = append(lines, d.drawPane(id, areas[id])...)
		}
		return lines
	}
	if !areas[questionsPane].Empty() {
		lines = draw(questionsPane)
	}
	right := append(d.drawSummary(areas[activityPane].Dx(), areas[activityPane].Min.Y-areas[sessionsPane].Min.Y), draw(activityPane, refusalsPane)...)
	for i, left := range draw(sessionsPane, filesPane, hostsPane) {
		lines = append(lines, left+right[i])
	}
	lines = append(lines, fit(" "+d.footer(), d.width))
	switch d.mode {
	case answering:
		box, width := d.prompt.view(d.width, d.height, d.now())
		return over(lines, box, (d.width-width)/2, width)
	case helping:
		const width = 60
		return over(lines, frame{style: accent, title: bold.Render("Keys")}.around(help(), width, len(help())+2), (d.width-width)/2, width)
	default:
		return lines
	}
}

// over lays a box on dimmed lines.
func over(lines, box []string, x, width int) []string {
	top := max(len(lines)-len(box), 0) / 2
	for y, line := range lines {
		line = ansi.Strip(line)
		if lines[y] = faint.Render(line); y >= top && y < top+len(box) {
			lines[y] = faint.Render(fit(ansi.Truncate(line, x, ""), x)) + box[y-top] + faint.Render(ansi.TruncateLeft(line, x+width, ""))
		}
	}
	return lines
}

func (d *dashboard) drawPane(id paneID, area image.Rectangle) []string {
	p, rows, room := &d.panes[id], d.rows(id), area.Dy()-2
	p.settle(len(rows), room)
	f := frame{style: faint, title: faint.Render(fmt.Sprint(int(id), " ")) + paneWords[id].title}
	if id == questionsPane {
		f.style = urgent
	}
	f = focused(f, id == d.focus)
	if p.filter != "" {
		f.footer = yellow.Render("/" + text.Safe(p.filter))
	}
	if len(rows) > room && !p.follows {
		f.note = faint.Render(fmt.Sprintf("%d of %d", p.cursor+1, len(rows)))
	}
	var content []string
	for i := p.top; i < min(p.top+room, len(rows)); i++ {
		content = append(content, rows[i].render(area.Dx()-4, i == p.cursor && (id == d.focus || id == sessionsPane)))
	}
	switch {
	case len(rows) > 0:
	case p.filter != "":
		content = []string{faint.Render("nothing matches")}
	case id == filesPane && d.chosen != nil && d.chosen.filesErr != nil:
		content = []string{red.Render(text.Safe(d.chosen.filesErr.Error()))}
	default:
		content = []string{faint.Render(paneWords[id].empty)}
	}
	return f.around(content, area.Dx(), area.Dy())
}

func (d *dashboard) drawSummary(width, height int) []string {
	s, ok := d.session(d.current(sessionsPane))
	if !ok || d.chosen == nil {
		return frame{style: faint, title: bold.Render("oxpen")}.around([]string{"To start a session, in a project:", accent.Render("oxpen run -- COMMAND")}, width, height)
	}
	state := string(s.State)
	if s.State == workspace.Running {
		state += " for " + text.Span(d.now().Sub(s.Started))
	} else if s.Exit != nil {
		state = fmt.Sprint("exit ", *s.Exit)
	}
	root := s.Root
	if rest, ok := strings.CutPrefix(root, d.home+"/"); ok {
		root = "~/" + rest
	}
	counts := text.Count(d.chosen.commands, "command") + ", " + text.Count(d.chosen.connections, "connection")
	return frame{style: faint, title: bold.Render(text.Safe(nameOf(s))), note: mark(s).style.Render(state)}.around(append([]string{
		row{left: []piece{{faint, "$ "}, {plain, s.Command}}, long: 1}.render(width-4, false),
		row{left: []piece{{plain, ""}, {blue, root}}, right: []piece{{faint, counts}}, long: 1}.render(width-4, false),
	}, d.statusLines(width-4)...), width, height)
}

func (d *dashboard) footer() string {
	s, _ := d.session(d.current(sessionsPane))
	switch {
	case d.mode == searching:
		return "/" + text.Safe(d.panes[d.focus].filter) + selected.Render(" ") + "  " + keys("enter", "keep", "esc", "clear")
	case d.mode == confirmingStop:
		return yellow.Render("Stop "+text.Safe(nameOf(s))+"? Its changes are kept.") + "  " + keys("y", "stop", "n", "go on")
	case d.notice != "" && d.isFailure:
		return red.Render(text.Safe(d.notice))
	case d.notice != "":
		return green.Render(text.Safe(d.notice))
	}
	var pairs []string
	if len(d.questions()) > 0 {
		pairs = append(pairs, "p", "answer")
	}
	if s.State == workspace.Running {
		pairs = append(pairs, "a", "attach", "x", "stop")
	}
	if _, ok := d.source.(Reviewer); ok && s.ID != "" {
		pairs = append(pairs, "r", "review")
	}
	if _, ok := d.source.(Replayer); ok && s.ID != "" {
		pairs = append(pairs, "v", "replay")
	}
	if all := keys(append(pairs, "tab", "pane", "/", "search", "?", "help", "q", "quit")...); ansi.StringWidth(all) < d.width {
		return all
	}
	return keys(append(pairs, "?", "help", "q", "quit")...)
}

func keyTable(pairs [][2]string) (lines []string) {
	for _, pair := range pairs {
		lines = append(lines, accent.Bold(true).Render(fit(pair[0], 17))+pair[1])
	}
	return lines
}

func help() []string {
	lines := keyTable([][2]string{
		{"↑ ↓  j k", "move; the mouse wheel does too"},
		{"pgup pgdn  g G", "by a page; to the first or last"},
		{"tab  0-5", "change pane; a click does too"},
		{"/", "search the pane; esc clears"},
		{"p", "answer a question"},
		{"a", "attach; Ctrl-] then d comes back"},
		{"r", "review the session's changes"},
		{"v", "replay the session"},
		{"enter", "answer, attach or review, as fits"},
		{"o", "open the session's server on your loopback"},
		{"x", "stop the session"},
		{"q", "quit; sessions keep running"},
	})
	return append(lines, "", urgent.Render("?")+" asks  "+green.Render("●")+" runs  "+faint.Render("○")+" ended  "+red.Render("✗")+" failed  "+yellow.Render("!")+" interrupted")
}
