package cli

import (
	"errors"
	"fmt"
	"sync"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/store"
	"github.com/oxpen/oxpen/workspace"
)

// history is the database, opened only by the commands that need it.
type history struct {
	mu     sync.Mutex // a run opens it in the background
	db     *store.DB
	places session.Places
	tidied func() // nil unless a run has begun; see tidyLater
}

func (h *history) open(places session.Places) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.db != nil {
		return nil
	} else if err = places.MakeState(); err == nil {
		h.places = places
		h.db, err = store.Open(places.History())
	}
	return err
}

func (h *history) close(hurry bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tidied != nil {
		h.tidied()
	}
	if h.db == nil {
		return nil
	} else if hurry {
		return h.db.Leave()
	}
	return h.db.Close()
}

func (h *history) save(info workspace.Info) error {
	return h.db.Save(store.Session{ID: info.ID, Name: info.Name, Root: info.Root, Started: info.Started})
}

// Begin implements session.History.
func (h *history) Begin(info workspace.Info) (session.Journal, error) {
	if err := h.save(info); err != nil {
		return nil, err
	}
	j, err := h.db.Journal(info.ID)
	if err != nil {
		return nil, err
	}
	h.tidyLater()
	return journal{j, record.NewTracker(h.db, j, info.ID)}, nil
}

// A journal implements session.Journal.
type journal struct {
	*store.Journal
	*record.Tracker
}

// record adds to the history of a session that is locked, and so not running.
func (a *app) record(s *workspace.Session, events ...event.Event) error {
	if err := a.history.open(a.places); err != nil {
		return err
	}
	if err := a.history.save(s.Info()); err != nil {
		return err
	}
	for i := range events {
		events[i].Session = s.Info().ID
	}
	return a.history.db.Append(events...)
}

// recordDone is record for what has happened already. A lost history must not keep work from coming home.
func (a *app) recordDone(s *workspace.Session, e event.Event) {
	err := a.record(s, e)
	if err == nil && e.Kind == event.Restore {
		err = a.recordFiles(s)
	}
	if err != nil {
		a.messages.fail(fmt.Errorf("that is not recorded: %w", err))
	}
}

// recordFiles brings the history's files up to those that a rewind, a fork or a sync has left.
func (a *app) recordFiles(s *workspace.Session) error {
	id := s.Info().ID
	j, err := a.history.db.Journal(id)
	if err != nil {
		return err
	}
	err = s.LastMoment(func(m workspace.Moment) error { return record.NewTracker(a.history.db, j, id).Track(m, nil, j.Note) })
	return errors.Join(err, j.Close())
}
