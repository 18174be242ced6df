package backendtest

import (
	"errors"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
)

var onTerminal = [3]sandbox.Stream{{Terminal: true}, {Terminal: true}, {Terminal: true}}

func resize(master *os.File, rows, columns uint16) error {
	return unix.IoctlSetWinsize(int(master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
}

func change(master *os.File, edit func(*unix.Termios)) error {
	mode, err := unix.IoctlGetTermios(int(master.Fd()), unix.TCGETS)
	if err != nil {
		return err
	}
	edit(mode)
	return unix.IoctlSetTermios(int(master.Fd()), unix.TCSETS, mode)
}

func (s Suite) terminal(t *testing.T) { //nolint:thelper // it is a test
	const script = `trap 'stty size' WINCH; trap 'echo interrupted' INT; trap 'echo continued' CONT; stty size
while :; do read -r line || continue; echo "<$line>"; test "$line" != end || break; done; head -c 300000 /dev/zero; echo bye`
	stopped, goOn := make(chan bool), make(chan bool)
	c := s.start(t, script, func(spec *sandbox.Spec) {
		spec.Stdio, spec.Stopped = onTerminal, func() { stopped <- true; <-goOn }
		spec.Ready = func(e sandbox.Endpoints) error {
			return errors.Join(resize(e.Terminal, 30, 100), change(e.Terminal, func(mode *unix.Termios) { mode.Cc[unix.VERASE], mode.Lflag = '#', mode.Lflag&^unix.ECHOE }))
		}
	})
	master := c.endpoints(t).Terminal
	screen := follow(master)
	screen.expect(t, "30 100\r\n")
	// It is edited and echoed once.
	say(t, master, "ab#c\r")
	screen.expect(t, "ab#c\r\n<ac>\r\n")
	check(t, resize(master, 40, 120))
	screen.expect(t, "40 120\r\n")
	say(t, master, "\x03")
	screen.expect(t, "interrupted")
	say(t, master, "\x1a")
	receive(t, stopped)
	close(goOn)
	screen.expect(t, "continued")
	say(t, master, "end\r")
	c.exits(t, 0)
	screen.expect(t, "<end>\r\n"+string(make([]byte, 300000))+"bye\r\n")
	screen.all(t)
}

// packets reads a master in packet mode, and leaves out all but data.
type packets struct{ io.ReadCloser }

func (p packets) Read(buf []byte) (int, error) {
	n, err := p.ReadCloser.Read(buf)
	if n <= 0 || buf[0] != unix.TIOCPKT_DATA {
		return 0, err
	}
	return copy(buf, buf[1:n]), err
}

// sharedTerminal is set up as in a pipeline, where the user's own terminal edits the lines.
func (s Suite) sharedTerminal(t *testing.T) { //nolint:thelper // it is a test
	c := s.start(t, `stty -echo; echo password; read -r line; stty echo; echo "<$line>"; cat; echo ended`, func(spec *sandbox.Spec) {
		spec.Stdio = onTerminal
		spec.Ready = func(e sandbox.Endpoints) error {
			return errors.Join(unix.IoctlSetPointerInt(int(e.Terminal.Fd()), unix.TIOCPKT, 1), change(e.Terminal, func(mode *unix.Termios) {
				mode.Lflag, mode.Oflag = mode.Lflag|unix.EXTPROC, mode.Oflag&^unix.OPOST
			}))
		}
	})
	master := c.endpoints(t).Terminal
	screen := follow(packets{master})
	echoes := func() bool {
		mode, err := unix.IoctlGetTermios(int(master.Fd()), unix.TCGETS)
		check(t, err)
		return mode.Lflag&unix.ECHO != 0
	}
	screen.expect(t, "password\n")
	eventually(t, "the echo is off", func() bool { return !echoes() })
	say(t, master, "secret\n")
	screen.expect(t, "<secret>\n")
	eventually(t, "the echo is on", echoes)
	say(t, master, "\x04")
	if c.exits(t, 0); screen.all(t) != "password\n<secret>\nended\n" {
		t.Errorf("it showed %q", screen.all(t))
	}
}
