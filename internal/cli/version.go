package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return versionOf(info)
}

// versionOf has the commit only if Go stamped one: not with -buildvcs=false, nor outside a clone.
func versionOf(info *debug.BuildInfo) string {
	line := fmt.Sprintf("%s %s/%s", cmp.Or(info.Main.Version, "(devel)"), runtime.GOOS, runtime.GOARCH)
	for _, s := range info.Settings {
		if s.Key == "vcs.revision" {
			line += " commit " + s.Value
		}
	}
	return line
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print oxpen's version and commit",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "oxpen", cmd.Root().Version)
			return err
		},
	}
}
