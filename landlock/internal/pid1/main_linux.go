// Package pid1 is the sandbox's first process. It builds the sandbox, gives up
// the power to do so, starts the command and reaps orphans. When it ends, the
// kernel kills all else in the sandbox.
package pid1

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/landlock/internal/netns"
	"github.com/oxpen/oxpen/landlock/internal/rootfs"
	"github.com/oxpen/oxpen/landlock/internal/seccomp"
	"github.com/oxpen/oxpen/landlock/internal/wire"
	"github.com/oxpen/oxpen/sandbox"
)

// Main never returns.
func Main() {
	// Only this thread gets the seccomp filter, and only it starts the command.
	runtime.LockOSThread()
	conn, err := wire.New(wire.FD)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	last := wire.Message{Type: wire.Exited}
	if last.ExitCode, err = run(conn); err != nil {
		last = wire.Message{Type: wire.Failed, Failure: wire.FailureOf(err)}
	}
	renaming.Lock()
	if conn.Send(last) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func run(conn *wire.Conn) (exitCode int, err error) {
	deafen()
	if err := unix.Sethostname([]byte(rootfs.Hostname)); err != nil {
		return 0, fmt.Errorf("using the sandbox's namespaces: %w", err)
	}
	var m wire.Message
	var fds []int
	var orders errgroup.Group
	orders.Go(func() (err error) {
		if err = conn.Send(wire.Message{Type: wire.Hello}); err == nil {
			m, fds, err = conn.Receive()
		}
		return err
	})
	var connections, names int
	var network errgroup.Group
	network.Go(func() (err error) {
		connections, names, err = netns.Setup()
		return err
	})
	root, err := rootfs.Begin()
	if err != nil {
		return 0, err
	}
	if err := orders.Wait(); err != nil {
		return 0, err
	}
	borrowed, pipes := fds[:m.Setup.Borrowed], fds[m.Setup.Borrowed:]
	if err := cmp.Or(root.Enter(m.Setup, borrowed), network.Wait()); err != nil {
		return 0, err
	}
	if err := cmp.Or(openHostPorts(conn, m.Setup.HostPorts), lend(conn, m.Setup.Mounts)); err != nil {
		return 0, err
	}
	cmd, err := newCommand(0, m.Setup, pipes)
	if err != nil {
		return 0, err
	}
	defer cmd.closeTerminal()
	restricted, err := confine(root, m.Setup.Nested)
	if err != nil {
		return 0, err
	}
	listener, err := seccomp.Install(seccomp.Options{Nested: m.Setup.Nested, Pinned: m.Setup.Pinned, Opens: m.Setup.Opens, Counted: m.Setup.Counted})
	if err != nil {
		return 0, err
	}
	out := []int{wire.SealedConnections: connections, wire.SealedDNS: names, wire.SealedControl: root.Control, wire.SealedSeccomp: listener}
	if cmd.master >= 0 {
		out = append(out, cmd.master)
	}
	if err := conn.Send(wire.Message{Type: wire.Sealed, Skipped: root.Skipped, Landlock: restricted}, out...); err != nil {
		return 0, err
	}
	for _, fd := range out {
		unix.Close(fd)
	}
	if m, _, err := conn.Receive(); err != nil || m.Type != wire.Start {
		return 0, errors.Join(errors.New("the supervisor called the run off"), err)
	}
	f := family{conn: conn, first: cmd, starts: make(chan *command, maxStarts), commands: map[uint64]*command{0: cmd}}
	return f.run()
}

func openHostPorts(conn *wire.Conn, ports []uint16) error {
	for _, port := range ports {
		fds, err := netns.ListenOnLoopback(port)
		for _, fd := range fds {
			err = errors.Join(err, conn.Send(wire.Message{Type: wire.Listener}, fd), unix.Close(fd))
		}
		if err != nil {
			return fmt.Errorf("opening port %d in the sandbox: %w", port, err)
		}
	}
	return nil
}

// lend makes all loans now, because init is about to give up the power to.
func lend(conn *wire.Conn, mounts []sandbox.Mount) error {
	for _, m := range mounts {
		for range m.Loans {
			fd, err := rootfs.Lend(m.Path)
			if err == nil {
				err = errors.Join(conn.Send(wire.Message{Type: wire.Loan, Path: m.Path}, fd), unix.Close(fd))
			}
			if err != nil {
				return fmt.Errorf("lending %s: %w", m.Path, err)
			}
		}
	}
	return nil
}

// deafen keeps `kill 1` from ending the session, as Go's default handlers would.
// Signals are caught and not ignored, because the command would inherit that.
func deafen() {
	discard := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGTERM,
		unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS,
	} {
		if !signal.Ignored(sig) {
			signal.Notify(discard, sig)
		}
	}
}
