package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Warning is about an entry that is valid, but may not do what its author wants.
type Warning struct {
	Rule    string `json:"rule"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
	Risky   bool   `json:"risky"` // and else it can never decide
}

type warnings []Warning

func (w *warnings) add(rule, hint, format string, args ...any) {
	*w = append(*w, Warning{Rule: rule, Message: fmt.Sprintf(format, args...), Hint: hint})
}

// Warnings lists the entries of l, and of the files that it extends, that can never decide or that are risky. home is the user's.
func (l *Layer) Warnings(home string) []Warning {
	var w warnings
	// These are compared in pairs, and a stranger's file is looked at before a run.
	const maxCompared = 2000
	whole, pairs := Merge(l), 0
	for _, part := range l.parts() {
		pairs += len(part.rules) + len(part.commands.allow) + len(part.commands.ask) + len(part.commands.deny) + len(part.files.Show)
		for _, s := range part.servers {
			pairs += len(s.allow)
		}
	}
	if pairs > maxCompared {
		w.add(l.name, "split the file, to check each part", "with more than %d rules on requests, commands and tools, they are not compared with one another", maxCompared)
		whole.Files.Show = nil
	}
	for _, part := range l.parts() {
		w.unreachableHosts(part, whole)
		if pairs <= maxCompared {
			w.unreachableRules(part, whole)
			w.unreachableCommands(part, whole)
			w.unreachableTools(part)
		}
		w.unlikelyValues(part)
		before := len(w)
		w.risks(part, home)
		for i := range w[before:] {
			w[before+i].Risky = true
		}
	}
	for _, show := range whole.Files.Show {
		if i := slices.IndexFunc(whole.Files.Hide, func(hide Entry) bool { return coversPath(hide.Value, show.Value) }); i >= 0 {
			w.add(show.Rule, "narrow the entry in files.hide", "%s is never shown, because files.hide has it (%s)", show.Value, whole.Files.Hide[i].Rule)
		}
	}
	for _, root := range l.Repos() {
		w = append(w, l.repos[root].Warnings(home)...)
	}
	// By file, and within it by line.
	slices.SortStableFunc(w, func(a, b Warning) int {
		file := func(w Warning) string { return strings.TrimRight(w.Rule, "0123456789") }
		return cmp.Or(cmp.Compare(file(a), file(b)), len(a.Rule)-len(b.Rule), cmp.Compare(a.Rule, b.Rule))
	})
	return w
}

// covering finds a rule of s that covers all that p does, at each of ports if p has none.
func (s hostSet) covering(p hostPattern, ports ...uint16) (rule string, ok bool) {
	if p.wildcard {
		// No entry can name this host, so only as wide a pattern finds it.
		p.host = Host{name: strings.TrimSuffix("*."+p.host.name, ".")}
	}
	if p.port != 0 || len(ports) == 0 {
		ports = []uint16{p.port}
	}
	for _, port := range ports {
		if rule, ok = s.find(p.host, port); !ok {
			break
		}
	}
	return rule, ok
}

func (p *Policy) deniesAll(pattern hostPattern, ports ...uint16) (rule string, ok bool) {
	for _, l := range p.layers {
		if rule, ok = l.deny.covering(pattern, ports...); ok {
			break
		}
	}
	return rule, ok
}

const removeOne = "remove one of the two"

func (w *warnings) unreachableHosts(l *Layer, whole *Policy) {
	for _, e := range l.written("network.allow", "network.ask") {
		pattern, _ := parsePattern(e.Value) // it was checked when it was read
		if rule, ok := whole.deniesAll(pattern, webPorts...); ok {
			w.add(e.Rule, removeOne, "%s never decides, because network.deny covers it (%s)", e.Value, rule)
		} else if rule, ok := l.ask.covering(pattern, webPorts...); ok && e.Key == "network.allow" {
			w.add(e.Rule, "within a file ask beats allow, so narrow the entry in network.ask", "%s is never allowed, because network.ask covers it (%s)", e.Value, rule)
		}
	}
	for _, s := range l.secrets {
		for _, text := range s.Hosts {
			pattern, _ := parseTarget(text)
			if rule, ok := whole.deniesAll(pattern, webPorts...); ok {
				w.add(s.Rule, removeOne, "the secret %s is never sent to %s, because network.deny covers it (%s)", s.Name, text, rule)
			}
		}
	}
}

// written lists the statements of l alone that have one of some keys.
func (l *Layer) written(keys ...string) []Statement {
	return slices.DeleteFunc((&Layer{settings: l.settings}).Statements(), func(s Statement) bool { return !slices.Contains(keys, s.Key) })
}

func (w *warnings) unreachableRules(l *Layer, whole *Policy) {
	for _, r := range l.rules {
		host := r.pattern.host
		if r.pattern.wildcard {
			host = Host{name: strings.TrimSuffix("*."+host.name, ".")}
		}
		others := l.rulesAbout(host, r.pattern.port)
		if rule, ok := whole.deniesAll(r.pattern, webPorts...); ok {
			w.add(r.Rule, removeOne, "this rule never decides, because network.deny covers its host (%s)", rule)
		} else if i := slices.IndexFunc(others, func(o *httpRule) bool { return o.Verdict < r.Verdict && o.includes(r.reach) }); i >= 0 {
			w.add(r.Rule, "the stricter of two rules wins, so narrow that one; what no rule matches gets the host's verdict", "this rule never decides, because the one at %s covers it", others[i].Rule)
		}
	}
}

func (c reach) includes(other reach) bool {
	all := func(outer, inner []string, covers func(outer, inner string) bool) bool {
		return len(outer) == 0 || len(inner) > 0 && !slices.ContainsFunc(inner, func(one string) bool {
			return !slices.ContainsFunc(outer, func(wide string) bool { return covers(wide, one) })
		})
	}
	return all(c.methods, other.methods, strings.EqualFold) && (slices.Contains(c.paths, "/**") || all(c.paths, other.paths, coversPath))
}

// coversPath knows only the plain cases: the same pattern, or one beneath a folder that is taken whole.
func coversPath(outer, inner string) bool {
	dir, whole := strings.CutSuffix(outer, "/**")
	return outer == inner || whole && strings.HasPrefix(inner, dir+"/")
}

// shellWords start no program in any shell.
var shellWords = []string{"cd", "export", "source", ".", "eval", "exec", "alias", "set", "unset", "exit"}

func (w *warnings) unreachableCommands(l *Layer, whole *Policy) {
	for i, r := range slices.Concat(l.commands.allow, l.commands.ask, l.commands.deny) {
		c := Command{Paths: []string{r.program}, Args: slices.Concat(r.words, r.options)}
		if slices.Contains(shellWords, r.program) {
			w.add(r.Rule, "remove it", "`%s` never matches, because %s is a part of the shell and starts no program", r.Value, r.program)
		} else if strings.Contains(r.program, "=") {
			w.add(r.Rule, "start it with the program's name", "`%s` never matches, because a shell takes %s for a variable", r.Value, r.program)
		} else if d, _ := whole.DecideCommand(c); i < len(l.commands.allow)+len(l.commands.ask) && d.Verdict == Deny {
			w.add(r.Rule, removeOne, "`%s` never decides, because commands.deny covers it (%s)", r.Value, d.Rule)
		} else if e, ok := findCommand(l.commands.ask, false, c); ok && i < len(l.commands.allow) {
			w.add(r.Rule, "within a file ask beats allow, so narrow the entry in commands.ask", "`%s` is never allowed, because commands.ask covers it (%s)", r.Value, e.Rule)
		}
	}
}

func (w *warnings) unreachableTools(l *Layer) {
	for _, s := range l.servers {
		for _, e := range s.allow {
			if d := s.DecideTool(e.Value); d.Verdict != Allow {
				w.add(e.Rule, "narrow that entry", "%s/%s is never allowed, because mcp.%[1]s.%[3]s covers it (%[4]s)", s.Name, e.Value, d.Verdict, d.Rule)
			}
		}
	}
}

func (w *warnings) unlikelyValues(l *Layer) {
	for _, limit := range l.limits {
		if (limit.Resource == Memory || limit.Resource == Disk) && limit.Allowed < 1e6 {
			w.add(limit.Rule, `give it a unit, as in "2GB"`, "the limit on %s is %d bytes, which no run fits in", limit.Resource, limit.Allowed)
		}
	}
	for _, s := range l.settings {
		if len(s.key) == 3 && s.key[0] == "env" && s.key[1] == "set" && (strings.Contains(s.text, "$"+s.key[2]) || strings.Contains(s.text, "$HOME") || strings.Contains(s.text, "${")) {
			w.add(s.rule, "write the whole value", "no shell reads the value of %s, so its $ stays as it is", s.key[2])
		}
	}
}
