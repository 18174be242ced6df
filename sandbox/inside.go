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
