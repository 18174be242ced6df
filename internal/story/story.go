// Package story tells a session to a reviewer: a summary, a line for each event, and a clock that leaves
// out the time between runs. The player, the transcript and the page all draw on it.
//
// Its text is as the history has it, so whoever shows it must escape it.
package story

import (
	"io"
	"slices"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/workspace"
)

// A Session is a history to be told.
type Session struct {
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

// Inexact is said of a redacted file's diff.
const Inexact = "A credential was taken out, so this diff is not exact."

// Routine reports whether e is the result of a command that was quick and is not known to have failed.
// A list for people does better without those.
func Routine(e event.Event) bool {
	return e.Kind == event.Result && e.PID != 0 && e.Duration < 1 && (e.Exit == nil || *e.Exit == 0)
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
	boundaries, _ := s.boundaries() // the summary tells of a failure
	if slices.ContainsFunc(boundaries, func(e event.Event) bool { return report.SetupOf(e).NoTerminal }) {
		return "There is no recording: history.record_terminal was off."
	} else if len(boundaries) == 0 {
		return "There is no recording, and the history does not say why."
	}
	return "There is no recording: the command wrote nothing, or only to /dev/null."
}

// boundaries returns the latest events of that kind.
func (s Session) boundaries() ([]event.Event, error) {
	return s.Events(s.Totals.Events+1, -maxRead, event.Boundary, false, "")
}
