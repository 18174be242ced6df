package e2e

import (
	"fmt"
	"math/rand/v2"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
	"github.com/oxpen/oxpen/internal/text"
)

// randomWork returns a script of file operations on few names, so that they collide. Many fail, and say so.
func randomWork(r *rand.Rand, steps int) string {
	names := []string{"a", "b", "c d", "é\t\""}
	name := func() string {
		var p string
		for range 1 + r.IntN(3) {
			p = path.Join(p, names[r.IntN(len(names))])
		}
		return text.Command([]string{p})
	}
	operations := []string{
		`mkdir -p %[1]s`, `mkdir -p "$(dirname %[1]s)" && seq %[3]d > %[1]s`, `mkdir -p "$(dirname %[1]s)" && seq %[3]d > %[1]s`,
		`test -f %[1]s && printf 'more\r\n%[3]d' >> %[1]s`, `test -f %[1]s && sed -i 2d %[1]s`, `printf 'binary\0%[3]d' > %[1]s`,
		`rm -r %[1]s`, `rmdir %[1]s`, `rename-only %[1]s %[2]s`, `rename-only %[1]s %[2]s`,
		`case %[2]s in %[1]s/*) ;; *) cp -aT %[1]s %[2]s; esac`, // how far a copy into itself gets depends on the order of names

		`test -f %[1]s && chmod +x %[1]s`, `ln -sT /nowhere/%[3]d %[1]s`,
	}
	script := "exec 2>/dev/null\n"
	for range steps {
		script += "( " + fmt.Sprintf(operations[r.IntN(len(operations))]+" )\necho %[4]s\n", name(), name(), r.IntN(20), "$?")
	}
	return script
}

// Whatever a command does, it does as on a plain copy. Both apply and the patch then reproduce that copy, also after a resume.
func TestSessionMatchesAPlainCopy(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w, r := harness.NewWorld(t), rand.New(rand.NewPCG(seed, 0))
			w.Run("sh", "-c", randomWork(r, 40))
			if seed%2 == 1 {
				w.Shell("echo ignored > .gitignore; touch ignored") // so that the checkout shows through
			}
			w.Shell("git add . && git commit -qm base && cp -a . ../plain")
			session := "--name=s"
			for round := range 3 {
				work := randomWork(r, 30)
				inside := w.Run("oxpen", "run", session, "--", "sh", "-c", work)
				if outside := w.Run("sh", "-c", "cd ../plain; "+work); inside != outside {
					t.Fatalf("round %d: the statuses are %v inside and %v outside for\n%s", round, strings.Fields(inside), strings.Fields(outside), work)
				}
				session = "--resume=s"
				w.Shell("rm -rf ../patched; cp -a . ../patched; oxpen diff > ../patch; cd ../patched\n" +
					"find . -path ./.git -prune -o -type d -print0 | sort -zr | xargs -0 rmdir 2>/dev/null || true\n" + // git cannot replace a folder that holds an empty one
					"test ! -s ../patch || git apply ../patch")
				if err := compareTrees(filepath.Join(w.Dir, "patched"), filepath.Join(w.Dir, "plain"), false); err != nil {
					t.Fatalf("round %d: after git apply:\n%v", round, err)
				}
				w.Run("oxpen", "apply")
				if err := compareTrees(w.Repo, filepath.Join(w.Dir, "plain"), true); err != nil {
					t.Fatalf("round %d: after apply:\n%v", round, err)
				}
			}
		})
	}
}
