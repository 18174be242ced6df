// Package control is how other oxpen commands reach a running session.
//
// The socket lies in the session's folder, which only the user can enter and no sandbox can see.
// Whoever can open it has the user's authority over the session.
package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/internal/budget"
	"github.com/oxpen/oxpen/internal/fdconn"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/sandbox"
)

// An Op says what a Message means and which of its fields are set. A supervisor can be older
// than its client, so each keeps its value.
type Op string

// A connection begins with one of these. Most get one Done in reply.
const (
	Watch   Op = "watch"    // gets Questions, now and after each change; with Detailed, a Status too
	Answer  Op = "answer"   // ID, Answer
	DenyAll Op = "deny-all" // Answer; gets Code, their number
	Revoke  Op = "revoke"   // ID
	Reload  Op = "reload"   // the checkout's table in the user's policy
	Share   Op = "share"    // Text, the path; gets Text, the path inside
	Stop    Op = "stop"
	Publish Op = "publish" // Text, [HOST_PORT:]PORT; gets Text, the address on the host
	Attach  Op = "attach"  // Width, Height; gets Terminal, and so on until Exit or Detach
	Exec    Op = "exec"    // Command, Text (its folder), Term, Terminals, Pipes with their descriptors; gets Terminal, then Done
)

// These follow.
const (
	Done      Op = "done"      // Failure, if any
	Questions Op = "questions" // Questions, Attachable
	Terminal  Op = "terminal"  // ID, Text (the session's folder), Clipboard, Prompts; the master, and for a viewer its output
	Ready     Op = "ready"     // the client has set the terminal up, or has been resumed
	Started   Op = "started"   // ID, Text (the session's name)
	Say       Op = "say"       // Text, for standard error
	Ring      Op = "ring"      // Text, for a notification
	Resize    Op = "resize"    // Width, Height
	Signal    Op = "signal"    // Signal
	Suspend   Op = "suspend"   // the command was stopped
	Closed    Op = "closed"    // the terminal has no more output
	Detach    Op = "detach"    // in either direction
	Exit      Op = "exit"      // Code
)

// A Message is all that either side says.
type Message struct {
	Op                 Op
	ID, Text, Term     string
	Code               int
	Width, Height      int
	Clipboard, Prompts bool
	Attachable         bool
	Detailed           bool
	Status             Status
	Terminals, Pipes   [3]bool
	Command            []string
	Signal             syscall.Signal
	Answer             approvals.Answer
	Questions          []approvals.Question
	Failure            *Failure
}

// A Status is how a run is doing.
type Status struct {
	Gauges      []budget.Gauge
	Unpublished []uint16 // ports on which a server listens inside
	Published   []string // as "HOST_ADDRESS → PORT"
	Notices     int      // warnings and alerts so far
	Notice      string   // the latest
}

// A Conn is a connection to a supervisor, or from a client.
type Conn = fdconn.Conn[Message]

// A Failure is an error in a form that survives the trip.
type Failure struct {
	Cause, Remedy string
	Unknown       bool
	Command       *sandbox.CommandError
}

// Result returns a Done for err, which may be nil.
func Result(err error) Message {
	m := Message{Op: Done}
	if err != nil {
		m.Failure = &Failure{Cause: err.Error(), Remedy: hint.Of(err), Unknown: errors.Is(err, approvals.ErrUnknown)}
		m.Failure.Command, _ = errors.AsType[*sandbox.CommandError](err)
	}
	return m
}

func (f *Failure) Error() string { return f.Cause }

// Hint gives the remedy.
func (f *Failure) Hint() string { return f.Remedy }

func (f *Failure) Unwrap() error {
	if f.Command != nil {
		return f.Command
	} else if f.Unknown {
		return approvals.ErrUnknown
	}
	return nil
}

const socketName = "control"

// Listen makes the socket of a locked session, whose folder is dir.
func Listen(dir string) (*net.UnixListener, error) {
	if err := os.Remove(filepath.Join(dir, socketName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := at(dir, func(addr *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", addr) })
	if err != nil {
		return nil, fmt.Errorf("making the session's socket: %w", err)
	}
	listener.SetUnlinkOnClose(false) // its name may by then mean another folder
	return listener, nil
}
