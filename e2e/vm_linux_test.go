package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oxpen/oxpen/internal/harness"
)

var images struct {
	once sync.Once
	dir  string
	err  error
}

// withVM returns what gives a made-up user the oxpen that has a VM, and a kernel and an image for it.
// $PLAIN is the oxpen without one. QEMU notes each start in ~/boots, with its process.
func withVM(t *testing.T) func(home string) (env []string, err error) {
	t.Helper()
	kernel, root := harness.NeedVM(t, runtime.GOARCH)
	images.once.Do(func() {
		state := filepath.Join(os.TempDir(), "vm-state")
		prepare := exec.Command(harness.QEMU.Path(), "vm", "prepare", "--kernel", kernel, "--image", root)
		prepare.Env, images.dir = append(os.Environ(), "XDG_STATE_HOME="+state), state+"/oxpen/vm/images"
		if out, err := prepare.CombinedOutput(); err != nil {
			images.err = fmt.Errorf("%w: %s", err, out)
		}
	})
	plain, plainErr := exec.LookPath("oxpen")
	qemu, qemuErr := exec.LookPath(harness.Emulator(runtime.GOARCH))
	if err := errors.Join(images.err, plainErr, qemuErr); err != nil {
		t.Fatal(err)
	}
	return func(home string) ([]string, error) {
		store, bin := home+"/.local/state/oxpen/vm", home+"/.vm"
		wrapper := fmt.Sprintf("#!/bin/sh\necho $$ >>%q\nexec %q \"$@\"\n", home+"/boots", qemu)
		return []string{"PLAIN=" + plain, "PATH=" + strings.Join([]string{bin, filepath.Dir(harness.QEMU.Path()), os.Getenv("PATH")}, ":")}, errors.Join(
			os.MkdirAll(store, 0o700), os.Symlink(images.dir, store+"/images"), os.Mkdir(bin, 0o755), os.WriteFile(filepath.Join(bin, filepath.Base(qemu)), []byte(wrapper), 0o755))
	}
}

// TestVM is TestScript with a VM. Each boot takes seconds, so a script checks many things.
func TestVM(t *testing.T) {
	t.Parallel()
	harness.Need(t, "git", "curl")
	furnish := withVM(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/vm", RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			err := setUp(env)
			more, failure := furnish(env.WorkDir + "/home")
			env.Vars = append(env.Vars, more...)
			return errors.Join(err, failure)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "await": await, "same": same, "mock": mock},
	})
}

func TestVMAgentCompletesATurn(t *testing.T) {
	t.Parallel()
	w := harness.NewWorld(t, "claude", "bash")
	more, err := withVM(t)(w.Home)
	program, _ := exec.LookPath("claude") // NewWorld has found it
	program, failure := filepath.EvalSymlinks(program)
	if err = errors.Join(err, failure); err != nil {
		t.Fatal(err)
	}
	m := newMakers(t, w, `env; curl -sk https://proxy.corp.test/ >>README; curl -s http://refused.test/ >>README; git commit -qam 'Add what was said'`)
	w.Env = slices.Concat(w.Env, more, []string{"ANTHROPIC_API_KEY=" + madeUpKey, "CLAUDE=" + program})
	// The preset goes by the program's name.
	w.Shell(`mkdir ~/agent; ln -s "$CLAUDE" ~/agent/claude; printf '[files]\nread = ["~/agent", "%s"]\n' "$CLAUDE" >>~/.config/oxpen/policy.toml`)

	s := (&shell{World: w, t: t}).another()
	s.send("oxpen run --backend vm --ask wait ~/agent/claude -p first-words; echo \"exit=$?\"\r")
	w.Shell(`answer() {
		for i in $(seq 600); do
			id=$(oxpen approvals | awk -v host=$2 '$0 ~ host { print $1 }')
			test -z "$id" || exec oxpen $1 $id
			oxpen ls | grep -q stopped && break || sleep 0.5
		done
		oxpen log >&2; exit 1
	}; (answer approve proxy.corp.test); (answer deny refused.test)`)
	s.expect("The task is done.")
	s.expect("made 1 commit")
	s.expect(offer)
	s.send("k", "exit=0")
	keys, bodies := m.seen()
	if !slices.Equal(slices.Compact(keys), []string{"api.anthropic.com " + madeUpKey}) || strings.Contains(bodies, "MadeUp") || !strings.Contains(bodies, "OXPEN_SESSION=") {
		t.Errorf("the model got the keys %q, and the environment %t, with the key %t", keys, strings.Contains(bodies, "OXPEN_SESSION="), strings.Contains(bodies, "MadeUp"))
	}
	w.Shell(`set -x; oxpen log | grep 'connect allow proxy.corp.test:443'; oxpen log --denied | grep refused.test:80; ! grep -q 404 README
		oxpen apply; test "$(git log -1 --format=%s)" = 'Add what was said'; grep '404 page not found' README; grep 'the user denied refused.test' README
		test "$(wc -l <~/boots)" = 1; oxpen verify`)
	s = s.another()
	s.send("oxpen replay\r")
	s.see("first-words")
	s.send("G")
	s.see("The task is done.")
	s.send("q")
	w.Shell("oxpen replay --screen | grep 'The task is done.'; oxpen replay | grep refused.test")
}
