// Package wire carries messages and descriptors between the supervisor and the sandbox's init.
package wire

import (
	"errors"
	"strings"
	"syscall"

	"github.com/oxpen/oxpen/internal/fdconn"
	"github.com/oxpen/oxpen/sandbox"
)

// InitName is init's argv[0], and FD is its end of the connection.
const (
	InitName = "oxpen-init"
	FD       = 3
)

// StarterName is the argv[0] of the process that becomes a further task. Its arguments are the task's file and its whole argv.
const StarterName = "oxpen-starter"

// A Type says what a Message means and which of its fields are set.
type Type uint8

// The first three happen once for each task, in this order. A further task's Sealed has only its terminal.
const (
	Prepare  Type = iota + 1 // to init: Setup, with a descriptor for each Borrowed mount and then each Pipe stream
	Sealed                   // from init: Skipped and Landlock, with the descriptors listed below
	Start                    // to init
	Signal                   // to init: Signal
	Rename                   // to init: Rename
	Renamed                  // from init: Rename
	Stopped                  // from init
	Exited                   // from init: ExitCode
	Failed                   // from init: Failure; to init: a task is called off
	Started                  // from init: the first command runs
	Listener                 // from init, before Sealed: one of the HostPorts
	Socket                   // to init: Family; from init: a socket of the sandbox's network, or none
	Loan                     // from init, before Sealed: a detached copy of the mount at Path
	Hello                    // from init, first: nothing. Both ends are slow over a first message, and this one holds nothing up
)

// The descriptors of a Sealed message, in order.
const (
	SealedConnections = iota
	SealedDNS
	SealedControl
	SealedSeccomp
	SealedTerminal // only if a stream is the terminal
)

// A Message is all that either side says.
type Message struct {
	Type     Type
	Task     uint64 // 0 is the first command
	Setup    Setup
	Skipped  []*sandbox.MountError
	Landlock sandbox.Landlock
	Signal   syscall.Signal
	Rename   RenameCall
	ExitCode int
	Family   int
	Path     string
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
	Borrowed     int // how many of the mounts are
	Stdio        [3]Stream
	Nested       bool
	Pinned       bool // to some processors, which it may not leave
	Counted      bool // its processes are limited
	Opens        bool // the supervisor is told of each
	HostPorts    []uint16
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

// A Conn is the connection between the two.
type Conn = fdconn.Conn[Message]

// New takes over one end of a stream socket pair.
func New(fd int) (*Conn, error) { return fdconn.Adopt[Message](fd) }
