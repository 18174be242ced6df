package policy_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

// merge names its layers 1, 2, ... from the lowest.
func merge(t *testing.T, files ...string) *policy.Policy {
	t.Helper()
	var layers []*policy.Layer
	for i, file := range files {
		layer, err := policy.Parse(fmt.Sprint(i+1), []byte(file))
		if err != nil {
			t.Fatal(err)
		}
		layers = append(layers, layer)
	}
	return policy.Merge(layers...)
}

func host(t *testing.T, name string) policy.Host {
	t.Helper()
	h, err := policy.ParseHost(name)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestDecide(t *testing.T) {
	p := merge(t, `[network]
allow = ["Example.com.", "*.example.org", "db.test:5432", "both.test", "asked.test", "bücher.test"]
ask = ["both.test", "granted.test"]
deny = ["paste.example.org"]`, `[network]
allow = ["granted.test", "paste.example.org:22"]
ask = ["asked.test"]
default = "deny"`)
	for _, c := range []struct {
		host string
		port uint16
		want string
	}{
		{"example.com", 443, "allow 1:2"},
		{"EXAMPLE.COM.", 80, "allow 1:2"},
		{"example.com", 22, "deny 2:4"},
		{"www.example.com", 443, "deny 2:4"},
		{"notexample.com", 443, "deny 2:4"},
		{"a.b.example.org", 443, "allow 1:2"},
		{"example.org", 443, "deny 2:4"},
		{"notexample.org", 443, "deny 2:4"},
		{"db.test", 5432, "allow 1:2"},
		{"db.test", 443, "deny 2:4"},
		{"xn--bcher-kva.test", 443, "allow 1:2"},
		{"paste.example.org", 22, "deny 1:4"},
		{"both.test", 443, "ask 1:3"},
		{"granted.test", 443, "allow 2:2"},
		{"asked.test", 443, "ask 2:3"},
	} {
		d := p.Decide(host(t, c.host), c.port)
		if got := fmt.Sprint(d.Verdict, " ", d.Rule); got != c.want || d.Verdict != policy.Allow && (d.Reason == "" || d.Hint == "") {
			t.Errorf("%s:%d: got %+v, want %s", c.host, c.port, d, c.want)
		}
	}
}

func TestEmptyPolicyAllowsNothing(t *testing.T) {
	for file, want := range map[string]policy.Verdict{"": policy.Ask, "network.allow = []": policy.Ask, `network.default = "allow"`: policy.Allow} {
		if got := merge(t, file).Decide(host(t, "example.com"), 443).Verdict; got != want {
			t.Errorf("%q gives %s, want %s", file, got, want)
		}
	}
}

func TestDecideAddress(t *testing.T) {
	p := merge(t, `[network]
default = "allow"
allow = ["10.0.0.7"]
deny = ["198.51.100.9"]
private = ["corp.test"]
hosts = { "pinned.test" = "127.0.0.1" }`)
	own := []netip.Addr{netip.MustParseAddr("203.0.113.5")}
	for _, c := range []struct {
		host, addr string
		want       policy.Verdict
	}{
		{"a.test", "203.0.113.1", policy.Allow},
		{"a.test", "2001:db8::1", policy.Allow},
		{"a.test", "203.0.113.5", policy.Deny},
		{"a.test", "198.51.100.9", policy.Deny},
		{"a.test", "127.0.0.1", policy.Deny},
		{"a.test", "::ffff:192.168.0.1", policy.Deny},
		{"a.test", "64:ff9b::a00:1", policy.Deny},
		{"a.test", "2002:a00:1::", policy.Deny},
		{"a.test", "0.0.0.0", policy.Deny},
		{"corp.test", "10.1.2.3", policy.Allow},
		{"corp.test", "169.254.169.254", policy.Deny},
		{"corp.test", "fd00:ec2::254", policy.Deny},
		{"pinned.test", "127.0.0.1", policy.Allow},
		{"pinned.test", "127.0.0.2", policy.Deny},
		{"10.0.0.7", "10.0.0.7", policy.Allow},
		{"10.0.0.8", "10.0.0.8", policy.Deny},
	} {
		if d := p.DecideAddress(host(t, c.host), netip.AddrPortFrom(netip.MustParseAddr(c.addr), 443), own); d.Verdict != c.want {
			t.Errorf("%s at %s: got %+v, want %s", c.host, c.addr, d, c.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for file, want := range map[string]string{
		"[network]\n\nalow = []":                          "p:3: unknown key",
		"allow = []":                                      "nearest valid key is network.allow",
		"version = 2\nnew = 1":                            "upgrade oxpen",
		"commands.deny = ['rm *']":                        "covers whatever follows",
		"approvals.timeout = 5":                           "with its unit",
		"[repo.relative]":                                 "/path/to/checkout",
		"[repo.'/a'.network]\nalow = []":                  "p:2: unknown key",
		"[history]\nkeep = 'long'":                        "history.keep cannot be",
		"files.hide = 'a/**, b/**'":                       "must be a list",
		"network.allow = 1":                               "p:1: ",
		"network.allow = [\n'a.test',\n'a b']":            "p:3: ",
		"network.allow = ['localhost']":                   "sandbox itself",
		"network.allow = ['169.254.169.254']":             "no rule can allow",
		"network.allow = ['a.test:0']":                    "no port",
		"network.hosts = { 'a.test' = '169.254.1.1' }":    "no rule can allow",
		"network.default = 'yes'":                         `"deny", "ask" or "allow"`,
		"[network]\ndeny = ['a.test']\ndeny = ['b.test']": "p:3: ",
		"files.read = ['relative']":                       "start it with /",
		"files.hide = ['.git/**']":                        "its own .git",
		"files.hide = ['../up']":                          "outside the workspace",
		`files.hide = ['secrets\key']`:                    "backslash",
		"env.pass = ['A=b']":                              "names of variables",
		"sandbox.nested = 'true'":                         "p:1: ",
		"limits.hosts = { 'A.test' = { upload = '1MB' }, 'a.test' = { upload = '2MB' } }": "already set",
		"mcp.a.command = 'a | b'":                                   "no shell reads it",
		"forbid = ['files.wirte']":                                  "nearest valid key is files.write",
		"[[test]]\nhost = 'a.test'":                                 "what to expect",
		"[[test]]\nhost = 'a.test'\nurl = 'a.test'":                 "about one thing",
		"[[test]]\nhost = 'a.test'\nexpcet = 'ask'":                 "nearest valid key is expect",
		"[[test]]\nhost = 'a.test'\nmethod = 'GET'\nexpect = 'ask'": "method is for a url",
		"vm.packages = ['--purge']":                                 "not the name of a package",
		"[[test]]\nextends = 'builtin:go'":                          "above the first table",
		"[files":                                                    "p:1: ",
		strings.Repeat("#", 2<<20):                                  "1 MB",
	} {
		_, err := policy.Parse("p", []byte(file))
		if err == nil || hint.Of(err) == "" || !strings.Contains(err.Error()+hint.Of(err), want) {
			t.Errorf("%.50q: got %v (%s), want %q and a remedy", file, err, hint.Of(err), want)
		}
	}
}

const sample = `version = 1
[files]
read = ["~/data"]
hide = ["sécrets/**"]
[env]
set = { A = "b" }
[network]
allow = ["a.test"]
hosts = { "a.test" = "127.0.0.1" }
`

func TestParseReadsAFileHoweverItWasSaved(t *testing.T) {
	wide := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(sample)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for _, saved := range []string{
		"\ufeff" + sample, strings.ReplaceAll(sample, "\n", "\r\n"), strings.ReplaceAll(sample, "\n", "\r"),
		wide(unicode.LittleEndian), wide(unicode.BigEndian),
	} {
		if got, want := merge(t, saved), merge(t, sample); !reflect.DeepEqual(got, want) || len(got.Files.Hide) != 1 {
			t.Errorf("%.20q was read as %+v", saved, got)
		}
	}
}

func TestParseReadsValuesAsPeopleWriteThem(t *testing.T) {
	p := merge(t, `files.hide = "*.{db,sqlite}"
network = { allow = "HTTPS://Bücher.Test./", publish = 3000, rule = [{ host = "a.test", methods = "delete", verdict = "Deny" }] }
limits = { memory = "2GB", disk = "2 GiB", file_size = "2g", time = "2 hours" }
mcp.a.command = "npx -y 'a server'"`)
	request, _ := policy.NewRequest(host(t, "a.test"), 443, "DELETE", "/")
	d, _ := p.DecideRequest(request)
	got := fmt.Sprintln(p.Files.Hide[0].Value, p.Decide(host(t, "xn--bcher-kva.test"), 443).Verdict, p.Publish[0].Inside, d.Verdict, strings.Join(p.Servers[0].Command, "|"),
		p.Limits[0].Allowed, p.Limits[1].Allowed, p.Limits[2].Allowed, p.Limits[3].Allowed)
	if want := "*.{db,sqlite} allow 3000 deny npx|-y|a server 2147483648 2147483648 2000000000 7200000000000\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte("[[network.hosts.a]]\nb = [{}]"))
	f.Add([]byte("extends = ['a.toml', 'builtin:go']\nforbid = 'mcp'\ntest = [{ url = 'a.test', expect = 'ask' }]\nnetwork.publish = 80"))
	f.Add([]byte("[mcp.a]\ncommand = 'a \"b\"'\nallow = 'x'\narguments.x.y = 'z'\n[[network.rule]]\nhost = '*'\nverdict = 'allow'\n[repo.'/a'.limits]\ntime = '1 hour'"))
	f.Fuzz(func(t *testing.T, data []byte) {
		layer, err := policy.ParseWith("p", data, func(_, target string) (string, []byte, error) { return target, []byte(sample), nil })
		if (layer == nil) == (err == nil) || err != nil && hint.Of(err) == "" {
			t.Fatalf("got %v and %v, with the remedy %q", layer, err, hint.Of(err))
		} else if err != nil {
			return
		}
		for _, w := range layer.Warnings("/home/a") {
			if w.Rule == "" {
				t.Errorf("%q has no place", w.Message)
			}
		}
		for _, s := range layer.Statements() {
			if s.Rule == "" {
				t.Errorf("%q has no place", s.Key)
			}
		}
	})
}

func FuzzHostHasOneForm(f *testing.F) {
	for _, seed := range []string{"Example.COM.", "[::ffff:1.2.3.4]", "127.1", "0x7f000001", "a..b", "a\x00b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if h, err := policy.ParseHost(name); err == nil && host(t, h.String()) != h {
			t.Errorf("%q is read as %q, and that as something else", name, h)
		}
	})
}
