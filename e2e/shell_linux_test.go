package e2e

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/harness"
)

// A shell is an interactive bash on a terminal of the test's.
type shell struct {
	*harness.World
	t      *testing.T
	master *os.File
	hangUp func()

	mu       sync.Mutex
	unread   string
	screen   *vt.Emulator
	switches map[string]string // the modes
}

const prompt = "host> "

func newShell(t *testing.T) *shell {
	t.Helper()
	t.Parallel()
	return (&shell{World: harness.NewWorld(t, "bash"), t: t}).another()
}

// another opens one more terminal for the same user.
func (s *shell) another() *shell {
	t := s.t
	t.Helper()
	s = &shell{World: s.World, t: t}
	s.emulate()
	// Without line editing, bash leaves the terminal's settings as it finds them.
	cmd := s.Command("bash", "--norc", "--noprofile", "--noediting", "-i")
	cmd.Env = append(cmd.Env, "PS1="+prompt)
	var err error
	if s.master, err = pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80}); err != nil {
		t.Fatal(err)
	}
	s.hangUp = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(unix.SIGHUP) // it passes that on to its jobs
		_ = cmd.Wait()
		s.master.Close()
	})
	t.Cleanup(s.hangUp)
	go func() {
		for buf := make([]byte, 4096); ; {
			n, err := s.master.Read(buf)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.unread += string(buf[:n])
			_, _ = s.screen.Write(title.ReplaceAll(buf[:n], nil))
			s.mu.Unlock()
		}
	}()
	s.expect(prompt)
	return s
}

func (s *shell) until(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.mu.Lock()
			unread := s.unread
			s.mu.Unlock()
			s.t.Fatalf("waited in vain for %q; the terminal got %q and shows\n%s", what, unread[max(len(unread)-500, 0):], s.picture())
		}
	}
}

// expect waits for want, and returns what came before it.
func (s *shell) expect(want string) (before string) {
	s.t.Helper()
	s.until(want, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		head, tail, found := strings.Cut(s.unread, want)
		if found {
			before, s.unread = head, tail
		}
		return found
	})
	return before
}

// send types keys, and waits for each of the answers in turn.
func (s *shell) send(keys string, answers ...string) {
	s.t.Helper()
	if _, err := s.master.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
	for _, want := range answers {
		s.expect(want)
	}
}

// output runs a command to its end.
func (s *shell) output(command string) string {
	s.t.Helper()
	s.send(command+"\r", "\r\n")
	return s.expect(prompt)
}

func (s *shell) mode() unix.Termios {
	s.t.Helper()
	mode, err := unix.IoctlGetTermios(int(s.master.Fd()), unix.TCGETS)
	if err != nil {
		s.t.Fatal(err)
	}
	return *mode
}

func (s *shell) awaitRaw() {
	s.t.Helper()
	s.until("raw mode", func() bool { return s.mode().Lflag&unix.ICANON == 0 })
}

// title is left out of the emulation, which misreads one that is not ASCII.
var title = regexp.MustCompile("\x1b]0;[^\a]*\a")

func (s *shell) emulate() {
	s.screen, s.switches = vt.NewEmulator(80, 24), map[string]string{}
	set := func(value string) func(ansi.Mode) {
		return func(mode ansi.Mode) { s.switches[fmt.Sprint("?", mode.Mode())] = value }
	}
	s.screen.SetCallbacks(vt.Callbacks{EnableMode: set("on"), DisableMode: set("")})
	s.switches["?7"], s.switches["?25"] = "on", "on"
	note := func(command int, name string, value func(ansi.Params) string) {
		s.screen.RegisterCsiHandler(command, func(params ansi.Params) bool {
			s.switches[name] = value(params)
			return false
		})
	}
	note('r', "margins", func(params ansi.Params) string { return strings.Trim(fmt.Sprint(params), "[]") })
	note(ansi.Command('>', 0, 'u'), "keyboard", func(params ansi.Params) string { return s.switches["keyboard"] + fmt.Sprint(params) })
	note(ansi.Command('<', 0, 'u'), "keyboard", func(ansi.Params) string { return "" })
	go io.Copy(io.Discard, s.screen) //nolint:errcheck // like many terminals, it answers no query
	s.t.Cleanup(func() { _ = s.screen.InputPipe().(io.Closer).Close() })
}

// modes lists those that are on.
func (s *shell) modes() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.switches, func(_, value string) bool { return value == "" })
	return fmt.Sprint(s.switches)
}

// picture is all that a person or a program could tell of the terminal.
func (s *shell) picture() string {
	modes := s.modes()
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintln(regexp.MustCompile(`(?m) +$`).ReplaceAllString(s.screen.Render(), ""), s.screen.CursorPosition(), modes)
}

func (s *shell) shows(want string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.screen.String(), want)
}

// see waits for want to be on the screen.
func (s *shell) see(want string) {
	s.t.Helper()
	s.until(want, func() bool { return s.shows(want) })
}
