package macos

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// macPrograms stand in for a Mac's, so these tests show what the script asks of them and compile nothing.
// Each build leaves a script, and the signature is a comment at its end.
var macPrograms = map[string]string{
	"uname":        "echo Darwin",
	"sw_vers":      "echo 13.0.1",
	"xcode-select": "true",
	"xcrun":        "echo 15.2",
	"sysctl":       "echo 1",
	"codesign":     `grep -q com.apple.security.virtualization "$5" && echo "# signed" >>"$6"`,
	"go": `[ "$1" = build ] || exit 0
echo "$GOOS/$GOARCH cgo=$CGO_ENABLED in $(basename "$PWD"): $*" >>"$HOME/calls"
while [ $# -gt 0 ]; do
	case $1 in
	-modfile) cat "$2" "${2%mod}sum" >"$HOME/module" && echo "completed" >>"$2" ;;
	-overlay) cp "$2" "$HOME/overlay" ;;
	-o) printf '#!/bin/sh\necho "oxpen $*" >>"$HOME/calls"; [ ! -e "$HOME/sick" ]\n' >"$2" ;;
	esac
	shift
done`,
}

// A mac is a home with a copy of what the script reads, under a name that needs quoting.
type mac struct {
	*testing.T
	home, source string
}

// newMac takes programs in the place of the usual ones. An empty one is not installed.
func newMac(t *testing.T, programs map[string]string) mac {
	t.Helper()
	m := mac{T: t}
	home, err := filepath.EvalSymlinks(t.TempDir())
	m.must(err)
	m.home, m.source = home, filepath.Join(home, `the "source"`)
	for _, name := range []string{"go.mod", "go.sum", "vm/apple/go.mod", "packaging/macos/install.sh", "packaging/macos/oxpen.entitlements"} {
		data, err := os.ReadFile("../../" + name)
		m.must(err)
		m.write(filepath.Join(m.source, name), string(data))
	}
	all := maps.Clone(macPrograms)
	maps.Copy(all, programs)
	for name, script := range all {
		if script != "" {
			m.write(filepath.Join(home, "path", name), "#!/bin/sh\n"+script+"\n")
		}
	}
	for name := range strings.FieldsSeq("basename cat chmod cmp cp dirname grep head mkdir mktemp mv rm sed sort") {
		program, err := exec.LookPath(name)
		m.must(err)
		m.must(os.Symlink(program, filepath.Join(home, "path", name)))
	}
	m.must(os.Mkdir(filepath.Join(home, "temp files"), 0o700))
	return m
}

func (m mac) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m mac) write(name, text string) {
	m.Helper()
	m.must(os.MkdirAll(filepath.Dir(name), 0o700))
	m.must(os.WriteFile(name, []byte(text), 0o700))
}

func (m mac) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(m.home, name)) // then it is empty
	return string(data)
}

// install also checks that nothing is left behind.
func (m mac) install(wantExit int, args ...string) string {
	m.Helper()
	cmd := exec.Command("/bin/sh", append([]string{m.source + "/packaging/macos/install.sh"}, args...)...)
	cmd.Dir, cmd.Env = m.home, []string{"HOME=" + m.home, "PATH=" + m.home + "/path", "TMPDIR=" + m.home + "/temp files"}
	out, _ := cmd.CombinedOutput()
	if exit := cmd.ProcessState.ExitCode(); exit != wantExit {
		m.Fatalf("exit %d, want %d:\n%s", exit, wantExit, out)
	}
	for _, pattern := range []string{"/temp files/*", "/.local/bin/.oxpen*"} {
		if left, _ := filepath.Glob(m.home + pattern); left != nil {
			m.Errorf("left behind: %q", left)
		}
	}
	return string(out)
}

func (m mac) has(text string, parts ...string) {
	m.Helper()
	for _, part := range parts {
		var found bool
		if _, text, found = strings.Cut(text, part); !found {
			m.Fatalf("%q is missing, or out of order", part)
		}
	}
}

func TestInstall(t *testing.T) {
	m := newMac(t, nil)
	m.has(m.install(0), "installed "+m.home+"/.local/bin/oxpen", "not on your PATH")
	m.has(m.read("calls"), "linux/arm64 cgo=0", "-tags guest", "darwin/arm64 cgo=1 in apple", "-mod=mod", "oxpen doctor\n")
	m.has(m.read(".local/bin/oxpen"), "# signed")
	m.has(m.read("module"), "module github.com/oxpen/oxpen/vm/apple", "golang.org/x/sys v")

	var overlay struct{ Replace map[string]string }
	m.must(json.Unmarshal([]byte(m.read("overlay")), &overlay))
	m.has(m.read("calls"), "-o "+overlay.Replace[m.source+"/vm/apple/guest/init"]+" ./cmd/oxpen")
	before, _ := os.ReadFile("../../vm/apple/go.mod")
	if after, _ := os.ReadFile(m.source + "/vm/apple/go.mod"); !bytes.Equal(before, after) {
		t.Error("the source was changed")
	}

	old, err := os.Stat(m.home + "/.local/bin/oxpen")
	m.must(err)
	m.write(m.home+"/sick", "")
	m.write(m.home+"/path/oxpen", "")
	m.has(m.install(1), "another oxpen comes first", "installed, but its checks failed")
	if now, err := os.Stat(m.home + "/.local/bin/oxpen"); err != nil || os.SameFile(old, now) {
		t.Errorf("the old file was written over: %v", err)
	}
}

func TestInstallForAPackageOnIntel(t *testing.T) {
	for _, args := range [][]string{{"--prefix", "a keg", "--no-doctor"}, {"--no-doctor", "--prefix=~/a keg/"}} {
		m := newMac(t, map[string]string{"sysctl": "exit 1", "sw_vers": "echo 26.0"})
		m.install(0, args...)
		m.has(m.read("a keg/bin/oxpen"), "# signed")
		if m.has(m.read("calls"), "linux/amd64", "darwin/amd64"); strings.Contains(m.read("calls"), "oxpen doctor") {
			t.Error("it ran doctor")
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		programs map[string]string
		args     []string
		exit     int
		says     []string
	}{
		{map[string]string{"uname": "echo Linux"}, nil, 1, []string{"runs only there", "hint: on Linux"}},
		{map[string]string{"sw_vers": "echo 12.7.6", "xcode-select": "exit 2", "go": ""}, nil, 1, []string{"macOS 13 or later, and this is 12.7.6", "xcode-select --install", "Go is missing"}},
		{map[string]string{"xcrun": "echo 12.3"}, nil, 1, []string{"SDK of macOS 12.3"}},
		{map[string]string{"xcrun": "exit 69"}, nil, 1, []string{"tools do not work"}},
		{map[string]string{"go": "exit 1"}, nil, 1, []string{"this Go cannot build", "install Go 1."}},
		{map[string]string{"go": `[ "$GOOS" != linux ]`}, nil, 1, []string{"the guest did not build"}},
		{map[string]string{"go": `[ "$GOOS" != darwin ]`}, nil, 1, []string{"oxpen did not build"}},
		{map[string]string{"codesign": "exit 1"}, nil, 1, []string{"could not be signed"}},
		{nil, []string{"--prefix", "path/uname"}, 1, []string{"cannot write to"}},
		{nil, []string{"--prefix"}, 2, []string{"no folder to install into"}},
		{nil, []string{"--fast"}, 2, []string{"no option --fast"}},
	} {
		t.Run(c.says[0], func(t *testing.T) {
			m := newMac(t, c.programs)
			m.write(m.home+"/.local/bin/oxpen", "the old one")
			m.has(m.install(c.exit, c.args...), c.says...)
			m.has(m.read(".local/bin/oxpen"), "the old one")
		})
	}
}
