package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A Request is an HTTP request as rules and secrets see it.
type Request struct {
	Host   Host
	Port   uint16
	Method string
	// Overrides are the methods that its headers or query ask the server to take it for.
	Overrides []string
	// Path is decoded, and has no parameters, empty segments or dot segments.
	Path string
	// literal is Path with its dot segments, which not every server resolves.
	literal string
}

// NewRequest takes a request's target as it is on the wire: a path, with any query.
func NewRequest(host Host, port uint16, method, target string) (Request, error) {
	target, _, _ = strings.Cut(target, "?")
	decoded, err := url.PathUnescape(target)
	if err != nil || strings.Contains(target, "#") || strings.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return Request{}, errors.New("its path has a broken escape, a fragment or a control character")
	}
	if !strings.HasPrefix(target, "/") {
		return Request{}, errors.New("its path does not begin with a slash")
	}
	var segments []string
	for segment := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment, _, _ = strings.Cut(segment, ";"); segment != "" {
			segments = append(segments, segment)
		}
	}
	literal := "/" + strings.Join(segments, "/")
	// Servers count such segments differently, so it is not known which one a .. takes away.
	if slices.Contains(segments, "..") && (strings.ContainsAny(target, `%\;`) || strings.Contains(target, "//")) {
		return Request{}, errors.New("its path has .. beside an escape, a backslash, a semicolon or an empty segment")
	}
	return Request{Host: host, Port: port, Method: method, Path: path.Clean(literal), literal: literal}, nil
}

// Readings lists the request, and then the same with each of its overrides for its method.
func (r Request) Readings() []Request {
	readings := []Request{r}
	for _, r.Method = range r.Overrides {
		readings = append(readings, r)
	}
	return readings
}

// A reach says which of a host's requests something is about. An empty list is all.
type reach struct {
	methods, paths []string
}

// covers errs towards a match, unless it permits: servers differ on case and on dot segments.
func (c reach) covers(r Request, permits bool) bool {
	if len(c.methods) > 0 && !slices.Contains(c.methods, r.Method) && (permits || !slices.Contains(c.methods, strings.ToUpper(r.Method))) {
		return false
	}
	return len(c.paths) == 0 || slices.ContainsFunc(c.paths, func(pattern string) bool {
		if permits {
			return doublestar.MatchUnvalidated(pattern, r.Path) && doublestar.MatchUnvalidated(pattern, r.literal)
		}
		pattern = strings.ToLower(pattern)
		return doublestar.MatchUnvalidated(pattern, strings.ToLower(r.Path)) || doublestar.MatchUnvalidated(pattern, strings.ToLower(r.literal))
	})
}

func (c reach) describe(hosts string) string {
	return cmp.Or(strings.Join(c.methods, ","), "any") + " " + hosts + strings.Join(c.paths, " ")
}

// methods are all that are in use, since a misspelt one would turn its rule off.
const methods = "GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE LIST LINK UNLINK SEARCH REPORT PROPFIND PROPPATCH MKCOL MKCALENDAR COPY MOVE MERGE LOCK UNLOCK ACL"

func (c *reach) setMethods(s setting) *problem {
	return s.some(func(e Entry) *problem {
		method := strings.ToUpper(strings.TrimSpace(e.Value))
		if c.methods = append(c.methods, method); !slices.Contains(strings.Fields(methods), method) {
			return problemf("%q is not an HTTP method", e.Value).fix(`write one such as "GET" in each entry; without methods, all are covered`)
		}
		return nil
	})
}

func (c *reach) setPaths(s setting) *problem {
	return s.some(func(e Entry) *problem {
		pattern, err := url.PathUnescape(strings.TrimSpace(e.Value))
		if err != nil || !strings.HasPrefix(pattern, "/") || strings.ContainsAny(pattern, `?#;\`) || !doublestar.ValidatePattern(pattern) ||
			slices.Contains(strings.Split(pattern, "/"), "..") {
			return problemf("%q is not a path pattern", e.Value).fix(`write one such as "/repos/*/issues" or "/repos/**", with no host or query`)
		}
		c.paths = append(c.paths, path.Clean(pattern))
		return nil
	})
}

// An httpRule is one [[network.rule]].
type httpRule struct {
	Decision
	reach
	decided bool
	hosts   hostSet
	pattern hostPattern
}

var ruleFields = []string{"host", "methods", "paths", "verdict", "reason"}

func (l *Layer) setRule(s setting) *problem {
	switch {
	case len(s.key) == 2 && s.kind == unstable.ArrayTable:
		l.rules = append(l.rules, &httpRule{Decision: Decision{Rule: s.rule}})
		return nil
	case len(s.key) == 2 && s.kind == unstable.Array && len(s.items) == 0:
		return nil
	case len(s.key) == 2 || len(l.rules) == 0:
		return problemf("network.rule must be a list of tables").fix("write [[network.rule]], with two brackets, above each rule")
	case len(s.key) > 3 || !slices.Contains(ruleFields, s.key[2]):
		return unknownField(s, ruleFields)
	}
	switch r := l.rules[len(l.rules)-1]; s.key[2] {
	case "host":
		var text string
		prob := s.toText(&text)
		if prob == nil {
			r.pattern, prob = parseTarget(text)
		}
		r.hosts = hostSet{r.pattern: ""}
		return prob
	case "methods":
		return r.setMethods(s)
	case "paths":
		return r.setPaths(s)
	case "reason":
		return s.toText(&r.Reason)
	default:
		var d *Decision
		prob := s.toFallback(&d)
		if prob == nil {
			r.Verdict, r.decided = d.Verdict, true
		}
		return prob
	}
}

// isAbout takes a host without a port as the host lists do: the web's ports if the rule allows, and else all.
func (r *httpRule) isAbout(host Host, port uint16) bool {
	_, ok := r.hosts.find(host, port)
	return ok && (r.Verdict != Allow || r.pattern.port != 0 || slices.Contains(webPorts, port))
}

// HasRules reports whether requests to a host are decided one by one. A denied host has none.
func (p *Policy) HasRules(host Host, port uint16) bool {
	_, denied := p.denies(host, port)
	return !denied && slices.ContainsFunc(p.layers, func(l *Layer) bool {
		return slices.ContainsFunc(l.rules, func(r *httpRule) bool { return r.isAbout(host, port) })
	})
}

// HasAnyRules reports whether any host has.
func (p *Policy) HasAnyRules() bool {
	return slices.ContainsFunc(p.layers, func(l *Layer) bool { return len(l.rules) > 0 })
}

// DecideRequest gives the verdict on a request. covers describes what a lasting yes would be for.
// If it is empty, that is the whole host.
func (p *Policy) DecideRequest(req Request) (d Decision, covers string) {
	if !p.HasRules(req.Host, req.Port) {
		return p.Decide(req.Host, req.Port), ""
	}
	var found *httpRule
	for _, l := range p.layers {
		var inLayer *httpRule
		for _, r := range l.rules {
			if r.isAbout(req.Host, req.Port) && r.covers(req, r.Verdict == Allow) && (inLayer == nil || r.Verdict < inLayer.Verdict) {
				inLayer = r
			}
		}
		if found == nil || found.Verdict != Deny && inLayer != nil && inLayer.Verdict == Deny {
			found = inLayer
		}
	}
	if found == nil {
		return p.decideUnmatched(req)
	}
	d, covers = Decision{Verdict: found.Verdict, Rule: found.Rule}, found.describe(found.pattern.String())
	if d.Verdict != Allow {
		d.Reason = fmt.Sprintf("%s %s on %s %s", req.Method, req.Path, req.Host, map[Verdict]string{Deny: "is denied", Ask: "needs approval"}[d.Verdict])
		if d.Hint = "change that [[network.rule]] in the policy"; found.Reason != "" {
			d.Reason += ": " + found.Reason
		}
	}
	return d, covers
}

// decideUnmatched gives the host's verdict. Where rules allow a part of the host, a yes must not open the rest.
func (p *Policy) decideUnmatched(req Request) (d Decision, covers string) {
	if d = p.Decide(req.Host, req.Port); d.Verdict == Allow || !slices.ContainsFunc(p.layers, func(l *Layer) bool {
		return slices.ContainsFunc(l.rules, func(r *httpRule) bool { return r.Verdict == Allow && r.isAbout(req.Host, req.Port) })
	}) {
		return d, ""
	}
	d.Reason, d.Hint = fmt.Sprintf("no rule for %s allows %s %s", req.Host, req.Method, req.Path), "add a [[network.rule]] that allows it to the policy"
	return d, req.Method + " " + req.Host.WithPort(req.Port) + req.Path
}

func refPattern(s string) (string, *problem) {
	if s = strings.TrimSpace(s); !strings.HasPrefix(s, "refs/") || strings.ContainsAny(s, " :?[\\") {
		return "", problemf("%q is not a whole ref", s).fix(`write one such as "refs/heads/agent/*"`)
	}
	return s, nil
}

// GuardsPushes reports whether git.push has an entry.
func (p *Policy) GuardsPushes() bool {
	return slices.ContainsFunc(p.layers, func(l *Layer) bool { return len(l.push) > 0 })
}

// DecidePush gives the verdict on one ref of a git push.
func (p *Policy) DecidePush(ref string, deletes bool) Decision {
	if deletes {
		return Decision{Ask, builtIn + " git.push", "deleting " + ref + " always needs approval", "run oxpen on a terminal, to be asked"}
	}
	// As in a refspec, * also stands for slashes.
	flat := strings.NewReplacer("/", "\x00")
	for _, l := range p.layers {
		for _, e := range l.push {
			if ok, _ := path.Match(flat.Replace(e.Value), flat.Replace(ref)); ok && !strings.Contains(ref, "..") {
				return Decision{Verdict: Allow, Rule: e.Rule}
			}
		}
	}
	return Decision{Ask, builtIn + " git.push", "pushing to " + ref + " needs approval", fmt.Sprintf("add %q to git.push in the policy", ref)}
}
