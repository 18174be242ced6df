package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A Port joins one on the host's loopback and one in the sandbox.
type Port struct {
	Host, Inside uint16 // a Host of 0 is any that is free
	Rule         string
}

func (p Port) key() string { return fmt.Sprintf("%05d:%05d", p.Inside, p.Host) }

const maxPorts = 64

// localhost is the host's loopback, as rules and secrets name it.
var localhost = Host{name: "localhost"}

// ParsePort reads "PORT" or "HOST_PORT:PORT".
func ParsePort(text string) (Port, error) {
	p, prob := parsePort(text)
	if prob != nil {
		return p, prob
	}
	return p, nil
}

func parsePort(text string) (Port, *problem) {
	outer, inner, mapped := strings.Cut(strings.TrimSpace(text), ":")
	if !mapped {
		inner = outer
	}
	host, err1 := strconv.ParseUint(outer, 10, 16)
	inside, err2 := strconv.ParseUint(inner, 10, 16)
	if err1 != nil || err2 != nil || inside == 0 {
		return Port{}, problemf("%q is no port from 1 to 65535", text).fix("write 3000, or 8080:3000 to publish it as 8080; ports are opened on the loopback only")
	}
	return Port{Host: uint16(host), Inside: uint16(inside)}, nil
}

func addPort(list *[]Port, e Entry, mayMap bool) *problem {
	p, prob := parsePort(e.Value)
	switch p.Rule = e.Rule; {
	case prob != nil:
		return prob
	case !mayMap && p.Host != p.Inside:
		return problemf("a host's port keeps its number, so it cannot be %q", e.Value).fix("write the port alone")
	case len(*list) == maxPorts:
		return problemf("there are more than %d ports", maxPorts).fix("name only those that are needed")
	}
	*list = append(*list, p)
	return nil
}

func (s setting) toPorts(list *[]Port, mayMap bool) *problem {
	if s.items = slices.Clone(s.items); s.kind == unstable.Integer || s.kind == unstable.String {
		s.kind, s.items = unstable.Array, []setting{s}
	}
	for i, item := range s.items {
		if item.kind == unstable.Integer {
			s.items[i].kind, s.items[i].text = unstable.String, strings.ReplaceAll(item.text, "_", "")
		}
	}
	if s.kind != unstable.Array {
		return problemf("%s must be a list of ports", s.name()).fix("write it as [3000]")
	}
	return s.each(func(e Entry) *problem { return addPort(list, e, mayMap) })
}

func (l *Layer) setPublish(s setting) *problem   { return s.toPorts(&l.publish, true) }
func (l *Layer) setHostPorts(s setting) *problem { return s.toPorts(&l.hostPorts, false) }

// PortFlags returns the layer that --publish and --host-port flags make.
func PortFlags(publish, hostPorts []string) (*Layer, error) {
	l := &Layer{digest: sha256.Sum256(fmt.Appendf(nil, "%q %q", publish, hostPorts))}
	for _, text := range publish {
		l.noteFlag("network.publish", Entry{text, "--publish " + text})
		if prob := addPort(&l.publish, Entry{text, "--publish " + text}, true); prob != nil {
			return nil, prob.at("--publish")
		}
	}
	for _, text := range hostPorts {
		l.noteFlag("network.host_ports", Entry{text, "--host-port " + text})
		if prob := addPort(&l.hostPorts, Entry{text, "--host-port " + text}, false); prob != nil {
			return nil, prob.at("--host-port")
		}
	}
	return l, nil
}

func (p *Policy) hostPort(host Host, port uint16) (Port, bool) {
	i := slices.IndexFunc(p.HostPorts, func(granted Port) bool { return granted.Host == port })
	if host != localhost || i < 0 {
		return Port{}, false
	}
	return p.HostPorts[i], true
}
