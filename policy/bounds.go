package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Heeding returns p under the restrictions of a file that is not trusted. asIf is p as it would be with
// that file. Of two verdicts or limits the stricter wins, and nothing else of the file has any effect.
func (p *Policy) Heeding(asIf *Policy) *Policy {
	q := p.boundBy(asIf)
	q.Files.Hide, q.Files.Protect = asIf.Files.Hide, asIf.Files.Protect
	for i, s := range q.Servers {
		if j := slices.IndexFunc(asIf.Servers, func(other *Server) bool { return other.Name == s.Name && other != s }); j >= 0 {
			q.Servers[i] = s.boundBy(asIf.Servers[j])
		}
	}
	return q
}

// Under returns p beneath an organisation's file, which is decided alone. The stricter verdict and the
// lower limit win, what it turns off stays off, and each other value that it sets stands.
func (p *Policy) Under(organisation *Layer) *Policy {
	org := Merge(organisation)
	org.alone = true
	q := p.boundBy(org)
	q.Files = Files{
		Read: slices.Concat(org.Files.Read, p.Files.Read), Write: slices.Concat(org.Files.Write, p.Files.Write), Hide: slices.Concat(org.Files.Hide, p.Files.Hide),
		Show: slices.Concat(org.Files.Show, p.Files.Show), Protect: slices.Concat(org.Files.Protect, p.Files.Protect),
	}
	q.Env = Env{Pass: slices.Concat(org.Env.Pass, p.Env.Pass), Set: maps.Clone(p.Env.Set)}
	maps.Copy(q.Env.Set, org.Env.Set)
	q.Secrets = replaced(p.Secrets, org.Secrets, func(s *Secret) string { return s.Name })
	q.Publish = replaced(p.Publish, org.Publish, Port.key)
	q.HostPorts = replaced(p.HostPorts, org.HostPorts, Port.key)
	// Presets take ports from the user's own settings, and are not refused for that.
	if _, forbidden := organisation.forbids("network.host_ports"); forbidden {
		q.HostPorts = org.HostPorts
	}
	q.VM = VM{cmp.Or(org.VM.Image, p.VM.Image), slices.Concat(org.VM.Packages, p.VM.Packages)}
	for _, l := range slices.Backward(org.layers) {
		q.History = q.History.under(l.history)
	}
	if slices.ContainsFunc(org.layers, func(l *Layer) bool { return l.timeout > 0 }) {
		q.Timeout = min(p.Timeout, org.Timeout)
	}
	for _, s := range org.Servers {
		if i := slices.IndexFunc(q.Servers, func(other *Server) bool { return other.Name == s.Name }); i >= 0 {
			s = s.boundBy(q.Servers[i])
		}
		q.Servers = replaced(q.Servers, []*Server{s}, func(s *Server) string { return s.Name })
	}
	return q
}

func (p *Policy) boundBy(b *Policy) *Policy {
	q := *p
	q.bounds, q.Servers = append(slices.Clip(p.bounds), b), slices.Clone(p.Servers)
	limits := map[string]Limit{}
	for _, limit := range p.Limits {
		limits[limit.Name()] = limit
	}
	var lower []Limit
	for _, limit := range b.Limits {
		own, set := limits[limit.Name()]
		if limit.ceiling = !set || own.ceiling; !set || limit.Allowed < own.Allowed {
			lower = append(lower, limit)
		}
	}
	q.Limits = replaced(p.Limits, lower, Limit.Name)
	for own, other := range map[*Switch]Switch{&q.Nested: b.Nested, &q.Clipboard: b.Clipboard} {
		if other.Rule != "" && !other.On {
			*own = other
		}
	}
	return &q
}

func (s *Server) boundBy(b *Server) *Server {
	bound := *s
	bound.bounds, bound.arguments = append(slices.Clip(s.bounds), b), slices.Concat(s.arguments, b.arguments)
	bound.MaxCalls, bound.MaxResult = min(cmp.Or(s.MaxCalls, b.MaxCalls), cmp.Or(b.MaxCalls, s.MaxCalls)), min(s.MaxResult, b.MaxResult)
	return &bound
}

// granting lists the layers whose entries under a key count: the organisation's, and then p's own unless it forbids them.
func (p *Policy) granting(key string) []*Layer {
	i := slices.IndexFunc(p.bounds, func(b *Policy) bool { return b.alone })
	if i < 0 {
		return p.layers
	} else if _, forbidden := p.bounds[i].layers[0].forbids(key); forbidden {
		return p.bounds[i].layers
	}
	return slices.Concat(p.bounds[i].layers, p.layers)
}

func (p *Policy) strictest(decide func(*Policy) Decision) Decision {
	d := decide(p)
	for _, b := range p.bounds {
		d = b.weigh(decide(b), d)
	}
	return d
}

// weigh returns the stricter of a bound's own decision and another. Of two refusals it is the bound's, which is
// harder to lift. A stranger's words never take the place of the user's own question.
func (p *Policy) weigh(own, other Decision) Decision {
	switch {
	case own.Verdict < other.Verdict, own.Verdict == other.Verdict && (own.Verdict == Deny || own.Verdict == Ask && p.alone):
		return p.explained(own)
	case own.Verdict == Allow && other.Verdict != Allow && own.Rule != "" && !p.alone:
		other.Hint = "the rule at " + own.Rule + " allows it, once you have trusted that file with `oxpen policy trust`"
	}
	return other
}

// explained mends the hint of an organisation's decision, which no flag or file of the user's changes.
func (p *Policy) explained(d Decision) Decision {
	if p.alone {
		d.Hint = "only your organisation can change this, in " + p.layers[0].name
	}
	return d
}

func (l *Layer) setForbid(s setting) *problem {
	return s.each(func(e Entry) *problem {
		if e.Value = strings.TrimSpace(e.Value); !slices.Contains(allKeys(), e.Value) {
			return problemf("there is no key %q to forbid", e.Value).fix("the nearest valid key is " + nearestKey(e.Value))
		}
		l.forbid = append(l.forbid, e)
		return nil
	})
}

// Permits returns an error if other has a key that l, an organisation's file, forbids. To turn a thing off is no use of it.
func (l *Layer) Permits(other *Layer) error {
	if l == nil || other == nil || !slices.ContainsFunc(l.parts(), func(part *Layer) bool { return len(part.forbid) > 0 }) {
		return nil
	}
	for _, s := range other.Statements() {
		if e, ok := l.forbids(s.Key); ok && (s.Value != "false" || !strings.HasPrefix(s.Key, "sandbox.") && s.Key != "network.registries") {
			return problemf("your organisation forbids %s (%s)", e.Value, e.Rule).at(s.Rule).fix(fmt.Sprintf("do without it, or ask whoever keeps %s", l.name))
		}
	}
	return nil
}

func (l *Layer) forbids(key string) (Entry, bool) {
	for _, part := range l.parts() {
		for _, e := range part.forbid {
			if strings.HasPrefix(key+".", e.Value+".") {
				return e, true
			}
		}
	}
	return Entry{}, false
}
