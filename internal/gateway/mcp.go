package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/oxpen/oxpen/policy"
)

// A Relay answers the requests for one MCP server. conn is the client's.
type Relay interface {
	Serve(w http.ResponseWriter, r *http.Request, conn net.Conn)
}

// serveRelay asks nobody about the connection, which leaves for nowhere: the relay decides each call.
func (l *link) serveRelay(ctx context.Context, c *client, name string) {
	relay := l.Relays[name]
	if relay == nil || l.port != 80 {
		c.refuse(c.sniff(c.patience()), l.deny(policy.Decision{
			Rule: "built-in", Reason: fmt.Sprintf("no MCP server is at %s", l.host.WithPort(l.port)),
			Hint: "declare [mcp." + name + "] in the policy, and reach it at http://" + l.host.String() + "/",
		}))
		return
	}
	c.lent = true
	x := &inspection{link: l}
	x.serveConnection(ctx, peeked{Conn: c.conn, in: c.in}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if x.enter() {
			defer x.serving.Done()
			relay.Serve(w, r, l.conn)
		}
	}))
}

// serveConnection speaks plain HTTP/1.1, and returns when the connection and its requests have ended.
func (x *inspection) serveConnection(ctx context.Context, conn peeked, handler http.Handler) {
	x.run = ctx
	x.ctx, conn.closed = context.WithCancel(ctx)
	defer x.end()
	defer conn.Close() //nolint:errcheck // it holds no data
	server := &http.Server{
		Handler: handler, ErrorLog: quiet, MaxHeaderBytes: maxHead, ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return x.ctx },
	}
	_ = server.Serve(&single{conn, x.ctx.Done()}) // it returns when the connection is closed
}

// Transport leads to a remote MCP server, for the supervisor itself. Its requests are treated as a sandbox's
// are: they get their secrets, are limited and recorded, and go over verified TLS. wait returns once ctx
// has ended and nothing more is recorded.
func (g *Gateway) Transport(ctx context.Context, s *policy.Server) (_ http.RoundTripper, wait func()) {
	var (
		mu      sync.Mutex
		running sync.WaitGroup
	)
	dial := func(context.Context, string, string) (net.Conn, error) {
		mu.Lock()
		defer mu.Unlock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		ours, theirs := net.Pipe()
		l := &link{Gateway: g, conn: theirs}
		l.host, l.port = s.Remote()
		l.account = g.Budget.For(l.host, l.port)
		x, p := &inspection{link: l, scheme: "https"}, g.authority.Policy()
		if d := p.DecideRemote(s); d.Verdict != policy.Allow {
			x.standing = &l.deny(d).Decision
		} else if !p.HasRules(l.host, l.port) {
			x.standing = &d
		}
		running.Go(func() { x.serveConnection(ctx, peeked{Conn: theirs, in: theirs}, x) })
		return ours, nil
	}
	// The pipe stays in this process, so it stands for the TLS that the inspection makes.
	return &http.Transport{DialTLSContext: dial, IdleConnTimeout: time.Minute}, func() {
		<-ctx.Done()
		mu.Lock()
		defer mu.Unlock()
		running.Wait()
	}
}
