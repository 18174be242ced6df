// Package fdconn sends messages with descriptors over a Unix socket, between two processes of oxpen.
// It uses gob, because paths and arguments are bytes and not always UTF-8. It is not for a hostile peer.
package fdconn

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const maxFiles = 8

// A Conn allows many senders and one receiver.
type Conn[M any] struct {
	socket *net.UnixConn

	mu  sync.Mutex
	out bytes.Buffer
	enc *gob.Encoder

	dec *gob.Decoder
	in  reader
}

type envelope[M any] struct {
	Message M
	Files   int
}

// New takes over a stream socket.
func New[M any](socket *net.UnixConn) *Conn[M] {
	c := &Conn[M]{socket: socket, in: reader{socket: socket}}
	c.enc, c.dec = gob.NewEncoder(&c.out), gob.NewDecoder(&c.in)
	return c
}

// Adopt is New for a descriptor.
func Adopt[M any](fd int) (*Conn[M], error) {
	f := os.NewFile(uintptr(fd), "connection")
	defer f.Close()
	socket, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	unixSocket, ok := socket.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("descriptor %d is no Unix socket", fd), socket.Close())
	}
	return New[M](unixSocket), nil
}

// Send sends m with copies of the descriptors.
func (c *Conn[M]) Send(m M, fds ...int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.Reset()
	if err := c.enc.Encode(envelope[M]{m, len(fds)}); err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	n, _, err := c.socket.WriteMsgUnix(c.out.Bytes(), rights, nil)
	if err == nil && n < c.out.Len() {
		_, err = c.socket.Write(c.out.Bytes()[n:])
	}
	return err
}

// Receive returns the next message and its descriptors, which close on exec.
func (c *Conn[M]) Receive() (m M, fds []int, err error) {
	var e envelope[M]
	if err := c.dec.Decode(&e); err != nil {
		return m, nil, err
	}
	if e.Files < 0 || e.Files > len(c.in.received) {
		return m, nil, errors.New("a message lost its descriptors")
	}
	fds, c.in.received = c.in.received[:e.Files:e.Files], c.in.received[e.Files:]
	return e.Message, fds, nil
}

// SetDeadline bounds Send and Receive. The zero time lifts the bound.
func (c *Conn[M]) SetDeadline(t time.Time) { _ = c.socket.SetDeadline(t) } // if this fails, so do they

// Close makes the other end's Receive fail.
func (c *Conn[M]) Close() error { return c.socket.Close() }

// A reader puts aside the descriptors that arrive among the bytes.
type reader struct {
	socket   *net.UnixConn
	received []int
}

func (r *reader) Read(p []byte) (int, error) {
	oob := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, oobn, _, _, err := r.socket.ReadMsgUnix(p, oob)
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(oob[:oobn])
	for i := range messages {
		if fds, err := unix.ParseUnixRights(&messages[i]); err == nil {
			r.received = append(r.received, fds...)
		}
	}
	return n, err
}
