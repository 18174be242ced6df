package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

func request(t *testing.T, line string) policy.Request {
	t.Helper()
	words := strings.Fields(line)
	r, err := policy.NewRequest(host(t, words[1]), 443, words[0], words[2])
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestDecideRequest(t *testing.T) {
	p := merge(t, `network.deny = ["denied.test"]
network.rule = [
	{ host = "*.test", paths = ["/admin/**"], verdict = "deny" },
	{ host = "api.test", methods = ["delete"], verdict = "ask" },
	{ host = "api.test", paths = ["/repos/*/issues"], verdict = "allow" },
	{ host = "docs.test", methods = ["GET"], paths = ["/public/**"], verdict = "allow" },
	{ host = "denied.test", verdict = "allow" },
]`, `[network]
default = "deny"
allow = ["api.test"]
[[network.rule]]
host = "api.test"
paths = ["/admin/ok", "/tmp/*"]
verdict = "allow"`)
	for line, want := range map[string]string{
		"GET api.test /":                     "allow 2:3",
		"DELETE api.test /":                  "ask 1:4",
		"delete api.test /":                  "ask 1:4",
		"DELETE api.test /repos/a/issues":    "ask 1:4",
		"DELETE api.test /tmp/a":             "allow 2:4",
		"GET api.test /admin/ok":             "deny 1:3",
		"GET api.test /administrator":        "allow 2:3",
		"GET docs.test /public/a%2Fb?x=../y": "allow 1:6",
		"GET docs.test /public/./a/":         "allow 1:6",
		"POST docs.test /public/a":           "deny 2:2",
		"GET docs.test /PUBLIC/a":            "deny 2:2",
		"GET docs.test /public/../x":         "deny 2:2",
		"GET docs.test /x/../public/a":       "deny 2:2",
		"GET denied.test /":                  "deny 1:1",
	} {
		if d, _ := p.DecideRequest(request(t, line)); fmt.Sprint(d.Verdict, " ", d.Rule) != want {
			t.Errorf("%s: got %+v, want %s", line, d, want)
		}
	}
	for path := range strings.FieldsSeq(`/admin /admin/ //admin/x /%61dmin /ADMIN /x/../admin /admin;a=b/x /admin\x /admin/../x /./admin?a`) {
		if d, _ := p.DecideRequest(request(t, "GET api.test "+path)); d.Rule != "1:3" {
			t.Errorf("%s: got %+v", path, d)
		}
	}
}

func TestAPathThatServersReadDifferentlyIsRefused(t *testing.T) {
	for path := range strings.FieldsSeq(`/x/..;/admin /x/%2e%2e%2fadmin /x\..\admin /x/..%2Fa /ok/a\b/../../admin /ok/a%2Fb/../../admin /ok//../admin
		http://other.test/ .other.test/ * /%zz /a#b /%00`) {
		if r, err := policy.NewRequest(host(t, "api.test"), 443, "GET", path); err == nil {
			t.Errorf("%s is read as %s", path, r.Path)
		}
	}
}

func TestDecidePush(t *testing.T) {
	p := merge(t, `git.push = ["refs/heads/agent/*"]`)
	for ref, want := range map[string]policy.Verdict{
		"refs/heads/agent/a": policy.Allow, "refs/heads/agent/a/b": policy.Allow,
		"refs/heads/main": policy.Ask, "refs/heads/agent": policy.Ask, "refs/heads/agent/../main": policy.Ask, "refs/tags/agent/a": policy.Ask,
	} {
		if got := p.DecidePush(ref, false).Verdict; got != want || p.DecidePush(ref, true).Verdict != policy.Ask {
			t.Errorf("%s gives %s, want %s", ref, got, want)
		}
	}
}

func TestLimitsAndSecretsOfAHigherLayerCount(t *testing.T) {
	p := merge(t, `limits = { time = "1d", memory = "1GB", tokens = 5_000, hosts = { "Docs.test" = { upload = 0 } } }
secrets.A = { from = "env:A", hosts = ["a.test"], paths = ["/v1/**"] }`, `[limits]
memory = "1.5 GiB"
disk = "2g"
[secrets.A]
from = "command:echo a:b"
hosts = ["b.test"]`)
	got := ""
	for _, l := range p.Limits {
		got += fmt.Sprint(l.Name(), "=", l.Allowed, " ")
	}
	if want := "disk=2147483648 memory=1610612736 time=86400000000000 tokens=5000 upload for docs.test=0 "; got != want {
		t.Errorf("the limits are %s", got)
	}
	if s := p.Secrets[0]; len(p.Secrets) != 1 || s.Argument != "echo a:b" || !s.Covers(request(t, "GET b.test /")) || s.Covers(request(t, "GET a.test /v1/a")) {
		t.Errorf("the secret is %+v", s)
	}
}

func TestParseRefusesBadRulesSecretsAndLimits(t *testing.T) {
	for file, want := range map[string]string{
		"[network.rule]\nhost = 'a.test'":                               "two brackets",
		"\n[[network.rule]]\nhost = 'a.test'":                           "p:2: a rule needs",
		"[[network.rule]]\nmethod = ['GET']":                            "key is methods",
		"[[network.rule]]\npaths = []":                                  "is empty",
		"[[network.rule]]\npaths = ['/a?b=c']":                          "no host or query",
		"[[repo.'/a'.network.rule]]\nverdict = 'ask'":                   "a rule needs",
		"secrets.A = 'made-up'":                                         "must be a table",
		"secrets.A.from = 'made-up'":                                    "names no source",
		"secrets.A.from = 'env:A'":                                      "needs from and hosts",
		"secrets.A = { from = 'env:A', hosts = ['a'], refresh = '1m' }": "cannot be refreshed",
		"limits.memory = 8":                                             "with its unit",
		"limits.memory = '8 XB'":                                        "with its unit",
		"limits.memory = 'nan'":                                         "with its unit",
		"limits.cpus = 0.5":                                             "whole number",
		"limits.time = 60":                                              "with its unit",
		"limits.token = 5":                                              "key is tokens",
		"limits.hosts.'a.test'.memory = '1GB'":                          "unknown key",
		"network.publish = [70000]":                                     "no port",
		"network.publish = ['0.0.0.0:80:80']":                           "loopback only",
		"network.rule = [{ host = 'a.test', methods = ['DELET'], verdict = 'deny' }]": "not an HTTP method",
		"network.host_ports = ['1:2']": "keeps its number",
		"git.push = ['main']":          "refs/heads/",
	} {
		_, err := policy.Parse("p", []byte(file))
		if err == nil || !strings.Contains(err.Error()+hint.Of(err), want) || strings.Contains(err.Error(), "made-up") {
			t.Errorf("%q: got %v (%s), want %q", file, err, hint.Of(err), want)
		}
	}
}
