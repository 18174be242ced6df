package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/store"
	"github.com/oxpen/oxpen/workspace"
)

// isFile tells a FILE from a SESSION, whose name can hold neither character.
func isFile(arg string) bool { return strings.ContainsAny(arg, "/.") }

// openRecord opens the history that a SESSION|FILE argument names, also that of a removed session.
// Without one it is this checkout's latest.
func (a *app) openRecord(arg string) (*record.Record, error) {
	if isFile(arg) {
		r, err := record.Open(arg)
		if errors.Is(err, fs.ErrNotExist) {
			err = hint.With(err, "an argument with a / or a . is a bundle's file; `oxpen ls` lists the sessions")
		}
		return r, err
	}
	if err := a.history.open(a.places); err != nil {
		return nil, err
	}
	s, err := a.findRecorded(arg)
	if err != nil {
		return nil, err
	}
	return a.openStored(s)
}

// recordArg is openRecord for a command that takes nothing else.
func (a *app) recordArg(cmd *cobra.Command, args []string) (*record.Record, error) {
	if slices.Contains(args, "") || len(args) > 1 {
		return nil, usageError{fmt.Errorf("%s takes one session or file, and no empty argument", cmd.Name())}
	}
	return a.openRecord(strings.Join(args, ""))
}

func (a *app) openStored(s store.Session) (*record.Record, error) {
	// Asking first leaves no gap in which a session that has just ended would seem interrupted.
	running := a.running(s)
	// A supervisor that was killed leaves its last events behind.
	if err := a.history.db.Recover(); err != nil {
		return nil, err
	}
	return record.FromStore(a.history.db, s, running)
}

// findRecorded also finds a session that was removed.
func (a *app) findRecorded(name string) (store.Session, error) {
	all, err := a.history.db.Sessions()
	if err != nil {
		return store.Session{}, err
	}
	i, err := pick(all, a.places.Root, name)
	if _, noFile := os.Lstat(name); err != nil && noFile == nil {
		return store.Session{}, hint.With(err, "a bundle's name needs a / or a ., as in ./"+name)
	} else if err != nil {
		return store.Session{}, err
	}
	return all[i], nil
}

func (a *app) running(recorded store.Session) bool {
	list, _ := a.places.Sessions().List(recorded.Root) // one that cannot be read is not running
	return slices.ContainsFunc(list, func(s *workspace.Session) bool { return s.Info().ID == recorded.ID && s.State() == workspace.Running })
}

// noteGaps says why a history holds less than one would expect.
func (a *app) noteGaps(r *record.Record) {
	var gone []string
	if r.Totals.DetailPruned > 0 {
		gone = append(gone, classNames[event.Detail])
	}
	if r.Totals.SecurityPruned > 0 {
		gone = append(gone, classNames[event.Security])
	}
	if len(gone) > 0 {
		a.messages.say(fmt.Sprintf("retention has removed the old %s of session %s", strings.Join(gone, " and "), r), "")
	}
	if r.State == record.Interrupted {
		a.messages.say(fmt.Sprintf("session %s was interrupted: its history stops at %s, with no end", r, r.Totals.Last.Local().Format(time.DateTime)), "")
	}
}

// completeRecords offers sessions, and files once what is typed can only be one.
func completeRecords(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	names, _ := completeSessions(cmd, args, typed)
	if isFile(typed) {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return names, cobra.ShellCompDirectiveDefault
}
