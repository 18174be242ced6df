package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

// HostProxy reads HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. It returns nil if none is set.
func HostProxy() func(*url.URL) (*url.URL, error) {
	c, all := httpproxy.FromEnvironment(), cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	if c.HTTPProxy, c.HTTPSProxy = cmp.Or(c.HTTPProxy, all), cmp.Or(c.HTTPSProxy, all); c.HTTPProxy+c.HTTPSProxy == "" {
		return nil
	}
	return c.ProxyFunc()
}

func (l *link) proxyFor(scheme string) *url.URL {
	if l.Proxy == nil {
		return nil
	}
	u, _ := l.Proxy(&url.URL{Scheme: scheme, Host: l.host.WithPort(l.port)}) // it fails only in a CGI program
	return u
}

// A proxyError can be shown in the sandbox: it has neither the proxy's name nor its password.
type proxyError string

func (e proxyError) Error() string { return "the host's proxy " + string(e) }

// A connected hands a connection to the SOCKS client.
type connected struct{ conn net.Conn }

func (c connected) Dial(string, string) (net.Conn, error) { return c.conn, nil }

// dialProxy returns a tunnel to via, or if that is empty a connection to the proxy. Its address is the user's choice, and is not checked.
func (l *link) dialProxy(ctx context.Context, u *url.URL, via string) (net.Conn, error) {
	port, _ := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme], "1080"), 10, 16) // then it does not answer
	addr, err := netip.ParseAddr(u.Hostname())
	addrs := []netip.Addr{addr}
	if err != nil {
		if addrs, err = l.network.lookUp(ctx, u.Hostname()); err != nil {
			return nil, proxyError("cannot be found")
		}
	}
	var targets []netip.AddrPort
	for _, addr := range addrs {
		targets = append(targets, netip.AddrPortFrom(addr, uint16(port)))
	}
	conn, err := dialFirst(ctx, l.network, targets)
	if err != nil {
		return nil, proxyError("does not answer")
	}
	bare := conn
	defer context.AfterFunc(ctx, func() { bare.Close() })()
	_ = conn.SetDeadline(time.Now().Add(dialTimeout)) // if this fails, so does the next step
	if u.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: u.Hostname(), RootCAs: l.roots()})
	}
	if strings.HasPrefix(u.Scheme, "socks") {
		err = openSOCKS(conn, u, via)
	} else if via != "" {
		err = openTunnel(conn, u, via)
	}
	if err = cmp.Or(err, conn.SetDeadline(time.Time{})); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func openSOCKS(conn net.Conn, u *url.URL, via string) error {
	dialer, err := proxy.FromURL(u, connected{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", via)
	}
	if err != nil {
		return proxyError("refuses")
	}
	return nil
}

func openTunnel(conn net.Conn, u *url.URL, via string) error {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", via)
	if password, _ := u.User.Password(); u.User != nil {
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)) + "\r\n"
	}
	_, err := io.WriteString(conn, request+"\r\n")
	// A byte at a time, because the server may speak first.
	var reply []byte
	for b := make([]byte, 1); err == nil && len(reply) < maxLine && !strings.HasSuffix(strings.ReplaceAll(string(reply[max(len(reply)-4, 0):]), "\r", ""), "\n\n"); {
		_, err = io.ReadFull(conn, b)
		reply = append(reply, b[0])
	}
	var version string
	var code int
	if _, scanErr := fmt.Sscan(string(reply), &version, &code); err != nil || scanErr != nil {
		return proxyError("gives no answer that can be read, or is not trusted")
	} else if code/100 != 2 {
		return proxyError(fmt.Sprint("answers ", code))
	}
	return nil
}
