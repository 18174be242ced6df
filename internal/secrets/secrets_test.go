package secrets

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/oxpen/oxpen/policy"
)

const token = "ghp_MadeUp0123456789MadeUp0123456789abcd"

type fixture struct {
	*Broker
	t     *testing.T
	stand string
	clock time.Time
}

func load(t *testing.T, host Host, fields string) *fixture {
	t.Helper()
	layer, err := policy.Parse("policy", []byte("[secrets.KEY]\nhosts = ['api.test']\n"+fields))
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{Broker: Load(t.Context(), policy.Merge(layer).Secrets, host), t: t, clock: time.Now()}
	f.stand, f.now = f.Issue([]byte("seed"))["KEY"], func() time.Time { return f.clock }
	return f
}

// send returns the header as the server would get it, or why it gets nothing.
func (f *fixture) send(target, name, value string, secure bool) string {
	u, _ := url.Parse(target)
	host, _ := policy.ParseHost(u.Host)
	request, err := policy.NewRequest(host, 443, "GET", u.RequestURI())
	if err != nil {
		f.t.Fatal(err)
	}
	header := http.Header{name: {value}}
	if _, refusal := f.Exchange(f.t.Context(), request, header, u.Query(), secure); refusal != nil {
		return "refused: " + refusal.Reason
	}
	return header.Get(name)
}

func (f *fixture) use() string { return f.send("https://api.test/", "X-Api-Key", f.stand, true) }

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestPlaceholderHasTheShapeAndNoneOfTheSecret(t *testing.T) {
	for value, shape := range map[string]string{
		token: `^ghp_[A-Za-z0-9]{36}$`,
		"sk-ant-api03-Made0Up-0123456789MadeUp_AA": `^sk-ant-api03-[\w-]{27}$`,
		"0123456789abcdef0123456789abcdef":         `^[0-9a-f]{32}$`,
		"01234567-89ab-cdef-0123-456789abcdef":     `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`,
		"cow-horse-battery-staple-lantern":         `^[a-z]{3}-[^h][a-z]{4}-[a-z-]{22}$`,
		`correct "horse" b@ttery`:                  `^[0-9a-z]{23}$`,
	} {
		got := placeholderFor([]byte("a"), "KEY", value)
		if !regexp.MustCompile(shape).MatchString(got) || strings.Contains(got, value[len(value)-6:]) {
			t.Errorf("%s gives %s", value, got)
		}
		if got != placeholderFor([]byte("a"), "KEY", value) || got == placeholderFor([]byte("b"), "KEY", value) || got == placeholderFor([]byte("a"), "OTHER", value) {
			t.Errorf("%s is not one session's and one secret's own", got)
		}
	}
}

func TestValueGoesOnlyWhereItsPolicySays(t *testing.T) {
	f := load(t, Host{Env: []string{"REAL=" + token}}, "from = 'env:REAL'\npaths = ['/v1/**']")
	const api, foreign = "https://api.test/v1/a", "refused: api.test takes no credential but"
	for _, c := range []struct{ target, name, value, want string }{
		{api, "Authorization", "Bearer " + f.stand, "Bearer " + token},
		{api, "Authorization", "token " + f.stand, "token " + token},
		{api, "Authorization", basic("me:" + f.stand), basic("me:" + token)},
		{api, "Authorization", basic(f.stand + ":"), basic(token + ":")},
		{api, "X-Goog-Api-Key", f.stand, token},
		{api, "User-Agent", f.stand, f.stand},
		{"https://other.test/v1/a", "X-Api-Key", f.stand, f.stand},
		{"https://api.test/v1/../admin", "X-Api-Key", f.stand, "refused: the secret KEY is not for GET api.test/admin"},
		{api, "Authorization", "Bearer stranger", foreign},
		{api, "Authorization", "Bearer x" + f.stand, foreign},
		{api, "Authorization", basic("ghp_Stranger0123456789Stranger0123456789:" + f.stand), foreign},
		{api, "Cookie", "session=stranger", foreign},
		{api + "?key=stranger0123456789", "X-Api-Key", f.stand, foreign},
	} {
		if got := f.send(c.target, c.name, c.value, true); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s with %s: %s gives %q", c.target, c.name, c.value, got)
		}
	}
	if got := f.send(api, "X-Api-Key", f.stand, false); !strings.Contains(got, "only over TLS") {
		t.Errorf("without TLS: %s", got)
	}
	for _, name := range []string{"other.test", "api.test"} {
		host, _ := policy.ParseHost(name)
		f.NoteCookies(host, 443, http.Header{"Set-Cookie": {"session=ours; Secure"}})
		if got := f.send(api, "Cookie", "session=ours", true); (got == "session=ours") != (name == "api.test") {
			t.Errorf("a cookie from %s: %s", name, got)
		}
	}
}

func TestRefreshAndExpiry(t *testing.T) {
	home := t.TempDir()
	f := load(t, Host{Home: home, Root: home + "/repo"}, "from = 'command:echo >> runs; echo short-lived-$(grep -c ^ runs)'\nrefresh = '1m'\nexpires = '1h'")
	for _, c := range []struct {
		passes time.Duration
		want   string
	}{{0, "short-lived-1"}, {2 * time.Minute, "short-lived-2"}, {time.Second, "short-lived-2"}, {time.Hour, "refused: the secret KEY has expired"}} {
		if f.clock = f.clock.Add(c.passes); !strings.HasPrefix(f.use(), c.want) {
			t.Errorf("got %q, want %q", f.use(), c.want)
		}
	}
	if got := f.Conceal("short-lived-1 short-lived-2"); got != f.stand+" "+f.stand {
		t.Errorf("an earlier value is not concealed: %s", got)
	}
}

func TestFileIsReadHoweverItWasSaved(t *testing.T) {
	for content, want := range map[string]string{
		token + "\r\n": token, "\xef\xbb\xbf" + token: token, "\xff\xfe" + strings.Join(strings.Split(token+"\n", ""), "\x00") + "\x00": token,
		"short": "gives 5 bytes", token + "\nmore": "more than one line",
	} {
		home := t.TempDir()
		if err := os.WriteFile(filepath.Join(home, "key"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if f := load(t, Host{Home: home}, "from = 'file:~/key'"); !strings.Contains(f.use(), want) || (len(f.Missing()) == 0) != (want == token) {
			t.Errorf("%q gives %q and %v", content, f.use(), f.Missing())
		}
	}
}

func TestCommandDoesNotRunTheWorkspacesPrograms(t *testing.T) {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	if err := os.WriteFile(home+"/token", []byte("#!/bin/sh\necho "+token), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"~/token", "token"} {
		for root, runs := range map[string]bool{home: false, home + "/repo": true} {
			if got := load(t, Host{Home: home, Root: root, Env: []string{"PATH=" + home, "HOME=" + home}}, "from = 'command:"+command+"'").use(); (got == token) != runs {
				t.Errorf("%s with the workspace %s gives %q", command, root, got)
			}
		}
	}
}
