// Package wire carries messages and descriptors between the supervisor and the sandbox's init.
package wire

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

// InitName is init's argv[0], and FD is its end of the connection.
const (
	InitName = "oxpen-init"
	FD       = 3
)

// A Type says what a Message means and which of its fields are set.
type Type uint8

// The first three happen once each, in this order.
const (
	Prepare Type = iota + 1 // to init: Setup, with a descriptor for each Pipe stream
	Sealed                  // from init: Skipped, with the descriptors in SealedFiles
	Start                   // to init
	Signal                  // to init: Signal
	Rename                  // to init: Rename
	Renamed                 // from init: Rename
	Stopped                 // from init
	Exited                  // from init: ExitCode
	Failed                  // from init: Failure
)

// The descriptors of a Sealed message, in order.
const (
	SealedConnections = iota
	SealedDNS
	SealedControl
	SealedSeccomp
	SealedTerminal // only if a stream is the terminal
	maxFiles
)

// A Message is sent as gob, because paths and arguments are bytes and not always UTF-8.
type Message struct {
	Type     Type
	Files    int // how many descriptors came with it
	Setup    Setup
	Skipped  []*sandbox.MountError
	Signal   syscall.Signal
	Rename   RenameCall
	ExitCode int
	Failure  Failure
}

// A Stream says where one of the command's standard descriptors comes from.
type Stream uint8

// The sources of a stream.
const (
	Null Stream = iota
	Pipe
	Terminal
)

// Setup is the part of a sandbox.Spec that init enforces.
type Setup struct {
	Command, Env []string
	Dir, Home    string
	Mounts       []sandbox.Mount
	Stdio        [3]Stream
	Nested       bool
	HostRoot     bool // the user outside is root
}

// Getenv returns the value that the command will have for a variable.
func (s Setup) Getenv(name string) string {
	for _, pair := range s.Env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// A RenameCall is a rename of a directory, which an overlay may need help with.
type RenameCall struct {
	ID       uint64
	From, To string
	Flags    uint
	Done     bool // init has made the call; otherwise the caller's own goes on
}

// A Failure is an error in a form that survives the trip.
type Failure struct {
	Mount       *sandbox.MountError
	Command     *sandbox.CommandError
	Unsupported *sandbox.UnsupportedError
	Text        string
	Errno       syscall.Errno
}

// FailureOf packs err.
func FailureOf(err error) Failure {
	f := Failure{Text: err.Error()}
	f.Mount, _ = errors.AsType[*sandbox.MountError](err)
	f.Command, _ = errors.AsType[*sandbox.CommandError](err)
	f.Unsupported, _ = errors.AsType[*sandbox.UnsupportedError](err)
	f.Errno, _ = errors.AsType[syscall.Errno](err)
	return f
}

func (f Failure) Error() string { return f.Text }

func (f Failure) Unwrap() error {
	switch {
	case f.Mount != nil:
		return f.Mount
	case f.Command != nil:
		return f.Command
	case f.Unsupported != nil:
		return f.Unsupported
	}
	return f.Errno
}

// A Conn allows many senders and one receiver.
type Conn struct {
	socket *net.UnixConn

	mu  sync.Mutex
	out bytes.Buffer
	enc *gob.Encoder

	dec      *gob.Decoder
	received []int
}

// New takes over one end of a stream socket pair.
func New(fd int) (*Conn, error) {
	f := os.NewFile(uintptr(fd), "sandbox connection")
	defer f.Close()
	socket, err := net.FileConn(f)
	if err != nil {
		return nil, err
	}
	unixSocket, ok := socket.(*net.UnixConn)
	if !ok {
		return nil, fmt.Errorf("descriptor %d is no Unix socket", fd)
	}
	c := &Conn{socket: unixSocket}
	c.enc, c.dec = gob.NewEncoder(&c.out), gob.NewDecoder(reader{c})
	return c, nil
}

// Send sends m with copies of the descriptors.
func (c *Conn) Send(m Message, fds ...int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.Reset()
	m.Files = len(fds)
	if err := c.enc.Encode(m); err != nil {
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
func (c *Conn) Receive() (m Message, fds []int, err error) {
	if err := c.dec.Decode(&m); err != nil {
		return m, nil, err
	}
	if m.Files < 0 || m.Files > len(c.received) {
		return m, nil, errors.New("a message lost its descriptors")
	}
	fds, c.received = c.received[:m.Files:m.Files], c.received[m.Files:]
	return m, fds, nil
}

// Close makes the other end's Receive fail.
func (c *Conn) Close() error { return c.socket.Close() }

// A reader puts aside the descriptors that arrive among the bytes.
type reader struct{ *Conn }

func (r reader) Read(p []byte) (int, error) {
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
