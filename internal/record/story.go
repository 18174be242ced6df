package record

import (
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/workspace"
)

// Story reads from r for as long as that is open.
func (r *Record) Story() story.Session {
	return story.Session{
		Name: r.String(), Root: r.Root, Running: r.State == Running, NoTerminal: r.NoTerminal, Unverified: r.File != "", Totals: r.Totals,
		Recording: r.Recording(), SeqAt: r.SeqAt,
		Events: func(seq int64, n int, kind event.Kind, refusals bool, text string) ([]event.Event, error) {
			return r.Page(seq, Filter{Kind: kind, Denied: refusals, Allowed: kind == event.File && !refusals, Text: text}, n)
		},
		Changes: func(seq int64) ([]workspace.Change, map[string]bool, error) {
			recorded, err := r.Changes(seq)
			changes, redacted := make([]workspace.Change, len(recorded)), map[string]bool{}
			for i, c := range recorded {
				if changes[i] = c.Change; c.Redacted {
					redacted[c.Path] = true
				}
			}
			return changes, redacted, err
		},
	}
}
