package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

// A route is the way to a host, checked.
type route struct {
	targets []netip.AddrPort // empty if only the proxy can resolve the name
	proxy   *url.URL
	via     string // what the proxy is asked to connect to; empty if it gets each request instead
}

// local reports whether all that is sent stays on this machine.
func (r route) local() bool {
	return r.proxy == nil && !slices.ContainsFunc(r.targets, func(to netip.AddrPort) bool { return !to.Addr().IsLoopback() })
}

func (l *link) decideAddress(to netip.AddrPort) policy.Decision {
	p := l.authority.Policy()
	// Only an address that passes as public can be this machine's own in disguise. The list is not kept: it changes.
	if d := p.DecideAddress(l.host, to, nil); d.Verdict != policy.Allow || d.Rule != "" {
		return d
	}
	return p.DecideAddress(l.host, to, l.network.addresses())
}

// findRoute resolves the host once. allowed is the decision on its name.
func (l *link) findRoute(ctx context.Context, scheme string, allowed policy.Decision) (route, *refusal) {
	r := route{proxy: l.proxyFor(scheme), via: l.host.WithPort(l.port)}
	addrs, fixed := l.fixedAddresses()
	var err error
	if !fixed {
		if r.proxy != nil {
			// Behind a proxy there may be no name server that knows the world.
			var cancel func()
			ctx, cancel = context.WithTimeout(ctx, time.Second)
			defer cancel()
		}
		addrs, err = l.network.lookUp(ctx, l.host.String())
	}
	if err != nil && r.proxy != nil {
		return r, nil
	} else if err != nil {
		e := event.Decided(event.Connect, l.host.WithPort(l.port), allowed)
		e.Reason, e.Hint = fmt.Sprintf("%s is allowed, but this machine cannot resolve it", l.host), "check the name, and that this machine is online"
		_ = l.recorder.Record(e) // it fails either way
		return r, &refusal{unreachable, policy.Decision{Reason: e.Reason, Hint: e.Hint}}
	}
	var refused policy.Decision
	for _, addr := range addrs {
		target := netip.AddrPortFrom(addr.Unmap(), l.port)
		if d := l.decideAddress(target); d.Verdict == policy.Allow {
			r.targets = append(r.targets, target)
		} else {
			refused = d
		}
	}
	switch {
	// A proxy would pick among the addresses by itself.
	case len(r.targets) == 0 || r.proxy != nil && len(r.targets) < len(addrs):
		return r, l.deny(refused)
	case route{targets: r.targets}.local():
		r.proxy = nil
	case fixed:
		r.via = r.targets[0].String()
	}
	return r, nil
}

func (l *link) fixedAddresses() ([]netip.Addr, bool) {
	if l.host == localhost {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, true
	}
	addr, ok := l.host.Addr()
	if !ok {
		addr, ok = l.authority.Policy().Pinned(l.host)
	}
	return []netip.Addr{addr}, ok
}

var unrecorded = &refusal{forbidden, policy.Decision{Reason: "oxpen cannot record this connection", Hint: "check that the host's disk has room"}}

// open records a connection, and makes it.
func (l *link) open(ctx context.Context, r route, allowed policy.Decision) (*upstream, *refusal) {
	events := []event.Event{event.Decided(event.Connect, l.host.WithPort(l.port), allowed)}
	if l.recorder.Record(events...) != nil {
		return nil, unrecorded
	}
	u := &upstream{link: l, ref: events[0].Seq, began: time.Now()}
	var err error
	if r.proxy != nil {
		u.Conn, err = l.dialProxy(ctx, r.proxy, r.via)
	}
	// Most proxies serve only the web's ports, and the user's other programs go round them.
	if r.proxy == nil || err != nil && l.port != 80 && l.port != 443 && len(r.targets) > 0 {
		u.Conn, err = dialFirst(ctx, l.network, r.targets)
	}
	if err != nil {
		reason := fmt.Sprintf("%s is allowed, but does not answer: %s", l.host.WithPort(l.port), cause(err))
		_ = l.recorder.Record(event.Event{Kind: event.Result, Target: l.host.WithPort(l.port), Ref: u.ref, Reason: reason}) // it has failed either way
		return nil, &refusal{unreachable, policy.Decision{Reason: reason}}
	}
	return u, nil
}

// An upstream is a connection to a server. It counts its bytes, and records them when it is closed.
type upstream struct {
	net.Conn
	link     *link
	ref      int64
	began    time.Time
	up, down atomic.Int64
	closing  sync.Once
	finished atomic.Bool
}

func (u *upstream) Write(p []byte) (int, error) {
	if stop := u.link.account.Spend(policy.Upload, int64(len(p))); stop != nil {
		return 0, &refusal{forbidden, *stop}
	}
	n, err := u.Conn.Write(p)
	u.up.Add(int64(n))
	return n, err
}

func (u *upstream) Read(p []byte) (int, error) {
	n, err := u.Conn.Read(p)
	if n == 0 {
		return 0, err
	} else if stop := u.link.account.Spend(policy.Download, int64(n)); stop != nil {
		return 0, &refusal{forbidden, *stop}
	}
	u.down.Add(int64(n))
	return n, err
}

// ReadFrom splices, unless each byte must be counted before it goes.
func (u *upstream) ReadFrom(r io.Reader) (int64, error) {
	if u.link.account.Limits(policy.Upload) {
		return io.Copy(struct{ io.Writer }{u}, r)
	}
	n, err := io.Copy(u.Conn, r)
	u.up.Add(n)
	return n, err
}

// WriteTo is as ReadFrom.
func (u *upstream) WriteTo(w io.Writer) (int64, error) {
	if u.link.account.Limits(policy.Download) {
		return io.Copy(w, struct{ io.Reader }{u})
	}
	// Most connections end after one small reply, for which a splice's pipe costs more than it saves.
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	const small = 64 << 10
	n, err := io.CopyBuffer(struct{ io.Writer }{w}, io.LimitReader(u.Conn, small), *buf)
	if n == small && err == nil {
		var more int64
		more, err = io.Copy(w, u.Conn)
		n += more
	}
	u.down.Add(n)
	return n, err
}

var buffers = sync.Pool{New: func() any { return new(make([]byte, 32<<10)) }}

func (u *upstream) CloseWrite() error {
	if tcp, ok := u.Conn.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// finish is for when nothing reads or writes any more.
func (u *upstream) finish() {
	u.closing.Do(func() {
		u.Close()
		defer u.finished.Store(true)
		_ = u.link.recorder.Record(event.Event{ // the next event meets a failure
			Kind: event.Result, Ref: u.ref, Duration: seconds(u.began), Address: u.RemoteAddr().String(), BytesUp: u.up.Load(), BytesDown: u.down.Load(),
		})
	})
}

func seconds(since time.Time) float64 { return time.Since(since).Round(time.Millisecond).Seconds() }
