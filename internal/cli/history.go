package cli

import (
	"fmt"
	"sync"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/store"
	"github.com/oxpen/oxpen/workspace"
)

// history is the database, opened only by the commands that need it.
type history struct {
	mu sync.Mutex // a run opens it in the background
	db *store.DB
}

func (h *history) open(places session.Places) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.db != nil {
		return nil
	} else if err = places.MakeState(); err == nil {
		h.db, err = store.Open(places.History())
	}
	return err
}

func (h *history) close(hurry bool) error {
	h.mu.Lock()
	defer h.mu.Unlock()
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
	return h.db.Journal(info.ID)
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
	if err := a.record(s, e); err != nil {
		a.messages.fail(fmt.Errorf("that is not recorded: %w", err))
	}
}
