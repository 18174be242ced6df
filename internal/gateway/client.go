package gateway

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
)

// A protocol is what a client's next bytes look like.
type protocol uint8

const (
	other protocol = iota
	plainHTTP
	overTLS
	undecided
)

// maxLine bounds one line of an HTTP request.
const maxLine = 32 << 10

// A client is the sandbox's end of a connection.
type client struct {
	conn net.Conn
	in   *bufio.Reader
	web  bool         // on port 80 or 443
	seen func([]byte) // if set, is shown what is sent in the clear
	lent bool         // in may still be read when the connection has ended
}

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxLine) }}

func newClient(conn net.Conn, port uint16) *client {
	c := &client{conn: conn, in: readers.Get().(*bufio.Reader), web: port == 80 || port == 443}
	c.in.Reset(conn)
	return c
}

func (c *client) release() {
	if !c.lent {
		c.in.Reset(nil)
		readers.Put(c.in)
	}
}

// show passes on what has been read ahead.
func (c *client) show() {
	if ahead, _ := c.in.Peek(c.in.Buffered()); c.seen != nil {
		c.seen(ahead)
	}
}

// patience is how long a refused client gets to show its protocol. In some, the server speaks first.
func (c *client) patience() time.Duration {
	if c.web {
		return 5 * time.Second
	}
	return 500 * time.Millisecond
}

// sniff looks ahead until the protocol is clear. A timeout of zero is none.
func (c *client) sniff(timeout time.Duration) protocol {
	if timeout > 0 {
		_ = c.conn.SetReadDeadline(time.Now().Add(timeout)) // if this fails, so does the read
		defer c.conn.SetReadDeadline(time.Time{})           //nolint:errcheck // likewise
	}
	for need := 1; ; need = c.in.Buffered() + 1 {
		if _, err := c.in.Peek(need); errors.Is(err, bufio.ErrBufferFull) {
			return plainHTTP // with a line too long, which is refused
		} else if err != nil {
			return other
		}
		start, _ := c.in.Peek(c.in.Buffered())
		if p := recognise(start, c.web); p != undecided {
			return p
		}
	}
}

// recognise waits for a whole line of text on a web port, where a server may take a sloppy one for HTTP.
func recognise(start []byte, web bool) protocol {
	const handshake, major = 22, 3
	if start[0] == handshake {
		if len(start) == 1 {
			return undecided
		} else if start[1] == major {
			return overTLS
		}
	}
	// Servers pass over empty lines before a request.
	line, _, whole := bytes.Cut(bytes.TrimLeft(start, "\r\n"), []byte("\n"))
	method, _, _ := bytes.Cut(line, []byte(" "))
	switch {
	case web && bytes.Contains(bytes.ToUpper(line), []byte("HTTP/")) && whole && !bytes.HasPrefix(line, []byte("PRI * HTTP/2.0")):
		return plainHTTP
	case web && !whole && (len(line) == 0 || line[0] >= '\t' && line[0] <= '~' && !bytes.Contains(line, []byte{0})):
		return undecided
	case bytes.ContainsFunc(method, func(r rune) bool { return r <= ' ' || r > '~' }):
		return other
	case bytes.Contains(line, []byte(" HTTP/1.")):
		return plainHTTP
	case whole, bytes.ContainsFunc(method, func(r rune) bool { return r < 'A' || r > 'Z' }):
		return other
	}
	return undecided
}

const (
	forbidden   = http.StatusForbidden
	unreachable = http.StatusBadGateway
	malformed   = http.StatusBadRequest
)

// A refusal is why a client gets no further.
type refusal struct {
	status int
	policy.Decision
}

func (r *refusal) Error() string { return r.Reason }

func (r *refusal) body() string {
	body := "oxpen: " + text.Safe(r.Reason) + "\n"
	if r.Rule != "" {
		body += "rule: " + r.Rule + "\n"
	}
	if r.Hint != "" {
		body += "hint: " + text.Safe(r.Hint) + "\n"
	}
	return body
}

// sshGoodbye is a greeting and a message that ends the connection, which clients print.
func sshGoodbye(why string) []byte {
	const disconnect, notAllowed = 1, 1
	number := binary.BigEndian
	payload := append(number.AppendUint32(number.AppendUint32([]byte{disconnect}, notAllowed), uint32(len(why))), why+"\x00\x00\x00\x00"...)
	padding := 4 + (8-(len(payload)+9)%8)%8
	head := append(number.AppendUint32([]byte("SSH-2.0-oxpen\r\n"), uint32(1+len(payload)+padding)), byte(padding))
	return slices.Concat(head, payload, make([]byte, padding))
}

// refuse tells the client why, as far as its protocol has room for that.
func (c *client) refuse(p protocol, r *refusal) {
	var reply []byte
	c.show()
	switch start, _ := c.in.Peek(c.in.Buffered()); {
	case p == plainHTTP:
		reply = fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nServer: oxpen\r\nContent-Type: text/plain; charset=utf-8\r\n"+
			"X-Content-Type-Options: nosniff\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", r.status, http.StatusText(r.status), len(r.body()), r.body())
	case bytes.HasPrefix(start, []byte("SSH-")):
		reply = sshGoodbye(strings.TrimSuffix("oxpen: "+r.Reason+"; hint: "+r.Hint, "; hint: "))
	case p == overTLS && r.status == forbidden:
		reply = []byte{21, 3, 3, 0, 2, 2, 49} // a fatal alert: access_denied
	default:
		reset(c.conn)
		return
	}
	_ = c.conn.SetDeadline(time.Now().Add(2 * time.Second)) // the connection ends whatever fails here
	if _, err := c.conn.Write(reply); err == nil {
		// To close with input unread would reset the connection, and the client could lose the reply.
		closeWrite(c.conn)
		_, _ = io.Copy(io.Discard, c.conn)
	}
}

// reset ends a connection so that its peer sees a failure, and not the end of the data.
func reset(conn net.Conn) {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0) // it may be closed already
	}
	conn.Close()
}

func closeWrite(conn net.Conn) {
	if tcp, ok := conn.(interface{ CloseWrite() error }); !ok || tcp.CloseWrite() != nil {
		conn.Close()
	}
}
