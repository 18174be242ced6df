package pid1

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

// A command is a process that init starts.
type command struct {
	task             uint64
	setup            wire.Setup
	stdio            []uintptr
	owned            []int // descriptors that only the command should keep
	master, terminal int   // of the pseudo-terminal, or -1

	// The family's lock guards these.
	pid        int
	suspending bool           // the supervisor passed on a SIGTSTP
	missed     syscall.Signal // came before it had a pid
}

func newCommand(task uint64, setup wire.Setup, pipes []int) (*command, error) {
	c := &command{task: task, setup: setup, master: -1, terminal: -1, owned: pipes}
	if slices.Contains(setup.Stdio[:], wire.Terminal) {
		if err := c.openTerminal(); err != nil {
			return nil, fmt.Errorf("making a pseudo-terminal: %w", err)
		}
	}
	for _, stream := range setup.Stdio {
		fd := c.terminal
		switch stream {
		case wire.Pipe:
			fd, pipes = pipes[0], pipes[1:]
		case wire.Null:
			var err error
			if fd, err = unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
				return nil, fmt.Errorf("opening /dev/null: %w", err)
			}
			c.owned = append(c.owned, fd)
		case wire.Terminal:
		}
		c.stdio = append(c.stdio, uintptr(fd))
	}
	return c, nil
}

// openTerminal makes init the leader of the terminal's session, as a shell would be.
// Were the command the leader, its group would be orphaned and deaf to Ctrl-Z.
func (c *command) openTerminal() (err error) {
	if c.master, err = unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	if err := unix.IoctlSetPointerInt(c.master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	n, err := unix.IoctlGetUint32(c.master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	if c.terminal, err = unix.Open(fmt.Sprintf("/dev/pts/%d", n), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	if c.task != 0 {
		// Init can lead only one, so this command leads its own.
		c.owned = append(c.owned, c.terminal)
		return nil
	}
	return unix.IoctlSetInt(c.terminal, unix.TIOCSCTTY, 0)
}

// closeTerminal lets the supervisor read to the end of the output.
func (c *command) closeTerminal() {
	if c.terminal >= 0 {
		unix.Close(c.terminal)
	}
}

func (c *command) release() {
	for _, fd := range c.owned {
		unix.Close(fd)
	}
}

func (c *command) start() (pid int, err error) {
	defer c.release()
	if err := os.Chdir(c.setup.Dir); err != nil {
		return 0, fmt.Errorf("the session has no folder to start in: %w", err)
	}
	args := c.setup.Command
	path, err := c.lookUp(args[0])
	if err == nil {
		attr := &syscall.ProcAttr{Env: c.setup.Env, Files: c.stdio, Sys: &syscall.SysProcAttr{Setpgid: true}}
		if c.task != 0 {
			// A fork returns only after its exec. Were that held for approval, no other task could start.
			path, args = sandbox.BinDir+"/oxpen", append([]string{wire.StarterName, path}, args...)
			attr.Sys = &syscall.SysProcAttr{Setsid: true, Setctty: c.terminal >= 0, Ctty: slices.Index(c.setup.Stdio[:], wire.Terminal)}
		} else if c.terminal >= 0 {
			attr.Sys.Foreground, attr.Sys.Ctty = true, c.terminal
		}
		err = orAsScript(path, args, func(path string, args []string) (err error) {
			pid, err = syscall.ForkExec(path, args, attr)
			return err
		})
	}
	if err != nil {
		return 0, commandError(c.setup.Command[0], err)
	}
	return pid, nil
}

// orAsScript does as a shell does, which takes a file that is no program for a script.
func orAsScript(path string, args []string, run func(string, []string) error) error {
	if err := run(path, args); !errors.Is(err, unix.ENOEXEC) {
		return err
	}
	return run("/bin/sh", append([]string{"sh", path}, args[1:]...))
}

func commandError(name string, err error) *sandbox.CommandError {
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return &sandbox.CommandError{Name: name, Cause: "command not found", ExitCode: 127}
	case errors.Is(err, fs.ErrNotExist):
		return &sandbox.CommandError{Name: name, Cause: err.Error(), ExitCode: 127}
	}
	return &sandbox.CommandError{Name: name, Cause: err.Error(), ExitCode: 126}
}

// Become turns a starter into its task. It never returns.
func Become(path string, args []string) {
	// Only a signal without a handler can end a process whose exec is held, and os/signal cannot remove Go's.
	for _, sig := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM} {
		const maskSize = 8
		var defaultAction [4]uintptr
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, maskSize, 0, 0)
	}
	failed := commandError(args[0], orAsScript(path, args, func(path string, args []string) error { return syscall.Exec(path, args, os.Environ()) }))
	fmt.Fprintln(os.Stderr, "oxpen:", failed)
	os.Exit(failed.ExitCode)
}

// lookUp searches the command's PATH as a shell does, relative entries included.
func (c *command) lookUp(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	if err := os.Setenv("PATH", c.setup.Getenv("PATH")); err != nil {
		return "", err
	}
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) {
		return path, nil
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if info, statErr := os.Stat(filepath.Join(dir, name)); statErr == nil && !info.IsDir() {
			return "", fs.ErrPermission
		}
	}
	return "", err
}

// signal goes where it would without oxpen: a terminal signals a whole job, and kill one process.
func (c *command) signal(sig syscall.Signal) {
	target := c.pid
	if slices.Contains([]syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT, unix.SIGHUP}, sig) {
		if group, err := unix.Getpgid(c.pid); err == nil && group > 1 {
			target = -group
		}
	}
	if sig == unix.SIGTSTP {
		c.suspending = true
	}
	_ = unix.Kill(target, sig) // it may just have ended
}
