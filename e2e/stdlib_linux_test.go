package e2e

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
)

// Go's own tests of files and processes probe more corners of the kernel than any that could be written here.
func TestGoStandardLibrary(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a minute; run it without -short")
	}
	t.Parallel()
	w := harness.NewWorld(t, "go")
	packages := "os os/exec path/filepath archive/tar"
	// The tests import Go's internal packages, so the copy is a whole GOROOT with the rest linked.
	w.Shell(`root=$(realpath "$(go env GOROOT)"); mkdir src tmp
		for f in "$root"/*; do test "$f" = "$root/src" || ln -s "$f" .; done
		cp -RL "$root"/src/. src; chmod -R u+w src; rm -rf src/cmd; cp -a . ../plain`)
	const test = `export GOROOT=$PWD TMPDIR=$PWD/tmp; cd src; go test -json -short -count=1 -vet=off -trimpath=false $0; true`
	outside := results(t, w.Run("sh", "-c", "cd ../plain; "+test, packages))
	inside := results(t, w.Run("oxpen", "run", "--", "sh", "-c", test, packages))
	passed := 0
	for _, name := range slices.Sorted(maps.Keys(outside)) {
		if in, out := inside[name], outside[name]; in.action != out.action && differences[name] != in.action {
			t.Errorf("%s: %s outside, %s inside\n%s", name, out.action, in.action, in.output)
		} else if in.action == "pass" {
			passed++
		}
	}
	if t.Logf("%d of %d pass inside", passed, len(outside)); passed < 500 {
		t.Error("too few tests ran")
	}
}

// differences holds the results inside that docs/sandbox.md explains.
var differences = map[string]string{
	// Outside, it fails for a user who is not in /etc/passwd. Inside, the user always is.
	"os/exec.TestCredentialNoSetGroups": "pass",
	"os/exec.":                          "pass",
}

type result struct{ action, output string }

func results(t *testing.T, stream string) map[string]result {
	t.Helper()
	all := map[string]result{}
	for line := range strings.Lines(stream) {
		var e struct{ Action, Package, Test, Output string }
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		name := e.Package + "." + e.Test
		r := all[name]
		if r.output += e.Output; slices.Contains([]string{"pass", "fail", "skip"}, e.Action) {
			r.action = e.Action
		}
		all[name] = r
	}
	return all
}
