package policy

import (
	"fmt"
	"net/netip"
	"slices"
)

const builtIn = "built-in"

// Decide gives the verdict on a connection by its host's name alone. Before
// dialling, pass each of the host's addresses to [Policy.DecideAddress].
func (p *Policy) Decide(host Host, port uint16) Decision {
	return p.strictest(func(p *Policy) Decision { return p.decideAlone(host, port) })
}

func (p *Policy) decideAlone(host Host, port uint16) Decision {
	name := host.Entry(port)
	if rule, ok := p.deniesAlone(host, port); ok {
		return Decision{Deny, rule, name + " is a denied host", "remove it from network.deny; no other rule or flag overrides that list"}
	}
	if granted, ok := p.hostPort(host, port); ok {
		return Decision{Verdict: Allow, Rule: granted.Rule}
	}
	allowIt := "run oxpen with --allow " + name + ", or add it to network.allow in the policy"
	if host.addr.IsValid() {
		if class, what := classify(host.addr); class == forbidden {
			return never(host, host.addr, what)
		}
	}
	for _, l := range p.layers {
		if rule, ok := l.ask.find(host, port); ok {
			return Decision{Ask, rule, name + " needs approval", "run oxpen with --allow " + name}
		}
		if rule, ok := l.allow.find(host, port); ok {
			return Decision{Verdict: Allow, Rule: rule}
		}
	}
	d := Decision{Verdict: Ask, Rule: builtIn + " network.default"}
	if i := slices.IndexFunc(p.layers, func(l *Layer) bool { return l.fallback != nil }); i >= 0 {
		d = *p.layers[i].fallback
	} else if p.alone {
		d = Decision{Verdict: Allow}
	}
	if d.Verdict != Allow {
		d.Reason, d.Hint = name+" is not an allowed host", allowIt
	}
	return d
}

func (p *Policy) denies(host Host, port uint16) (rule string, ok bool) {
	for _, b := range p.bounds {
		if rule, ok = b.deniesAlone(host, port); ok {
			return rule, true
		}
	}
	return p.deniesAlone(host, port)
}

func (p *Policy) deniesAlone(host Host, port uint16) (rule string, ok bool) {
	for _, l := range p.layers {
		if rule, ok = l.deny.find(host, port); ok {
			break
		}
	}
	return rule, ok
}

// Pinned returns the address that network.hosts gives to host.
func (p *Policy) Pinned(host Host) (netip.Addr, bool) {
	pin, ok := p.pin(host)
	return pin.addr, ok
}

func (p *Policy) pin(host Host) (pin, bool) {
	for _, l := range p.granting("network.hosts") {
		if pin, ok := l.pins[host.name]; ok {
			return pin, true
		}
	}
	return pin{}, false
}

// DecideAddress says whether an allowed host may be reached at addr. own holds
// this machine's addresses, which count as private whatever their range.
func (p *Policy) DecideAddress(host Host, addr netip.AddrPort, own []netip.Addr) Decision {
	ip := AddrHost(addr.Addr()).addr
	class, what := classify(ip)
	if class == forbidden {
		return never(host, ip, what)
	}
	if rule, ok := p.denies(AddrHost(carried(ip)), addr.Port()); ok {
		return Decision{Deny, rule, leadsTo(host, ip, "a denied address"), "remove the address from network.deny"}
	}
	if class == public && slices.Contains(own, ip) {
		class, what = private, "this machine's own address"
	}
	if class == public {
		return Decision{Verdict: Allow}
	}
	if granted, ok := p.hostPort(host, addr.Port()); ok && ip.IsLoopback() {
		return Decision{Verdict: Allow, Rule: granted.Rule}
	}
	if pin, ok := p.pin(host); ok && pin.addr == ip {
		return Decision{Verdict: Allow, Rule: pin.rule}
	}
	for _, l := range p.granting("network.private") {
		rule, ok := l.private.find(host, addr.Port())
		if !ok && host.addr.IsValid() {
			// To allow the very address is as explicit as a rule can be.
			rule, ok = l.allow.exact(hostPattern{host: host, port: addr.Port()})
		}
		if ok {
			return Decision{Verdict: Allow, Rule: rule}
		}
	}
	return Decision{Deny, builtIn + " network.private", leadsTo(host, ip, what),
		fmt.Sprintf("if that is expected, add %q to network.private in the policy", host)}
}

func never(host Host, addr netip.Addr, what string) Decision {
	return Decision{Deny, builtIn, leadsTo(host, addr, what), "no rule can allow this address"}
}

func leadsTo(host Host, addr netip.Addr, what string) string {
	if host.addr.IsValid() {
		return fmt.Sprintf("%s is %s", addr, what)
	}
	return fmt.Sprintf("%s resolves to %s, %s", host, addr, what)
}
