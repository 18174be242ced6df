package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"github.com/oxpen/oxpen/approvals"
)

// A Surface is a terminal that is borrowed from the agent.
type Surface interface {
	io.Reader // the keys
	// Context ends when the terminal is wanted back.
	Context() context.Context
	Size() (width, height int)
	// Draw shows a box whose lines all have that width.
	Draw(box []string, width int)
	// Interrupt types Ctrl-C at the agent.
	Interrupt()
	Return()
}

// An Answerer takes the answers for one session.
type Answerer interface {
	Answer(id string, answer approvals.Answer) error
	DenyAll(answer approvals.Answer) (denied int, err error)
}

// An Asker shows a session's questions in the terminal where its agent runs.
type Asker struct {
	Session   string // as it is shown
	Questions <-chan []approvals.Question
	// Again is told when the user wants to see the questions that were put off.
	Again    <-chan struct{}
	Answerer Answerer
	Borrow   func(context.Context) (Surface, error)
	// Alert tells a user who may have looked away.
	Alert func(message string)

	latest []approvals.Question
	// aside holds the questions that were put off or answered, each with the time-out that it had then.
	aside    map[string]time.Time
	showsAll bool // those that have timed out too
	closed   bool
}

// Run returns when Questions is closed, or no terminal can be had.
func (a *Asker) Run(ctx context.Context) error {
	a.aside = map[string]time.Time{}
	for !a.closed {
		if len(a.due(time.Now())) == 0 {
			a.showsAll = false
			select {
			case list, ok := <-a.Questions:
				a.update(list, ok)
			case <-a.Again:
				clear(a.aside)
				a.showsAll = true
			}
			continue
		}
		surface, err := a.Borrow(ctx)
		if err != nil {
			return err
		}
		err = a.ask(surface)
		if surface.Return(); err != nil {
			return err
		}
	}
	return nil
}

func (a *Asker) update(list []approvals.Question, open bool) {
	a.latest, a.closed = list, !open
	maps.DeleteFunc(a.aside, func(id string, _ time.Time) bool {
		return !slices.ContainsFunc(list, func(q approvals.Question) bool { return q.ID == id })
	})
}

// due leaves out what has timed out, so that an agent which nobody attends gets its screen back.
// What was put off returns only for a request that comes after it would have timed out.
func (a *Asker) due(now time.Time) []approvals.Question {
	due := slices.DeleteFunc(slices.Clone(a.latest), func(q approvals.Question) bool {
		until, aside := a.aside[q.ID]
		return aside && now.Before(until) || !now.Before(q.Until) && (aside || !a.showsAll)
	})
	slices.SortStableFunc(due, heldFirst)
	return due
}

func heldFirst(a, b approvals.Question) int { return min(b.Waiting, 1) - min(a.Waiting, 1) }

// following returns the question after the one with an id, or the first.
func following(questions []approvals.Question, id string) approvals.Question {
	return questions[(slices.IndexFunc(questions, func(q approvals.Question) bool { return q.ID == id })+1)%len(questions)]
}

func (a *Asker) ask(surface Surface) error {
	m := &overlay{Asker: a, surface: surface, prompt: prompt{session: a.Session}, profile: colorprofile.Env(os.Environ())}
	if m.refresh(time.Now()) != nil {
		return nil
	}
	a.Alert("may the sandbox " + verb(m.prompt.question.Kind) + " " + m.prompt.question.Label() + "?")
	// Bubble Tea reads the keys and runs the loop. Its renderer would change modes that belong to the agent.
	_, err := tea.NewProgram(m, tea.WithContext(surface.Context()), tea.WithInput(surface), tea.WithOutput(io.Discard),
		tea.WithoutRenderer(), tea.WithoutSignalHandler()).Run()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// An overlay is the root model of the prompt.
type overlay struct {
	*Asker
	surface Surface
	prompt  prompt
	profile colorprofile.Profile
	drawn   []string
	over    bool
}

type tick struct{}

func nextTick(d time.Duration) tea.Cmd { return tea.Tick(d, func(time.Time) tea.Msg { return tick{} }) }

const frameTime = 50 * time.Millisecond

func (m *overlay) Init() tea.Cmd  { return nextTick(frameTime) }
func (m *overlay) View() tea.View { return tea.View{} }

func (m *overlay) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	if m.over {
		return m, nil
	}
	now := time.Now()
	var next tea.Cmd
	switch msg := msg.(type) {
	case tick:
		next = nextTick(frameTime)
	case tea.PasteMsg:
		m.prompt.paste(msg.Content)
	case tea.KeyPressMsg:
		m.act(m.prompt.key(msg, now))
	}
	return m, tea.Batch(next, m.refresh(now))
}

func (m *overlay) act(c choice, answer approvals.Answer) {
	var err error
	dealtWith := m.latest
	switch answer.Way = approvals.ByPrompt; c {
	case undecided:
		return
	case skipped:
		if due := m.due(time.Now()); len(due) > 0 {
			m.prompt.show(following(due, m.prompt.question.ID), len(due), time.Now())
		}
		return
	case answered:
		dealtWith, err = []approvals.Question{m.prompt.question}, m.Answerer.Answer(m.prompt.question.ID, answer)
	case deniedAll:
		_, err = m.Answerer.DenyAll(answer)
	case interrupted:
		m.surface.Interrupt()
	case putOff:
	}
	if err != nil && !errors.Is(err, approvals.ErrUnknown) {
		m.prompt.failure, m.prompt.typing = err.Error(), false
		return
	}
	if m.prompt.closing = "denied"; answer.Allow {
		m.prompt.closing = "allowed: " + string(answer.Scope)
	} else if c == putOff || c == interrupted {
		m.prompt.closing = "put off; `oxpen approvals` lists it"
	}
	for _, q := range dealtWith {
		m.aside[q.ID] = q.Until
	}
}

// refresh draws, or else returns the command that ends the program.
func (m *overlay) refresh(now time.Time) tea.Cmd {
	select {
	case list, ok := <-m.Questions:
		m.update(list, ok)
	default:
	}
	due := m.due(now)
	if m.over = len(due) == 0; m.over {
		// In a pipeline the box stays on the screen.
		if m.prompt.closing = cmp.Or(m.prompt.closing, "no longer asked here"); m.drawn != nil {
			m.draw(now)
		}
		return tea.Quit
	}
	// The question on the screen stays there, even if an older one becomes due.
	i := max(slices.IndexFunc(due, func(q approvals.Question) bool { return q.ID == m.prompt.question.ID }), 0)
	m.prompt.show(due[i], len(due), now)
	m.draw(now)
	return nil
}

func (m *overlay) draw(now time.Time) {
	width, height := m.surface.Size()
	box, boxWidth := m.prompt.view(width, height, now)
	if drawn := append(slices.Clone(box), fmt.Sprint(width, height)); !slices.Equal(drawn, m.drawn) {
		m.drawn = drawn
		var downsampled strings.Builder
		_, _ = (&colorprofile.Writer{Forward: &downsampled, Profile: m.profile}).WriteString(strings.Join(box, "\n")) // never fails
		m.surface.Draw(strings.Split(downsampled.String(), "\n"), boxWidth)
	}
}
