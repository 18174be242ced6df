package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/report"
	"github.com/oxpen/oxpen/internal/text"
)

var stateColours = map[report.State]colour{report.Evidenced: green, report.Assumed: yellow, report.Open: red}

func (a *app) reportCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "report [SESSION|FILE] [flags]",
		Short: "Show what held a session in: what was observed, what is assumed, and what was open",
		Long: `Show what held a session in, from its history or a bundle. Each claim is

  evidenced  the kernel's own account, or a recorded event, shows that it held
  assumed    it is meant to hold, and nothing in this session showed it
  open       it did not hold

Of a session's several runs, the weakest is shown.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRecords,
		RunE: func(cmd *cobra.Command, args []string) error {
			rec, err := a.recordArg(cmd, args)
			if err != nil {
				return err
			}
			defer rec.Close()
			a.noteGaps(rec)
			claims, err := claimsOf(rec)
			return errors.Join(err, printResults(func(out results) error {
				if asJSON {
					return writeJSON(out, claims)
				}
				writeReport(out, rec.Description, claims)
				return nil
			}))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

// claimsOf returns claims even with an error. None of them is then evidenced.
func claimsOf(rec *record.Record) ([]report.Claim, error) {
	var b report.Builder
	_, damage := rec.Verify("")
	for e, err := range rec.After(0, record.Filter{Pieces: true}) {
		if err != nil {
			damage = cmp.Or(damage, err)
			break
		}
		b.Add(e)
	}
	if damage == nil {
		return b.Claims(), nil
	}
	b.Damaged()
	return b.Claims(), hint.With(fmt.Errorf("session %s does not verify, so nothing counts as evidenced: %w", rec, damage), "`oxpen verify` says how far its history is whole")
}

const reportWidth = 80

func writeReport(out results, d record.Description, claims []report.Claim) {
	heading := fmt.Sprintf("Session %s, %s, %s: %s", d, text.Count(d.Totals.Runs, "run"), d.State, d.Totals.Command)
	fmt.Fprintln(out, out.paint(bold, ansi.Truncate(text.Safe(heading), reportWidth, "…")))
	counts := map[report.State]int{}
	for _, c := range claims {
		counts[c.State]++
	}
	count := func(s report.State) string { return out.paint(stateColours[s], fmt.Sprint(counts[s], " ", s)) }
	fmt.Fprintf(out, "%s (observed here), %s (not observed), %s (does not hold)\n", count(report.Evidenced), count(report.Assumed), count(report.Open))
	const indent = "             "
	var surface report.Surface
	for _, c := range claims {
		if c.Surface != surface {
			surface = c.Surface
			fmt.Fprintf(out, "\n%s\n", out.paint(bold, string(surface)))
		}
		enforcer := fmt.Sprintf("%*s", reportWidth-len(indent)-len(c.Claim), "["+c.Enforcer+"]")
		fmt.Fprintf(out, "  %s  %s%s\n", out.paint(stateColours[c.State], fmt.Sprintf("%-9s", c.State)), c.Claim, out.paint(dim, enforcer))
		for line := range strings.SplitSeq(ansi.Wrap(text.Safe(c.Evidence), reportWidth-len(indent)-2, ""), "\n") {
			// What is open is what a reviewer must read.
			if c.State != report.Open {
				line = out.paint(dim, line)
			}
			fmt.Fprintf(out, "%s  %s\n", indent, line)
		}
	}
}
