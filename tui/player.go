package tui

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/workspace"
)

// A Replay is a session's history, as the player reads it. Its functions are called from one goroutine at a time.
type Replay struct {
	Name, Root string
	Running    bool
	NoTerminal bool // the recording was left out of a bundle
	Unverified bool // it is from a bundle that has not been checked
	Totals     event.Totals
	Recording  *io.SectionReader // empty if there is none

	// Events returns up to n after seq, or with a negative n, before it; the oldest first. They are of a kind
	// and hold a text, unless those are empty. Of files it returns either the refusals or the changes.
	Events func(seq int64, n int, kind event.Kind, refusals bool, text string) ([]event.Event, error)
	// SeqAt returns that of the last event at or before a time, or 0.
	SeqAt func(time.Time) (int64, error)
	// Changes returns the files that differed from the base just after an event, sorted by path, and the
	// paths of those from which a credential was taken out.
	Changes func(seq int64) (changes []workspace.Change, redacted map[string]bool, err error)
}

// RunReplay shows a session's summary and plays it, until the user leaves.
func RunReplay(ctx context.Context, session Replay) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p, err := newPlayer(ctx, story.Session(session))
	if err != nil {
		return err
	}
	if _, err := tea.NewProgram(p, tea.WithContext(ctx)).Run(); !errors.Is(err, tea.ErrInterrupted) {
		return err
	}
	return nil
}

type player struct {
	ctx       context.Context
	projector *projector
	moves     []move // that wait for the projector
	abandon   func() // ends the one under way; nil if there is none

	name, noTape string // noTape says why there is no recording
	clock        story.Clock
	events       int64
	summary      story.Summary
	scene

	width, height int
	tapeSize      [2]int // the largest so far, which the layout goes by
	onSummary     bool
	chosen        int // the summary's item, from 1
	focus, lower  stage
	zoomed, split bool
	mode          playerMode
	query         pane
	notice        string
	isFailure     bool

	playing, ticking, skipIdle bool
	speed                      int // an index of speeds
	ticked                     time.Time
	nextFrame                  func() tea.Cmd

	panX, panY int // of the terminal; panY counts from where it would be by itself
	diffRows   []diffRow
	diffWidth  int // that diffRows are for
	diffTop    int
}

// A stage is one of the player's panes.
type stage uint8

const (
	terminalStage stage = iota
	eventsStage
	changesStage
	stageCount
)

type playerMode uint8

const (
	watching playerMode = iota
	typingQuery
	findingMatch
	listingKeys
)

var speeds = []float64{0.25, 0.5, 1, 2, 4, 8, 16, 64}

type (
	frameDue  time.Time
	developed struct {
		scene
		err error
	}
)

// newPlayer goes on without a recording or a summary that cannot be read, since the rest may be the evidence.
func newPlayer(ctx context.Context, s story.Session) (*player, error) {
	clock, err := s.Clock()
	if err != nil {
		return nil, err
	}
	p := &player{
		ctx: ctx, projector: &projector{Session: s, clock: clock}, name: s.Name, clock: clock, events: s.Totals.Events,
		onSummary: true, focus: eventsStage, lower: eventsStage, skipIdle: true, speed: 2, nextFrame: nextFrame, moves: []move{toElapsed(0)},
	}
	p.summary, err = s.Summarise(clock)
	p.report(err)
	switch tape, err := recording.Open(s.Recording); {
	case err != nil:
		p.noTape = err.Error()
	case tape.Empty():
		p.noTape = s.WhyNoRecording()
	default:
		p.projector.tape = tape
		p.tapeSize[0], p.tapeSize[1] = tape.FirstSize()
	}
	return p, nil
}

func (p *player) report(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		_, harmless := errors.AsType[nothingError](err)
		p.notice, p.isFailure = err.Error(), !harmless
	}
}

func (p *player) Init() tea.Cmd { return p.project() }

func (p *player) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		p.width, p.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		p.notice = ""
		cmd = p.keyed(msg)
	case tea.PasteMsg:
		if p.mode == typingQuery {
			p.query.edit(tea.KeyPressMsg{Code: tea.KeyExtended, Text: msg.Content})
		}
	case tea.MouseMsg:
		p.pointed(msg)
	case frameDue:
		// On a machine that cannot keep up, frames are dropped and time is kept.
		if p.ticking = false; p.playing && p.abandon == nil {
			p.moves = append(p.moves, advance(time.Duration(float64(min(time.Time(msg).Sub(p.ticked), time.Second))*speeds[p.speed]), p.skipIdle))
			p.ticked = time.Time(msg)
		}
	case developed:
		p.show(msg)
	}
	p.layOutDiff()
	return p, tea.Batch(cmd, p.project(), p.tick())
}

func (p *player) show(d developed) {
	if d.diff != p.diff {
		p.diffRows, p.diffWidth, p.diffTop = nil, 0, 0
	}
	if p.abandon(); p.mode == findingMatch && len(p.moves) == 0 {
		p.mode = watching
	}
	p.scene, p.abandon = d.scene, nil
	p.tapeSize = [2]int{max(p.tapeSize[0], d.frame.Width), max(p.tapeSize[1], len(d.frame.Lines))}
	if p.report(d.err); d.err != nil || p.ended() && len(p.moves) == 0 {
		p.playing = false
	}
}

func (p *player) ended() bool { return p.seq >= p.events && !p.when.Before(p.clock.End()) }

// project hands the projector the moves that wait, if it is free.
func (p *player) project() tea.Cmd {
	if p.abandon != nil || len(p.moves) == 0 && !p.unfinished {
		return nil
	}
	ctx, abandon := context.WithCancel(p.ctx)
	moves, projector := p.moves, p.projector
	p.moves, p.abandon = nil, abandon
	return func() tea.Msg {
		var err error
		for _, m := range moves {
			err = errors.Join(m(ctx, projector), projector.readLines())
		}
		err = errors.Join(err, projector.develop(p.ctx))
		return developed{projector.scene, err}
	}
}

func (p *player) tick() tea.Cmd {
	if !p.playing || p.ticking {
		return nil
	}
	p.ticking = true
	return p.nextFrame()
}

func nextFrame() tea.Cmd {
	return tea.Tick(time.Second/25, func(now time.Time) tea.Msg { return frameDue(now) })
}

// seek leaves it playing or paused, as it is.
func (p *player) seek(m move) { p.moves, p.onSummary = append(p.moves, m), false }

// jump pauses, so that what was found can be read.
func (p *player) jump(m move, to stage) {
	p.seek(m)
	if p.playing, p.panY = false, 0; to != terminalStage {
		p.lower = to
	}
	if p.focus != terminalStage && !p.inSight(p.focus) {
		p.focus = p.lower
	}
}

func (p *player) play() {
	if p.ended() {
		p.seek(toElapsed(0))
	}
	p.playing, p.onSummary, p.ticked, p.panY = true, false, time.Now(), 0
}

func (p *player) toEnd() { p.seek(toElapsed(math.MaxInt64)) }
