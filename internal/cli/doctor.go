package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
)

var healthColours = map[session.Health]colour{session.Healthy: green, session.Warning: yellow, session.Failed: red}

func (a *app) doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can run sandboxes, test their boundary, and say what to fix",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The self-test removes its decoys on the way out.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			checks := a.supervisor().Diagnose(ctx)
			if ctx.Err() != nil {
				return errors.New("the checks were interrupted")
			}
			for _, c := range checks {
				if c.State == session.Failed {
					a.exit = exitFailure
				}
			}
			return printResults(func(out results) error {
				if asJSON {
					return writeJSON(out, checks)
				}
				for _, c := range checks {
					fmt.Fprintf(out, "%s %-8s %s\n", out.paint(healthColours[c.State], fmt.Sprintf("%-7s", c.State)), c.Name, text.Safe(c.Detail))
					if c.Hint != "" {
						fmt.Fprintf(out, "%-7s %-8s %s\n", "", "fix:", text.Safe(c.Hint))
					}
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}
