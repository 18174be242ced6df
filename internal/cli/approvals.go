package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

func clientOf(s *workspace.Session) control.Client { return control.Client(s.Dir()) }

// A liveSession is one that runs, with its questions.
type liveSession struct {
	*workspace.Session
	questions  []approvals.Question
	attachable bool
	status     control.Status
	err        error
}

// askRunning asks all at once, so that one which is suspended holds up no other.
func askRunning(sessions []*workspace.Session, detailed bool) []liveSession {
	var live []liveSession
	for _, s := range sessions {
		if s.State() == workspace.Running {
			live = append(live, liveSession{Session: s})
		}
	}
	var asking sync.WaitGroup
	for i := range live {
		asking.Go(func() {
			l := &live[i]
			reply, err := clientOf(l.Session).Call(control.Message{Op: control.Watch, Detailed: detailed})
			if l.questions, l.attachable, l.status = reply.Questions, reply.Attachable, reply.Status; !errors.Is(err, control.ErrNotRunning) {
				l.err = about(l.Session, err)
			}
		})
	}
	asking.Wait()
	return live
}

// about says which session an error of its control socket is about.
func about(s *workspace.Session, err error) error {
	if errors.Is(err, control.ErrNotRunning) {
		return hint.With(fmt.Errorf("session %s is not running", s), fmt.Sprintf("`oxpen run --resume %s -- COMMAND` goes on in it", s))
	} else if err != nil {
		return fmt.Errorf("session %s: %w", s, err)
	}
	return nil
}

// A pending is a question with its session.
type pending struct {
	approvals.Question
	session *workspace.Session
}

func (a *app) pending() (all []pending) {
	for _, l := range askRunning(a.sessions(""), false) {
		if l.err != nil {
			a.messages.fail(l.err)
		}
		for _, q := range l.questions {
			all = append(all, pending{q, l.Session})
		}
	}
	slices.SortStableFunc(all, func(a, b pending) int { return a.Asked.Compare(b.Asked) })
	return all
}

func (a *app) approvalsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "List the questions of all running sessions",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			all := a.pending()
			if len(all) == 0 && !asJSON {
				a.messages.say("nothing waits for an answer", "")
				return nil
			}
			return printResults(func(out results) error {
				if asJSON {
					return writeJSON(out, append([]pending{}, all...))
				}
				table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
				fmt.Fprintln(table, "ID\tSESSION\tASKED\tHELD\tKIND\tTARGET")
				for _, q := range all {
					fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\t%s\n", q.ID, q.session, ago(time.Since(q.Asked)), q.Waiting, q.Kind, text.Safe(q.Target))
				}
				return table.Flush()
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

// byPrefix finds the one item whose id starts with typed. lister is the command that shows them.
func byPrefix[T any](items []T, id func(T) string, typed, noun, lister string) (found T, err error) {
	items = slices.DeleteFunc(slices.Clone(items), func(item T) bool { return typed == "" || !strings.HasPrefix(id(item), typed) })
	switch len(items) {
	case 0:
		return found, hint.With(fmt.Errorf("there is no %s %q", noun, typed), "`"+lister+"` lists them")
	case 1:
		return items[0], nil
	}
	return found, hint.With(fmt.Errorf("%q could be any of %s", typed, text.Count(len(items), noun)), "give more of the id")
}

func (a *app) answer(id string, answer approvals.Answer) error {
	q, err := byPrefix(a.pending(), func(q pending) string { return q.ID }, id, "question", "oxpen approvals")
	if err != nil {
		return err
	}
	answer.Way = approvals.ByCommand
	if err := clientOf(q.session).Answer(q.ID, answer); err != nil {
		return about(q.session, err)
	}
	switch {
	case !answer.Allow:
		a.messages.say(fmt.Sprintf("denied %s in session %s", q.Target, q.session), "")
	case answer.Scope == approvals.Once:
		a.messages.say(fmt.Sprintf("allowed %s once", q.Target), "")
	case answer.Scope == approvals.Session:
		a.messages.say(fmt.Sprintf("allowed %s in session %s", q.Covers, q.session), "")
	default:
		a.messages.say(fmt.Sprintf("allowed %s in %s, and wrote that to %s", q.Covers, q.session.Info().Root, a.places.UserPolicy()), "")
	}
	return nil
}

func (a *app) approveCommand() *cobra.Command {
	scopes := []string{string(approvals.Once), string(approvals.Session), string(approvals.Always)}
	var scope string
	cmd := &cobra.Command{
		Use:   "approve ID [flags]",
		Short: "Answer a question with yes",
		Args:  exactly("the id of a question, from `oxpen approvals`"),
		RunE: func(_ *cobra.Command, args []string) error {
			if !slices.Contains(scopes, scope) {
				return usageError{hint.With(fmt.Errorf("--for cannot be %q", scope), "use once, session or always")}
			}
			return a.answer(args[0], approvals.Answer{Allow: true, Scope: approvals.Scope(scope)})
		},
	}
	cmd.Flags().StringVar(&scope, "for", scopes[0], "how far the answer reaches: `once|session|always`")
	_ = cmd.RegisterFlagCompletionFunc("for", cobra.FixedCompletions(scopes, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
	return cmd
}

func (a *app) denyCommand() *cobra.Command {
	var all bool
	var reason string
	cmd := &cobra.Command{
		Use:   "deny ID|--all [flags]",
		Short: "Answer a question with no, for the rest of its session",
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if all == (len(args) > 0) || len(args) > 1 {
				return usageError{errors.New("deny needs the id of one question, or --all")}
			} else if !all {
				return a.answer(args[0], approvals.Answer{Reason: reason})
			}
			denied := 0
			for _, l := range askRunning(a.sessions(""), false) {
				if err = errors.Join(err, l.err); len(l.questions) > 0 {
					n, denyErr := clientOf(l.Session).DenyAll(approvals.Answer{Reason: reason, Way: approvals.ByCommand})
					denied, err = denied+n, errors.Join(err, about(l.Session, denyErr))
				}
			}
			a.messages.say("denied "+text.Count(denied, "question"), "")
			return err
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "deny every question of every session")
	cmd.Flags().StringVar(&reason, "reason", "", "give the agent this `TEXT` to read")
	return cmd
}

// exactly checks for one argument for each of the things wanted.
func exactly(wanted ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != len(wanted) || slices.Contains(args, "") {
			return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(wanted, " and "))
		}
		return nil
	}
}
