package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hostview"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

// Work is what a session holds that the checkout does not.
type Work struct {
	Files   []workspace.Change
	Ignored []string
	Skipped []workspace.Skip
	Commits []string // "hash subject"
	// Unknown says why some of it could not be listed.
	Unknown error
}

// AtRisk reports whether removing the session might lose something that a person made or asked for.
func (w Work) AtRisk() bool {
	return len(w.Files) > 0 || len(w.Commits) > 0 || w.Unknown != nil || slices.ContainsFunc(w.Skipped, func(s workspace.Skip) bool { return !s.Empty })
}

// Inspect lists the work of a locked session.
func (s *Supervisor) Inspect(ctx context.Context, session *workspace.Session) Work {
	changes, err := session.Changes()
	if err != nil {
		return workOf(nil, err)
	}
	err = errors.Join(changes.IncludeReverted(), changes.Close())
	work := workOf(changes, nil)
	var host *hostview.View
	if err == nil {
		host, err = s.chooseView(session.Info().Root, policy.Merge(), "git")
	}
	if err == nil {
		work.Commits, err = s.commits(ctx, session, host)
	}
	work.Unknown = err
	return work
}

func workOf(changes *workspace.Changes, err error) Work {
	if err != nil {
		return Work{Unknown: err}
	}
	return Work{Files: changes.Files, Ignored: changes.Ignored, Skipped: changes.Skipped}
}

func (s *Supervisor) commits(ctx context.Context, session *workspace.Session, host *hostview.View) ([]string, error) {
	return session.Commits(ctx, s.Backend, sandbox.Spec{Mounts: host.ReadOnly(), Env: host.Env, Home: s.Places.Home})
}

var fileChanges = map[workspace.Status]event.Change{
	workspace.Added: event.Added, workspace.Modified: event.Modified, workspace.Deleted: event.Deleted,
}

// finish records the end of a run, however it came. A new session whose command never ran is not kept.
func (r *run) finish(ctx context.Context, exit int, runErr error) (*Outcome, error) {
	if _, ok := errors.AsType[*sandbox.CommandError](runErr); runErr != nil && !ok {
		exit = ExitFailed
	}
	if !r.launched {
		r.closeBox()
		runErr = errors.Join(r.recordEnd(exit, nil), runErr)
		if r.Resume == nil {
			return nil, errors.Join(runErr, r.session.Remove())
		}
		return nil, errors.Join(runErr, r.session.End(exit, nil))
	}
	changes, err := r.session.Changes()
	out := &Outcome{Exit: exit, Session: r.session, Work: workOf(changes, err), Refusals: r.recorder.latest()}
	errs := []error{runErr, r.recordEnd(exit, out.Work.Files), r.session.End(exit, changes)}
	if changes != nil {
		errs = append(errs, changes.Close())
		out.Work.Commits, out.Work.Unknown = r.commits(ctx, r.session, r.host)
	}
	if r.Remove {
		r.closeBox()
		err := r.session.Remove()
		out.Removed, errs = err == nil, append(errs, err)
	}
	return out, errors.Join(errs...)
}

// recordEnd closes the journal. It also returns the first failure to record during the run.
func (r *run) recordEnd(exit int, files []workspace.Change) error {
	if r.journal == nil {
		return nil
	}
	journal, err := r.journal()
	if err != nil {
		return nil //nolint:nilerr // the run has failed with it, or with something earlier
	} else if r.recorder == nil {
		return journal.Close()
	}
	var events []event.Event
	for _, f := range files {
		events = append(events, event.Event{Kind: event.File, Target: f.Path, Change: fileChanges[f.Status()]})
	}
	info := r.session.Info()
	end := event.Event{Kind: event.End, Target: info.Command, Exit: &exit, Duration: time.Since(info.Started).Round(time.Millisecond).Seconds()}
	_ = r.recorder.note(append(events, end)...) // failure keeps it
	return cmp.Or(journal.Close(), r.recorder.failure())
}
