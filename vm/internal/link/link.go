// Package link carries streams and messages between the host and a guest's init.
//
// The host's end takes the guest for hostile. It bounds the number of streams, what each may buffer and
// the size of each message, and checks a message's fields before it returns it.
package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// The guest's network has these two and no other. Their range is kept for examples, and no packet leaves the card.
var (
	HostAddress  = netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), 1024)
	GuestAddress = netip.AddrFrom4([4]byte{192, 0, 2, 2})
)

const (
	// MTU is large because each frame costs much the same, and the card has no offloading.
	MTU = 65520
	// TokenParameter is on the kernel's command line, which hands it to init as a variable.
	TokenParameter = "OXPEN_TOKEN"

	// MaxForwarded connections may be open in a guest at once. It is above the gateway's limit, so that the gateway refuses first and says so.
	MaxForwarded = 3072
	// maxStreams leaves room for those that the host opens. Each buffers up to 384 KB.
	maxStreams = 2 * MaxForwarded
)

// A Link is one end of the connection between the two.
type Link struct {
	session *yamux.Session
	reading sync.Map // has each *yamux.Stream that a Conn reads
}

// release ends each wait on a stream. While yamux shuts down those spin, and thousands would starve it for minutes.
func (l *Link) release() {
	for stream := range l.reading.Range {
		_ = stream.(*yamux.Stream).SetDeadline(time.Now()) // it has no failure
	}
}

// A carrier releases a link's streams before yamux learns of its end.
type carrier struct {
	io.ReadWriteCloser
	link *Link
}

func (c carrier) Read(p []byte) (n int, err error) {
	if n, err = c.ReadWriteCloser.Read(p); err != nil {
		c.link.release()
	}
	return n, err
}

func (c carrier) Write(p []byte) (n int, err error) {
	if n, err = c.ReadWriteCloser.Write(p); err != nil {
		c.link.release()
	}
	return n, err
}

func (c carrier) Close() error {
	c.link.release()
	return c.ReadWriteCloser.Close()
}

func config() *yamux.Config {
	// Either end may stand still for any time: Ctrl-Z stops the supervisor, and a laptop sleeps.
	const never = 100_000 * time.Hour
	return &yamux.Config{AcceptBacklog: 256, KeepAliveInterval: never, ConnectionWriteTimeout: never, MaxStreamWindowSize: 256 << 10, LogOutput: io.Discard}
}

// Host takes over the host's end.
func Host(conn io.ReadWriteCloser) (l *Link, err error) {
	l = &Link{}
	l.session, err = yamux.Server(carrier{&withoutPings{ReadWriteCloser: conn}, l}, config())
	return l, err
}

// Guest takes over the guest's end.
func Guest(conn io.ReadWriteCloser) (l *Link, err error) {
	l = &Link{}
	l.session, err = yamux.Client(carrier{conn, l}, config())
	return l, err
}

// Open starts a stream.
func (l *Link) Open(h Header) (*Conn, error) {
	stream, err := l.session.OpenStream()
	if err != nil {
		return nil, err
	}
	c := l.newConn(stream)
	if err := Write(c, h); err != nil {
		c.Reset()
		return nil, err
	}
	return c, nil
}

// Serve calls handle, in a goroutine of its own, for each stream that the other end opens. It returns why the link has ended.
func (l *Link) Serve(handle func(Header, *Conn)) error {
	defer l.Close()
	// A stream that its opener has closed is no longer yamux's to count.
	for handling := make(chan struct{}, maxStreams); ; {
		stream, err := l.session.AcceptStream()
		if err != nil {
			return err
		} else if l.session.NumStreams() > maxStreams || len(handling) == maxStreams {
			return fmt.Errorf("more than %d streams are open", maxStreams)
		}
		handling <- struct{}{}
		c := l.newConn(stream)
		go func() {
			defer func() { <-handling }()
			if h, err := Read[Header](c, maxHeader); err != nil {
				c.Reset()
			} else {
				handle(h, c)
			}
		}()
	}
}

// Close ends all streams.
func (l *Link) Close() {
	l.release()
	_ = l.session.Close() // it has no failure
}

// withoutPings reads yamux's frames for it. Yamux starts a goroutine for each ping, without limit, and our guest sends none.
type withoutPings struct {
	io.ReadWriteCloser
	header [12]byte
	have   int   // of the header
	body   int64 // what is left of it
}

func (w *withoutPings) Read(p []byte) (int, error) {
	const data, windowUpdate = 0, 1
	n, err := w.ReadWriteCloser.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		skipped := min(w.body, int64(len(rest)))
		rest, w.body = rest[skipped:], w.body-skipped
		copied := copy(w.header[w.have:], rest)
		if rest, w.have = rest[copied:], w.have+copied; w.have < len(w.header) {
			break
		}
		if w.have = 0; w.header[1] == data {
			w.body = int64(binary.BigEndian.Uint32(w.header[8:]))
		} else if w.header[1] != windowUpdate {
			return 0, fmt.Errorf("%w: a frame of type %d", ErrMalformed, w.header[1])
		}
	}
	return n, err
}

// Join carries bytes both ways, with half-closes and resets, and then closes both.
func Join(a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	pass := func(to, from net.Conn) {
		for buf := make([]byte, 32<<10); ; {
			n, err := from.Read(buf)
			if n > 0 {
				if _, err := to.Write(buf[:n]); err != nil {
					return // its last words may still come the other way
				}
			}
			if half, ok := to.(interface{ CloseWrite() error }); ok && errors.Is(err, io.EOF) {
				_ = half.CloseWrite() // the other direction notices
				return
			} else if err != nil {
				if tcp, ok := to.(interface{ SetLinger(int) error }); ok {
					_ = tcp.SetLinger(0) // it may be closed already
				}
				to.Close()
				return
			}
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		pass(a, b)
	}()
	pass(b, a)
	<-done
}
