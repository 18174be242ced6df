package attach

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/oxpen/oxpen/internal/console"
	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/internal/fdconn"
)

// hostVariable tells a supervisor that a launcher started it, and on which descriptor.
const hostVariable = "OXPEN_LAUNCHER"

// A Prompter asks a session's questions on a console until ctx ends. again is told when the user wants to see those that were put off.
type Prompter func(ctx context.Context, c *console.Console, name string, session control.Client, again <-chan struct{})

// A Parting is how a viewer ended.
type Parting struct {
	Exit     int
	Detached bool // the session goes on
	ID, Name string
}

// Launch starts oxpen again, with the same arguments, as a supervisor with no terminal. It then views it.
// The supervisor gets note from [Launcher].
func Launch(ctx context.Context, note string, prompt Prompter) (Parting, error) {
	self, err := os.Executable()
	if err != nil {
		return Parting{}, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return Parting{}, err
	}
	conn, err := fdconn.Adopt[control.Message](pair[0])
	if err != nil {
		return Parting{}, err
	}
	// The descriptor keeps its number, because an argument such as --policy /dev/fd/3 may name another.
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), fmt.Sprintf("%s=%d %s", hostVariable, pair[1], note)), &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	if unix.Close(pair[1]); err != nil {
		return Parting{}, errors.Join(err, conn.Close())
	}
	v := view{conn: conn, owner: true, prompt: prompt}
	return v.run(ctx)
}

// Launcher returns the connection to the process that launched this one, or nil if none did.
func Launcher() (conn *control.Conn, note string, err error) {
	value, ok := os.LookupEnv(hostVariable)
	if !ok {
		return nil, "", nil
	}
	var fd int
	if _, err := fmt.Sscan(value, &fd, &note); err != nil {
		return nil, "", fmt.Errorf("%s is for oxpen's own use: %w", hostVariable, err)
	}
	conn, err = fdconn.Adopt[control.Message](fd)
	return conn, note, errors.Join(err, os.Unsetenv(hostVariable))
}

// View shows a running session on this terminal.
func View(ctx context.Context, session control.Client, prompt Prompter) (Parting, error) {
	width, height, _ := term.GetSize(1) // the host has a size for a terminal without one
	conn, hello, fds, err := session.Open(control.Message{Op: control.Attach, Width: width, Height: height})
	if err != nil {
		return Parting{}, err
	}
	v := view{conn: conn, prompt: prompt}
	if err := v.begin(ctx, hello, fds); err != nil {
		return Parting{}, errors.Join(err, conn.Close())
	}
	return v.run(ctx)
}

type view struct {
	conn    *control.Conn
	owner   bool // it launched the session, and stands for its command
	prompt  Prompter
	name    string
	console *console.Console // nil before and after the terminal's life
	end     func()           // of the goroutines that use the console
}

func (v *view) send(m control.Message) { _ = v.conn.Send(m) } // if this fails, so does Receive

func (v *view) run(ctx context.Context) (Parting, error) {
	defer v.conn.Close()
	defer v.closeConsole()
	for {
		m, fds, err := v.conn.Receive()
		if err != nil {
			return Parting{}, errors.New("the session's supervisor was killed")
		}
		switch m.Op {
		case control.Say:
			fmt.Fprint(os.Stderr, m.Text)
		case control.Terminal:
			if err := v.begin(ctx, m, fds); err != nil {
				return Parting{}, err
			}
			v.send(control.Message{Op: control.Ready})
		case control.Ring:
			if v.console != nil {
				v.console.Alert(m.Text)
			}
		case control.Suspend:
			v.console.Suspend()
			v.send(control.Message{Op: control.Ready})
		case control.Closed:
			v.closeConsole()
		case control.Started:
			return Parting{Detached: true, ID: m.ID, Name: m.Text}, nil
		case control.Detach:
			return Parting{Detached: true, Name: v.name}, nil
		case control.Exit:
			return Parting{Exit: m.Code, Name: v.name}, nil
		default:
		}
	}
}

func (v *view) begin(ctx context.Context, hello control.Message, fds []int) error {
	c, err := console.Open()
	if err != nil {
		return err
	}
	c.AllowClipboard(hello.Clipboard)
	err = c.View(console.Remote{
		Master: os.NewFile(uintptr(fds[0]), "the session's terminal"), Output: os.NewFile(uintptr(fds[1]), "the session's output"), Fresh: v.owner,
		Resized: func(width, height int) { v.send(control.Message{Op: control.Resize, Width: width, Height: height}) },
	})
	if err != nil {
		return errors.Join(err, c.Close())
	}
	ctx, v.end = context.WithCancel(ctx)
	v.console, v.name = c, hello.ID
	again := make(chan struct{}, 1)
	if hello.Prompts {
		go v.prompt(ctx, c, v.name, control.Client(hello.Text), again)
	}
	go v.forward(ctx, c, again)
	return nil
}

func (v *view) forward(ctx context.Context, c *console.Console, again chan<- struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case chord := <-c.Chords():
			if chord == console.Questions {
				offer(again, struct{}{})
			} else {
				v.send(control.Message{Op: control.Detach})
			}
		case sig := <-c.Signals():
			if sig == unix.SIGHUP || sig == unix.SIGTERM && !v.owner {
				v.send(control.Message{Op: control.Detach})
			} else {
				v.send(control.Message{Op: control.Signal, Signal: sig})
			}
		}
	}
}

func (v *view) closeConsole() {
	if v.console != nil {
		v.end()
		_ = v.console.Close() // a terminal loses output only when it is gone
		v.console = nil
	}
}
