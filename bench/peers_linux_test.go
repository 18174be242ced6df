package bench

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/harness"
)

// A peer is one way to run a command.
type peer struct {
	name    string
	wrapper []string
}

func (p peer) line(command ...string) []string { return slices.Concat(p.wrapper, command) }

// A field is a world in which all peers are set up. Each may write to the repository.
type field struct {
	*harness.World
	b     *testing.B
	peers []peer
}

// newField lets the peers reach one address through their proxies, or none if that is empty.
// Bubblewrap has no proxy, so it is then left out.
func newField(b *testing.B, address string, programs ...string) *field {
	b.Helper()
	w := harness.NewWorld(b, append(programs, "bwrap", "codex", "srt", "node", "socat", "rg")...)
	srt, err := exec.LookPath("srt")
	if err != nil {
		b.Fatal(err)
	}
	// The folders that hold the peers are no toolchain for oxpen to show.
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return strings.Contains(dir, "node_modules") })
	w.Env = append(w.Env, "PATH="+strings.Join(path, ":"))
	f := &field{World: w, b: b, peers: []peer{
		{"oxpen", []string{"oxpen", "run", "--"}},
		{"native", nil},
		{"codex", []string{nativeCodex(b), "sandbox", "--"}},
		{"srt", []string{srt, "--"}},
	}}
	codex, allowed := "default_permissions = ':workspace'", ""
	if address == "" {
		f.peers = append(f.peers, peer{"bwrap", []string{"bwrap", "--ro-bind", "/", "/", "--bind", w.Repo, w.Repo, "--dev", "/dev", "--proc", "/proc", "--unshare-all"}})
	} else {
		allowed = fmt.Sprintf("%q", address)
		codex = fmt.Sprintf("default_permissions = 'net'\nfeatures.network_proxy = true\n"+
			"[permissions.net]\nextends = ':workspace'\nnetwork = { enabled = true, domains = { %s = 'allow' } }\n", allowed)
	}
	w.Write("home/.codex/config.toml", codex)
	w.Write("home/.srt-settings.json", fmt.Sprintf(`{"network": {"allowedDomains": [%s], "deniedDomains": []},
		"filesystem": {"allowWrite": ["."], "denyRead": [], "denyWrite": []}}`, allowed))
	return f
}

// nativeCodex finds the binary that the npm package's script would start.
func nativeCodex(b *testing.B) string {
	b.Helper()
	script, err := exec.LookPath("codex")
	if err == nil {
		script, err = filepath.EvalSymlinks(script)
	}
	found, _ := filepath.Glob(filepath.Join(script, "../../../codex-linux-*/vendor/*/bin/codex")) // the pattern is sound
	if err != nil || len(found) != 1 {
		b.Fatalf("no native binary lies beside %s (%v); install @openai/codex from npm into a folder, not globally", script, err)
	}
	return found[0]
}

// each makes a measure for each peer.
func (f *field) each(take func(peer) func() float64) (measures []measure) {
	for _, p := range f.peers {
		measures = append(measures, measure{p.name, take(p)})
	}
	return measures
}

// timed measures a command under each peer.
func (f *field) timed(command ...string) []measure {
	return f.each(func(p peer) func() float64 {
		line := p.line(command...)
		return timed(f.b, f.World, line[0], line[1:]...)
	})
}

// race interleaves the measures, and reports oxpen's figure over the baseline's.
func (f *field) race(unit, baseline string, measures []measure) {
	f.b.Helper()
	settle()
	medians := interleave(f.b, unit, measures...)
	f.b.ReportMetric(medians["oxpen"]/medians[baseline], "ratio")
}

// serve answers on port 80 of an address until the benchmark ends.
func serve(b *testing.B, address string, h http.Handler) {
	b.Helper()
	listener, err := net.Listen("tcp", address+":80")
	if err != nil {
		b.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: h}}
	server.Start()
	b.Cleanup(server.Close)
}
