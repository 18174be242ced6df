// Package policy reads policy files and decides requests under them.
//
// Parsing is strict: a key that is unknown, or a value that could mean two
// things, is an error. Deciding is pure, and anything unset denies.
package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// A Verdict is the answer to a request. One that nobody set denies.
type Verdict uint8

// The verdicts, strictest first.
const (
	Deny Verdict = iota
	Ask          // wait for a person; no answer means Deny
	Allow
)

var verdictNames = []string{Deny: "deny", Ask: "ask", Allow: "allow"}

func (v Verdict) String() string {
	if v > Allow {
		v = Deny
	}
	return verdictNames[v]
}

// MarshalText gives the word that policy files use.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads "deny", "ask" or "allow".
func (v *Verdict) UnmarshalText(text []byte) error {
	i := slices.Index(verdictNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a verdict", text)
	}
	*v = Verdict(i)
	return nil
}

// A Decision is shown as is to the agent, to the user and in the history.
type Decision struct {
	Verdict Verdict
	Rule    string // where it came from, such as "policy.toml:12"
	Reason  string // such as "example.com is not an allowed host"
	Hint    string // how the user can allow it, unless it is allowed
}

// An Entry is one item of a list in a policy.
type Entry struct {
	Value string
	Rule  string // where it came from
}

// Files is the [files] table.
type Files struct {
	Read, Write         []Entry // host paths: absolute, or starting with ~/
	Hide, Show, Protect []Entry // patterns in the workspace
}

// Env is the [env] table.
type Env struct {
	Pass []Entry // names, in which * stands for any text
	Set  map[string]string
}

// A Switch is a setting that is on or off.
type Switch struct {
	On   bool
	Rule string // where it came from; empty if no layer set it
}

// A Layer is one source of rules: a file, or the flags of a run.
type Layer struct {
	name     string
	settings []setting // as they were written
	extends  []Entry   // files and URLs
	bases    []*Layer  // what those hold, lowest first
	forbid   []Entry
	tests    []*Test

	files             Files
	env               Env
	nested, clipboard Switch

	allow, ask, deny, private hostSet
	fallback                  *Decision // network.default
	pins                      map[string]pin

	allowed []Entry // allow, as it was written

	rules      []*httpRule
	rulesOf    map[hostPattern][]*httpRule // by host, without the port
	secrets    []*Secret
	push       []Entry
	publish    []Port
	hostPorts  []Port
	limits     []Limit
	servers    []*Server
	toolchains toolchains
	preset     string
	history    history
	vm         VM

	commands struct {
		allow, ask, deny []commandRule
		fallback         *Decision
	}
	timeout time.Duration
	repos   map[string]*Layer

	digest [sha256.Size]byte
}

type pin struct {
	addr netip.Addr
	rule string
}

// A Policy is layers merged. It is safe for concurrent use.
type Policy struct {
	Files     Files
	Env       Env
	Nested    Switch
	Clipboard Switch
	// Timeout is how long a request waits for an answer.
	Timeout time.Duration
	Secrets []*Secret // by name
	Servers []*Server // of MCP, by name
	Limits  []Limit   // those that a layer sets
	// Publish opens the sandbox's ports on the host's loopback, and HostPorts the host's in the sandbox.
	Publish, HostPorts []Port
	History            History
	VM                 VM

	layers []*Layer // highest first
	// bounds are decided beside it, and the strictest verdict wins.
	bounds []*Policy
	// alone is set for an organisation's, which has no built-in rules: what it leaves open, it allows.
	alone bool
}

// Merge stacks layers, lowest first, on the built-in defaults.
func Merge(files ...*Layer) *Policy {
	var layers []*Layer
	for _, l := range files {
		layers = append(layers, l.parts()...)
	}
	p := &Policy{Env: Env{Set: map[string]string{}}, Timeout: 5 * time.Minute, History: defaultHistory(), layers: slices.Clone(layers)}
	slices.Reverse(p.layers)
	for _, l := range layers {
		p.Files.Read = append(p.Files.Read, l.files.Read...)
		p.Files.Write = append(p.Files.Write, l.files.Write...)
		p.Files.Hide = append(p.Files.Hide, l.files.Hide...)
		p.Files.Show = append(p.Files.Show, l.files.Show...)
		p.Files.Protect = append(p.Files.Protect, l.files.Protect...)
		p.Env.Pass = append(p.Env.Pass, l.env.Pass...)
		maps.Copy(p.Env.Set, l.env.Set)
		p.Secrets = replaced(p.Secrets, l.secrets, func(s *Secret) string { return s.Name })
		p.Servers = replaced(p.Servers, l.servers, func(s *Server) string { return s.Name })
		p.Limits = replaced(p.Limits, l.limits, Limit.Name)
		p.Publish = replaced(p.Publish, l.publish, Port.key)
		p.HostPorts = replaced(p.HostPorts, l.hostPorts, Port.key)
		p.Timeout = cmp.Or(l.timeout, p.Timeout)
		p.History = p.History.under(l.history)
		p.VM = VM{cmp.Or(l.vm.Image, p.VM.Image), append(p.VM.Packages, l.vm.Packages...)}
		if l.nested.Rule != "" {
			p.Nested = l.nested
		}
		if l.clipboard.Rule != "" {
			p.Clipboard = l.clipboard
		}
	}
	return p
}

// replaced returns a list with more items, each in the place of any with its key, sorted by key.
func replaced[T any](list, items []T, key func(T) string) (merged []T) {
	if len(items) == 0 {
		return slices.Clone(list)
	}
	byKey := map[string]T{}
	for _, item := range slices.Concat(list, items) {
		byKey[key(item)] = item
	}
	for _, k := range slices.Sorted(maps.Keys(byKey)) {
		merged = append(merged, byKey[k])
	}
	return merged
}

// Hash identifies the text of all the layers.
func (p *Policy) Hash() string {
	h := sha256.New()
	for _, l := range p.layers {
		if !isURL(l.name) { // its hash is in the text that names it
			h.Write(l.digest[:])
		}
	}
	for _, b := range p.bounds {
		h.Write([]byte(b.Hash()))
	}
	return hex.EncodeToString(h.Sum(nil))
}

// AllowFlags returns the layer that --allow flags make.
func AllowFlags(hosts []string) (*Layer, error) {
	l := &Layer{digest: sha256.Sum256(fmt.Appendf(nil, "%q", hosts))}
	for _, host := range hosts {
		l.noteFlag("network.allow", Entry{host, "--allow " + host})
		if err := l.addAllow(Entry{host, "--allow " + host}); err != nil {
			return nil, err.at("--allow")
		}
	}
	return l, nil
}
