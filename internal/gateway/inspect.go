package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oxpen/oxpen/policy"
)

// An inspection serves the requests of one connection, each by itself.
type inspection struct {
	*link
	run, ctx context.Context // the run's, and the connection's
	scheme   string
	standing *policy.Decision // on the host, if it has no rules

	mu        sync.Mutex
	route     *route
	transport *http.Transport
	upstreams []*upstream
	ended     bool
	serving   sync.WaitGroup
}

// A peeked is a client's connection with what was read ahead. It tells when it is closed.
type peeked struct {
	net.Conn
	in     io.Reader
	closed func()
}

func (p peeked) Read(b []byte) (int, error) { return p.in.Read(b) }

func (p peeked) CloseWrite() error {
	closeWrite(p.Conn)
	return nil
}

func (p peeked) Close() error {
	p.closed()
	return p.Conn.Close()
}

// A single is a listener with one connection.
type single struct {
	conn net.Conn
	done <-chan struct{}
}

func (s *single) Accept() (conn net.Conn, err error) {
	if conn, s.conn = s.conn, nil; conn == nil {
		<-s.done
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*single) Close() error   { return nil }
func (*single) Addr() net.Addr { return &net.TCPAddr{} }

var quiet = log.New(io.Discard, "", 0)

// maxStreams may be under way at once on one connection of HTTP/2.
const maxStreams = 128

func (l *link) inspect(ctx context.Context, c *client, standing *policy.Decision) {
	if standing != nil && standing.Verdict != policy.Allow {
		standing = &l.deny(*standing).Decision
	}
	wait := c.patience()
	if c.web {
		wait = 0 // browsers connect before they have a request
	} else if standing == nil || standing.Verdict == policy.Allow {
		wait = dialTimeout // a busy client is slow to begin, and one that waits for a greeting must not hang for ever
	}
	p := c.sniff(wait)
	start, _ := c.in.Peek(c.in.Buffered())
	if p == other && !strings.HasPrefix(string(start), "PRI * HTTP/2") || p == overTLS && l.Certificates == nil {
		if len(start) > 0 || !c.web {
			c.refuse(p, l.deny(policy.Decision{
				Rule: "built-in", Reason: fmt.Sprintf("%s has HTTP rules or a secret, so only HTTP may reach it", l.host.WithPort(l.port)),
				Hint: "give those rules and secrets the port that they are meant for",
			}))
		}
		return
	}
	c.lent = true
	x := &inspection{link: l, run: ctx, scheme: "http", standing: standing}
	ctx, end := context.WithCancel(ctx)
	x.ctx = ctx
	defer x.end()
	defer end()
	var conn net.Conn = peeked{c.conn, c.in, end}
	if p == overTLS {
		x.scheme, conn = "https", tls.Server(conn, &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: x.certificate, SessionTicketsDisabled: true})
	}
	server := &http.Server{
		Handler: x, ErrorLog: quiet, MaxHeaderBytes: maxHead, ReadHeaderTimeout: time.Minute, Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams}, DisableGeneralOptionsHandler: true,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	_ = server.Serve(&single{conn, ctx.Done()}) // it returns when the connection is closed
}

func (x *inspection) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if hello.ServerName != "" {
		if r := x.checkClaim(hello.ServerName); r != nil {
			return nil, r
		}
	}
	return x.Certificates.Leaf(x.host.String())
}

// enter reports whether a request may still be served. If so, it is ended by serving.Done.
func (x *inspection) enter() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ended {
		x.serving.Add(1)
	}
	return !x.ended
}

func (x *inspection) end() {
	x.mu.Lock()
	x.ended = true
	x.mu.Unlock()
	x.serving.Wait()
	for _, u := range x.upstreams {
		u.finish()
	}
}

// way finds the route at the first request that is allowed, and keeps it for the connection's life.
func (x *inspection) way(r *http.Request, allowed policy.Decision) (*http.Transport, route, *refusal) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.route != nil {
		return x.transport, *x.route, nil
	}
	found, failure := x.findRoute(r.Context(), x.scheme, allowed)
	if failure != nil {
		return nil, found, failure
	}
	t := &http.Transport{
		DisableCompression: true, ExpectContinueTimeout: time.Second, TLSHandshakeTimeout: dialTimeout, MaxResponseHeaderBytes: maxHead,
		IdleConnTimeout: time.Minute, Protocols: new(http.Protocols),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return x.dial(ctx, found, allowed) },
	}
	// The server gets the version that the client has chosen, if it has that.
	t.Protocols.SetHTTP1(x.scheme == "https" || r.ProtoMajor == 1)
	t.Protocols.SetHTTP2(r.ProtoMajor == 2)
	t.Protocols.SetUnencryptedHTTP2(r.ProtoMajor == 2 && x.scheme == "http")
	if x.scheme == "https" {
		t.TLSClientConfig = &tls.Config{ServerName: x.host.String(), RootCAs: x.roots()}
	} else if p := found.proxy; p != nil && r.ProtoMajor == 1 && !strings.HasPrefix(p.Scheme, "socks") && found.via == x.host.WithPort(x.port) {
		// A proxy wants plain requests one by one. dial sees to any TLS on the way to it.
		found.via, found.targets, t.Proxy = "", nil, http.ProxyURL(&url.URL{Scheme: "http", User: p.User, Host: "proxy"})
	}
	x.route, x.transport = &found, t
	return t, found, nil
}

func (x *inspection) dial(ctx context.Context, r route, allowed policy.Decision) (net.Conn, error) {
	if !x.enter() {
		return nil, net.ErrClosed
	}
	defer x.serving.Done()
	// A dial outlives the request that began it, but not the connection.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(x.ctx, cancel)()
	u, failure := x.open(ctx, r, policy.Decision{Verdict: policy.Allow, Rule: allowed.Rule})
	if failure != nil {
		return nil, failure
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.upstreams = append(slices.DeleteFunc(x.upstreams, func(old *upstream) bool { return old.finished.Load() }), u)
	return finishing{u}, nil
}

// A finishing is an upstream that a transport closes.
type finishing struct{ *upstream }

func (f finishing) Close() error {
	f.finish()
	return nil
}

// explain says why a request got no answer, without any of the server's own words.
func (x *inspection) explain(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	} else if stop := x.account.Stopped(policy.Upload, policy.Download); stop != nil {
		return &refusal{forbidden, *stop}
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &refusal{unreachable, policy.Decision{
			Reason: fmt.Sprintf("the certificate of %s is not one that this machine trusts for it, so nothing was sent", x.host),
			Hint:   "if it comes from a company's own authority, add that to the host's roots or name it in SSL_CERT_FILE",
		}}
	}
	return &refusal{unreachable, policy.Decision{Reason: fmt.Sprintf("%s is allowed, but gave no whole answer", x.host.WithPort(x.port))}}
}
