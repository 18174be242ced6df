package cli

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

func (a *app) applyCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "apply [SESSION] [flags] [-- PATH...]",
		Short: "Bring a session's changes into your checkout",
		Long: `Bring a session's changes into your checkout, all or none, as uncommitted changes.

If you have changed one of the same files since the session began, nothing is applied.`,
		ValidArgsFunction: completeSessions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, paths, err := splitArgs(cmd, args)
			if err != nil {
				return err
			}
			s, err := a.findToApply(name, paths)
			if err != nil {
				return err
			}
			if err := s.Lock(); err != nil {
				return err
			}
			defer s.Unlock() //nolint:errcheck // the lock holds no data
			return a.apply(s, paths, dryRun)
		},
	}
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "check and list, but change nothing")
	return cmd
}

// withChanges lists this checkout's sessions that have changes beneath paths, or may have, and describes each.
func (a *app) withChanges(paths []string) (found []*workspace.Session, lines []string, err error) {
	for _, s := range a.sessions(a.places.Root) {
		n, err := a.countChanges(s, paths)
		if _, misused := errors.AsType[usageError](err); misused {
			return nil, nil, err
		} else if n > 0 || err != nil {
			found, lines = append(found, s), append(lines, fmt.Sprintf("%s  %s  %s", s, text.Count(n, "file"), text.Shorten(s.Info().Command, 50)))
		}
	}
	return found, lines, nil
}

// findToApply never guesses between two sessions that have changes.
func (a *app) findToApply(name string, paths []string) (*workspace.Session, error) {
	if name != "" {
		return a.find(name)
	}
	switch found, lines, err := a.withChanges(paths); {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return a.find("")
	case len(found) == 1:
		return found[0], nil
	default:
		several := listedError{fmt.Errorf("%d sessions have changes to apply", len(found)), lines}
		return nil, usageError{hint.With(several, "name one: `oxpen apply SESSION`")}
	}
}

func (a *app) apply(s *workspace.Session, paths []string, dryRun bool) error {
	changes, err := a.changesToShow(s, paths)
	if err != nil {
		return err
	}
	defer changes.Close() //nolint:errcheck // it only puts back modes in the session
	a.noteLeftOut(s, changes)
	within, _ := a.inCheckout(s, paths) // changesToShow has checked them
	for i, dir := range within {
		if !slices.ContainsFunc(changes.Files, func(f workspace.Change) bool { return dir == "." || disk.Within(f.Path, dir) }) {
			return hint.With(fmt.Errorf("session %s has nothing to apply in %s%s", s, paths[i], ignoredNote(changes.Ignored)),
				fmt.Sprintf("`oxpen diff %s --name-status` lists its changes", s))
		}
	}
	did, act := "applied", changes.Apply
	if dryRun {
		did, act = "would apply", changes.Check
	} else {
		// It takes a moment, and ends either applied or undone.
		signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	}
	if err := explainConflicts(s, act()); err != nil {
		return err
	}
	if len(changes.Files) == 0 {
		a.messages.say(fmt.Sprintf("session %s has no changed files to apply%s", s, ignoredNote(changes.Ignored)), "")
		return nil
	}
	if !dryRun {
		// A lost history must not keep work from coming home.
		if err := a.record(s, event.Event{Kind: event.Apply, Target: s.Info().Root, Files: len(changes.Files)}); err != nil {
			a.messages.fail(fmt.Errorf("the apply is not recorded: %w", err))
		}
	}
	err = printResults(func(out results) error {
		writeNames(out, changes.Files)
		return nil
	})
	a.messages.say(fmt.Sprintf("%s %s from session %s%s", did, text.Count(len(changes.Files), "file"), s, ignoredNote(changes.Ignored)), "")
	if !dryRun && s.MayHaveCommits() {
		a.messages.say("the files are uncommitted here; any commits stay in the session", "")
	}
	return err
}

func explainConflicts(s *workspace.Session, err error) error {
	conflict, ok := errors.AsType[*workspace.ConflictError](err)
	if !ok {
		return err
	}
	var lines []string
	for _, c := range conflict.Conflicts {
		lines = append(lines, c.Path+": "+c.Reason)
	}
	return hint.With(listedError{conflict, lines},
		fmt.Sprintf("commit your own edits and merge with `oxpen diff %s | git apply --3way`, or choose files with `oxpen apply %[1]s -- PATH...`", s))
}
