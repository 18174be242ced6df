package tui

import (
	"errors"
	"fmt"
	"image"
	"os/exec"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

func (d *dashboard) keyed(k tea.KeyPressMsg) tea.Cmd {
	if k.String() == "ctrl+c" {
		return tea.Quit
	}
	switch d.mode {
	case browsing:
		return d.browse(k.String())
	case searching:
		if !d.panes[d.focus].edit(k) {
			d.mode = browsing
		}
	case answering:
		return d.answer(k)
	case confirmingStop:
		if d.mode = browsing; k.String() == "y" {
			return d.stop()
		}
	case helping:
		d.mode = browsing
	}
	return nil
}

func (d *dashboard) browse(key string) tea.Cmd {
	switch key {
	case "q":
		return tea.Quit
	case "?":
		d.mode = helping
	case "/":
		d.mode = searching
	case "esc":
		d.panes[d.focus].filter = ""
	case "tab", "right", "l":
		d.turn(1)
	case "shift+tab", "left", "h":
		d.turn(paneCount - 1)
	case "0", "1", "2", "3", "4", "5":
		d.focusOn(paneID(key[0] - '0'))
	case "o":
		return d.publish()
	case "r":
		return d.review()
	case "v":
		return d.replay()
	case "p", "a", "enter":
		if s, _ := d.session(d.current(sessionsPane)); key == "enter" && d.focus != questionsPane && (d.focus == filesPane || s.State != workspace.Running) {
			return d.review()
		}
		if key == "a" || key == "enter" && d.focus != questionsPane {
			return d.attach()
		}
		if d.open(d.current(questionsPane)) {
			d.mode = answering
		}
	case "x":
		if _, ok := d.running(); ok {
			d.mode = confirmingStop
		}
	default:
		d.move(d.focus, steps(key, max(d.areas()[d.focus].Dy()-3, 1)))
	}
	return nil
}

func (d *dashboard) focusOn(id paneID) bool {
	if id == questionsPane && len(d.questions()) == 0 {
		return false
	}
	d.focus = id
	return true
}

func (d *dashboard) turn(by paneID) {
	for next := (d.focus + by) % paneCount; !d.focusOn(next); {
		next = (next + by) % paneCount
	}
}

func (d *dashboard) move(id paneID, by int) {
	p, rows, room := &d.panes[id], len(d.rows(id)), d.areas()[id].Dy()-2
	p.settle(rows, room)
	p.cursor += by
	p.follows = id == activityPane && p.cursor >= rows-1
	p.settle(rows, room)
}

// current returns the id of the row under a pane's cursor.
func (d *dashboard) current(id paneID) string {
	if rows := d.rows(id); len(rows) > 0 {
		return rows[min(d.panes[id].cursor, len(rows)-1)].id
	}
	return ""
}

func (d *dashboard) pasted(s string) {
	switch d.mode {
	case searching:
		d.panes[d.focus].filter += strings.Map(text.OrSpace, s)
	case answering:
		d.prompt.paste(s)
	default:
	}
}

func (d *dashboard) pointed(msg tea.MouseMsg) {
	mouse := msg.Mouse()
	for i, area := range d.areas() {
		if id := paneID(i); d.mode == browsing && image.Pt(mouse.X, mouse.Y).In(area) {
			d.pointedAt(id, msg, mouse.Y-area.Min.Y-1, area.Dy()-2)
		}
	}
}

func (d *dashboard) pointedAt(id paneID, msg tea.MouseMsg, line, room int) {
	p := &d.panes[id]
	switch msg := msg.(type) {
	case tea.MouseClickMsg:
		if d.focusOn(id) && line >= 0 && line < room {
			d.move(id, p.top+line-p.cursor)
		}
	case tea.MouseWheelMsg:
		by := map[tea.MouseButton]int{tea.MouseWheelUp: -1, tea.MouseWheelDown: 1}[msg.Button]
		switch {
		case id == sessionsPane || id == questionsPane || by == 0:
			d.move(id, by)
		case by < 0:
			d.move(id, p.top-3-p.cursor) // the text scrolls at once
		default:
			d.move(id, p.top+room+2-p.cursor)
		}
	}
}

// open puts a question in the prompt, if it still waits.
func (d *dashboard) open(id string) bool {
	questions := d.questions()
	i := slices.IndexFunc(questions, func(q approvals.Question) bool { return q.ID == id })
	if i < 0 {
		return false
	}
	s, _ := d.session(questions[i].Session)
	d.prompt.session = nameOf(s)
	// The user chose to open it, so no key is on its way to anything else.
	d.prompt.show(questions[i], len(s.Questions), d.now().Add(-quietPeriod))
	return true
}

func (d *dashboard) answer(k tea.KeyPressMsg) tea.Cmd {
	choice, answer := d.prompt.key(k, d.now())
	if s, _ := d.session(d.prompt.question.Session); choice == skipped && len(s.Questions) > 0 {
		d.open(following(s.Questions, d.prompt.question.ID).ID)
	}
	if choice == undecided || choice == skipped {
		return nil
	}
	q, answerer := d.prompt.question, d.source.Answerer(d.prompt.question.Session)
	d.mode, d.prompt, answer.Way = browsing, prompt{}, approvals.ByDashboard
	return func() tea.Msg {
		switch {
		case choice == deniedAll:
			n, err := answerer.DenyAll(answer)
			return done{"denied " + text.Count(n, "question"), err}
		case choice != answered:
			return nil
		case answer.Allow:
			return done{"allowed " + q.Target, answerer.Answer(q.ID, answer)}
		}
		return done{"denied " + q.Target, answerer.Answer(q.ID, answer)}
	}
}

func (d *dashboard) running() (Session, bool) {
	s, _ := d.session(d.current(sessionsPane))
	if s.State != workspace.Running && s.ID != "" {
		d.report("", errors.New(nameOf(s)+" is not running; `oxpen run --resume "+nameOf(s)+" -- COMMAND` goes on in it"))
	}
	return s, s.State == workspace.Running
}

func (d *dashboard) stop() tea.Cmd {
	s, ok := d.running()
	if !ok {
		return nil
	}
	d.report("stopping "+nameOf(s), nil)
	return func() tea.Msg { return done{"stopped " + nameOf(s), d.source.Stop(s.ID)} }
}

func (d *dashboard) attach() tea.Cmd {
	s, ok := d.running()
	if !ok {
		return nil
	}
	if !s.Attachable {
		d.report("", errors.New(nameOf(s)+" has no terminal to attach to: it was started in a pipe or a script"))
		return nil
	}
	// Its exit code is the agent's, which the list shows.
	return tea.ExecProcess(d.source.Attach(s.ID), func(error) tea.Msg { return nil })
}

func (d *dashboard) publish() tea.Cmd {
	publisher, ok := d.source.(Publisher)
	s, _ := d.session(d.current(sessionsPane))
	if !ok || len(s.Unpublished) == 0 {
		return nil
	}
	return func() tea.Msg {
		address, err := publisher.Publish(s.ID, s.Unpublished[0])
		return done{fmt.Sprintf("port %d of %s is at http://%s", s.Unpublished[0], nameOf(s), address), err}
	}
}

func (d *dashboard) review() tea.Cmd {
	reviewer, ok := d.source.(Reviewer)
	id := d.current(sessionsPane)
	if !ok || id == "" {
		return nil
	}
	return handOver(reviewer.Review(id))
}

func (d *dashboard) replay() tea.Cmd {
	replayer, ok := d.source.(Replayer)
	id := d.current(sessionsPane)
	if !ok || id == "" {
		return nil
	}
	return handOver(replayer.Replay(id))
}

// handOver lends the terminal to a command. The dashboard would cover its last words, so it shows them itself.
func handOver(cmd *exec.Cmd) tea.Cmd {
	said := &strings.Builder{}
	cmd.Stderr = said
	return tea.ExecProcess(cmd, func(err error) tea.Msg {
		var messages []string
		for line := range strings.Lines(said.String()) {
			if message, ok := strings.CutPrefix(strings.TrimSpace(line), "oxpen: "); ok {
				messages = slices.Insert(messages, 0, message)
			}
		}
		if err != nil && len(messages) > 0 {
			err = errors.New(messages[0])
		}
		return done{strings.Join(messages, "; "), err}
	})
}
