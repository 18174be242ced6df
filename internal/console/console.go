// Package console joins oxpen's own standard streams, terminal and signals to
// a sandbox, so that the command behaves as it would without one.
//
// The sandbox gets pipes and a pseudo-terminal of its own. It never gets the
// user's terminal, a file or a socket: each of those could be reopened or misused.
package console

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/sandbox"
)

// A Console serves one run.
type Console struct {
	stdio    [3]sandbox.Stream
	relays   []*relay
	terminal *terminal // nil if no stream is one

	caught     chan os.Signal
	signals    chan syscall.Signal
	done       chan struct{}
	terminated chan struct{} // holds a value once oxpen was told to end
}

// Open looks at the standard streams, and touches none of them until Start.
func Open() (*Console, error) {
	c := &Console{caught: make(chan os.Signal, 16), signals: make(chan syscall.Signal, 16), done: make(chan struct{}), terminated: make(chan struct{}, 1)}
	var ttys []int
	for fd, f := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		switch {
		case term.IsTerminal(fd):
			c.stdio[fd].Terminal, ttys = true, append(ttys, fd)
		case isNull(f):
		case isAnonymousPipe(f):
			c.stdio[fd].Pipe = f
		default:
			if err := c.relay(fd); err != nil {
				return nil, errors.Join(err, c.Close())
			}
		}
	}
	if len(ttys) > 0 {
		c.terminal = newTerminal(ttys)
	}
	return c, nil
}

func (c *Console) relay(fd int) error {
	if fd == 2 && c.stdio[1].Pipe != nil && sameFile(os.Stdout, os.Stderr) {
		c.stdio[2] = c.stdio[1] // two pipes would lose the order of 2>&1
		return nil
	}
	r, err := newRelay(fd)
	if err != nil {
		return fmt.Errorf("passing %s to the sandbox: %w", streamNames[fd], err)
	}
	c.stdio[fd].Pipe, c.relays = r.theirs, append(c.relays, r)
	return nil
}

// Record copies the command's output to w. It comes before Stdio, because no pipe can then be passed as it is.
func (c *Console) Record(w *recording.Writer) error {
	if t := c.terminal; t != nil {
		if t.tape = w; !t.shared {
			return nil // standard error, if it goes elsewhere, is no part of the screen
		}
	}
	for i, f := range []*os.File{os.Stdout, os.Stderr} {
		if c.stdio[i+1].Pipe == f {
			if err := c.relay(i + 1); err != nil {
				return err
			}
		}
	}
	for _, r := range c.relays {
		if r.fd != 0 {
			r.tape = w
		}
	}
	return nil
}

// AllowClipboard says whether the command may set the clipboard through the terminal. It comes before Start.
func (c *Console) AllowClipboard(allow bool) {
	if c.terminal != nil {
		c.terminal.clipboard = allow
	}
}

// A Remote is a terminal that another process reads, so that it can outlive this one.
type Remote struct {
	Master  *os.File
	Output  *os.File
	Fresh   bool // its command has not started, so it takes this terminal's settings
	Resized func(width, height int)
}

// OnTerminal reports whether all three streams are one, as a [Remote] needs.
func OnTerminal() bool { return term.IsTerminal(0) && term.IsTerminal(1) && term.IsTerminal(2) }

// View is Start for a Remote.
func (c *Console) View(remote Remote) error {
	c.terminal.remote = &remote
	return c.Start(remote.Master)
}

// Interactive reports whether a person can be asked here.
func (c *Console) Interactive() bool {
	return c.terminal != nil && c.terminal.in >= 0 && c.terminal.out >= 0
}

// Chords yields those that are typed at a Remote. A terminal that closes counts as [Detach].
func (c *Console) Chords() <-chan Chord { return c.terminal.chords }

// Leave makes Close wait only for the output so far, as other processes may hold the streams open.
func (c *Console) Leave() {
	for _, r := range c.relays {
		r.leave()
	}
	if c.terminal != nil {
		c.terminal.leaving.Store(true)
	}
}

// Stdio is for [sandbox.Spec].
func (c *Console) Stdio() [3]sandbox.Stream { return c.stdio }

// Signals is for [sandbox.Spec].
func (c *Console) Signals() <-chan syscall.Signal { return c.signals }

// Start begins to relay. It takes over master, the sandbox's terminal, if there is one.
func (c *Console) Start(master *os.File) error {
	for _, sig := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGWINCH} {
		// What nohup ignores stays ignored.
		if !signal.Ignored(sig) {
			signal.Notify(c.caught, sig)
		}
	}
	if c.terminal != nil {
		if err := c.terminal.start(master); err != nil {
			return fmt.Errorf("setting up the terminal: %w", err)
		}
	}
	for _, r := range c.relays {
		r.start()
	}
	go c.forward()
	return nil
}

func (c *Console) forward() {
	for {
		select {
		case <-c.done:
			return
		case caught := <-c.caught:
			if caught == unix.SIGTERM {
				c.Hurry()
			}
			if caught == unix.SIGWINCH && c.terminal != nil {
				c.terminal.resize()
			} else if sig, ok := caught.(syscall.Signal); ok {
				offer(c.signals, sig) // it is full only when the sandbox has ended
			}
		}
	}
}

// Hurry lets Close give up on output that nobody reads.
func (c *Console) Hurry() { offer(c.terminated, struct{}{}) }

// Suspend stops oxpen as the command was stopped, and returns after `fg` or `bg`.
func (c *Console) Suspend() {
	if c.terminal == nil {
		stop(false)
		return
	}
	c.terminal.suspend()
}

// Close waits for the last output and puts the terminal back as it was. The
// command must have ended. An error means that output was lost. Signals stay
// caught, so that one more Ctrl-C does not keep the end from being recorded.
func (c *Console) Close() error {
	drained := make(chan error, 1)
	go func() {
		var err error
		for _, r := range c.relays {
			err = errors.Join(err, r.close())
		}
		if c.terminal != nil {
			c.terminal.close()
		}
		drained <- err
	}()
	defer close(c.done)
	select {
	case err := <-drained:
		return err
	case <-c.terminated:
	}
	select {
	case err := <-drained:
		return err
	case <-time.After(2 * time.Second):
		return errors.New("some of the command's output was lost: oxpen was told to end, and nothing reads it")
	}
}
