package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/hindsight"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

func (a *app) testCommand() *cobra.Command {
	var against string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "test [FILE]",
		Short: "Run a file's [[test]] entries, or decide a session's requests again under it",
		Long: `Run a file's [[test]] entries, or decide a session's requests again under it.

FILE is this repository's oxpen.toml unless you name one. It is decided alone, without your own file, so the
answer is the same everywhere. It needs no trust, sandbox or secrets. A failure or a change gives exit code 1.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flag("against").Changed && against == "" {
				return usageError{errors.New("--against is empty")}
			}
			f, err := a.fileToTest(cmd.Context(), args)
			if err != nil {
				return err
			}
			judge, err := session.JudgeAlone(f)
			if err != nil {
				return err
			} else if against != "" {
				return a.testAgainst(judge, against, asJSON)
			}
			return a.runTests(judge, f, asJSON)
		},
	}
	cmd.Flags().StringVar(&against, "against", "", "list the verdicts of `SESSION|FILE` that would change")
	_ = cmd.RegisterFlagCompletionFunc("against", completeSessions) // fails only for an unknown flag
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func (a *app) fileToTest(ctx context.Context, args []string) (*policyfile.File, error) {
	if len(args) == 1 {
		return a.policies().Read(ctx, args[0], policyfile.Unknown)
	}
	f, err := a.policies().Read(ctx, a.teamFile(), policyfile.Repository)
	if f == nil && err == nil {
		err = errNoTeamFile()
	}
	return f, err
}

// A testResult is the JSON of one [[test]].
type testResult struct {
	Test    string         `json:"test"`
	Subject policy.Subject `json:"subject"`
	Expect  policy.Verdict `json:"expect"`
	Passed  bool           `json:"passed"`
	explanation
}

func (a *app) runTests(judge *session.Judge, f *policyfile.File, asJSON bool) error {
	all, failed := []testResult{}, 0
	for _, t := range f.Tests() {
		d, understood, err := judge.Decide(t.Subject, t.Target, t.Action)
		if err != nil {
			return fmt.Errorf("%s: %w", t.Rule, err)
		} else if d.Verdict != t.Expect {
			failed++
		}
		all = append(all, testResult{t.Rule, t.Subject, t.Expect, d.Verdict == t.Expect, explanation{Verdict: d.Verdict, Target: understood, Rule: d.Rule, Reason: d.Reason}})
	}
	err := printResults(func(out results) error {
		if asJSON {
			return writeJSON(out, all)
		}
		for _, r := range all {
			if what := text.Safe(fmt.Sprintf("%s: %s %s", r.Test, r.Subject, r.Target)); r.Passed {
				fmt.Fprintf(out, "%s    %s is %s\n", out.paint(green, "ok"), what, r.Verdict)
			} else {
				fmt.Fprintf(out, "%s  %s is %s, not %s (%s)\n", out.paint(red, "FAIL"), what, r.Verdict, r.Expect, text.Safe(r.Rule))
			}
		}
		fmt.Fprintf(out, "%d passed, %d failed\n", len(all)-failed, failed)
		return nil
	})
	if len(all) == 0 {
		a.messages.say(f.Name+" has no tests", `add one: [[test]], with host = "example.com" and expect = "ask" below`)
	} else if failed > 0 {
		a.exit = exitFailure
		if slices.ContainsFunc(all, func(r testResult) bool { return !r.Passed && r.Expect == policy.Allow && r.Subject != policy.OfCommand }) {
			a.messages.suggest("hint:", `a test knows no agent's preset and no registry's host; write registry = "node" or the like for those`)
		}
	}
	return err
}

// past reads a session, or a bundle.
func (a *app) past(arg string) (*hindsight.Past, record.Description, error) {
	rec, err := a.openRecord(arg)
	if err != nil {
		return nil, record.Description{}, err
	}
	defer rec.Close()
	if rec.Totals.DetailPruned > 0 {
		return nil, rec.Description, hint.With(fmt.Errorf("the detail of session %s is past its retention", rec), "use a later session")
	}
	past, err := hindsight.Read(rec.After(0, record.Filter{}))
	return past, rec.Description, err
}

func (a *app) testAgainst(judge *session.Judge, arg string, asJSON bool) error {
	past, about, err := a.past(arg)
	if err != nil {
		return err
	}
	changes, decided := past.Under(judge, about.Root)
	if len(changes) > 0 {
		a.exit = exitFailure
	}
	return printResults(func(out results) error {
		if asJSON {
			return writeJSON(out, append([]hindsight.Change{}, changes...))
		}
		for _, c := range changes {
			origin := cmp.Or(c.Rule, "built-in")
			if c.Count > 1 {
				origin += fmt.Sprintf(", %d times", c.Count)
			}
			fmt.Fprintf(out, "%s → %s  %s %s  %s\n", c.Was, paintVerdict(out.screen, c.Now), c.Kind, text.Safe(text.Abridge(c.Target, 200)), out.paint(dim, text.Safe(origin)))
		}
		fmt.Fprintf(out, "%d of %s would change\n", len(changes), text.Count(decided, "verdict"))
		return nil
	})
}
