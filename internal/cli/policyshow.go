package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

// judging are the flags that say which run's policy is meant.
type judging struct{ file, agent string }

func (j *judging) register(cmd *cobra.Command) {
	cmd.Flags().Var(once{&j.file}, "policy", "use `FILE` in the place of the repository's oxpen.toml")
	cmd.Flags().StringVar(&j.agent, "agent", "", "add the preset of an agent's `COMMAND`")
}

func (a *app) judge(j judging) (*session.Judge, error) {
	judge, err := a.supervisor().Judge(j.file, j.agent)
	if err == nil && session.TrustNotice(judge.Team) != "" {
		a.messages.say(session.TrustNotice(judge.Team), "`oxpen policy trust` shows what it asks for")
	}
	return judge, err
}

func (a *app) showCommand() *cobra.Command {
	var which judging
	var past string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Print the merged policy, with the file and line of each entry",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			listing, err := a.listing(which, past)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(listing, func(l policyfile.Line) bool { return l.Force == policyfile.Imposed }) {
				defer a.messages.say("the organisation's entries are decided by themselves; the stricter verdict and the lower limit win", "")
			}
			return printResults(func(out results) error {
				if asJSON {
					return writeJSON(out, listing)
				}
				writeListing(out, listing)
				return nil
			})
		},
	}
	which.register(cmd)
	cmd.Flags().StringVar(&past, "session", "", "print the policy that the last run of `SESSION|FILE` had")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.MarkFlagsMutuallyExclusive("session", "policy")
	cmd.MarkFlagsMutuallyExclusive("session", "agent")
	return cmd
}

func (a *app) listing(which judging, past string) (policyfile.Listing, error) {
	if past == "" {
		judge, err := a.judge(which)
		if err != nil {
			return nil, err
		}
		return judge.Listing, nil
	}
	rec, err := a.openRecord(past)
	if err != nil {
		return nil, err
	}
	defer rec.Close()
	start, _, err := rec.Previous(rec.Totals.Events+1, record.Filter{Kind: event.Start})
	if err == nil && start.Policy == "" {
		err = hint.With(fmt.Errorf("the history does not have the policy of session %s", rec), "it ran under an older oxpen, or is past its retention")
	}
	return policyfile.ParseListing(start.Policy), err
}

func writeListing(out results, listing policyfile.Listing) {
	const widest = 44
	keys, values := 0, 0
	for _, l := range listing {
		keys, values = max(keys, min(len(l.Key), widest)), max(values, min(len(l.Value), widest))
	}
	for _, l := range listing {
		c, origin := plain, l.Rule
		if l.Force != policyfile.InForce {
			origin += " (" + string(l.Force) + ")"
		}
		if l.Force == policyfile.Overridden || l.Force == policyfile.Withheld {
			c = dim
		}
		fmt.Fprintln(out, out.paint(c, fmt.Sprintf("%-*s  %-*s ", keys, text.Safe(l.Key), values, text.Safe(l.Value))), out.paint(dim, text.Safe(origin)))
	}
}

// An explanation is the JSON of `policy explain`.
type explanation struct {
	Verdict policy.Verdict `json:"verdict"`
	Target  string         `json:"target"`
	Rule    string         `json:"rule"`
	Reason  string         `json:"reason,omitempty"`
	Hint    string         `json:"hint,omitempty"`
}

var subjects = []string{string(policy.OfHost), string(policy.OfURL), string(policy.OfCommand), string(policy.OfPath)}

func (a *app) explainCommand() *cobra.Command {
	var which judging
	var method, access string
	var asJSON bool
	cmd := &cobra.Command{
		Use:       "explain host|url|command|path TARGET",
		Short:     "Give the verdict on something, and the rule that decides it",
		ValidArgs: subjects,
		RunE: func(_ *cobra.Command, args []string) error {
			subject, target, err := explainArgs(args, method, access)
			if err != nil {
				return usageError{err}
			}
			judge, err := a.judge(which)
			if err != nil {
				return err
			}
			d, understood, err := judge.Decide(subject, target, method+access)
			if err != nil {
				return usageError{err}
			}
			return printResults(func(out results) error {
				if asJSON {
					return writeJSON(out, explanation{d.Verdict, understood, d.Rule, d.Reason, d.Hint})
				}
				fmt.Fprintln(out, paintVerdict(out.screen, d.Verdict), text.Safe(understood))
				for _, line := range [][2]string{{"rule:  ", d.Rule}, {"reason:", d.Reason}, {"hint:  ", d.Hint}} {
					if line[1] != "" {
						fmt.Fprintln(out, " ", out.paint(dim, line[0]), text.Safe(line[1]))
					}
				}
				return nil
			})
		},
	}
	which.register(cmd)
	cmd.Flags().StringVarP(&method, "method", "X", "", "the `METHOD` of a request to a url (default GET)")
	cmd.Flags().StringVar(&access, "access", "", "ask only about `read|write` of a path")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return hint.With(err, `put a command with options in quotes, as in "git push --force"`)
	})
	return cmd
}

func explainArgs(args []string, method, access string) (subject policy.Subject, target string, err error) {
	if len(args) < 2 || !slices.Contains(subjects, args[0]) {
		return "", "", errors.New("explain needs host, url, command or path, and then a target")
	}
	switch subject, target = policy.Subject(args[0]), strings.Join(args[1:], " "); {
	case method != "" && subject != policy.OfURL:
		err = errors.New("--method is for a url")
	case access != "" && (subject != policy.OfPath || access != "read" && access != "write"):
		err = errors.New("--access is for a path, and is read or write")
	case len(args) > 2 && subject == policy.OfCommand:
		target = text.Command(args[1:])
	case len(args) > 2 && subject != policy.OfURL:
		err = errors.New("explain takes one target")
	}
	return subject, target, err
}

func paintVerdict(s screen, v policy.Verdict) string {
	return s.paint(map[policy.Verdict]colour{policy.Deny: red, policy.Ask: yellow, policy.Allow: green}[v], v.String())
}
