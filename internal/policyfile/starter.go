package policyfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oxpen/oxpen/internal/text"
)

// A Toolchain is one that the repository calls for.
type Toolchain struct {
	Name, Manifest string
	Installed      bool
}

// Starter writes a first policy for a checkout. All that is not commented out only restricts, but for its toolchains.
func Starter(root string, toolchains []Toolchain) []byte {
	var b strings.Builder
	b.WriteString("# How coding agents may work in this repository. Commit it, and review its changes like code.\n")
	b.WriteString("# `oxpen policy check` finds mistakes, and `oxpen policy explain host NAME` shows which rule decides.\nversion = 1\n")
	if len(toolchains) > 0 {
		b.WriteString("\n# Downloads from the package registries that each developer's own tools use.\nextends = [\n")
		for _, t := range toolchains {
			line := fmt.Sprintf("%q, # for %s", "builtin:"+t.Name, text.Safe(t.Manifest))
			if !t.Installed {
				line = "# " + line + ", but it is not installed here"
			}
			b.WriteString("  " + line + "\n")
		}
		b.WriteString("]\n")
	}
	hide := present(root, "secrets", ".secrets", "config/master.key", "config/credentials", "terraform.tfstate", "terraform.tfstate.backup")
	protect := present(root, "migrations", "db/migrate", "db/migrations", "prisma/migrations", ".github/workflows")
	b.WriteString("\n[files]\n# Absent from the sandbox, like untracked .env files and keys.\n")
	fmt.Fprintf(&b, "hide = [%s]\n", strings.Join(hide, ", "))
	b.WriteString("# Read-only in the sandbox, and never applied.\n")
	if len(protect) == 0 {
		protect = []string{`"/migrations/**"`}
	}
	fmt.Fprintf(&b, "# protect = [%s]\n", strings.Join(protect, ", "))
	b.WriteString(`
[network]
# You are asked about any other host. After a session, ` + "`oxpen policy learn --write`" + ` adds what you approved.
allow = []
deny = []
`)
	if slices.ContainsFunc(toolchains, func(t Toolchain) bool { return t.Name == "node" }) {
		b.WriteString("# publish = [3000] # opens a dev server on your loopback\n")
	}
	b.WriteString(`
[commands]
# Publishing and deploying are asked about already.
ask = []

# ` + "`oxpen policy test`" + ` holds the file to these.
[[test]]
host = "example.com"
expect = "ask"
`)
	return []byte(b.String())
}

// present returns a pattern, in quotes, for each of some paths that the checkout has.
func present(root string, names ...string) (patterns []string) {
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(root, name)); err == nil && info.IsDir() {
			patterns = append(patterns, strconv.Quote("/"+name+"/**"))
		} else if err == nil {
			patterns = append(patterns, strconv.Quote("/"+name))
		}
	}
	return patterns
}
