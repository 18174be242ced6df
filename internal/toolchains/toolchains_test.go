package toolchains

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/policy"
)

func newHost(t *testing.T, files map[string]string) Host {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return Host{Home: dir + "/home", Root: dir + "/repo", Dir: dir + "/repo", Cache: dir + "/cache", Env: []string{"HOME=" + dir + "/home", "PATH=" + dir + "/repo:" + dir + "/bin"}}
}

func load(t *testing.T, h Host, user string) (*policy.Policy, Presets) {
	t.Helper()
	layer, err := policy.Parse("user", []byte(user))
	if err != nil {
		t.Fatal(err)
	}
	found := Load(h, policy.Merge(layer))
	return policy.Merge(append(found.Layers, layer)...), found
}

func allows(t *testing.T, p *policy.Policy, request string) bool {
	t.Helper()
	method, address, _ := strings.Cut(request, " ")
	r, err := parseRegistry(address)
	if err != nil {
		t.Fatal(err)
	}
	req, err := policy.NewRequest(r.host, r.port, method, r.RequestURI())
	if err != nil {
		t.Fatal(err)
	}
	d, _ := p.DecideRequest(req)
	return d.Verdict == policy.Allow
}

func TestPresetsAllowOnlyDownloads(t *testing.T) {
	p, found := load(t, newHost(t, map[string]string{
		"repo/package.json": "", "repo/go.mod": "", "repo/setup.py": "", "repo/Cargo.toml": "", "repo/pom.xml": "",
		"repo/.git":                    "gitdir: ../main/worktrees/w\n",
		"main/worktrees/w/commondir":   "../..\n",
		"main/config":                  "[remote \"origin\"]\n\turl = git@github.com:acme/app\n",
		"repo/.npmrc":                  "registry=https://theirs.test",
		"home/.npmrc":                  "registry=http://127.0.0.1:4873/n/\n@a:registry=https://scoped.test\n@b:registry=https://asked.test\n@c:registry=https://*/",
		"home/.config/go/env":          "GOPROXY=go.test|http://localhost:4873/go,direct\nGOSUMDB=sum.test+key",
		"home/.config/pip/pip.conf":    "[global]\nindex-url = https://py.test/simple\nextra-index-url =\n  https://extra.test\n",
		"home/.cargo/credentials.toml": "",
	}), "network.ask = ['asked.test']")
	for request, want := range map[string]bool{
		"GET http://localhost:4873/n/dep": true, "PUT http://localhost:4873/n/dep": false, "GET http://localhost:4874/": false,
		"POST http://localhost:4873/n/-/npm/v1/security/advisories/bulk": true, "POST http://localhost:4873/n/-/npm/v1/tokens": false,
		"GET https://scoped.test/a": true, "GET http://scoped.test/a": false, "GET https://theirs.test/": false, "GET https://asked.test/": false,
		"GET https://go.test/a": true, "GET https://sum.test/latest": true,
		"GET https://py.test/a": true, "GET https://extra.test/a": true, "POST https://py.test/legacy": false, "GET https://pypi.org/": false,
		"GET https://index.crates.io/a": true, "GET https://repo1.maven.org/a": true, "PUT https://repo1.maven.org/a": false,
		"POST https://github.com/a/b.git/git-upload-pack": true, "POST https://github.com/a/b.git/git-receive-pack": false, "POST https://api.github.com/gists": false,
	} {
		if got := allows(t, p, request); got != want {
			t.Errorf("%s: allowed is %v", request, got)
		}
	}
	host, _ := policy.ParseHost("go.test")
	for addr, want := range map[string]policy.Verdict{"10.0.0.1:443": policy.Allow, "10.0.0.1:22": policy.Deny} {
		if d := p.DecideAddress(host, netip.MustParseAddrPort(addr), nil); d.Verdict != want {
			t.Errorf("%s: %v", addr, d)
		}
	}
	if len(found.Problems) != 1 || len(p.Secrets) != 0 {
		t.Errorf("problems %v, secrets %v", found.Problems, p.Secrets)
	}
}

func TestAToolchainIsAskedOnceAndNeverInTheWorkspace(t *testing.T) {
	h := newHost(t, map[string]string{
		"repo/package.json": "", "repo/go.mod": "", "home/asked": "",
		"repo/npm": "#!/bin/sh\necho https://theirs.test",
		"bin/npm":  "#!/bin/sh\npwd >> ~/asked; echo https://me:made-up@ours.test",
		"bin/go":   "#!/bin/sh\nexit 1",
	})
	for range 2 {
		if p, found := load(t, h, ""); !allows(t, p, "GET https://ours.test/") || allows(t, p, "GET https://theirs.test/") || len(found.Problems) != 1 {
			t.Errorf("got %+v", found)
		}
	}
	if asked := readFile(h.Home + "/asked"); asked != "/\n" {
		t.Errorf("asked in %q", asked)
	}
	if kept := readFile(h.Cache + "/npm"); !strings.Contains(kept, "ours.test") || strings.Contains(kept, "made-up") {
		t.Errorf("kept %q", kept)
	}
}

func TestNpmCredentials(t *testing.T) {
	for npmrc, want := range map[string]string{
		"registry=https://r.test/a/\n//r.test/:_authToken=made-up-1\n//r.test/a/:_authToken=made-up-2": "made-up-2",
		"registry=https://r.test/\n//r.test/:username=me\n//r.test/:_password=bWFkZS11cA==":            "bWU6bWFkZS11cA==",
		"registry=https://me:made-up@r.test":                                                           "bWU6bWFkZS11cA==",
		"registry=https://r.test/\n//r.test/:_authToken=${UNSET}":                                      "",
		"registry=https://r.test/\n//other.test/:_authToken=made-up-1":                                 "",
		"registry=http://r.test/\n//r.test/:_authToken=made-up-1":                                      "",
	} {
		p, found := load(t, newHost(t, map[string]string{"repo/package.json": "", "home/.npmrc": npmrc}), "")
		if _, got, _ := strings.Cut(strings.Join(found.Sources, " "), "="); got != want || strings.Contains(p.Env.Set[npmrcVariable], "made-up") {
			t.Errorf("%q: got %q and %q", npmrc, got, p.Env.Set)
		}
	}
}
