package cli

import "github.com/spf13/cobra"

func (a *app) vmCommands() []*cobra.Command { return nil }
