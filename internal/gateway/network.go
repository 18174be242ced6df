package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// A network is the world outside. Tests put one in its place that only records.
type network interface {
	// lookUp returns at least one address, or an error.
	lookUp(ctx context.Context, name string) ([]netip.Addr, error)
	dial(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// addresses lists this machine's own.
	addresses() []netip.Addr
}

type hostNetwork struct{}

func (hostNetwork) lookUp(ctx context.Context, name string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}

func (hostNetwork) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}

func (hostNetwork) addresses() (own []netip.Addr) {
	addrs, _ := net.InterfaceAddrs() // the ranges of private addresses hold without them
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own
}

const (
	dialTimeout = 30 * time.Second
	headStart   = 250 * time.Millisecond // of each address over the next, as in RFC 8305
)

// dialFirst returns the first connection that any of the targets takes.
func dialFirst(ctx context.Context, n network, targets []netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if len(targets) == 1 {
		return n.dial(ctx, targets[0])
	}
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts, returned := make(chan attempt), make(chan struct{})
	defer close(returned)
	for started, failed := 0, 0; ; {
		var next <-chan time.Time
		if started < len(targets) {
			go func(to netip.AddrPort) {
				conn, err := n.dial(ctx, to)
				select {
				case attempts <- attempt{conn, err}:
				case <-returned:
					if err == nil {
						conn.Close()
					}
				}
			}(targets[started])
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case a := <-attempts:
			if failed++; a.err == nil || failed == len(targets) {
				return a.conn, a.err
			}
		}
	}
}

// cause says why a dial failed, without the addresses, which the sandbox need not know.
func cause(err error) string {
	if failure, ok := errors.AsType[proxyError](err); ok {
		return failure.Error()
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return "timed out"
}
