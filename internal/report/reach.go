package report

import (
	"slices"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/text"
)

func egress() []check {
	return []check{
		{"The gateway is the only way out", "network namespace", onlyWayOut, event.Security},
		{"Only allowed hosts are reached", "gateway", allowedHosts, event.Detail},
		{"No private address is reached", "gateway", privateAddresses, event.Detail},
		{"Every request to an allowed host is inspected", "gateway", inspection, event.Detail},
	}
}

func hostIntegrations() []check {
	return []check{
		{"The host's sockets, such as Docker's, are absent", "mounts", sockets, event.Security},
		{"No port of the host is open in the sandbox", "network namespace", hostPorts, event.Security},
		{"No port of the sandbox is open to the host", "network namespace", publishedPorts, event.Security},
		{"The clipboard is out of reach", "terminal filter", clipboard, event.Security},
		{"No MCP server acts for the agent from outside", "MCP relay", servers, event.Security},
	}
}

func (k Kernel) networkIsClosed() bool {
	return slices.Contains(k.Namespaces, "net") && slices.Equal(k.Interfaces, Names{"lo"})
}

func onlyWayOut(v view) finding {
	if len(v.Kernel.Interfaces) > 1 {
		return open("its network has %s", list(v.Kernel.Interfaces))
	} else if !v.Kernel.networkIsClosed() {
		return assumed(untold)
	}
	return evidenced("its network has no interface but loopback")
}

func allowedHosts(v view) finding {
	if v.Setup.AnyHost != "" {
		return open("network.default = \"allow\", or a rule as wide, lets it reach any public host (%s)", v.Setup.AnyHost)
	} else if v.connections.total()+v.requests.total() == 0 {
		return assumed("no connection was tried")
	}
	return evidenced("%s", phrases(
		text.Count(v.connections.allowed, "connection")+" allowed"+naming(", to", v.reached.sorted()),
		text.Count(v.connections.refused+v.requests.refused, "refusal")))
}

func privateAddresses(v view) finding {
	switch {
	case len(v.private) > 0:
		return open("by a rule, or as the host's proxy: %s", list(v.private.sorted()))
	case v.unsettled > 0:
		return assumed("no address is on record for %s, still open or cut off", text.Count(v.unsettled, "connection"))
	case len(v.public) == 0:
		return assumed("no address was dialled")
	}
	return evidenced("only public ones were dialled: %s", list(v.public.sorted()))
}

func inspection(v view) finding {
	unread := v.unread()
	switch {
	case len(unread) > 0:
		return open("passed without inspection: %s", list(unread))
	case len(v.Setup.Uninspected) > 0:
		return open("would pass without inspection: %s", list(v.Setup.Uninspected))
	case v.Setup.AnyHost != "":
		return open("any host without a rule or a secret would pass without inspection")
	case v.requests.total() == 0:
		return assumed("no request was made")
	}
	return evidenced("%s read, %d refused", text.Count(v.requests.total(), "request"), v.requests.refused)
}

func sockets(v view) finding {
	if len(v.Setup.Write) > 0 {
		return open("files.write also opens any socket in %s", list(v.Setup.Write))
	}
	return assumed("/run, /tmp and the home are its own; `oxpen doctor` tests this")
}

func hostPorts(v view) finding {
	if len(v.Setup.HostPorts) > 0 {
		return open("host ports are open in the sandbox: %s", list(v.Setup.HostPorts))
	} else if !v.Kernel.networkIsClosed() {
		return assumed(untold)
	}
	return evidenced("it has a loopback of its own, and no host port was granted")
}

func publishedPorts(v view) finding {
	if len(v.published) > 0 {
		return open("published: %s", list(v.published.sorted()))
	} else if !v.Kernel.networkIsClosed() {
		return assumed(untold)
	}
	return evidenced("it has a network of its own, and no port was published")
}

func clipboard(v view) finding {
	if v.Setup.Clipboard {
		return open("sandbox.clipboard lets it set the clipboard; it cannot read it")
	}
	return assumed("clipboard commands are taken out of a terminal's output")
}

func servers(v view) finding {
	if len(v.Setup.Servers) > 0 {
		return open("what a server does with an allowed call is not seen: %s", list(v.Setup.Servers))
	}
	return assumed("the policy declares none")
}
