package image

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/policy"
)

// publicOnly carries requests to the servers that an image names, and their redirects, to public addresses alone.
type publicOnly struct {
	proxy  func(*url.URL) (*url.URL, error) // optional
	lookUp func(ctx context.Context, network, name string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	own    []netip.Addr // this machine's
}

// transportTo trusts the addresses that the host names too, since the user's own mirror may be a private one.
func (c *Cache) transportTo(address string, hosts []string) http.RoundTripper {
	if c.Transport != nil || slices.Contains(hosts, address) {
		return c.transport()
	}
	p := publicOnly{proxy: c.Proxy, lookUp: net.DefaultResolver.LookupNetIP, dial: (&net.Dialer{Timeout: 10 * time.Second}).DialContext}
	addrs, _ := net.InterfaceAddrs() // the ranges of private addresses hold without them
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			p.own = append(p.own, prefix.Addr().Unmap())
		}
	}
	return p
}

func (p publicOnly) RoundTrip(req *http.Request) (_ *http.Response, err error) {
	var proxy *url.URL
	if p.proxy != nil {
		if proxy, err = p.proxy(req.URL); err != nil {
			return nil, finalError{err}
		}
	}
	addrs, err := p.resolve(req.Context(), req.URL.Hostname(), proxy != nil)
	if err != nil {
		return nil, err
	}
	// The proxy is the user's choice, wherever it is.
	t := &http.Transport{Proxy: http.ProxyURL(proxy), DialContext: p.dial, DisableKeepAlives: true, TLSHandshakeTimeout: maxSilence}
	if proxy == nil {
		// A second look-up could give another answer.
		t.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			_, port, _ := net.SplitHostPort(address) // the transport has joined them
			for _, addr := range addrs {
				if conn, err = p.dial(ctx, network, net.JoinHostPort(addr.Unmap().String(), port)); err == nil {
					break
				}
			}
			return conn, err
		}
	}
	return t.RoundTrip(req)
}

// resolve returns a host's addresses if all are public. Behind a proxy there may be no DNS, and so none.
func (p publicOnly) resolve(ctx context.Context, name string, proxied bool) ([]netip.Addr, error) {
	notPublic := finalError{fmt.Errorf("%s is not a public address", name)}
	host, err := policy.ParseHost(name)
	addr, literal := host.Addr()
	if err != nil || host.Loopback() || !literal && !strings.Contains(host.String(), ".") {
		return nil, notPublic
	}
	addrs := []netip.Addr{addr}
	if !literal {
		if addrs, err = p.lookUp(ctx, "ip", host.String()); err != nil && !proxied {
			return nil, err
		}
	}
	for _, addr := range addrs {
		if policy.Merge().DecideAddress(host, netip.AddrPortFrom(addr, 0), p.own).Verdict != policy.Allow {
			return nil, notPublic
		}
	}
	return addrs, nil
}
