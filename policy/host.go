package policy

import (
	"fmt"
	"iter"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// A Host is a name or an IP address in its one canonical form. Rules, DNS
// questions, SNI and Host headers all pass through [ParseHost], so that no
// name can be read in two ways.
type Host struct {
	name string
	addr netip.Addr
}

// ParseHost reads a host without a port. Names must be ASCII, as on the wire.
func ParseHost(s string) (Host, error) {
	if addr, err := netip.ParseAddr(unbracket(s)); err == nil && addr.Zone() == "" {
		return AddrHost(addr), nil
	}
	name := strings.TrimSuffix(s, ".")
	if len(name) > 253 {
		return Host{}, fmt.Errorf("a host name of %d bytes is too long", len(name))
	}
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || strings.ContainsFunc(label, notInName) {
			return Host{}, fmt.Errorf("%q is not a host name", s)
		}
	}
	name = strings.ToLower(name)
	// Resolvers read 127.1 and 0x7f000001 as addresses.
	last := strings.ToLower(labels[len(labels)-1])
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") && strings.Trim(last[2:], "0123456789abcdef") == "" {
		return Host{}, fmt.Errorf("%q is neither a host name nor a whole IP address", s)
	}
	return Host{name: name}, nil
}

func unbracket(s string) string {
	if len(s) > 2 && s[0] == '[' && s[len(s)-1] == ']' {
		return s[1 : len(s)-1]
	}
	return s
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// AddrHost returns the host that is known only by its address.
func AddrHost(addr netip.Addr) Host {
	addr = addr.Unmap().WithZone("")
	return Host{name: addr.String(), addr: addr}
}

func (h Host) String() string { return h.name }

// Addr returns the address, if h is one and not a name.
func (h Host) Addr() (netip.Addr, bool) { return h.addr, h.addr.IsValid() }

// Loopback reports whether h means the machine that uses it.
func (h Host) Loopback() bool {
	return h.addr.IsLoopback() || h.name == "localhost" || strings.HasSuffix(h.name, ".localhost")
}

// WithPort gives "host:port".
func (h Host) WithPort(port uint16) string {
	return net.JoinHostPort(h.name, strconv.Itoa(int(port)))
}

// Entry gives what network.allow needs for h at port. For either of the web's ports, that covers both.
func (h Host) Entry(port uint16) string {
	if slices.Contains(webPorts, port) {
		return h.name
	}
	return h.WithPort(port)
}

// A hostPattern is an entry of a host list.
type hostPattern struct {
	host     Host // zero for "*"
	wildcard bool // any name beneath host, but not host itself
	port     uint16
}

const patternForms = `write a host as "example.com", "*.example.com" or "db.example.com:5432"`

// parsePattern takes a host as people write it: in any case, in Unicode, or pasted as a URL.
func parsePattern(text string) (hostPattern, *problem) {
	var p hostPattern
	s := strings.TrimSpace(text)
	if scheme, rest, ok := strings.Cut(s, "://"); ok {
		if !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
			return p, problemf("only http and https URLs can stand for a host, not %s", scheme).fix(patternForms)
		}
		s = rest
	}
	s = strings.TrimSuffix(s, "/")
	if strings.Contains(s, "@") {
		// The entry is left out of the message, because it may hold a password.
		return p, problemf("a host cannot have a user name or password").fix(patternForms)
	}
	if strings.ContainsAny(s, "/?#") {
		return p, problemf("%q is more than a host: a rule here covers a whole host, never a path or a range", text).fix(patternForms)
	}
	if host, port, err := net.SplitHostPort(s); err == nil {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return p, problemf("%q has no port from 1 to 65535", text).fix(patternForms)
		}
		s, p.port = host, uint16(n)
	}
	if s == "*" {
		p.wildcard = true
		return p, nil
	}
	s, p.wildcard = strings.CutPrefix(s, "*.")
	var err error
	if utf8.RuneCountInString(s) != len(s) {
		s, err = idna.Lookup.ToASCII(s)
	}
	if err == nil {
		p.host, err = ParseHost(s)
	}
	if err != nil || p.wildcard && p.host.addr.IsValid() {
		return p, problemf("%q is not a host name or an IP address", text).fix(patternForms)
	}
	return p, nil
}

// A hostSet finds a host's rule in one look-up per label, however many rules there are.
type hostSet map[hostPattern]string

// add records p. With no port of its own, p covers the ports given, or else all.
func (s *hostSet) add(p hostPattern, rule string, ports ...uint16) {
	if *s == nil {
		*s = hostSet{}
	}
	if p.port != 0 || len(ports) == 0 {
		ports = []uint16{p.port}
	}
	for _, p.port = range ports {
		if _, ok := (*s)[p]; !ok {
			(*s)[p] = rule
		}
	}
}

// find returns the most specific rule that covers host and port.
func (s hostSet) find(host Host, port uint16) (rule string, ok bool) {
	if len(s) == 0 {
		return "", false
	}
	for p := range host.patterns() {
		p.port = port
		if rule, ok = s.exact(p); ok {
			break
		}
	}
	return rule, ok
}

// patterns yields all that cover h, without a port, the most specific first.
func (h Host) patterns() iter.Seq[hostPattern] {
	return func(yield func(hostPattern) bool) {
		parent := h.name
		if h.addr.IsValid() {
			parent = "" // only "*" covers an address
		}
		for goOn := yield(hostPattern{host: h}); goOn; {
			_, parent, _ = strings.Cut(parent, ".")
			goOn = yield(hostPattern{host: Host{name: parent}, wildcard: true}) && parent != ""
		}
	}
}

func (s hostSet) exact(p hostPattern) (rule string, ok bool) {
	if rule, ok = s[p]; !ok {
		p.port = 0
		rule, ok = s[p]
	}
	return rule, ok
}

func (p hostPattern) String() string {
	name := p.host.name
	if p.wildcard {
		name = strings.TrimSuffix("*."+name, ".")
	}
	if p.port != 0 {
		return net.JoinHostPort(name, strconv.Itoa(int(p.port)))
	}
	return name
}

// parseTarget is parsePattern where a host's port that is opened in the sandbox can be meant too.
func parseTarget(text string) (hostPattern, *problem) {
	p, prob := parsePattern(text)
	if p.host.Loopback() && !p.wildcard && (!p.host.addr.IsValid() || p.host.addr.Is6() || p.host.name == "127.0.0.1") {
		p.host = localhost
	}
	return p, prob
}
