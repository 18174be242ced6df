// Package hindsight holds a recorded session against a policy: what a file would decide otherwise, and what
// rules the session needed.
//
// It knows only what was recorded: no query, no request to a host that was not inspected, and of a push
// only the refs that were asked about.
package hindsight

import (
	"errors"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/policyfile"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/policy"
)

// maxRequests is how many different ones a session may have made.
const maxRequests = 500_000

// pushed is the kind of a request for one ref.
const pushed event.Kind = "push"

// A request is one that a rule decided, once or more.
type request struct {
	kind              event.Kind
	target, program   string
	arguments, secret string
	was               policy.Verdict // by the policy, before any answer
	allowed           bool
	rule              string
	key               string // under which that rule stood, if the history has it
}

// fromPreset reports whether the rule is one that every user of that agent or toolchain has.
func (r request) fromPreset() bool {
	return strings.HasPrefix(r.rule, "builtin:") || strings.Contains(r.rule, "/oxpen/presets/")
}

// A Past is what a session asked for and used.
type Past struct {
	requests  []request // in the order of their first time
	counts    map[request]int
	listing   policyfile.Listing    // of all its runs
	keys      map[string]string     // of the latest run, by rule
	inspected map[string]bool       // by host:port
	byRequest map[string]bool       // likewise: a request was approved there, and not its whole host
	addresses map[string]netip.Addr // likewise
	dialled   map[int64]string      // by the event's seq, until its result
	published []string
	shared    []string
	run, most usage
}

// usage is of one run.
type usage struct {
	time                               time.Duration
	requests, download, upload, tokens int64
}

// Read takes a session's events, in order.
func Read(events iter.Seq2[event.Event, error]) (*Past, error) {
	p := &Past{counts: map[request]int{}, inspected: map[string]bool{}, byRequest: map[string]bool{}, addresses: map[string]netip.Addr{}, dialled: map[int64]string{}}
	for e, err := range events {
		if err != nil {
			return nil, err
		} else if p.add(e); len(p.requests) > maxRequests {
			return nil, hint.With(errors.New("the session made more than 500,000 different requests"), "use a shorter one")
		}
		p.most = usage{
			max(p.most.time, p.run.time), max(p.most.requests, p.run.requests), max(p.most.download, p.run.download),
			max(p.most.upload, p.run.upload), max(p.most.tokens, p.run.tokens),
		}
	}
	return p, nil
}

func (p *Past) add(e event.Event) {
	switch e.Kind {
	case event.Start:
		p.begin(policyfile.ParseListing(e.Policy))
	case event.End:
		p.run.time = time.Duration(e.Duration * float64(time.Second))
	case event.Usage:
		p.run.tokens += e.InputTokens + e.OutputTokens
	case event.Result:
		if host, ok := p.dialled[e.Ref]; ok {
			p.run.download, p.run.upload = p.run.download+e.BytesDown, p.run.upload+e.BytesUp
			if addr, err := netip.ParseAddrPort(e.Address); err == nil {
				p.addresses[host] = addr.Addr()
			}
			delete(p.dialled, e.Ref)
		}
	case event.Publish:
		if _, inside, ok := strings.Cut(e.Target, " → "); ok && !strings.HasSuffix(e.Rule, " login") {
			p.published = append(p.published, inside)
		}
	case event.Share:
		if !e.Denied() {
			p.shared = append(p.shared, e.Target)
		}
	case event.Approval:
		p.answer(e)
	case event.File:
		if e.Change != "" {
			p.count(request{kind: e.Kind, target: e.Target, was: policy.Allow, allowed: true})
		}
	case event.Connect, event.HTTP, event.Exec, event.MCP:
		p.decided(e)
	default:
	}
}

func (p *Past) begin(listing policyfile.Listing) {
	p.run, p.listing, p.keys = usage{}, append(p.listing, listing...), map[string]string{}
	for _, l := range listing {
		// One line can hold several keys.
		if p.keys[l.Rule] != "network.rule" {
			p.keys[l.Rule] = l.Key
		}
	}
}

func (p *Past) count(r request) {
	if p.counts[r]++; p.counts[r] == 1 {
		p.requests = append(p.requests, r)
	}
}

func (p *Past) answer(e event.Event) {
	if e.Verdict == nil {
		return
	}
	if refs, _, ok := strings.Cut(e.Target, " in http"); ok && strings.HasPrefix(refs, "a git push ") {
		for what := range strings.SplitSeq(refs, ", ") {
			if ref, ok := strings.CutPrefix(what, "a git push to "); ok {
				p.count(request{kind: pushed, target: ref, was: policy.Ask, allowed: !e.Denied()})
			}
		}
	} else if _, url, ok := strings.Cut(e.Target, " "); ok && strings.HasPrefix(url, "http") && !e.Denied() {
		p.byRequest[originOf(url)] = true
	}
}

func originOf(url string) string {
	_, host, port, _ := session.Destination(url) // what is none matches nothing
	return host.WithPort(port)
}

func (p *Past) decided(e event.Event) {
	r := request{kind: e.Kind, target: e.Target, program: e.Program, arguments: e.Arguments, secret: string(e.Secrets), allowed: !e.Denied(), rule: e.Rule, key: p.keys[e.Rule]}
	if e.Kind == event.HTTP {
		_, url, _ := strings.Cut(e.Target, " ")
		p.inspected[originOf(url)] = true
	} else if e.Kind == event.Connect && r.allowed {
		p.dialled[e.Seq] = e.Target
	}
	if r.allowed && (e.Kind == event.HTTP || e.Kind == event.Connect && !p.inspected[e.Target]) {
		p.run.requests++
	}
	var byRule bool
	// A connection to a server of MCP is oxpen's own.
	if r.was, byRule = verdictOf(e); byRule && (e.Kind == event.MCP || !strings.HasPrefix(r.key, "mcp.")) {
		p.count(r)
	}
}

// An event says only how a request ended, so its words tell how it came to that.
var (
	unanswered = []string{"with --ask wait", "`oxpen approve ", "before an answer came", "too many requests wait", "is refused unasked", "the user denied "}
	refusals   = []string{" is a denied ", " is not an allowed ", " is denied", "no rule for ", " needs its argument "}
)

// verdictOf reports false for what something else refused, such as a limit or the check of an address.
func verdictOf(e event.Event) (v policy.Verdict, byRule bool) {
	says := func(words string) bool { return strings.Contains(e.Reason, words) || strings.Contains(e.Hint, words) }
	switch {
	case strings.HasPrefix(e.Rule, "approved: "):
		return policy.Ask, true
	case !e.Denied():
		return policy.Allow, true
	case e.Kind == event.HTTP && (strings.HasSuffix(e.Rule, "git.push") || says("a git push")):
		return policy.Deny, false
	case slices.ContainsFunc(unanswered, says):
		return policy.Ask, true
	}
	return policy.Deny, slices.ContainsFunc(refusals, says) && !says("a denied address")
}
