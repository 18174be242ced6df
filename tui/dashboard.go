package tui

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/workspace"
)

// A Session is one as the dashboard lists it.
type Session struct {
	workspace.Info
	State      workspace.State
	Attachable bool
	Questions  []approvals.Question

	// These are known only while it runs.
	Gauges      []Gauge
	Unpublished []uint16 // ports on which a server listens inside
	Published   []string
	Notices     int    // warnings and alerts so far
	Notice      string // the latest
}

// A Gauge is a limit, and how much of it is used.
type Gauge struct {
	Name, Used, Allowed string
	Share               float64 // from 0 to 1
}

// A Publisher is a Source that can also open a session's server on the host.
type Publisher interface {
	Publish(id string, port uint16) (address string, err error)
}

// A File is a change that is not yet applied.
type File struct {
	Path           string
	Status         workspace.Status
	Added, Removed int
}

// A Source is all that the dashboard reads and does. It is called from many goroutines, with sessions' ids.
type Source interface {
	// Sessions may return some with an error.
	Sessions() ([]Session, error)
	// Events returns a function that gives the session's next events at each call.
	Events(id string) func() ([]event.Event, error)
	// Files calls changed with the session's files, at once and after each change, until ctx ends.
	Files(ctx context.Context, id string, changed func([]File, error))
	Answerer(id string) Answerer
	Stop(id string) error
	// Attach returns a command that takes over the terminal.
	Attach(id string) *exec.Cmd
}

// A Reviewer is a Source that can also open a session's review.
type Reviewer interface {
	// Review returns a command that takes over the terminal.
	Review(id string) *exec.Cmd
}

// A Replayer is a Source that can also play a session back.
type Replayer interface {
	// Replay returns a command that takes over the terminal.
	Replay(id string) *exec.Cmd
}

// RunDashboard shows the dashboard until the user leaves it. It shortens paths beneath home.
func RunDashboard(ctx context.Context, source Source, home string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d := newDashboard(ctx, source, home)
	program := tea.NewProgram(d, tea.WithContext(ctx))
	d.send = program.Send
	if _, err := program.Run(); !errors.Is(err, tea.ErrInterrupted) {
		return err
	}
	return nil
}

type dashboard struct {
	ctx    context.Context
	source Source
	send   func(tea.Msg)
	now    func() time.Time
	home   string

	width, height int
	sessions      []Session
	loaded        bool
	chosen        *detail // nil if there is no session

	panes     [paneCount]pane
	focus     paneID
	mode      mode
	prompt    prompt
	notice    string // shown until the next key
	isFailure bool
}

// A mode says what the keys do.
type mode uint8

const (
	browsing mode = iota
	searching
	answering
	confirmingStop
	helping
)

func newDashboard(ctx context.Context, source Source, home string) *dashboard {
	d := &dashboard{ctx: ctx, source: source, home: home, now: time.Now, focus: sessionsPane}
	d.panes[activityPane].follows = true
	return d
}

// The messages that commands send back.
type (
	sessionsRead struct {
		sessions []Session
		err      error
	}
	eventsRead struct {
		of     *detail
		events []event.Event
		err    error
	}
	filesRead struct {
		of    *detail
		files []File
		err   error
	}
	done struct {
		notice string
		err    error
	}
)

const pollTime = 400 * time.Millisecond

func after(d time.Duration, cmd tea.Cmd) tea.Cmd {
	return tea.Tick(d, func(time.Time) tea.Msg { return cmd() })
}

func (d *dashboard) Init() tea.Cmd { return d.readSessions }

func (d *dashboard) readSessions() tea.Msg {
	sessions, err := d.source.Sessions()
	return sessionsRead{sessions, err}
}

func (d *dashboard) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		d.width, d.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		d.notice, cmd = "", d.keyed(msg)
		return d, tea.Batch(cmd, d.follow())
	case tea.PasteMsg:
		d.pasted(msg.Content)
	case tea.MouseMsg:
		d.pointed(msg)
	case sessionsRead:
		d.report("", msg.err)
		cmd = tea.Batch(d.setSessions(msg.sessions), after(pollTime, d.readSessions))
	case eventsRead:
		if msg.of == d.chosen {
			d.report("", msg.err)
			if cmd = after(pollTime, msg.of.read); len(msg.events) > 0 {
				msg.of.add(msg.events)
				cmd = msg.of.read
			}
		}
	case filesRead:
		msg.of.files, msg.of.filesErr = msg.files, msg.err
	case done:
		d.report(msg.notice, msg.err)
	}
	return d, tea.Batch(cmd, d.follow())
}

func (d *dashboard) report(notice string, err error) {
	if err != nil {
		d.notice, d.isFailure = err.Error(), true
	} else if notice != "" {
		d.notice, d.isFailure = notice, false
	}
}

func (d *dashboard) questions() (all []approvals.Question) {
	for _, s := range d.sessions {
		all = append(all, s.Questions...)
	}
	slices.SortStableFunc(all, func(a, b approvals.Question) int { return a.Asked.Compare(b.Asked) })
	return all
}

func (d *dashboard) session(id string) (Session, bool) {
	if i := slices.IndexFunc(d.sessions, func(s Session) bool { return s.ID == id }); i >= 0 {
		return d.sessions[i], true
	}
	return Session{}, false
}

// setSessions puts those that run first, and rings the bell for a new question.
func (d *dashboard) setSessions(sessions []Session) (bell tea.Cmd) {
	known := d.questions()
	rank := map[workspace.State]int{workspace.Running: -1}
	slices.SortStableFunc(sessions, func(a, b Session) int { return rank[a.State] - rank[b.State] })
	for _, s := range sessions {
		if old, _ := d.session(s.ID); d.loaded && s.Notices > old.Notices {
			bell = tea.Raw("\a")
			d.report("", errors.New(nameOf(s)+": "+s.Notice))
		}
	}
	d.sessions = sessions
	questions := d.questions()
	for _, q := range questions {
		if d.loaded && !slices.ContainsFunc(known, func(old approvals.Question) bool { return old.ID == q.ID }) {
			bell = tea.Raw("\a")
		}
	}
	d.loaded = true
	if len(questions) == 0 && d.focus == questionsPane {
		d.focus = sessionsPane
	}
	// Rows move, and the cursor stays with its session.
	if i := slices.IndexFunc(d.rows(sessionsPane), func(r row) bool { return d.chosen != nil && r.id == d.chosen.id }); i >= 0 {
		d.panes[sessionsPane].cursor = i
	}
	if d.mode == answering && !d.open(d.prompt.question.ID) {
		d.mode = browsing
	}
	return bell
}

// follow makes the session under the cursor the chosen one.
func (d *dashboard) follow() tea.Cmd {
	id := d.current(sessionsPane)
	if d.chosen != nil && d.chosen.id == id || d.chosen == nil && id == "" {
		return nil
	}
	if d.chosen != nil {
		d.chosen.cancel()
	}
	if d.mode == confirmingStop {
		d.mode = browsing // the yes was for another session
	}
	for _, p := range []paneID{filesPane, hostsPane, activityPane, refusalsPane} {
		d.panes[p] = pane{filter: d.panes[p].filter, follows: p == activityPane}
	}
	if d.chosen = nil; id == "" {
		return nil
	}
	ctx, cancel := context.WithCancel(d.ctx)
	chosen := &detail{id: id, cancel: cancel, next: d.source.Events(id)}
	d.chosen = chosen
	return tea.Batch(chosen.read, func() tea.Msg {
		d.source.Files(ctx, id, func(files []File, err error) { d.send(filesRead{chosen, files, err}) })
		return nil
	})
}
