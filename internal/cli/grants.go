package cli

import (
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// A standing is a grant, with where it is kept.
type standing struct {
	approvals.Grant
	Checkout  string             `json:"checkout"`
	session   *workspace.Session // nil if it is in the user's policy
	permanent session.Permanent
}

// standing lists the grants of a checkout, or of all.
func (a *app) standing(root string) ([]standing, error) {
	all := []standing{}
	permanents, err := a.places.Permanents()
	for _, p := range permanents {
		if root == "" || p.Root == root {
			all = append(all, standing{p.Grant, p.Root, nil, p})
		}
	}
	for _, s := range a.sessions(root) {
		grants, readErr := session.Grants(s)
		for _, g := range grants {
			all = append(all, standing{Grant: g, Checkout: s.Info().Root, session: s})
		}
		err = errors.Join(err, readErr)
	}
	return all, err
}

func (a *app) grantsCommand() *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "grants",
		Short: "List the answers that still stand in this checkout",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			root := a.places.Root
			if all {
				root = ""
			}
			grants, err := a.standing(root)
			if len(grants) == 0 && !asJSON && err == nil {
				a.messages.say("no answer stands here", "")
				return nil
			}
			return errors.Join(err, printResults(func(out results) error {
				if asJSON {
					return writeJSON(out, grants)
				}
				return writeGrants(out, grants)
			}))
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list those of all checkouts")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func writeGrants(out results, grants []standing) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tANSWER\tFOR\tIN\tKIND\tTARGET")
	for _, g := range grants {
		answer, where := "allow", g.Checkout
		if g.Denies {
			answer = "deny"
		}
		if g.session != nil {
			where = g.session.String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", g.ID[:shortID], answer, g.Scope, text.Safe(where), g.Kind, text.Safe(g.Target))
	}
	return table.Flush()
}

func (a *app) revokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "Take back an answer; connections that are open stay open",
		Args:  exactly("the id of a grant, from `oxpen grants`"),
		RunE: func(_ *cobra.Command, args []string) error {
			grants, listErr := a.standing("")
			g, err := byPrefix(grants, func(g standing) string { return g.ID }, args[0], "grant", "oxpen grants")
			if err != nil {
				return errors.Join(listErr, err)
			}
			if g.session == nil {
				err = a.revokePermanent(g)
			} else {
				err = a.revokeInSession(g)
			}
			if err == nil {
				a.messages.say("revoked the answer on "+g.Target, "")
			}
			return err
		},
	}
}

func (a *app) revokePermanent(g standing) (err error) {
	if err := a.places.Revoke(g.permanent); err != nil {
		return err
	}
	for _, s := range a.sessions(g.Checkout) {
		if reloadErr := tell(s, control.Reload); reloadErr != nil && s.State() == workspace.Running {
			err = errors.Join(err, hint.With(fmt.Errorf("session %s may still allow it: %w", s, reloadErr), "stop that session"))
		}
	}
	return err
}

func (a *app) revokeInSession(g standing) error {
	s := g.session
	if _, err := clientOf(s).Call(control.Message{Op: control.Revoke, ID: g.ID}); !errors.Is(err, control.ErrNotRunning) {
		return about(s, err)
	}
	if err := s.Lock(); err != nil {
		return err
	}
	defer s.Unlock() //nolint:errcheck // the lock holds no data
	if err := session.Revoke(s, g.ID); err != nil {
		return err
	}
	return a.record(s, event.Event{Kind: event.Approval, Target: g.Target, Scope: string(g.Scope), Via: string(approvals.ByRevoking)})
}
