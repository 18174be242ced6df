package policy

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"
)

// webPorts are what an allowed host without a port means. A denied one means every port.
var webPorts = []uint16{80, 443}

func into(list *[]Entry, check func(string) (string, *problem)) func(Entry) *problem {
	return func(e Entry) (prob *problem) {
		if e.Value, prob = check(e.Value); prob == nil {
			*list = append(*list, e)
		}
		return prob
	}
}

func hostPath(s string) (string, *problem) {
	if s != "~" && !strings.HasPrefix(s, "~/") && !path.IsAbs(s) || strings.ContainsRune(s, 0) {
		return "", problemf("%q is not a whole path on the host", s).fix("start it with / or ~/")
	}
	if strings.Contains(s, "*") {
		return "", problemf("%q is a pattern, and a path is needed here", s).fix("name the folder; all that it holds comes with it")
	}
	return s, nil
}

func pathPattern(s string) (string, *problem) {
	const forms = `write it as in .gitignore, such as "secrets/**" or "*.sqlite"`
	pattern := strings.TrimSpace(s)
	if rest, ok := strings.CutPrefix(pattern, "./"); ok {
		pattern = "/" + rest
	}
	parts := strings.Split(strings.TrimSuffix(strings.TrimPrefix(pattern, "/"), "/"), "/")
	switch {
	case strings.HasPrefix(pattern, "~/") || slices.Contains(parts, ".."):
		return "", problemf("%q is outside the workspace, and this list holds paths inside it", s).fix(forms)
	case strings.HasPrefix(pattern, "!"):
		return "", problemf("%q: a pattern cannot be negated", s).fix("narrow the other pattern instead")
	case slices.Contains(parts, ".git"):
		return "", problemf("%q: .git cannot be hidden or protected", s).fix("remove it; a session has its own .git, without your credentials, and that is never applied")
	case windowsSeparator(pattern):
		return "", problemf("%q has a backslash between folders", s).fix("separate folders with /")
	case slices.Contains(parts, "") || slices.Contains(parts, ".") || !doublestar.ValidatePattern(pattern):
		return "", problemf("%q is not a path pattern", s).fix(forms)
	}
	return pattern, nil
}

// windowsSeparator finds a backslash that would be read as an escape and hide nothing.
func windowsSeparator(pattern string) bool {
	for _, after := range strings.Split(pattern, `\`)[1:] {
		if after == "" || !strings.ContainsRune("?[]{}! #", rune(after[0])) {
			return true
		}
	}
	return false
}

func variablePattern(s string) (string, *problem) {
	s = strings.TrimSpace(s)
	if !validVariable(strings.ReplaceAll(s, "*", "X")) {
		return "", problemf("env.pass holds names of variables, without $ or a value").fix(`write a name such as "CI" or "MY_APP_*"; values go in env.set`)
	}
	return s, nil
}

func validVariable(name string) bool { return name != "" && !strings.ContainsFunc(name, notInName) }

func (l *Layer) setVariable(s setting) *problem {
	name := strings.Join(s.key[2:], ".")
	switch {
	case !validVariable(name):
		return problemf("%q is not the name of a variable", name).fix("use letters, digits and underscores")
	case name == "HOME" || name == "OXPEN_SESSION":
		return problemf("%s is set by oxpen", name).fix("remove it from env.set")
	case s.kind != unstable.String && s.kind != unstable.Integer && s.kind != unstable.Bool || strings.ContainsRune(s.text, 0):
		return problemf("%s must be text", s.name()).fix(fmt.Sprintf(`write %s = "value"`, name))
	}
	if l.env.Set == nil {
		l.env.Set = map[string]string{}
	}
	l.env.Set[name] = s.text
	return nil
}

func (s setting) toFallback(to **Decision) *problem {
	d := Decision{Rule: s.rule}
	if s.kind != unstable.String || d.Verdict.UnmarshalText([]byte(strings.ToLower(strings.TrimSpace(s.text)))) != nil {
		return problemf("%s cannot be %q", s.name(), s.text).fix(`write "deny", "ask" or "allow"`)
	}
	*to = &d
	return nil
}

func (l *Layer) setTimeout(s setting) *problem { return s.toDuration(&l.timeout) }

func (s setting) toDuration(to *time.Duration) *problem {
	typed := strings.NewReplacer(" ", "", "days", "d", "day", "d", "hours", "h", "hour", "h", "minutes", "m", "minute", "m", "min", "m",
		"seconds", "s", "second", "s", "sec", "s").Replace(strings.ToLower(s.text))
	d, err := time.ParseDuration(typed)
	if digits, ok := strings.CutSuffix(typed, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		d = time.Duration(days) * day
	}
	if *to = d; err != nil || s.kind != unstable.String || d <= 0 {
		return problemf("%s cannot be %q", s.name(), s.text).fix(`write a time with its unit, such as "30s", "5m" or "2h"`)
	}
	return nil
}

func intoHosts(set *hostSet, ports ...uint16) func(Entry) *problem {
	return func(e Entry) *problem {
		p, prob := parsePattern(e.Value)
		if prob == nil {
			set.add(p, e.Rule, ports...)
		}
		return prob
	}
}

const pinLoopback = "to reach a server on this machine, use --host-port PORT, or network.host_ports in the policy"

// addAllow refuses entries that could never let anything through.
func (l *Layer) addAllow(e Entry) *problem {
	p, prob := parsePattern(e.Value)
	if prob != nil {
		return prob
	}
	if p.host.Loopback() {
		return problemf("%s in the sandbox is the sandbox itself, not this machine", p.host).fix(pinLoopback)
	}
	if addr, ok := p.host.Addr(); ok {
		if prob := reachable(addr); prob != nil {
			return prob
		}
		if addr.Is6() {
			return problemf("the sandbox cannot dial an IPv6 address such as %s", addr).fix("allow a name, and pin it to that address in network.hosts")
		}
	}
	l.allow.add(p, e.Rule, webPorts...)
	l.allowed = append(l.allowed, e)
	return nil
}

func reachable(addr netip.Addr) *problem {
	if class, what := classify(addr); class == forbidden {
		return problemf("%s is %s", addr, what).fix("remove it; no rule can allow this address")
	}
	return nil
}

func (l *Layer) setPin(s setting) *problem {
	const form = `write "api.test" = "127.0.0.1", with no port or wildcard`
	if s.kind == unstable.Table {
		return problemf("%s must be an IP address", s.name()).fix(form)
	}
	// Unquoted, api.test = "..." is a dotted key that means the same.
	name := strings.Join(s.key[2:], ".")
	p, prob := parsePattern(name)
	if prob != nil {
		return prob.fix(form)
	}
	if p.wildcard || p.port != 0 || p.host.addr.IsValid() || p.host.Loopback() {
		return problemf("%q is not a name that can be pinned", name).fix(form)
	}
	addr, err := netip.ParseAddr(unbracket(strings.TrimSpace(s.text)))
	if err != nil || s.kind != unstable.String {
		return problemf("%q is not an IP address", s.text).fix(form)
	}
	if prob := reachable(addr); prob != nil {
		return prob
	}
	if other, ok := l.pins[p.host.name]; ok {
		return problemf("%s is already pinned at %s", p.host, other.rule).fix("keep one of the two")
	}
	if l.pins == nil {
		l.pins = map[string]pin{}
	}
	l.pins[p.host.name] = pin{AddrHost(addr).addr, s.rule}
	return nil
}
