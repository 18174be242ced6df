package cli

import (
	"os"

	"github.com/spf13/cobra"
)

// Commands returns the tree of commands, to be described and not run.
func Commands() *cobra.Command { return (&app{messages: newMessages(os.Stderr)}).rootCommand() }
