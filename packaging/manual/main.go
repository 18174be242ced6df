// Command manual writes oxpen's man page to standard output, from the tree of commands.
package main

import (
	"fmt"
	"os"

	"github.com/oxpen/oxpen/internal/cli"
	"github.com/oxpen/oxpen/internal/session"
)

func main() {
	if session.Inside() {
		fmt.Fprintln(os.Stderr, "manual: in a sandbox, oxpen has only a few of its commands\nhint: run this outside")
		os.Exit(1)
	}
	if _, err := os.Stdout.WriteString(page(cli.Commands())); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}
