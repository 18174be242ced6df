package pid1

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/redirect"
	"github.com/oxpen/oxpen/landlock/internal/wire"
)

// A family is init's commands: the first, whose end is the sandbox's, and any that `oxpen exec` adds.
type family struct {
	conn   *wire.Conn
	first  *command
	starts chan *command

	mu       sync.Mutex
	commands map[uint64]*command
	// early holds the processes that ended during a start, one of which may be the new one.
	early map[int]unix.WaitStatus
	ended bool
}

// maxStarts may wait while the first command is held for approval.
const maxStarts = 64

// run must be called on the thread that has the seccomp filter.
func (f *family) run() (exitCode int, err error) {
	go f.serve()
	if err := f.start(f.first); err != nil {
		return 0, err
	}
	f.send(wire.Message{Type: wire.Started})
	done := make(chan struct{})
	go func() {
		defer close(done)
		exitCode, err = f.reap()
	}()
	for {
		select {
		case <-done:
			return exitCode, err
		case c := <-f.starts:
			if err := f.start(c); err != nil {
				f.fail(c.task, err)
			}
		}
	}
}

func (f *family) send(m wire.Message, fds ...int) {
	_ = f.conn.Send(m, fds...) // if this fails, so does Receive
}

func (f *family) fail(task uint64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.commands, task)
	f.send(wire.Message{Type: wire.Failed, Task: task, Failure: wire.FailureOf(err)})
}

func (f *family) start(c *command) error {
	f.mu.Lock()
	f.early = map[int]unix.WaitStatus{}
	f.mu.Unlock()
	// A fork returns only after the exec, which may wait for approval. A collection would wait too, and stop all else.
	percent := debug.SetGCPercent(-1)
	pid, err := c.start()
	debug.SetGCPercent(percent)
	f.mu.Lock()
	defer f.mu.Unlock()
	status, ended := f.early[pid]
	if c.pid, f.early = pid, nil; ended {
		f.exited(c, status)
	} else if err == nil && c.missed != 0 {
		c.signal(c.missed)
	}
	if f.ended {
		killAll()
	}
	return err
}

// ExitCode is as a shell gives it.
func ExitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func (f *family) exited(c *command, status unix.WaitStatus) {
	delete(f.commands, c.task)
	f.send(wire.Message{Type: wire.Exited, Task: c.task, ExitCode: ExitCode(status)})
}

// reap returns when the first command has ended and nothing else is left.
func (f *family) reap() (exitCode int, err error) {
	for ended := false; ; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ECHILD) && ended:
			return exitCode, nil
		case err != nil:
			return 0, fmt.Errorf("waiting for the command: %w", err)
		case f.reaped(pid, status):
			ended, exitCode = true, ExitCode(status)
		}
	}
}

// reaped reports whether it was the end of the first command.
func (f *family) reaped(pid int, status unix.WaitStatus) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch first := pid == f.first.pid; {
	case status.Stopped():
		if first && (f.first.suspending || f.first.terminal >= 0) {
			f.first.suspending = false
			f.send(wire.Message{Type: wire.Stopped})
		}
	case first:
		f.ended = true
		killAll()
		return true
	default:
		for _, c := range f.commands {
			if c.pid == pid {
				f.exited(c, status)
			}
		}
		if f.early != nil {
			f.early[pid] = status
		}
	}
	return false
}

// serve does the supervisor's bidding, and ends the sandbox when the supervisor is gone.
func (f *family) serve() {
	for {
		m, pipes, err := f.conn.Receive()
		f.mu.Lock()
		c := f.commands[m.Task]
		f.ended = f.ended || err != nil
		f.mu.Unlock()
		switch {
		case err != nil:
			killAll()
			return
		case m.Type == wire.Prepare:
			f.prepare(m, pipes)
		case m.Type == wire.Rename:
			go f.rename(m.Rename)
		case m.Type == wire.Socket:
			f.socket(m)
		case c == nil:
		case m.Type == wire.Signal:
			f.signal(c, m.Signal)
		case m.Type == wire.Start && len(f.starts) < maxStarts:
			f.starts <- c
		default:
			c.release()
			f.fail(c.task, errors.New("too many commands wait to start"))
		}
	}
}

func (f *family) prepare(m wire.Message, pipes []int) {
	c, err := newCommand(m.Task, m.Setup, pipes)
	if err != nil {
		f.fail(m.Task, err)
		return
	}
	f.mu.Lock()
	f.commands[m.Task] = c
	f.mu.Unlock()
	if c.master < 0 {
		f.send(wire.Message{Type: wire.Sealed, Task: m.Task})
		return
	}
	f.send(wire.Message{Type: wire.Sealed, Task: m.Task}, c.master)
	unix.Close(c.master)
}

// socket makes one for the supervisor, which cannot enter the sandbox's network.
func (f *family) socket(m wire.Message) {
	fd, err := unix.Socket(m.Family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		f.send(m)
		return
	}
	f.send(m, fd)
	unix.Close(fd)
}

func (f *family) signal(c *command, sig syscall.Signal) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case c.pid != 0:
		c.signal(sig)
	case sig == unix.SIGTSTP || sig == unix.SIGCONT || sig == unix.SIGWINCH:
	case c != f.first || unix.Kill(-1, sig) != nil:
		// While the first command is held before its exec, it is the only process.
		c.missed = sig
	}
}

// renaming is held while a directory is rebuilt. Init takes it before it ends,
// so that it never leaves one half moved.
var renaming sync.Mutex

func (f *family) rename(call wire.RenameCall) {
	renaming.Lock()
	defer renaming.Unlock()
	call.Done = redirect.Rename(call.From, call.To, call.Flags)
	f.send(wire.Message{Type: wire.Renamed, Rename: call})
}

// killAll ends every process of this pid namespace but init. No fork can outrun it.
func killAll() { _ = unix.Kill(-1, unix.SIGKILL) }
