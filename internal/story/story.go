// Package story tells a session to a reviewer: a summary, a line for each event, and a clock that leaves
// out the time between runs. The player, the transcript and the page all draw on it.
//
// Its text is as the history has it, so whoever shows it must escape it.
package story

import (
	"io"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/workspace"
)

// A Session is a history to be told.
type Session struct {
	Name, Root string
	Running    bool
	NoTerminal bool // the recording was left out of a bundle
	Totals     event.Totals
	Recording  *io.SectionReader // empty if there is none

	// Events returns up to n after seq, or with a negative n, before it; the oldest first. They are of a kind
	// and hold a text, unless those are empty. Of files it returns either the refusals or the changes.
	Events func(seq int64, n int, kind event.Kind, refusals bool, text string) ([]event.Event, error)
	// SeqAt returns that of the last event at or before a time, or 0.
	SeqAt func(time.Time) (int64, error)
	// Changes returns the files that differed from the base just after an event, sorted by path.
	Changes func(seq int64) ([]workspace.Change, error)
}

// Of reads from r for as long as that is open.
func Of(r *record.Record) Session {
	return Session{
		Name: r.String(), Root: r.Root, Running: r.State == record.Running, NoTerminal: r.NoTerminal, Totals: r.Totals,
		Recording: r.Recording(), SeqAt: r.SeqAt,
		Events: func(seq int64, n int, kind event.Kind, refusals bool, text string) ([]event.Event, error) {
			return r.Page(seq, record.Filter{Kind: kind, Denied: refusals, Allowed: kind == event.File && !refusals, Text: text}, n)
		},
		Changes: func(seq int64) ([]workspace.Change, error) {
			recorded, err := r.Changes(seq)
			changes := make([]workspace.Change, len(recorded))
			for i, c := range recorded {
				changes[i] = c.Change
			}
			return changes, err
		},
	}
}

// A Landmark is a kind of event that a reviewer jumps to.
type Landmark string

// The landmarks.
const (
	FileChange Landmark = "file change"
	Approval   Landmark = "approval"
	Refusal    Landmark = "refusal"
)

// Find is Events for a landmark.
func (s Session) Find(l Landmark, seq int64, n int) ([]event.Event, error) {
	return s.Events(seq, n, map[Landmark]event.Kind{FileChange: event.File, Approval: event.Approval}[l], l == Refusal, "")
}

// WhyNoRecording is for a session that has none.
func (s Session) WhyNoRecording() string {
	switch {
	case s.NoTerminal:
		return "The terminal was left out of this export."
	case s.Totals.DetailPruned > 0:
		return "Retention has removed the recording of the terminal."
	}
	return "There is no recording: the command wrote nothing, or recording was off."
}
