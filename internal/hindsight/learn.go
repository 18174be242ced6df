package hindsight

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

// A Lesson is the least that a policy needs, beside the presets, to let a session do what it did.
type Lesson struct {
	Entries []Entry
	Rules   []Rule
	Pins    map[string]netip.Addr
	// Notes are about what it needed that is not for a file to copy.
	Notes []string
	usage usage
}

// An Entry is an item for a list.
type Entry struct {
	List  policy.List
	Value string
}

// A Rule allows requests.
type Rule struct {
	Host, Method string
	Paths        []string
}

const (
	privateHosts policy.List = "network.private"
	hostPorts    policy.List = "network.host_ports"
	published    policy.List = "network.publish"
	pushes       policy.List = "git.push"
)

// Learn leaves out what known allows. That may be nil.
func (p *Past) Learn(known *session.Judge, root string) *Lesson {
	l := &learner{Lesson: &Lesson{Pins: map[string]netip.Addr{}, usage: p.most}, past: p, has: map[Entry]bool{}, paths: map[[2]string][]string{}, commands: p.commandRules()}
	l.known = policy.Merge()
	if known != nil {
		l.known = known.Policy
	}
	for _, r := range p.requests {
		if !r.allowed || r.fromPreset() {
			continue
		}
		needed := true
		if known != nil {
			d, ok := p.decide(known, r, root)
			needed = !ok || d.Verdict != policy.Allow || r.kind == event.Exec && r.was == policy.Ask && d.Rule == ""
		}
		l.learn(r, needed)
	}
	for _, port := range p.published {
		if !slices.ContainsFunc(l.known.Publish, func(p policy.Port) bool { return fmt.Sprint(p.Inside) == port }) {
			l.add(published, port)
		}
	}
	for _, name := range p.shared {
		l.note("it was handed %s; files.read would show that unasked", name)
	}
	for i, r := range l.Rules {
		l.Rules[i].Paths = fewest(l.paths[[2]string{r.Host, r.Method}])
	}
	slices.SortFunc(l.Entries, func(a, b Entry) int { return strings.Compare(string(a.List)+" "+a.Value, string(b.List)+" "+b.Value) })
	return l.Lesson
}

type learner struct {
	*Lesson
	past            *Past
	known, commands *policy.Policy
	has             map[Entry]bool
	paths           map[[2]string][]string // by host and method
}

func (l *learner) add(list policy.List, value string) {
	e := Entry{list, value}
	if l.has[e] {
		return
	}
	l.has[e] = true
	// The value is the sandbox's choice, and must be one plain entry.
	_, err := policy.Edit{List: list, Value: value}.Apply("", nil)
	if strings.HasPrefix(string(list), "mcp.") {
		_, err = policy.Edit{List: "mcp.any.allow", Value: value}.Apply("", []byte("mcp.any.command = 'any'"))
	}
	if err != nil || strings.ContainsAny(value, "*?") || text.Safe(value) != value {
		l.note("%s cannot hold %q", list, value)
		return
	}
	l.Entries = append(l.Entries, e)
}

func (l *learner) note(format string, args ...any) {
	if note := text.Safe(text.Abridge(fmt.Sprintf(format, args...), 200)); len(l.Notes) < 100 && !slices.Contains(l.Notes, note) {
		l.Notes = append(l.Notes, note)
	}
}

func (l *learner) learn(r request, needed bool) {
	switch {
	case r.kind == event.Connect || r.kind == event.HTTP:
		l.traffic(r, needed)
	case !needed:
	case r.kind == pushed:
		l.add(pushes, r.target)
	case r.kind == event.Exec && r.rule != "" || r.kind == event.Exec && l.asks(r):
		if _, entry := l.commands.DecideCommand(r.command()); entry != "" {
			l.add(policy.AllowedCommands, entry)
		} else {
			l.note("no rule is narrow enough for `%s`", r.target)
		}
	case r.kind == event.MCP:
		name, tool, _ := strings.Cut(r.target, "/")
		if slices.ContainsFunc(l.known.Servers, func(s *policy.Server) bool { return s.Name == name }) {
			l.add(policy.List("mcp."+name+".allow"), tool)
		} else {
			l.note("it called the tool %s, which belongs in the allow list of [mcp.%s]", tool, name)
		}
	}
}

func (l *learner) asks(r request) bool {
	d, _ := l.known.DecideCommand(r.command())
	return d.Verdict != policy.Allow
}

// commandRules is a policy that asks about every command, and so names for each the entry that the session's had, or a narrow one.
func (p *Past) commandRules() *policy.Policy {
	files := []string{"commands.default = 'ask'"}
	for _, l := range p.listing {
		if l.Key == "commands.ask" || l.Key == "commands.allow" {
			files = append(files, fmt.Sprintf("commands.ask = [%q]", l.Value))
		}
	}
	// The longest entry that matches decides.
	slices.SortStableFunc(files, func(a, b string) int { return len(a) - len(b) })
	var layers []*policy.Layer
	for _, file := range slices.Compact(files) {
		if layer, err := policy.Parse("", []byte(file)); err == nil {
			layers = append(layers, layer)
		}
	}
	return policy.Merge(layers...)
}

func (l *learner) traffic(r request, needed bool) {
	method, address, isRequest := strings.Cut(r.target, " ")
	if !isRequest {
		address = r.target
	}
	u, host, port, err := session.Destination(address)
	origin := host.WithPort(port)
	if err != nil || !isRequest && l.past.inspected[origin] {
		return
	}
	for name := range strings.SplitSeq(r.secret, ",") {
		if name != "" && !slices.ContainsFunc(l.known.Secrets, func(s *policy.Secret) bool { return s.Name == name }) {
			l.note("it used the secret %s on %s, which needs a [secrets.%[1]s] table", name, host)
		}
	}
	l.address(host, port)
	switch byRule := r.key == "network.rule" || r.was == policy.Ask && l.past.byRequest[origin]; {
	case !needed:
	case isRequest && byRule:
		key := [2]string{host.Entry(port), method}
		if l.paths[key] == nil {
			if _, err := policy.Parse("", []byte(Rule{key[0], method, []string{"/"}}.table())); err != nil || method != strings.ToUpper(method) {
				l.note("no rule can allow the method %s on %s", method, host)
				return
			}
			l.Rules = append(l.Rules, Rule{Host: key[0], Method: method})
		}
		request, _ := policy.NewRequest(host, port, method, u.RequestURI()) // it was allowed
		l.paths[key] = append(l.paths[key], patternOf(request.Path))
	case !host.Loopback():
		l.add(policy.AllowedHosts, host.Entry(port))
	}
}

// address adds what lets a host be reached where it was.
func (l *learner) address(host policy.Host, port uint16) {
	addr, dialled := l.past.addresses[host.WithPort(port)]
	_, literal := host.Addr()
	switch {
	case host.Loopback():
		if !slices.ContainsFunc(l.known.HostPorts, func(p policy.Port) bool { return p.Host == port }) {
			l.add(hostPorts, fmt.Sprint(port))
		}
	case !dialled || literal:
	case l.past.pinned(host):
		if known, _ := l.known.Pinned(host); known != addr {
			l.Pins[host.String()] = addr
		}
	case l.past.private(host, port) && l.known.DecideAddress(host, netip.AddrPortFrom(addr, port), nil).Verdict != policy.Allow:
		l.add(privateHosts, host.String())
	}
}

func (p *Past) pinned(host policy.Host) bool {
	return slices.ContainsFunc(p.listing, func(l policyfile.Line) bool {
		name, pin := strings.CutPrefix(l.Key, "network.hosts.")
		_, pinned, _, _ := session.Destination(name)
		return pin && pinned == host
	})
}

// private tells a name that was let into a private network from one that was reached through a proxy there.
func (p *Past) private(host policy.Host, port uint16) bool {
	return slices.ContainsFunc(p.listing, func(l policyfile.Line) bool {
		if l.Key != string(privateHosts) {
			return false
		}
		layer, err := policy.Parse("", fmt.Appendf(nil, "network.deny = %q", l.Value))
		return err == nil && policy.Merge(layer).Decide(host, port).Verdict == policy.Deny
	})
}

// patternOf has a star for each segment that a pattern cannot spell, or that was redacted.
func patternOf(name string) string {
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		if strings.ContainsAny(segment, `*?#;\%[]{}"…`) || text.Safe(segment) != segment {
			segments[i] = "*"
		}
	}
	return strings.Join(segments, "/")
}

// fewest keeps a short list as it is, and puts the deepest common folder in the place of a long one.
func fewest(paths []string) []string {
	const short = 8
	if paths = slices.Compact(slices.Sorted(slices.Values(paths))); len(paths) <= short {
		return paths
	}
	dir := paths[0]
	for dir != "/" && slices.ContainsFunc(paths, func(name string) bool { return !strings.HasPrefix(name+"/", dir+"/") }) {
		dir = path.Dir(dir)
	}
	return []string{path.Join(dir, "**")}
}
