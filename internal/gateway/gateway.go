// Package gateway is a sandbox's only way to the network.
//
// It answers DNS itself, so that a connection's address tells it the name that
// was asked for. It decides on that name, resolves it once, checks each address,
// records, and only then dials. It does not look inside TLS.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

// A Recorder writes the history. What it cannot record does not happen.
type Recorder interface {
	Record(...event.Event) error
}

// An Authority has the policy, and the way to a person.
type Authority interface {
	// Policy may return another from one call to the next.
	Policy() *policy.Policy
	// AskHost turns a verdict of Ask into Allow or Deny. The connection is held meanwhile.
	AskHost(ctx context.Context, conn net.Conn, host policy.Host, port uint16) policy.Decision
}

// maxConnections may be open at once. Each takes up to six of the supervisor's descriptors.
const maxConnections = 2048

// A Gateway serves one sandbox.
type Gateway struct {
	authority Authority
	recorder  Recorder
	network   network
	names     names
	slots     *semaphore.Weighted
}

// New returns a gateway that uses this machine's network.
func New(a Authority, r Recorder) *Gateway {
	return &Gateway{authority: a, recorder: r, network: hostNetwork{}, slots: semaphore.NewWeighted(maxConnections)}
}

// Serve handles a sandbox's traffic until ctx ends. It then closes its
// arguments and every connection, and returns when nothing more is recorded.
// A connection's LocalAddr must be the address that it was meant for.
func (g *Gateway) Serve(ctx context.Context, connections net.Listener, dns net.PacketConn) {
	var running sync.WaitGroup
	defer running.Wait()
	context.AfterFunc(ctx, func() {
		connections.Close()
		dns.Close()
	})
	running.Go(func() { g.serveDNS(dns) })
	for {
		conn, err := connections.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(50 * time.Millisecond) // out of descriptors, until a connection ends
		case g.slots.TryAcquire(1):
			running.Go(func() {
				defer g.slots.Release(1)
				g.handle(ctx, conn)
			})
		default:
			host, port := g.destination(conn)
			_ = g.deny(host, port, policy.Decision{ // there is no room to explain
				Rule: "built-in", Reason: fmt.Sprintf("%d connections are open already", maxConnections), Hint: "close some, and try again",
			})
			reset(conn)
		}
	}
}

func (g *Gateway) destination(conn net.Conn) (policy.Host, uint16) {
	addr, _ := netip.ParseAddrPort(conn.LocalAddr().String()) // no address is refused like a forbidden one
	return g.names.host(addr.Addr().Unmap()), addr.Port()
}

func (g *Gateway) handle(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	host, port := g.destination(conn)
	client := newClient(conn, port)
	server, failure := g.connect(ctx, conn, host, port)
	if failure != nil {
		client.refuse(client.sniff(client.patience()), failure)
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	relay(client, server, func(claimed string) *refusal { return g.checkClaim(host, port, claimed) })
}

func (g *Gateway) decide(ctx context.Context, conn net.Conn, host policy.Host, port uint16) policy.Decision {
	p := g.authority.Policy()
	d := p.Decide(host, port)
	if d.Verdict != policy.Ask {
		return d
	}
	// Nobody should be asked about what a yes would not open.
	if addr, ok := host.Addr(); ok {
		if refused := p.DecideAddress(host, netip.AddrPortFrom(addr, port), g.network.addresses()); refused.Verdict != policy.Allow {
			return refused
		}
	}
	return g.authority.AskHost(ctx, conn, host, port)
}

func (g *Gateway) connect(ctx context.Context, conn net.Conn, host policy.Host, port uint16) (net.Conn, *refusal) {
	decision := g.decide(ctx, conn, host, port)
	if decision.Verdict != policy.Allow {
		return nil, g.deny(host, port, decision)
	}
	allowed := event.Decided(event.Connect, host.WithPort(port), decision)
	addrs, err := g.resolve(ctx, host)
	if err != nil {
		allowed.Reason = fmt.Sprintf("%s is allowed, but this machine cannot resolve it", host)
		allowed.Hint = "check the name, and that this machine is online"
		_ = g.recorder.Record(allowed) // it fails either way
		return nil, &refusal{unreachable, policy.Decision{Reason: allowed.Reason, Hint: allowed.Hint}}
	}
	var targets []netip.AddrPort
	own := g.network.addresses()
	for _, addr := range addrs {
		target := netip.AddrPortFrom(addr.Unmap(), port)
		if d := g.authority.Policy().DecideAddress(host, target, own); d.Verdict == policy.Allow {
			targets = append(targets, target)
		} else {
			decision = d
		}
	}
	if len(targets) == 0 {
		return nil, g.deny(host, port, decision)
	}
	if err := g.recorder.Record(allowed); err != nil {
		return nil, &refusal{forbidden, policy.Decision{Reason: "oxpen cannot record this connection", Hint: "check that the host's disk has room"}}
	}
	server, err := dialFirst(ctx, g.network, targets)
	if err != nil {
		return nil, &refusal{unreachable, policy.Decision{Reason: fmt.Sprintf("%s is allowed, but does not answer: %s", host.WithPort(port), cause(err))}}
	}
	return server, nil
}

func (g *Gateway) resolve(ctx context.Context, host policy.Host) ([]netip.Addr, error) {
	if addr, ok := host.Addr(); ok {
		return []netip.Addr{addr}, nil
	}
	if addr, ok := g.authority.Policy().Pinned(host); ok {
		return []netip.Addr{addr}, nil
	}
	return g.network.lookUp(ctx, host.String())
}

func (g *Gateway) deny(host policy.Host, port uint16, d policy.Decision) *refusal {
	_ = g.recorder.Record(event.Decided(event.Connect, host.WithPort(port), d)) // it is refused either way
	return &refusal{forbidden, d}
}

// checkClaim keeps a connection to one host from asking for another that shares its address.
func (g *Gateway) checkClaim(host policy.Host, port uint16, claimed string) *refusal {
	named, err := policy.ParseHost(claimed)
	if err == nil && named == host {
		return nil
	}
	// A client that resolves names by itself connects to a bare address.
	if _, bare := host.Addr(); err == nil && bare && g.authority.Policy().Decide(named, port).Verdict == policy.Allow {
		return nil
	}
	return g.deny(host, port, policy.Decision{
		Rule:   "built-in",
		Reason: fmt.Sprintf("a connection to %s asked for another host, %.253q", host, claimed),
		Hint:   "connect to that host by its own name",
	})
}
