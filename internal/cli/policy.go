package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/toolchains"
)

func (a *app) policyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:                        "policy",
		Short:                      "Write, check, explain and trust policy files",
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			err := fmt.Errorf("there is no command %q", "policy "+args[0])
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return hint.With(err, "did you mean `oxpen policy "+strings.Join(near, "` or `oxpen policy ")+"`?")
			}
			return err
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, sub := range []*cobra.Command{
		a.initCommand(), a.checkCommand(), a.showCommand(), a.explainCommand(), a.trustCommand(), a.testCommand(), a.learnCommand(),
	} {
		sub.PreRunE = func(*cobra.Command, []string) error { return a.locate() }
		cmd.AddCommand(sub)
	}
	return cmd
}

func (a *app) policies() policyfile.Reader { return a.places.Policies(a.places.Root) }

func (a *app) teamFile() string { return filepath.Join(a.places.Root, policyfile.RepositoryFile) }

func errNoTeamFile() error {
	return hint.With(errors.New("this repository has no "+policyfile.RepositoryFile), "`oxpen policy init` writes one")
}

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a first oxpen.toml for this repository",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var found []policyfile.Toolchain
			for _, need := range toolchains.Survey(a.places.Root) {
				found = append(found, policyfile.Toolchain(need))
			}
			text := policyfile.Starter(a.places.Root, found)
			f, err := os.OpenFile(a.teamFile(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if errors.Is(err, fs.ErrExist) {
				return hint.With(fmt.Errorf("%s exists already", a.teamFile()), "edit it, or move it away to start afresh")
			} else if err != nil {
				return err
			}
			_, err = f.Write(text)
			if err = errors.Join(err, f.Close()); err != nil {
				return errors.Join(fmt.Errorf("cannot write %s: %w", a.teamFile(), err), os.Remove(a.teamFile()))
			} else if err := a.trustOwn(cmd.Context()); err != nil {
				return err
			}
			a.messages.say("wrote "+a.teamFile(), "read it and commit it; after an edit, `oxpen policy trust` puts it in force")
			return nil
		},
	}
}
