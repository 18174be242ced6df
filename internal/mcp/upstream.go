package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// versions of the protocol that begin with a greeting, oldest first.
var versions = []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"}

// greetingTimeout leaves a package runner the time to fetch its server.
const greetingTimeout = 2 * time.Minute

// A Connection leads to a server: see [Pipes] and [Remote].
type Connection interface {
	// exchange returns the reply to m, or nothing if m has no id.
	exchange(ctx context.Context, m message) (message, error)
	// agree is told the version that the server has chosen.
	agree(version string)
	ended() bool
	end()
}

// errForgotten says that a server no longer knows the session, and so has not acted on the request.
var errForgotten = errors.New("it has forgotten the session")

// An upstream keeps one session with a server.
type upstream struct {
	run     context.Context
	connect func() (Connection, error)
	lastID  atomic.Int64

	turn    chan struct{} // a lock on current that a client can give up waiting for
	current *session
}

type session struct {
	Connection
	greeting object
	version  string
}

func (u *upstream) session(ctx context.Context) (*session, error) {
	select {
	case u.turn <- struct{}{}:
		defer func() { <-u.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if u.current != nil && !u.current.ended() {
		return u.current, nil
	}
	c, err := u.connect()
	if err != nil {
		return nil, err
	}
	if u.current, err = u.greet(c); err != nil {
		c.end()
	}
	return u.current, err
}

// greet offers no capability, so that no client can give a server other roots, and no server can prompt the model.
// It outlasts the client that began it, whose retry then finds the server ready.
func (u *upstream) greet(c Connection) (*session, error) {
	ctx, cancel := context.WithTimeout(u.run, greetingTimeout)
	defer cancel()
	reply, err := c.exchange(ctx, message{ID: encode(u.lastID.Add(1)), Method: "initialize", Params: encode(object{
		"protocolVersion": encode(versions[len(versions)-1]), "capabilities": encode(object{}),
		"clientInfo": encode(object{"name": encode("oxpen"), "version": encode("1")}),
	})})
	if err != nil {
		return nil, err
	}
	s := &session{Connection: c}
	s.greeting, _ = readObject(reply.Result) // then it has no version
	if s.version = textOf(s.greeting["protocolVersion"]); s.version == "" {
		return nil, fmt.Errorf("it refused the greeting: %.500s", reply.Error)
	}
	c.agree(s.version)
	if _, err := c.exchange(ctx, message{Method: "notifications/initialized"}); err != nil {
		return nil, err
	}
	return s, nil
}

func (u *upstream) request(ctx context.Context, method string, params object) (message, error) {
	reply, err := u.try(ctx, method, params)
	if errors.Is(err, errForgotten) {
		return u.try(ctx, method, params)
	}
	return reply, err
}

func (u *upstream) try(ctx context.Context, method string, params object) (message, error) {
	s, err := u.session(ctx)
	if err != nil {
		return message{}, err
	} else if ctx.Err() != nil {
		return message{}, ctx.Err()
	}
	id := encode(u.lastID.Add(1))
	reply, err := s.exchange(ctx, message{ID: id, Method: method, Params: encode(params)})
	switch {
	case err != nil && ctx.Err() != nil:
		brief, cancel := context.WithTimeout(u.run, 5*time.Second)
		defer cancel()
		_, _ = s.exchange(brief, message{Method: "notifications/cancelled", Params: encode(object{"requestId": id})}) // a courtesy
		return message{}, ctx.Err()
	case err == nil && reply.Result == nil && reply.Error == nil:
		return message{}, errors.New("its reply is empty")
	}
	return reply, err
}

// answerServer replies to a server's own request.
func answerServer(m message) message {
	reply := message{Result: encode(object{})}
	if m.Method != "ping" {
		reply = failure(unknownMethod, "a server's requests are not relayed")
	}
	reply.ID = m.ID
	return reply
}
