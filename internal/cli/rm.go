package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/console"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
)

func (a *app) rmCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:               "rm SESSION... [flags]",
		Short:             "Remove sessions and their files; their history stays",
		ValidArgsFunction: completeSessions,
		RunE: func(cmd *cobra.Command, names []string) (err error) {
			if len(names) == 0 || slices.Contains(names, "") {
				return usageError{hint.With(errors.New("rm needs a session"), "`oxpen ls` lists them")}
			}
			for _, name := range names {
				err = errors.Join(err, a.remove(cmd.Context(), name, force))
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove it even if it holds work that was not applied")
	return cmd
}

func (a *app) remove(ctx context.Context, name string, force bool) error {
	s, err := a.find(name)
	if err != nil {
		return err
	}
	if err := s.Lock(); err != nil {
		return err
	}
	defer s.Unlock() //nolint:errcheck // the lock holds no data
	a.recover(s.Info().Root)
	work := a.supervisor().Inspect(ctx, s)
	if work.AtRisk() {
		a.messages.say(fmt.Sprintf("session %s holds work that your checkout does not have:", s), "")
		a.messages.list(describeLoss(work), listLimit)
		if !force && !a.confirm("Discard it?") {
			remedy := fmt.Sprintf("discard the work with `oxpen rm --force %s`", s)
			if len(work.Files) > 0 || slices.ContainsFunc(work.Commits, func(c string) bool { return !strings.Contains(c, "refs/stash") }) {
				remedy += fmt.Sprintf(", or keep its files and branches with `oxpen apply %s`", s)
			}
			return hint.With(fmt.Errorf("session %s was not removed", s), remedy)
		}
	}
	if err := s.Remove(); err != nil {
		return err
	}
	message := "removed session " + s.String()
	if len(work.Ignored) > 0 {
		message += ", with what git ignores (" + text.List(work.Ignored, 3) + ")"
	}
	a.messages.say(message, "")
	return nil
}

// confirm asks a person, if there is one.
func (a *app) confirm(question string) bool {
	if !a.canAsk() {
		return false
	}
	console.DropInput() // it was typed before the question could be read
	fmt.Fprint(a.messages.w, question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

func (a *app) canAsk() bool { return screenOf(os.Stdin).terminal && a.messages.terminal }
