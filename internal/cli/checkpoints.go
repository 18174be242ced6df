package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// A checkpointRow is one in `oxpen checkpoints --json`.
type checkpointRow struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Command string    `json:"command"`
	Files   int       `json:"files"` // changed since the one before
	Paths   []string  `json:"paths"` // the first 20 of those
}

func (a *app) checkpointsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "checkpoints [SESSION] [flags]",
		Short:             "List the states that a session can go back to, the oldest first",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSessions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, _, err := splitArgs(cmd, args)
			if err != nil {
				return err
			}
			s, err := a.find(name)
			if err != nil {
				return err
			}
			list, err := s.Checkpoints()
			return errors.Join(err, printResults(func(out results) error { return writeCheckpoints(out, list, asJSON) }))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func writeCheckpoints(out results, list []workspace.Checkpoint, asJSON bool) error {
	rows := make([]checkpointRow, len(list))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tTIME\tFILES\tCOMMAND")
	for i, c := range list {
		rows[i] = checkpointRow{c.ID, c.Time.UTC(), c.Command, c.Files, []string{}}
		for _, name := range c.Paths {
			if !utf8.ValidString(name) {
				name = text.GitQuote(name)
			}
			rows[i].Paths = append(rows[i].Paths, name)
		}
		when, files, command := c.Time.Local().Format(time.DateTime), "-", text.Abridge(text.Safe(c.Command), 40)
		if time.Since(c.Time) < 20*time.Hour {
			when = c.Time.Local().Format(time.TimeOnly)
		}
		if c.ID == "0" {
			command = "(the start)"
		}
		if c.Files > 0 {
			files = text.Abridge(text.Safe(c.Paths[0]), 24)
		}
		if c.Files > 1 {
			files += fmt.Sprintf(" +%d", c.Files-1)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", c.ID, when, files, command)
	}
	if asJSON {
		return writeJSON(out, rows)
	}
	return table.Flush()
}

func takeBackHint(s *workspace.Session, done workspace.Restored) string {
	return fmt.Sprintf("`oxpen rewind %s %s` takes this back", s, done.Before)
}

func (a *app) noteUnkept(done workspace.Restored) {
	if len(done.Unkept) > 0 {
		a.messages.say("the checkpoint has no copy of these, so they are as they were last: "+text.List(done.Unkept, 5), "")
	}
}

func (a *app) rewindCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "rewind SESSION CHECKPOINT",
		Short:             "Put a stopped session's files and commits back to a checkpoint",
		Args:              exactly("a session", "the id of a checkpoint, from `oxpen checkpoints`"),
		ValidArgsFunction: completeCheckpoints,
		RunE: func(_ *cobra.Command, args []string) error {
			s, err := a.find(args[0])
			if err != nil {
				return err
			} else if err := s.Lock(); err != nil {
				return err
			}
			defer s.Unlock() //nolint:errcheck // the lock holds no data
			done, err := s.Rewind(args[1])
			if err != nil {
				return err
			}
			a.recordDone(s, event.Event{Kind: event.Restore, Target: "rewind to " + args[1], Files: len(done.Files), Checkpoint: done.Before})
			a.noteUnkept(done)
			a.messages.say(fmt.Sprintf("session %s is back at checkpoint %s", s, args[1]), takeBackHint(s, done))
			return nil
		},
	}
}

func (a *app) forkCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:               "fork SESSION [CHECKPOINT] [flags]",
		Short:             "Make a new session from a checkpoint, or from a session as it is, and print its id",
		ValidArgsFunction: completeCheckpoints,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 || slices.Contains(args, "") || cmd.Flag("name").Changed && name == "" {
				return usageError{hint.With(errors.New("fork needs a session, and may have a checkpoint and a name"), "as in `oxpen fork SESSION 3 --name other`")}
			}
			s, err := a.find(args[0])
			if err != nil {
				return err
			}
			fork, done, err := s.Fork(append(args, "")[1], name)
			if err != nil {
				return err
			} else if err := session.Inherit(fork, s); err != nil {
				return err
			}
			a.recordDone(fork, event.Event{Kind: event.Restore, Target: "fork of session " + s.Info().ID, Checkpoint: done.Before, BaseCommit: fork.Info().BaseCommit})
			a.noteUnkept(done)
			fmt.Println(fork.Info().ID)
			a.messages.say(fmt.Sprintf("session %s begins at checkpoint %s of session %s", fork, done.Before, s), "")
			a.messages.suggest("next:", fmt.Sprintf("`oxpen run --resume %s -- COMMAND`", fork))
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "give the new session a `NAME`")
	return cmd
}

func completeCheckpoints(cmd *cobra.Command, args []string, typed string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		return completeSessions(cmd, args, typed)
	}
	// A completion has nowhere to complain.
	places, _ := session.Locate()
	if s, err := (&app{places: places, messages: &messages{w: io.Discard}}).find(args[0]); err == nil && len(args) == 1 {
		list, _ := s.Checkpoints()
		for _, c := range list {
			ids = append(ids, c.ID+"\t"+text.Abridge(text.Safe(c.Command), 60))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
