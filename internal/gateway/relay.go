package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/oxpen/oxpen/policy"
)

// A claimCheck is given each host that a client names in its own bytes.
type claimCheck func(host string) *refusal

// relay carries bytes both ways, unchanged, until both sides have ended. With yields, it
// stops before any plain HTTP instead, and reports that: the client is then still to be served.
func (l *link) relay(c *client, server net.Conn, yields bool) (yielded bool) {
	downloaded := make(chan struct{})
	go func() {
		defer close(downloaded)
		_, err := io.Copy(c.conn, server)
		if err == nil {
			closeWrite(c.conn)
		} else if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
			reset(c.conn)
		}
	}()
	p, err := c.upload(server, l.checkClaim, yields)
	yielded = yields && p == plainHTTP
	if r, ok := errors.AsType[*refusal](err); ok || yielded {
		_ = server.SetReadDeadline(time.Unix(1, 0)) // stops the download, and leaves the client open
		<-downloaded
		if ok {
			if r.status == malformed {
				r.Rule = "built-in"
				_ = l.deny(r.Decision) // the other refusals are recorded where they are decided
			}
			c.refuse(p, r)
		}
		return yielded
	}
	// Even after a failed upload, the server may have sent its reason.
	closeWrite(server)
	<-downloaded
	return false
}

// upload sends the client's bytes on, once the host that they name has passed check.
func (c *client) upload(server net.Conn, check claimCheck, yields bool) (p protocol, err error) {
	// On other ports, a protocol that starts like HTTP may be waiting for an answer.
	var timeout time.Duration
	if !c.web {
		timeout = c.patience()
	}
	for {
		if _, err := c.in.Peek(1); err != nil {
			return other, err
		}
		if p = c.sniff(timeout); p != plainHTTP {
			break
		} else if yields {
			return p, nil
		}
		// After an upgrade, which the server may have turned down, look again.
		if err := c.sendRequests(server, check); err != nil {
			return p, err
		}
	}
	if c.show(); p == overTLS {
		if err := c.sendHello(server, check); err != nil {
			return p, err
		}
	}
	return other, c.send(server, 1<<63-1) // from here on, no refusal can be put in words
}

// send passes n bytes on. Those beyond the buffer are spliced.
func (c *client) send(server net.Conn, n int64) error {
	buffered := min(n, int64(c.in.Buffered()))
	if buffered > 0 {
		data, _ := c.in.Peek(int(buffered))
		if _, err := server.Write(data); err != nil {
			return err
		}
		_, _ = c.in.Discard(len(data)) // they are in the buffer
	}
	if n == buffered {
		return nil
	}
	_, err := io.CopyN(server, c.conn, n-buffered)
	return err
}

const maxHello = 128 << 10

// sendHello checks the server name in a TLS ClientHello, which may span many records.
func (c *client) sendHello(server net.Conn, check claimCheck) error {
	var raw bytes.Buffer
	var hello *tls.ClientHelloInfo
	// The handshake is run only for its parser, and stopped before it answers.
	_ = tls.Server(eavesdropper{c.conn, io.TeeReader(io.LimitReader(c.in, maxHello), &raw)}, &tls.Config{
		GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = info
			return nil, io.EOF
		},
	}).Handshake()
	if hello == nil {
		return &refusal{malformed, policy.Decision{Reason: "the TLS handshake cannot be read"}}
	}
	if hello.ServerName != "" {
		if r := check(hello.ServerName); r != nil {
			return r
		}
	}
	_, err := server.Write(raw.Bytes())
	return err
}

// An eavesdropper is a connection that only reads.
type eavesdropper struct {
	net.Conn
	in io.Reader
}

func (e eavesdropper) Read(p []byte) (int, error) { return e.in.Read(p) }
func (eavesdropper) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
