package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

func (a *app) trustCommand() *cobra.Command {
	var yes, revoke bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "See what this repository's oxpen.toml asks for, and let it have that",
		Long: `See what this repository's oxpen.toml asks for, and let it have that.

Until then only its restrictions apply. Trust is for this checkout and this very text, with the files that it extends.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if revoke {
				return a.revokeTrust()
			}
			team, err := a.policies().Team(cmd.Context(), true)
			if err != nil {
				return err
			} else if team == nil {
				return errNoTeamFile()
			} else if err := a.permitted(cmd.Context(), team.File); err != nil {
				return err
			}
			if err := printResults(func(out results) error { return writeWishes(out, out.screen, team, a.places.Home) }); err != nil {
				return err
			} else if team.Standing == policyfile.Trusted {
				a.messages.say(team.Name+" is trusted already", "`oxpen policy trust --revoke` takes that back")
				return nil
			} else if !yes && !a.confirm("Trust it?") {
				return hint.With(errors.New(team.Name+" is not trusted"), "if you agree to all that it asks for, answer y, or run `oxpen policy trust --yes`")
			} else if err := a.trust(a.policies(), team); err != nil {
				return err
			}
			a.messages.say("trusted "+team.Name+", until it changes", "")
			return nil
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "trust it without a question")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take the trust back")
	cmd.MarkFlagsMutuallyExclusive("yes", "revoke")
	return cmd
}

func (a *app) trust(reader policyfile.Reader, team *policyfile.Team) error {
	if err := a.places.MakeState(); err != nil {
		return err
	}
	return reader.Trust(team)
}

// trustOwn is for a file that the user has just had written.
func (a *app) trustOwn(ctx context.Context) error {
	team, err := a.policies().Team(ctx, false)
	if team == nil {
		return err
	}
	return a.trust(a.policies(), team)
}

func (a *app) revokeTrust() error {
	had, err := a.policies().Forget()
	if had {
		a.messages.say("from the next run on, only the restrictions of "+policyfile.RepositoryFile+" apply", "")
	} else if err == nil {
		a.messages.say(policyfile.RepositoryFile+" was not trusted", "")
	}
	return err
}

// permitted holds a file to what the organisation forbids.
func (a *app) permitted(ctx context.Context, f *policyfile.File) error {
	org, err := a.policies().Read(ctx, policyfile.OrganisationFile, policyfile.Organisation)
	if org == nil || err != nil {
		return err
	}
	return org.Permits(f.Layer)
}

// offerTrust asks once about each text of the repository's file. It leaves all failures for the run to report.
func (a *app) offerTrust(req session.Request) {
	root, named := a.places.Root, req.PolicyFile != ""
	if req.Resume != nil {
		root, named = req.Resume.Info().Root, named || req.Resume.Info().PolicyFile != ""
	}
	if named || a.messages.quiet || a.front.ask != askDefault && a.front.ask != askPrompt || !a.canAsk() || !screenOf(os.Stdout).terminal {
		return
	}
	ctx, reader := context.Background(), a.places.Policies(root)
	team, _ := reader.Team(ctx, false)
	if team == nil || team.Standing == policyfile.Trusted || team.Standing == policyfile.Declined || len(team.Unfetched) > 0 || a.permitted(ctx, team.File) != nil {
		return
	}
	err := writeWishes(a.messages.w, a.messages.screen, team, a.places.Home)
	if err == nil && a.confirm("Trust it? If not, only its restrictions apply.") {
		err = a.trust(reader, team)
	} else if err == nil && a.places.MakeState() == nil {
		err = reader.Decline(team)
	}
	if err != nil {
		a.messages.fail(err)
	}
}

// writeWishes puts what widens last, nearest the question, so that no flood of restrictions can push it off the screen.
func writeWishes(w io.Writer, s screen, team *policyfile.Team, home string) error {
	var lines []string
	section := func(c colour, mark, heading string, statements []policy.Statement, effects ...policyfile.Effect) {
		var wishes []policyfile.Wish
		for _, statement := range statements {
			if wish := policyfile.WishOf(statement); slices.Contains(effects, wish.Effect) {
				wishes = append(wishes, wish)
			}
		}
		slices.SortStableFunc(wishes, func(a, b policyfile.Wish) int { return a.Weight() - b.Weight() })
		for i, wish := range wishes {
			if i == 0 {
				lines = append(lines, s.paint(bold, heading))
			}
			line := text.Safe(wish.Words) + "  " + s.paint(dim, text.Safe(wish.Rule))
			if width, _, err := term.GetSize(1); err == nil && width > 20 {
				line = strings.ReplaceAll(ansi.Wrap(line, width-4, ""), "\n", "\n    ")
			}
			lines = append(lines, "  "+s.paint(c, mark)+" "+line)
		}
	}
	now, all := team.Statements(), []policyfile.Effect{policyfile.Widens, policyfile.Replaces, policyfile.Restricts}
	changed := team.Before != nil && team.Standing != policyfile.Trusted
	if changed && policyfile.Reordered(team.Before, now) {
		changed, lines = false, []string{s.paint(red, "The files that "+team.Name+" extends have changed their order, and a later one outranks an earlier.")}
	}
	if removed, added := policyfile.Difference(team.Before, now); changed {
		section(red, "-", team.Name+" has changed since you trusted it. It no longer asks to:", removed, all...)
		heading := team.Name + " has changed since you trusted it. It now also asks to:"
		if len(removed) > 0 {
			heading = "It now also asks to:"
		}
		if section(green, "+", heading, added, all...); len(lines) == 0 {
			lines = []string{team.Name + " has changed since you trusted it, but only in its comments, its tests or its layout."}
		}
	} else {
		section(dim, "·", team.Name+" restricts the agent, trusted or not. It asks to:", now, policyfile.Restricts)
		section(yellow, "·", "In the place of your own rules, which may be stricter, "+team.Name+" asks to:", now, policyfile.Replaces)
		if section(yellow, "+", "To give the agent more, "+team.Name+" asks to:", now, policyfile.Widens); len(lines) == 0 {
			lines = []string{team.Name + " asks for nothing."}
		}
	}
	for _, warning := range team.Warnings(home) {
		if warning.Risky {
			lines = append(lines, s.paint(red, "warning:")+" "+text.Safe(warning.Rule+": "+warning.Message))
		}
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, line); err != nil {
			return err
		}
	}
	return nil
}
