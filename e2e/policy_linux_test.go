package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
)

func TestExamplePolicies(t *testing.T) {
	w := harness.NewWorld(t, "curl")
	w.Write("repo/src/main.go", "package main\n")
	w.Write("repo/package.json", "{}\n")
	for name, script := range map[string]string{
		"web":    `test "$NODE_ENV" = test && echo edited >> src/main.go`,
		"review": `grep -q main src/main.go && ! echo edited >> src/main.go && ! rm README && curl -s http://example.com | grep -q 'denied host'`,
		"ci":     `cp /bin/true /tmp/npm && ! /tmp/npm install left-pad && /tmp/npm test && ! echo >> package.json && echo edited >> src/main.go`,
	} {
		file, err := filepath.Abs("docs/examples/" + name + ".toml")
		if _, statErr := os.Stat(file); err != nil || statErr != nil {
			t.Fatal(err, statErr)
		}
		w.Run("oxpen", "policy", "check", "--strict", file)
		if out := w.Run("oxpen", "policy", "test", file); !strings.Contains(out, "ok ") {
			t.Errorf("%s has no tests: %s", name, out)
		}
		w.Run("oxpen", "run", "--policy", file, "--", "sh", "-c", script)
	}
}

func TestTrustPromptAsksOnceForEachText(t *testing.T) {
	s := newShell(t)
	const run = "oxpen run -- sh -c 'echo \"got <$SET>\"'\r"
	answer := func(shown, key, want string) {
		s.send(run)
		s.expect(shown)
		s.expect("[y/N]")
		s.send(key + "\r")
		s.expect(want)
		s.expect("has no changes")
	}
	s.Write("repo/oxpen.toml", `env.set.SET = "one\u001b[2J"`)
	answer(`set the variable SET to "one\x1b[2J"`, "n", "got <>")
	s.send(run)
	if before := s.expect("got <>"); strings.Contains(before, "[y/N]") || !strings.Contains(before, "is not trusted") {
		t.Errorf("after a no, it said %q", before)
	}
	s.expect("has no changes")
	s.Write("repo/oxpen.toml", `env.set.SET = "two"`)
	answer(`SET to "two"`, "y", "got <two>")
	s.Write("repo/oxpen.toml", `env.set.SET = "three"`)
	answer("no longer asks to", "y", "got <three>")
}
