package cli

import (
	"os"
	"runtime"

	"github.com/spf13/cobra"
)

// Commands returns the tree of commands, to be described and not run.
func Commands() *cobra.Command {
	a := &app{messages: newMessages(os.Stderr)}
	if runtime.GOOS == "linux" {
		a.backends.Landlock = missingBackend{} // so that --backend names it as the default
	}
	return a.rootCommand()
}
