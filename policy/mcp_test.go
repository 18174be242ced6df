package policy

import (
	"strings"
	"testing"
)

func serverPolicy(t *testing.T, text string) *Policy {
	t.Helper()
	l, err := Parse("p.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Merge(l)
}

func TestServerDecidesCalls(t *testing.T) {
	s := serverPolicy(t, `[mcp.a]
command = ["a"]
allow = ["list_*", "write", "create"]
ask = ["list_keys"]
deny = ["*_all"]
arguments = { write = { v = "${WORKSPACE}/docs/**" }, create = { v = ["web-*", "7"] } }`).Servers[0]
	for _, c := range []struct {
		tool   string
		values []string
		want   Verdict
	}{
		{"list_a/b", nil, Allow}, {"LIST_a", nil, Ask}, {"list_keys", nil, Ask}, {"other", nil, Ask},
		{"list_all", nil, Deny}, {"list_ALL", nil, Deny},
		{"create", []string{"web-a", "7"}, Allow}, {"create", []string{"web-a", "api"}, Deny}, {"create", nil, Deny},
		{"create", []string{"web-a/b"}, Deny}, {"Create", []string{"api"}, Deny},
		{"write", []string{"/w[1]/docs/a..b/c"}, Allow}, {"write", []string{"/w1/docs/a"}, Deny},
		{"write", []string{"/w[1]/docs/../a"}, Deny}, {"write", []string{"/w[1]/docs/%2E%2e/a"}, Deny}, {"write", []string{`/w[1]/docs/..\a`}, Deny},
		{"write", []string{"/w[1]/docs/..;/a"}, Deny}, {"write", []string{"/w[1]/docs/a\n/etc/b"}, Deny}, {"write", []string{"/w[1]/docs/.. "}, Deny},
	} {
		if d := s.DecideCall(c.tool, "/w[1]", func(string) []string { return c.values }); d.Verdict != c.want {
			t.Errorf("%s %q: %+v, want %v", c.tool, c.values, d, c.want)
		}
	}
	if s.Address() != "http://a.mcp.oxpen/" {
		t.Error(s.Address())
	}
}

func TestServerProblems(t *testing.T) {
	for text, want := range map[string]string{
		`mcp = 1`:   "must be a table",
		`[mcp.a]`:   "either a command or a url",
		`[mcp.Big]`: "cannot be a server's name",
		`mcp.a = { command = ["a"], url = "https://a.example" }`: "either a command or a url",
		`[repo."/a".mcp.a]`:                   "either a command or a url",
		`mcp.a.command = []`:                  "is empty",
		`mcp.a.url = "http://a.example"`:      "must be an https URL",
		`mcp.a.url = "https://u:p@a.example"`: "must be an https URL",
		`mcp.a.alow = []`:                     "unknown key",
		`mcp.a.deny = ["[a"]`:                 "not a pattern for tools",
		`mcp.a.arguments.tool = "a"`:          "must give patterns",
		`mcp.a.arguments.tool.a.b = "a"`:      "must give patterns",
		`mcp.a.max_calls = 0`:                 "cannot be",
		`mcp.a.max_result = "1GB"`:            "over 64 MB",
	} {
		if _, err := Parse("p.toml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestAgentSecrets(t *testing.T) {
	p := serverPolicy(t, `secrets.A = { from = "env:A", hosts = ["a.example"] }
secrets.B = { from = "env:B", hosts = ["a.example"] }
mcp.a = { url = "https://a.example/mcp", secrets = ["A"] }`)
	if got := p.AgentSecrets(); len(got) != 1 || got[0].Name != "B" || len(p.Secrets) != 2 {
		t.Errorf("the agent has %v of %v", got, p.Secrets)
	}
}
