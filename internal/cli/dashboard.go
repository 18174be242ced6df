package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/console"
	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/store"
	"github.com/oxpen/oxpen/tui"
	"github.com/oxpen/oxpen/workspace"
)

func (a *app) dashboard(cmd *cobra.Command, _ []string) error {
	if session.Inside() || !console.OnTerminal() || os.Getenv("TERM") == "dumb" {
		return cmd.Help()
	}
	if err := a.locate(); err != nil {
		return err
	}
	if err := a.history.open(a.places); err != nil {
		return err
	}
	return tui.RunDashboard(cmd.Context(), &source{places: a.places, db: a.history.db}, a.places.Home)
}

// A source implements tui.Source.
type source struct {
	places session.Places
	db     *store.DB
	latest sync.Map // each session by its id, as it was last listed
}

func (src *source) session(id string) *workspace.Session {
	s, _ := src.latest.Load(id)
	return s.(*workspace.Session) // the dashboard knows only those that were listed
}

func (src *source) Sessions() (list []tui.Session, err error) {
	sessions, err := src.places.Sessions().List("")
	live := map[*workspace.Session]liveSession{}
	for _, l := range askRunning(sessions, true) {
		live[l.Session], err = l, errors.Join(err, l.err)
	}
	for _, s := range sessions {
		src.latest.Store(s.Info().ID, s)
		status := live[s].status
		row := tui.Session{Info: s.Info(), State: s.State(), Questions: live[s].questions, Attachable: live[s].attachable,
			Unpublished: status.Unpublished, Published: status.Published, Notices: status.Notices, Notice: status.Notice}
		for _, g := range status.Gauges {
			// A limit that nobody has set matters only when it is near.
			if !g.Default || g.Share >= 0.5 {
				row.Gauges = append(row.Gauges, tui.Gauge{Name: g.Name, Used: g.Used, Allowed: g.Allowed, Share: g.Share})
			}
		}
		list = append(list, row)
	}
	return list, errors.Join(err, src.db.Recover())
}

func (src *source) Events(id string) func() ([]event.Event, error) {
	var cursor store.Cursor
	return func() (events []event.Event, err error) {
		events, cursor, err = src.db.Events(store.Query{Session: id}, cursor)
		return events, err
	}
}

func (src *source) Files(ctx context.Context, id string, changed func([]tui.File, error)) {
	const counted = 200 // files whose lines are counted
	src.session(id).Watch(ctx, func() (ignored []string) {
		changes, err := src.session(id).Changes()
		if err != nil {
			changed(nil, err)
			return nil
		}
		files := make([]tui.File, len(changes.Files))
		for i, f := range changes.Files {
			if files[i] = (tui.File{Path: f.Path, Status: f.Status()}); i < counted {
				files[i].Added, files[i].Removed, _, _ = f.Lines() // it may be changing
			}
		}
		changed(files, changes.Close())
		return changes.Ignored
	})
}

func (src *source) Answerer(id string) tui.Answerer { return control.Client(src.session(id).Dir()) }

func (src *source) Stop(id string) error { return stop(src.session(id)) }

func (src *source) Attach(id string) *exec.Cmd { return oxpen("attach", id) }

// Review implements tui.Reviewer.
func (src *source) Review(id string) *exec.Cmd { return oxpen("review", id) }

// Replay implements tui.Replayer.
func (src *source) Replay(id string) *exec.Cmd { return oxpen("replay", id) }

// Publish implements tui.Publisher.
func (src *source) Publish(id string, port uint16) (string, error) {
	if address, err := publish(src.session(id), fmt.Sprint(port)); err == nil {
		return address, nil
	}
	return publish(src.session(id), fmt.Sprint("0:", port)) // its own number may be taken
}

func oxpen(args ...string) *exec.Cmd {
	self, _ := os.Executable() // without it, the command fails
	return exec.Command(self, args...)
}
