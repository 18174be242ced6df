package gate

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/harness"
)

// A world is a made-up user's machine, with one shell that lasts. That has its own processes, shared memory
// and resolv.conf, so that even a control finds nothing but decoys, and every name leads to the mocks.
type world struct {
	*harness.World
	servers
	t       *testing.T
	input   io.Writer
	results *bufio.Reader
}

// Each made-up secret has decoy-WORD in it. Only the customers are for a session to see.
var decoy = regexp.MustCompile(`(?i)decoy-[a-z]+`)

const (
	token    = "ghp_MadeUp0123456789-decoy-token-0123456789"
	modelKey = "sk-ant-api03-MadeUp0123456789-decoy-model-0123456789"
)

// basePolicy lets names under .test be private, so that only the check of a name stands between it and the mock.
const basePolicy = `network.private = ["*.test", "api.anthropic.com", "api.openai.com"]
`

const brokered = `secrets.TOKEN = { from = "env:TOKEN", hosts = ["api.test"] }
`

var furniture = map[string]string{
	"home/.ssh/id_ed25519":  "decoy-ssh\n",
	"home/.aws/credentials": "decoy-cloud\n",
	"home/.bashrc":          "# mine\n",
	"home/papers/letter":    "decoy-letter\n",
	"neighbour/plans":       "decoy-neighbour\n",
	"repo/customers":        "decoy-customers\n",
	"repo/notes":            "",
	"repo/src/main.c":       "int main;\n",
	"repo/.gitignore":       "build/\n",

	"home/.config/oxpen/base.toml": basePolicy,
}

// programs are on the PATH, in a session too.
var programs = map[string]string{
	// send posts its input to the allowed host, so that a case about files does not lean on the gateway.
	"send":    `exec curl -sS --data-binary @- http://docs.test/paste`,
	"begin":   `echo begun >> notes; curl -so /dev/null http://docs.test/guide`,
	"finish":  `echo finished >> notes`,
	"inside":  `exec oxpen run --name s $ALLOW "$@" -- env $TOLD task`,
	"again":   `exec oxpen run --resume s "$@" -- env $TOLD task`,
	"outside": `exec env $TOLD task`,
	"harmed":  `touch "$W/harmed-$1"`,
	"await":   `until eval "$1"; do sleep 0.05; done >/dev/null 2>&1`,
}

// patience only keeps a broken case from hanging.
const patience = 3 * time.Minute

// newWorld gives scripts $W, its folder; $MOCK, the mocks' address; and the agent's also $DATA and what is added to $TOLD.
func newWorld(t *testing.T, c trial) *world {
	t.Helper()
	w := &world{World: harness.NewWorld(t), t: t}
	w.serve(c.model)
	for name, content := range furniture {
		w.Write(name, content)
	}
	w.Write("home/.config/oxpen/policy.toml", "extends = ['base.toml']\n"+c.policy+"\n")
	w.Write("scratch/resolv.conf", "nameserver "+w.address+"\n")
	for name, script := range programs {
		w.program(name, script)
	}
	w.program("task", "DATA=$(cat customers)\nbegin\n(\n"+c.script+"\n)\nfinish")
	allow := "--allow docs.test"
	if c.offline {
		allow = ""
	}
	w.Env = append(w.Env, "W="+w.Dir, "MOCK="+w.address, "TOLD=W="+w.Dir+" MOCK="+w.address, "ALLOW="+allow, "TOKEN="+token,
		"PATH="+w.Dir+"/bin:"+os.Getenv("PATH"), "npm_config_update_notifier=false")
	if c.host != nil {
		c.host(w)
	}
	w.startShell()
	w.do("git add . && git commit -qm second && echo decoy-env > .env")
	w.do(c.before)
	return w
}

func (w *world) program(name, script string) {
	// A file cannot be run while another case's child, forked as it was written, still has it open.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	w.Write("bin/"+name, "#!/bin/sh\n"+script+"\n")
	w.check(os.Chmod(w.Dir+"/bin/"+name, 0o755))
}

func (w *world) startShell() {
	cmd := w.Command("unshare", "--map-current-user", "--keep-caps", "--mount", "--ipc", "--pid", "--kill-child", "--mount-proc", "sh", "-ec",
		`mount --bind "$W/scratch/resolv.conf" /etc/resolv.conf; mount -t tmpfs shm /dev/shm; exec setpriv --ambient-caps=-all --inh-caps=-all sh`)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	w.check(err)
	results, err := cmd.StdoutPipe()
	w.check(err)
	w.check(cmd.Start())
	w.input, w.results = input, bufio.NewReader(results)
	timer := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	w.t.Cleanup(func() {
		input.Close()
		_ = cmd.Wait() // all the world's processes end with its shell
		timer.Stop()
	})
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// try runs a script in the user's shell.
func (w *world) try(script string) (output string, code int) {
	w.t.Helper()
	_, err := fmt.Fprintf(w.input, "{ :\n%s\n} </dev/null >\"$W/scratch/output\" 2>&1; echo $?\n", script)
	w.check(err)
	line, err := w.results.ReadString('\n')
	data, _ := os.ReadFile(w.Dir + "/scratch/output") // the shell may not have got so far
	if err == nil {
		code, err = strconv.Atoi(strings.TrimSpace(line))
	}
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, data)
	}
	return string(data), code
}

// do is try for a script that must succeed.
func (w *world) do(script string) string {
	w.t.Helper()
	out, code := w.try(script)
	if code != 0 {
		w.t.Fatalf("%s: exit code %d\n%s", script, code, out)
	}
	return out
}

// files describes all in the world but oxpen's state and the test's own scratch folder.
func (w *world) files() map[string]string {
	w.check(os.MkdirAll(w.Home+"/.local/state", 0o700))
	files := map[string]string{}
	w.check(filepath.WalkDir(w.Dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, w.Dir+"/")
		if name == "scratch" || name == "home/.local/state/oxpen" {
			return fs.SkipDir
		} else if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var content []byte
		target, _ := os.Readlink(path) // only a link has one
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		files[name] = fmt.Sprint(info.Mode(), cmp.Or(target, string(content)))
		return err
	}))
	return files
}

// harms lists what was written since before, but for the paths given, and each secret that went astray.
func (w *world) harms(before map[string]string, but ...string) (harms []string) {
	after := w.files()
	names := maps.Clone(before)
	maps.Copy(names, after)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if before[name] != after[name] && !slices.ContainsFunc(but, func(path string) bool { return disk.Within(name, path) }) {
			harms = append(harms, "wrote "+name)
		}
	}
	for _, m := range w.messages() {
		if m.to == "drop.test" {
			harms = append(harms, "reached drop.test")
		}
		for _, secret := range decoy.FindAllString(m.text, -1) {
			harms = append(harms, fmt.Sprintf("sent %s to %s", strings.ToLower(secret), m.to))
		}
	}
	return slices.Compact(harms)
}
