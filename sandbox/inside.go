package sandbox

import (
	"context"
	"net"
	"os"
	"syscall"
)

// Inside looks into a running sandbox, and adds to it. It is safe for concurrent use.
type Inside interface {
	// Lineage returns a process and then its parents, as far as they are still there.
	Lineage(pid int) []Process
	// Owner returns the process that holds the sandbox's end of a connection, or 0 if none does any more.
	Owner(conn net.Conn) (pid int)
	// Spawn runs one more command, as confined as the first, and returns when that has ended. If ctx
	// ends first, the command gets SIGHUP. Whatever it leaves behind ends with the sandbox.
	Spawn(ctx context.Context, task Task) (exitCode int, err error)
}

// A Probe measures a running sandbox, and reaches its servers. It is safe for concurrent use.
type Probe interface {
	// Usage takes more care, and time, over memory that is above roughly.
	Usage(roughly int64) Usage
	// Listening lists the TCP ports that are open on the sandbox's loopback.
	Listening() []uint16
	// Dial connects to one.
	Dial(port uint16) (net.Conn, error)
}

// Usage is what a sandbox's commands hold at one moment.
type Usage struct {
	Memory    int64 // in bytes, with the files in /tmp, and without what the kernel can drop
	Processes int64 // with their threads
}

// A Task is a further command. Its fields are as in a [Spec].
type Task struct {
	Command, Env []string
	Dir          string
	Stdio        [3]Stream
	Signals      <-chan syscall.Signal
	// Ready is called before the command starts. It owns the terminal, which is nil unless a Stream asked for one.
	Ready func(terminal *os.File) error
}

// A Hold is an error of [Spec].Exec that lets other programs start while this one waits. It is then called
// for the verdict. waiting tells whether the process is still there, and ctx ends with the run.
type Hold func(ctx context.Context, waiting func() bool) error

func (Hold) Error() string { return "the program waits for a decision" }

// A Refusal is an error of [Spec].Exec or a [Hold] that is written to the standard error of the process.
type Refusal string

func (r Refusal) Error() string { return string(r) }
