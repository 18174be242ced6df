package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// A choice is a flag whose values are words.
type choice[T comparable] struct {
	value *T
	words map[string]T
}

func (c choice[T]) String() string { return "" }
func (c choice[T]) Type() string   { return "string" }
func (c choice[T]) Set(word string) error {
	value, ok := c.words[word]
	if *c.value = value; !ok {
		return errors.New("use " + strings.Join(slices.Sorted(maps.Keys(c.words)), " or "))
	}
	return nil
}

func addChoice[T comparable](cmd *cobra.Command, name string, value *T, words map[string]T, usage string) {
	cmd.Flags().Var(choice[T]{value, words}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(slices.Sorted(maps.Keys(words)), cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
}

func (a *app) applyCommand() *cobra.Command {
	var o workspace.Options
	var in scope
	cmd := &cobra.Command{
		Use:   "apply [SESSION] [flags] [-- PATH...]",
		Short: "Bring a session's changes and commits into your checkout",
		Long: `Merge a session's changes into your checkout, all or none.

Its commits fast-forward your branch if they can, and otherwise go to a branch oxpen/SESSION.
A conflict, or a file that this machine would run by itself, stops it. ` + "`oxpen undo`" + ` takes it back.`,
		ValidArgsFunction: completeSessions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, paths, err := splitArgs(cmd, args)
			if err != nil {
				return err
			} else if cmd.Flag("branch").Changed && o.Branch == "" {
				return usageError{errors.New("--branch is empty")}
			}
			s, err := a.findToApply(cmd.Context(), name, paths)
			if err != nil {
				return err
			}
			if err := s.Lock(); err != nil {
				return err
			}
			defer s.Unlock() //nolint:errcheck // the lock holds no data
			in.paths = paths
			return a.apply(cmd.Context(), s, in, o)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVarP(&o.DryRun, "dry-run", "n", false, "check and list, but change nothing")
	addChoice(cmd, "conflicts", &o.Conflicts, map[string]workspace.Conflicts{"markers": workspace.MarkConflicts, "skip": workspace.SkipConflicts},
		"write both versions, or leave those files out: `markers|skip`")
	addChoice(cmd, "risky", &o.Risky, map[string]workspace.Risky{"include": workspace.IncludeRisky, "skip": workspace.SkipRisky},
		"for what this machine would run by itself: `include|skip`")
	flags.BoolVar(&in.ignored, "ignored", false, "also bring the files that git ignores")
	flags.Var(once{&o.Branch}, "branch", "put all of it on a new branch `NAME`, and leave the working tree alone")
	flags.BoolVar(&o.NoCommits, "no-commits", false, "bring the files alone, uncommitted")
	return cmd
}

// withChanges lists this checkout's sessions that have work beneath paths, or may have, and describes each.
func (a *app) withChanges(ctx context.Context, paths []string) (found []*workspace.Session, lines []string, err error) {
	for _, s := range a.sessions(a.places.Root) {
		changes, err := a.changesOf(ctx, s, scope{paths: paths})
		files, commits := 0, 0
		if _, misused := errors.AsType[usageError](err); misused {
			return nil, nil, err
		} else if err == nil {
			changes.OmitBranched()
			// Commits that cannot be listed do not keep another session from being found.
			if files = len(changes.Files); files == 0 && len(paths) == 0 && changes.MayHaveCommits() && a.findCommits(ctx, s, changes) == nil {
				commits = len(changes.Commits)
			}
			err = changes.Close()
		}
		if files+commits > 0 || err != nil {
			found, lines = append(found, s), append(lines, fmt.Sprintf("%s  %s  %s", s, amount(files, commits), text.Shorten(s.Info().Command, 50)))
		}
	}
	return found, lines, nil
}

// amount gives "2 files", "1 commit" or both.
func amount(files, commits int) string {
	switch {
	case commits == 0:
		return text.Count(files, "file")
	case files == 0:
		return text.Count(commits, "commit")
	}
	return text.Count(files, "file") + " and " + text.Count(commits, "commit")
}

// findToApply never guesses between two sessions that have changes.
func (a *app) findToApply(ctx context.Context, name string, paths []string) (*workspace.Session, error) {
	if name != "" || len(a.sessions(a.places.Root)) < 2 {
		return a.find(name)
	}
	switch found, lines, err := a.withChanges(ctx, paths); {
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

// apply takes a session that is locked.
func (a *app) apply(ctx context.Context, s *workspace.Session, in scope, o workspace.Options) error {
	in.commits = !o.NoCommits
	changes, err := a.changesToShow(ctx, s, in)
	if err != nil {
		return err
	}
	defer changes.Close()                  //nolint:errcheck // it only puts back modes in the session
	within, _ := a.inCheckout(s, in.paths) // changesToShow has checked them
	for i, dir := range within {
		if !slices.ContainsFunc(changes.Files, func(f workspace.Change) bool { return dir == "." || disk.Within(f.Path, dir) }) {
			a.noteSkipped(changes.Skipped)
			remedy := fmt.Sprintf("`oxpen diff %s --name-status` lists its changes", s)
			if len(changes.Ignored) > 0 {
				remedy += ", and --ignored brings the rest"
			}
			return hint.With(fmt.Errorf("session %s has nothing to apply in %s%s", s, in.paths[i], ignoredNote(changes.Ignored)), remedy)
		}
	}
	return a.applyChanges(s, changes, o)
}

func (a *app) applyChanges(s *workspace.Session, changes *workspace.Changes, o workspace.Options) error {
	a.noteLeftOut(s, changes)
	result, err := uninterrupted(func() (workspace.Result, error) { return changes.ApplyWith(o) })
	_, conflicts := errors.AsType[*workspace.ConflictError](err)
	if risky, ok := errors.AsType[*workspace.RiskyError](err); ok && !conflicts && !o.DryRun && a.canAsk() {
		a.messages.say("this machine would run these by itself:", "")
		if a.messages.list(describeSkips(risky.Risks), len(risky.Risks)); !a.confirm("Apply everything, with these?") {
			return hint.With(errors.New("nothing was changed"), riskRemedy(s))
		}
		o.Risky = workspace.IncludeRisky
		result, err = uninterrupted(func() (workspace.Result, error) { return changes.ApplyWith(o) })
	}
	if err != nil {
		return explainObstacles(s, err)
	}
	return a.reportApply(s, changes, o, result)
}

// uninterrupted is for what takes a moment, and ends either done or taken back.
func uninterrupted[T any](f func() (T, error)) (T, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	return f()
}

func commitsOf(branches []workspace.Branch) (n int) {
	for _, b := range branches {
		n += b.Commits
	}
	return n
}

func (a *app) reportApply(s *workspace.Session, changes *workspace.Changes, o workspace.Options, r workspace.Result) error {
	m := a.messages
	if len(r.Left) > 0 {
		m.say("these stay in the session:", "")
		m.list(describeSkips(r.Left), listLimit)
	}
	if len(r.Files)+len(r.Branches) == 0 {
		m.say(fmt.Sprintf("session %s has no changed files to apply%s", s, ignoredNote(changes.Ignored)), "")
		return nil
	}
	did := "would apply"
	if !o.DryRun {
		did = "applied"
		a.recordDone(s, event.Event{Kind: event.Apply, Target: s.Info().Root, Files: len(r.Files), Commits: commitsOf(r.Branches)})
	}
	err := printNames(r.Files)
	a.reportMerge(r, "yours", o.DryRun)
	if o.Branch != "" {
		m.say(fmt.Sprintf("%s session %s to a branch, and not to the working tree%s", did, s, ignoredNote(changes.Ignored)), "")
	} else if len(r.Files) > 0 {
		m.say(fmt.Sprintf("%s %s from session %s%s", did, text.Count(len(r.Files), "file"), s, ignoredNote(changes.Ignored)), "")
	}
	for _, b := range r.Branches {
		m.say(b.Describe(o.DryRun), "")
	}
	if len(r.Uncommitted) > 0 {
		m.line(yellow, "oxpen:", "the session has discarded uncommitted work of yours, in "+text.List(r.Uncommitted, listLimit))
		m.suggest("hint:", fmt.Sprintf("after an apply, `oxpen undo %s` brings it back for as long as the session is kept", s))
	}
	return err
}

func printNames(files []workspace.Change) error {
	return printResults(func(out results) error {
		writeNames(out, files)
		return nil
	})
}

func (a *app) reportMerge(r workspace.Result, whose string, dryRun bool) {
	merged := "merged"
	if dryRun {
		merged = "would merge"
	}
	if len(r.Merged) > 0 {
		a.messages.say(fmt.Sprintf("%s with edits of %s: %s", merged, whose, text.List(r.Merged, 8)), "")
	}
	if len(r.Marked) > 0 {
		a.messages.say(text.Count(len(r.Marked), "conflict")+" to resolve:", "")
		a.messages.list(describeSkips(r.Marked), len(r.Marked))
	}
}

func describeSkips(skips []workspace.Skip) (lines []string) {
	for _, s := range skips {
		lines = append(lines, s.Path+": "+s.Reason)
	}
	return lines
}

func riskRemedy(s *workspace.Session) string {
	return fmt.Sprintf("read them with `oxpen review %s`, or apply with --risky include or --risky skip", s)
}

func explainObstacles(s *workspace.Session, err error) error {
	var explained error
	if conflict, ok := errors.AsType[*workspace.ConflictError](err); ok {
		explained = hint.With(listedError{conflict, describeSkips(conflict.Conflicts)},
			"--conflicts markers writes both versions, --conflicts skip leaves those files out, and --branch NAME puts all on a branch")
	}
	if risky, ok := errors.AsType[*workspace.RiskyError](err); ok {
		explained = errors.Join(explained, hint.With(listedError{risky, describeSkips(risky.Risks)}, riskRemedy(s)))
	}
	return cmp.Or(explained, err)
}
