package cli

import (
	"github.com/oxpen/oxpen/internal/record"
)

// openRecord opens the history that a SESSION|FILE argument names, also that of a removed session.
// Without one it is this checkout's latest.
func (a *app) openRecord(arg string) (*record.Record, error) {
	if err := a.history.open(a.places); err != nil {
		return nil, err
	}
	s, err := a.findRecorded(arg)
	if err != nil {
		return nil, err
	}
	// Asking first leaves no gap in which a session that has just ended would seem interrupted.
	running := a.running(s)
	if err := a.history.db.Recover(); err != nil {
		return nil, err
	}
	return record.FromStore(a.history.db, s, running)
}
