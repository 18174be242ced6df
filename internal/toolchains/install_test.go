package toolchains

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/policy"
)

func policyOfText(t *testing.T, text string) *policy.Policy {
	t.Helper()
	layer, err := policy.Parse("policy.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return policy.Merge(layer)
}

func TestPlan(t *testing.T) {
	agent := Agent{"claude", "@maker/agent"}
	for _, c := range []struct {
		files, policy, programs string
		agent                   Agent
		want                    string
	}{
		{files: "package.json=", want: ""},
		{agent: agent, programs: "npm", want: "npm.sh @maker/agent claude"},
		{agent: agent, want: "apt.sh npm; npm.sh @maker/agent claude"},
		{agent: agent, programs: "claude", want: ""},
		{agent: Agent{Program: "aider"}, want: ""},
		{policy: "vm.packages = ['jq', 'cargo', 'jq']", files: "Cargo.toml=", want: "apt.sh cargo jq rustfmt"},
		{files: "Cargo.toml=|go.mod=go 1.25|pom.xml=", programs: "cargo go javac mvn", want: ""},
		{files: "pom.xml=", want: "apt.sh default-jdk-headless maven"},
		{files: "sub/build.gradle.kts=", want: "apt.sh default-jdk-headless"},
		{policy: "extends = ['builtin:rust']", want: "apt.sh cargo rustfmt"},
		{policy: "network.registries = false\nvm.packages = ['jq']", files: "go.mod=go 1.25", want: "apt.sh jq"},
		{files: "go.mod=go 1.25 // old\r\n", want: "apt.sh golang-go; go.sh go1.25.0"},
		{files: "go.mod=go 1.25.1\ntoolchain go1.26rc1", want: "apt.sh golang-go; go.sh go1.26rc1"},
		{files: "go.work=go 1.24.10|sub/go.mod=go 1.24.9", want: "apt.sh golang-go; go.sh go1.24.10"},
		{files: "go.mod=go 1.21", want: "apt.sh golang-go; go.sh go1.21.0"},
		// The proxy has none of these.
		{files: "go.mod=go 1.20\ntoolchain default", want: "apt.sh golang-go"},
		{files: "go.mod=go 1.25$(id)\ntoolchain go1.25.0-$(id)\ngo 1.25.0/../x", want: "apt.sh golang-go"},
	} {
		root := t.TempDir()
		if err := os.Mkdir(root+"/sub", 0o755); err != nil {
			t.Fatal(err)
		}
		for file := range strings.FieldsFuncSeq(c.files, func(r rune) bool { return r == '|' }) {
			name, content, _ := strings.Cut(file, "=")
			if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		var steps []string
		for _, step := range Plan(Host{Root: root, Dir: root + "/sub"}, policyOfText(t, c.policy), c.agent, strings.Fields(c.programs)) {
			steps = append(steps, strings.Replace(strings.Join(step.Summary(Install), " "), " install", "", 1))
		}
		if got := strings.Join(steps, "; "); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestAnImageOpensOnlyPublicDownloads(t *testing.T) {
	const printed = "http://mirror.test/debian/InRelease\nhttps://denied.test/ http://localhost:81 http://10.0.0.1 direct file:///etc ftp://other.test:21"
	opened := func(own string) *policy.Policy {
		layers, err := Step{}.Named(printed, policyOfText(t, own))
		if err != nil {
			t.Fatal(err)
		}
		return policy.Merge(layers...)
	}
	allows := func(p *policy.Policy, method, name string, port uint16) bool {
		host, _ := policy.ParseHost(name)
		req, _ := policy.NewRequest(host, port, method, "/")
		d, _ := p.DecideRequest(req)
		return d.Verdict == policy.Allow
	}
	p := opened("network.deny = ['denied.test']")
	if !allows(p, "GET", "mirror.test", 80) || allows(p, "POST", "mirror.test", 80) || allows(opened("network.registries = false"), "GET", "mirror.test", 80) {
		t.Error("the mirror is not open for downloads alone")
	}
	for name, port := range map[string]uint16{"denied.test": 443, "localhost": 81, "10.0.0.1": 80, "other.test": 21} {
		if allows(p, "GET", name, port) || len(p.HostPorts) > 0 {
			t.Errorf("%s is open", name)
		}
	}
	mirror, _ := policy.ParseHost("mirror.test")
	for addr, want := range map[string]bool{"8.8.8.8:80": true, "10.0.0.1:80": false, "127.0.0.1:80": false} {
		if d := p.DecideAddress(mirror, netip.MustParseAddrPort(addr), nil); d.Verdict == policy.Allow != want {
			t.Errorf("%s: %+v", addr, d)
		}
	}
}
