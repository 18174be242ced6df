package policyfile

import (
	"slices"
	"strings"

	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

// A Force is how much a statement counts in a merged policy.
type Force string

// A statement is InForce unless something is to be said of it.
const (
	InForce    Force = "in force"
	Overridden Force = "overridden"
	Imposed    Force = "organisation"
	IfStricter Force = "only where stricter"
	Withheld   Force = "not trusted"
)

// A Line is a statement of a merged policy.
type Line struct {
	policy.Statement
	Force Force `json:"state"`
}

// A Listing is a merged policy, by key and within that from the lowest layer to the highest.
type Listing []Line

var defaults = [][2]string{
	{"network.default", "ask"}, {"commands.default", "allow"}, {"approvals.timeout", "5m"},
	{"history.keep", "30d"}, {"history.keep_security", "90d"}, {"history.record_terminal", "true"},
}

var lists = []string{
	"extends", "forbid", "files.read", "files.write", "files.hide", "files.show", "files.protect", "env.pass", "network.allow", "network.ask", "network.deny",
	"network.private", "network.publish", "network.host_ports", "network.rule", "git.push", "commands.allow", "commands.ask", "commands.deny", "vm.packages",
}

// List takes layers, lowest first, of which one may be untrusted. organisation may be nil.
func List(layers []*policy.Layer, untrusted, organisation *policy.Layer) (all Listing) {
	latest := map[string]int{}
	add := func(s policy.Statement, force Force) {
		// An organisation's default, limit or switch is weighed against the others, and replaces none.
		replaces := force == InForce || force == Imposed && WishOf(s).Effect == Widens && !strings.HasSuffix(s.Key, ".default") && !strings.HasPrefix(s.Key, "sandbox.")
		if replaces && !slices.Contains(lists, s.Key) {
			if i, ok := latest[s.Key]; ok {
				all[i].Force = Overridden
			}
			latest[s.Key] = len(all)
		}
		all = append(all, Line{s, force})
	}
	for _, d := range defaults {
		add(policy.Statement{Key: d[0], Value: d[1], Rule: "built-in"}, InForce)
	}
	for _, layer := range layers {
		for _, s := range layer.Statements() {
			if layer == untrusted {
				add(s, [...]Force{Widens: Withheld, Replaces: IfStricter, Restricts: InForce}[WishOf(s).Effect])
			} else {
				add(s, InForce)
			}
		}
	}
	if organisation != nil {
		for _, s := range organisation.Statements() {
			add(s, Imposed)
		}
	}
	all = slices.DeleteFunc(all, func(l Line) bool { return l.Rule == "built-in" && l.Force == Overridden })
	slices.SortStableFunc(all, func(a, b Line) int { return strings.Compare(a.Key, b.Key) })
	return all
}

// Text is the form that the history keeps: a line for each, with tabs between its four fields. It holds no credential.
func (all Listing) Text() string {
	var out strings.Builder
	for _, l := range all {
		value := redact.Tokens(l.Value, redact.Mark)
		if name, ok := strings.CutPrefix(l.Key, "env.set."); ok && redact.Text(name+"="+value) != name+"="+value {
			value = redact.Mark
		} else if l.Key == "extends" || strings.HasPrefix(l.Key, "mcp.") {
			value = redact.Text(value)
		}
		out.WriteString(strings.Join([]string{text.Safe(l.Key), text.Safe(value), text.Safe(l.Rule), string(l.Force)}, "\t") + "\n")
	}
	return out.String()
}

// ParseListing reads what Text wrote, and passes over any other line.
func ParseListing(stored string) (all Listing) {
	for line := range strings.SplitSeq(stored, "\n") {
		if f := strings.Split(line, "\t"); len(f) == 4 {
			all = append(all, Line{policy.Statement{Key: f[0], Value: f[1], Rule: f[2]}, Force(f[3])})
		}
	}
	return all
}
