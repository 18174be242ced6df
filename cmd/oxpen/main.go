// Command oxpen runs a coding agent unattended, in a sandbox, on a copy-on-write view of a repository.
package main

import (
	"os"

	"github.com/oxpen/oxpen/internal/cli"
)

func main() { os.Exit(cli.Main(backends())) }
