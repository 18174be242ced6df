package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

func (a *app) checkCommand() *cobra.Command {
	var strict, asJSON bool
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Find mistakes, rules that can never match, and risky ones",
		Long: `Find mistakes, rules that can never match, and risky ones.

Without FILE it checks this repository's file, your own and your organisation's. Only a mistake gives exit code 1.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, failure := a.filesToCheck(cmd.Context(), args)
			warnings := []policy.Warning{}
			for _, f := range files {
				warnings = append(warnings, f.Warnings(a.places.Home)...)
			}
			err := printResults(func(out results) error {
				if asJSON {
					return writeJSON(out, warnings)
				}
				for _, w := range warnings {
					fmt.Fprintf(out, "%s: %s %s\n  %s\n", text.Safe(w.Rule), out.paint(yellow, "warning:"), text.Safe(w.Message), out.paint(dim, "hint: "+text.Safe(w.Hint)))
				}
				for _, f := range files {
					fmt.Fprintln(out, text.Safe(f.Name), "is valid")
				}
				return nil
			})
			if strict && len(warnings) > 0 {
				err = errors.Join(err, hint.With(fmt.Errorf("the policy has %s", text.Count(len(warnings), "warning")), "follow the hints, or leave out --strict"))
			}
			return errors.Join(failure, err)
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "give exit code 1 for a warning too")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the warnings as a JSON array")
	return cmd
}

// roleOf knows a file by its place.
func (a *app) roleOf(name string) policyfile.Role {
	abs, _ := filepath.Abs(name) // the working directory was found
	switch disk.Resolved(abs) {
	case disk.Resolved(policyfile.OrganisationFile):
		return policyfile.Organisation
	case disk.Resolved(a.places.UserPolicy()):
		return policyfile.User
	case disk.Resolved(a.teamFile()):
		return policyfile.Repository
	}
	return policyfile.Unknown
}

func (a *app) filesToCheck(ctx context.Context, named []string) (files []*policyfile.File, failures error) {
	names := named
	if len(named) == 0 {
		names = []string{policyfile.OrganisationFile, a.places.UserPolicy(), a.teamFile()}
	}
	for _, name := range names {
		role := a.roleOf(name)
		f, err := a.policies().Read(ctx, name, role)
		if f == nil && err == nil && len(named) > 0 {
			_, err = a.policies().Read(ctx, name, policyfile.Unknown) // for its message
		}
		if f != nil && err == nil && role != policyfile.Organisation && f.Forbid() == "" {
			err = a.permitted(ctx, f)
		}
		if f != nil && err == nil {
			err = a.supervisor().CheckPaths(f)
		}
		if failures = errors.Join(failures, err); f != nil && err == nil {
			files = append(files, f)
		}
	}
	if len(files) == 0 && failures == nil {
		a.messages.say("there is no policy file here, so the defaults apply", "`oxpen policy init` writes one")
	}
	return files, failures
}
