package cli

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hindsight"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

func (a *app) learnCommand() *cobra.Command {
	var write bool
	cmd := &cobra.Command{
		Use:               "learn [SESSION|FILE]",
		Short:             "Print the smallest rules that allow what a session did, and suggest limits",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSessions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, _, err := splitArgs(cmd, args)
			if err != nil {
				return err
			}
			past, about, err := a.past(name)
			if err != nil {
				return err
			} else if write {
				return a.writeLesson(cmd.Context(), past, about.Root, !strings.ContainsAny(name, "/."))
			}
			file, err := past.Learn(nil, about.Root).Policy()
			if err != nil {
				return err
			}
			return printResults(func(out results) error {
				_, err := out.Write(file)
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&write, "write", false, "merge them into this repository's oxpen.toml")
	return cmd
}

// writeLesson keeps the user's trust, if the file had it and the answers were the user's own.
func (a *app) writeLesson(ctx context.Context, past *hindsight.Past, root string, own bool) error {
	team, err := a.policies().Team(ctx, true)
	if err != nil {
		return err
	}
	file, mode, judge := []byte("version = 1\n"), fs.FileMode(0o644), session.JudgeNothing()
	if team != nil {
		info, err := os.Lstat(a.teamFile())
		if err != nil {
			return err
		}
		if !disk.Within(disk.Resolved(a.teamFile()), a.places.Root) {
			return hint.With(fmt.Errorf("%s is a link out of the repository", a.teamFile()), "leave out --write, and copy the rules by hand")
		} else if info.Mode().IsRegular() {
			mode = info.Mode().Perm()
		}
		if file, err = os.ReadFile(a.teamFile()); err != nil {
			return err
		} else if judge, err = session.JudgeAlone(team.File); err != nil {
			return err
		}
	}
	lesson := past.Learn(judge, root)
	if lesson.Empty() {
		a.messages.say("there is no rule to add to "+policyfile.RepositoryFile, "")
		a.tellLeftOver(lesson)
		return nil
	}
	if file, err = lesson.MergeInto(policyfile.RepositoryFile, file); err != nil {
		return err
	} else if err := disk.Replace(disk.Resolved(a.teamFile()), file, mode); err != nil {
		return err
	}
	return a.afterLesson(ctx, team, past, root, own && (team == nil || team.Standing == policyfile.Trusted), lesson)
}

func (a *app) afterLesson(ctx context.Context, before *policyfile.Team, past *hindsight.Past, root string, trust bool, lesson *hindsight.Lesson) error {
	after, err := a.policies().Team(ctx, false)
	if after == nil {
		return err
	}
	var old []policy.Statement
	if before != nil {
		old = before.Statements()
	}
	removed, added := policyfile.Difference(old, after.Statements())
	if err := printResults(func(out results) error {
		for i, s := range slices.Concat(removed, added) {
			mark := out.paint(green, "+")
			if i < len(removed) {
				mark = out.paint(red, "-")
			}
			fmt.Fprintln(out, mark, s.Key, text.Safe(s.Value))
		}
		return nil
	}); err != nil {
		return err
	} else if err := a.permitted(ctx, after.File); err != nil {
		return err
	}
	remedy := "`oxpen policy trust` puts them in force"
	if trust && a.trust(a.policies(), after) == nil {
		remedy = "commit it, and they serve your team"
	}
	a.messages.say(fmt.Sprintf("added %s to %s", text.Count(len(added), "rule"), after.Name), remedy)
	a.tellLeftOver(lesson)
	judge, err := session.JudgeAlone(after.File)
	if err != nil {
		return err
	}
	for _, c := range past.StillHeld(judge, root) {
		a.messages.say(fmt.Sprintf("%s is still %s (%s)", text.Abridge(c.Target, 200), map[policy.Verdict]string{policy.Ask: "asked about", policy.Deny: "denied"}[c.Now], c.Rule), "")
	}
	return nil
}

func (a *app) tellLeftOver(lesson *hindsight.Lesson) {
	for _, name := range slices.Sorted(maps.Keys(lesson.Pins)) {
		a.messages.say(fmt.Sprintf("%s was pinned to %s, which is not copied", name, lesson.Pins[name]), "")
	}
	for _, note := range lesson.Notes {
		a.messages.say(note, "")
	}
}
