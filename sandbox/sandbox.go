// Package sandbox describes a confined run, whichever backend enforces it.
//
// It holds types only and makes no system call. Structs here gain fields over
// time, so build them with field names.
package sandbox

import (
	"context"
	"net"
	"os"
	"syscall"
)

// A Backend makes sandboxes.
type Backend interface {
	// Create starts an empty sandbox. It comes before Run so that the caller
	// can prepare a Spec while the sandbox is being made.
	Create() (Sandbox, error)
}

// A Sandbox confines one command. It enforces all of a [Spec] or starts nothing.
type Sandbox interface {
	// Run returns once every process of the command is gone. A command that
	// fails gives an exit code, 128+N after signal N; err means that the
	// sandbox itself failed or that the command could not be started.
	Run(ctx context.Context, spec Spec) (exitCode int, err error)
	// Close ends whatever is left of the sandbox and waits for that.
	Close() error
}

// Paths that every backend provides inside the sandbox.
const (
	BinDir        = "/run/oxpen/bin"     // holds the oxpen binary
	ControlSocket = "/run/oxpen/control" // leads to Endpoints.Control
)

// A Spec is all that a command can see and do.
type Spec struct {
	Command []string // looked up on the PATH in Env
	Env     []string // the whole environment
	Dir     string
	Home    string // the user's home, for the sandbox's user database

	// Mounts make up the root, with the backend's own /dev, /proc, /sys and
	// /tmp. They may come in any order; at one path, later ones lie on top.
	Mounts []Mount
	// Lender is a running sandbox of the same backend, for the mounts that are Borrowed.
	Lender Inside

	// Nested lets the command make user namespaces and mounts of its own.
	Nested bool

	// Watch says which tries are worth telling to Tried.
	Watch Watch

	// Limits are those that a kernel can hold the command to. The caller polls a [Probe] for the rest.
	Limits Limits

	// HostPorts are opened on the sandbox's loopback, and lead to Endpoints.HostPorts.
	HostPorts []uint16

	// Stdio holds the command's descriptors 0, 1 and 2. Pass only pipes: any
	// other descriptor leads out of the sandbox.
	Stdio [3]Stream

	// Signals are passed on to the command.
	Signals <-chan syscall.Signal

	// Ready is called once the sandbox is sealed and before the command
	// starts. It owns the endpoints. An error ends the run.
	Ready func(Endpoints) error
	// Exec is called, from many goroutines, before each program starts.
	// An error keeps the program from starting. It must not wait: see [Hold].
	Exec func(Process) error
	// Exited is called, from many goroutines, within some milliseconds of the end of a process
	// that Exec was told of. It may miss some, and may be called after Run.
	Exited func(pid int)
	// Reaped is told how such processes ended, some at a time, from many goroutines and never after
	// Run. It hears only of those whose status the kernel tells, which Linux does since 6.15.
	Reaped func([]Exit)
	// Tried is told, from many goroutines and never after Run, of tries at the paths in Watch. For an
	// argument that is once Exec has decided, either way. The process waits for it, so it must be quick.
	Tried func(Try)
	// Observed is called at most once, after Ready and before Exec is first.
	Observed func(Observation)
	// Started is called once the command runs.
	Started func()
	// Refused is told of a try at making a user namespace without Nested.
	Refused func(p Process, call string)
	// Stopped is called when a command on a terminal is suspended. The
	// command is continued when it returns.
	Stopped func()
}

// Limits that are zero limit nothing.
type Limits struct {
	Processes int64 // with their threads; the kernel does not hold root to it
	CPUs      int64
	FileSize  int64
}

// A Stream is one standard descriptor. The zero value is /dev/null.
type Stream struct {
	Pipe     *os.File
	Terminal bool // the sandbox's own pseudo-terminal
}

// Endpoints are the only ways out of a sandbox.
type Endpoints struct {
	// Connections yields each outbound TCP connection. Its LocalAddr is the
	// address that it was meant for.
	Connections net.Listener
	DNS         net.PacketConn
	Control     net.Listener
	Terminal    *os.File      // the pseudo-terminal's master, if a Stream asked for one
	Skipped     []*MountError // the Optional mounts that failed
	Inside      Inside
	Probe       Probe
	HostPorts   []net.Listener
}

// A Process is a program in the sandbox. All of it is the sandbox's own word.
type Process struct {
	PID    int // as seen inside
	Parent int // the nearest ancestor that was reported to Spec.Exec, or 1
	Path   string
	Links  []string // if Path is a link: each file that it leads on to
	Args   []string
	Dir    string
}
