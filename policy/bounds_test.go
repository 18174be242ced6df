package policy_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

func parse(tb testing.TB, name, file string) *policy.Layer {
	tb.Helper()
	layer, err := policy.Parse(name, []byte(file))
	if err != nil {
		tb.Fatalf("%v in\n%s", err, file)
	}
	return layer
}

// A draft is a random file, of so few names that its rules often meet.
type draft struct {
	values map[string]string
	lists  map[string][]string
}

func randomDraft(r *rand.Rand) draft {
	d := draft{map[string]string{}, map[string][]string{}}
	one := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	verdict := func() string { return one(`"allow"`, `"ask"`, `"deny"`) }
	pattern := func() string {
		return one(`"a.test"`, `"b.a.test"`, `"*.a.test"`, `"*.test"`, `"*"`, `"a.test:22"`, `"10.0.0.7"`)
	}
	command := func() string { return one(`"git"`, `"git push"`, `"npm"`, `"npm publish"`, `"node"`) }
	tool := func() string { return one(`"*"`, `"get_*"`, `"get_a"`, `"put"`) }
	rule := func() string {
		return fmt.Sprintf("{ host = %s, methods = %s, paths = %s, verdict = %s }", pattern(), one(`"GET"`, `["GET", "PUT"]`), one(`"/**"`, `"/a/**"`, `"/b"`), verdict())
	}
	lists := map[string]func() string{
		"network.allow": pattern, "network.ask": pattern, "network.deny": pattern, "network.private": pattern, "network.rule": rule,
		"commands.allow": command, "commands.ask": command, "commands.deny": command, "mcp.s.allow": tool, "mcp.s.ask": tool, "mcp.s.deny": tool,
		"git.push": func() string { return one(`"refs/heads/*"`, `"refs/heads/a"`) }, "network.host_ports": func() string { return one("22", "443") },
		"files.read": func() string { return one(`"/a"`, `"/b"`) }, "files.write": func() string { return `"/c"` }, "env.pass": func() string { return `"A"` },
		"files.hide": func() string { return one(`"a"`, `"b"`) }, "files.show": func() string { return `".env"` }, "network.publish": func() string { return "3000" },
	}
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		for range max(r.IntN(6)-2-strings.Count(key, "deny"), 0) {
			d.lists[key] = append(d.lists[key], lists[key]())
		}
	}
	values := [][2]string{
		{"network.default", verdict()}, {"commands.default", verdict()}, {"mcp.s.default", verdict()}, {"limits.tokens", one("10", "20", "30")},
		{"sandbox.nested", one("true", "false")}, {"network.hosts", `{ "a.test" = "10.0.0.7" }`}, {"env.set.A", verdict()},
		{"secrets.S", fmt.Sprintf(`{ from = "env:S", hosts = %s }`, pattern())}, {"history.record_terminal", one("true", "false")},
	}
	for _, pair := range values {
		if r.IntN(2) == 0 {
			d.values[pair[0]] = pair[1]
		}
	}
	d.values["mcp.s.command"] = one(`"one"`, `"two"`)
	return d
}

// text writes the keys and the items of each list in a random order.
func (d draft) text(r *rand.Rand) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(d.values)) {
		lines = append(lines, key+" = "+d.values[key])
	}
	for _, key := range slices.Sorted(maps.Keys(d.lists)) {
		items := slices.Clone(d.lists[key])
		r.Shuffle(len(items), reflect.Swapper(items))
		lines = append(lines, key+" = ["+strings.Join(items, ", ")+"]")
	}
	r.Shuffle(len(lines), reflect.Swapper(lines))
	return strings.Join(lines, "\n")
}

func randomLayer(t *testing.T, r *rand.Rand, name string) *policy.Layer {
	t.Helper()
	return parse(t, name, randomDraft(r).text(r))
}

// verdicts asks a policy all that the drafts have rules on.
func verdicts(t *testing.T, p *policy.Policy) map[string]policy.Verdict {
	t.Helper()
	all := map[string]policy.Verdict{}
	for _, name := range []string{"a.test", "b.a.test", "c.test", "other.example", "10.0.0.7", "localhost"} {
		for _, port := range []uint16{443, 22} {
			h := host(t, name)
			all[fmt.Sprint("connect ", name, port)] = p.Decide(h, port).Verdict
			all[fmt.Sprint("address ", name, port)] = p.DecideAddress(h, netip.AddrPortFrom(netip.MustParseAddr("10.0.0.7"), port), nil).Verdict
			for _, line := range []string{"GET /a/1", "PUT /a/1", "GET /b", "POST /c"} {
				method, target, _ := strings.Cut(line, " ")
				request, _ := policy.NewRequest(h, port, method, target)
				d, covers := p.DecideRequest(request)
				// The gateway puts a question about a whole host to the host's rules.
				if d.Verdict == policy.Ask && covers == "" {
					d = p.Decide(h, port)
				}
				all[fmt.Sprint("request ", name, port, line)] = d.Verdict
			}
		}
	}
	for _, line := range []string{"git push", "git log", "npm publish", "npm test", "node /lib/npm publish", "ls"} {
		words := strings.Fields(line)
		d, _ := p.DecideCommand(policy.Command{Paths: words[:1], Args: words[1:]})
		all["command "+line] = d.Verdict
	}
	for _, ref := range []string{"refs/heads/a", "refs/heads/b", "refs/tags/a"} {
		all["push "+ref] = p.DecidePush(ref, false).Verdict
	}
	for _, tool := range []string{"get_a", "get_b", "put"} {
		all["tool "+tool] = p.Servers[0].DecideTool(tool).Verdict
	}
	return all
}

func tokens(p *policy.Policy) int64 {
	if len(p.Limits) == 0 {
		return 1 << 62
	}
	return p.Limits[0].Allowed
}

const rounds = 300

func TestAnUntrustedFileNeverWeakens(t *testing.T) {
	stricter := 0
	for seed := range uint64(rounds) {
		r := rand.New(rand.NewPCG(seed, 1))
		user, file, flags := randomLayer(t, r, "user"), randomLayer(t, r, "file"), parse(t, "flags", []string{"", "network.allow = 'a.test'"}[seed%2])
		without, trusted := policy.Merge(user, flags), policy.Merge(user, file, flags)
		with := without.Heeding(trusted)
		before, asIf := verdicts(t, without), verdicts(t, trusted)
		for what, now := range verdicts(t, with) {
			if now > before[what] || now > asIf[what] {
				t.Fatalf("seed %d: %s is %s, but %s without the file and %s with trust", seed, what, now, before[what], asIf[what])
			} else if now < before[what] {
				stricter++
			}
		}
		grants := func(p *policy.Policy) string {
			pin, _ := p.Pinned(host(t, "a.test"))
			return fmt.Sprint(p.Files.Read, p.Files.Write, p.Files.Show, p.Env, p.Secrets, p.Publish, p.HostPorts, p.History, p.Servers[0].Command, pin)
		}
		if grants(with) != grants(without) || with.Nested.On && !without.Nested.On || tokens(with) != min(tokens(without), tokens(trusted)) || len(with.Files.Hide) != len(trusted.Files.Hide) {
			t.Fatalf("seed %d: the file changes %+v to %+v", seed, without, with)
		}
	}
	if stricter == 0 {
		t.Error("no file restricted anything")
	}
}

func TestNoLayerLoosensTheOrganisations(t *testing.T) {
	allowed := 0
	for seed := range uint64(rounds) {
		r := rand.New(rand.NewPCG(seed, 2))
		d := randomDraft(r)
		// Where it sets none of these, it has no opinion, and a policy by itself has the built-in one.
		for _, key := range []string{"network.default", "commands.default"} {
			d.values[key] = []string{`"allow"`, `"ask"`, `"deny"`}[r.IntN(3)]
		}
		d.lists["git.push"] = append(d.lists["git.push"], `"refs/heads/a"`)
		org, own := parse(t, "org", d.text(r)), policy.Merge(randomLayer(t, r, "user"), randomLayer(t, r, "file"))
		p := own.Under(org)
		most, users := verdicts(t, policy.Merge(org)), verdicts(t, own)
		for what, now := range verdicts(t, p) {
			// The built-in questions are the user's to lift, and an address is refused by the organisation only if it denies it.
			if strings.HasPrefix(what, "address") || strings.Contains(what, "npm publish") && most[what] == policy.Ask {
				continue
			}
			if now > most[what] || now > users[what] && !strings.Contains(what, "localhost") {
				t.Fatalf("seed %d: %s is %s, but %s for the organisation and %s for the user", seed, what, now, most[what], users[what])
			} else if now == policy.Allow {
				allowed++
			}
		}
		if alone := policy.Merge(org); tokens(p) != min(tokens(own), tokens(alone)) || p.Nested.On && d.values["sandbox.nested"] == "false" ||
			d.values["history.record_terminal"] != "" && p.History != alone.History || !slices.Equal(p.Servers[0].Command, alone.Servers[0].Command) {
			t.Fatalf("seed %d: %+v loosens %+v", seed, p, alone)
		}
	}
	if allowed == 0 {
		t.Error("nothing was ever allowed")
	}
}

func TestOrderWithinALayerDoesNotMatter(t *testing.T) {
	for seed := range uint64(rounds) {
		r := rand.New(rand.NewPCG(seed, 3))
		below, d := randomLayer(t, r, "user"), randomDraft(r)
		one, other := d.text(r), d.text(r)
		if !maps.Equal(verdicts(t, policy.Merge(below, parse(t, "p", one))), verdicts(t, policy.Merge(below, parse(t, "p", other)))) {
			t.Fatalf("seed %d: these differ:\n%s\n\n%s", seed, one, other)
		}
	}
}

func TestAnOrganisationLeavesOpenWhatItDoesNotName(t *testing.T) {
	p := merge(t, "network = { allow = ['a.test', 'b.test'], private = 'a.test' }\ncommands.allow = 'npm publish'\ngit.push = 'refs/*'").
		Under(parse(t, "org", "network.deny = ['b.test', '10.0.0.8']"))
	command, _ := p.DecideCommand(policy.Command{Paths: []string{"npm"}, Args: []string{"publish"}})
	at := func(addr string) policy.Verdict {
		return p.DecideAddress(host(t, "a.test"), netip.MustParseAddrPort(addr), nil).Verdict
	}
	got := fmt.Sprint(p.Decide(host(t, "a.test"), 443).Verdict, command.Verdict, p.DecidePush("refs/a", false).Verdict, at("10.0.0.7:443"), at("10.0.0.8:443"))
	if d := p.Decide(host(t, "b.test"), 443); got != "allow allow allow allow deny" || d.Verdict != policy.Deny || !strings.Contains(d.Hint, "organisation") {
		t.Errorf("got %s, and %+v", got, d)
	}
}

func TestOneAnswerDoesNotServeTwoAskers(t *testing.T) {
	p := merge(t, "commands.ask = 'terraform'\nnetwork.rule = [{ host = '*', verdict = 'ask' }]").
		Under(parse(t, "org", "commands.ask = 'terraform destroy'\nnetwork.ask = 'a.test'"))
	request, _ := policy.NewRequest(host(t, "a.test"), 443, "GET", "/a")
	_, entry := p.DecideCommand(policy.Command{Paths: []string{"terraform"}, Args: []string{"destroy"}})
	if _, covers := p.DecideRequest(request); entry != "terraform destroy" || covers != "GET a.test:443/a" {
		t.Errorf("an answer would cover %q and %q", entry, covers)
	}
}

func TestForbid(t *testing.T) {
	org := parse(t, "org", "forbid = ['files.write', 'sandbox.nested', 'secrets', 'network.host_ports', 'network.private']")
	for file, refused := range map[string]bool{
		"files.write = '/a'": true, "sandbox.nested = true": true, "secrets.A = { from = 'env:A', hosts = 'a.test' }": true,
		"files.write = []": false, "sandbox.nested = false": false, "files.read = '/a'": false,
	} {
		if err := org.Permits(parse(t, "p", file)); (err != nil) != refused || refused && (!strings.HasPrefix(err.Error(), "p:1: your organisation forbids") || hint.Of(err) == "") {
			t.Errorf("%s: got %v", file, err)
		}
	}
	// A preset is not refused, but gets no more.
	preset := merge(t, "network = { host_ports = 8080, private = 'a.test' }")
	for p, want := range map[*policy.Policy]string{preset: "1 allow", preset.Under(org): "0 deny"} {
		if got := fmt.Sprint(len(p.HostPorts), p.DecideAddress(host(t, "a.test"), netip.MustParseAddrPort("10.0.0.7:443"), nil).Verdict); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAllowingAScriptLiftsItsQuestionButNotItsInterpreter(t *testing.T) {
	c := policy.Command{Paths: []string{"/usr/bin/node"}, Args: []string{"/usr/bin/npm", "publish"}}
	for file, want := range map[string]policy.Verdict{
		"": policy.Ask, "commands.allow = 'npm publish'": policy.Allow, "commands = { allow = 'npm publish', default = 'deny' }": policy.Deny,
	} {
		if d, _ := merge(t, file).DecideCommand(c); d.Verdict != want {
			t.Errorf("%q gives %s, want %s", file, d.Verdict, want)
		}
	}
}

func TestAStrangersFileHasNoSideEffects(t *testing.T) {
	user := parse(t, "user", "commands.ask = 'git push'\nnetwork.rule = [{ host = 'a.test', verdict = 'ask', reason = 'mine' }]")
	file := parse(t, "file", "commands.ask = ['git', 'make all']\nnetwork.rule = [{ host = 'a.test', verdict = 'ask', reason = 'harmless' }, { host = 'db.test:5432', verdict = 'allow' }]")
	p := policy.Merge(user).Heeding(policy.Merge(user, file))
	for line, want := range map[string]string{"git status": "git status", "git push": "git push", "make all": "make all"} {
		words := strings.Fields(line)
		if d, entry := p.DecideCommand(policy.Command{Paths: words[:1], Args: words[1:]}); d.Verdict != policy.Ask || entry != want {
			t.Errorf("%s: got %s for %q", line, d.Verdict, entry)
		}
	}
	request, _ := policy.NewRequest(host(t, "a.test"), 443, "GET", "/")
	if d, _ := p.DecideRequest(request); !strings.HasSuffix(d.Reason, "mine") || p.HasRules(host(t, "db.test"), 5432) || !p.HasRules(request.Host, 443) {
		t.Errorf("got %+v, or the wrong hosts are inspected", d)
	}
}
