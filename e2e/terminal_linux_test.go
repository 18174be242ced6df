package e2e

import (
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func TestTerminalJobControl(t *testing.T) {
	s := newShell(t)
	before := s.mode()
	s.Write("repo/agent", `trap 'stty size' WINCH; echo ready; while :; do read line && echo "got $line"; done`)
	s.send("oxpen run -q -- sh agent\r", "ready")
	if err := pty.Setsize(s.master, &pty.Winsize{Rows: 50, Cols: 132}); err != nil {
		t.Fatal(err)
	}
	s.expect("50 132")
	s.send("one\r", "got one")
	s.send("\x1a", "Stopped", prompt)
	if s.mode() != before {
		t.Error("the terminal's settings are not restored while the job is stopped")
	}
	s.send("fg\r")
	s.awaitRaw()
	s.send("two\r", "got two")
	s.send("\x03", prompt)
	if got := s.output("echo $?"); got != "130\r\n" {
		t.Errorf("the status after Ctrl-C is %q", got)
	}
}

func TestTerminalInnerShellHasJobControl(t *testing.T) {
	s := newShell(t)
	s.send("oxpen run -q -- env 'PS1=in''ner> ' bash --norc\r", "inner> ")
	s.send("sh -c 'echo run''ning; read word; echo got $word'\r", "running")
	s.send("\x1a", "Stopped", "inner> ")
	s.send("fg\r", "got $word")
	s.send("this\n", "got this", "inner> ")
	s.send("exit 3\r", prompt)
	if got := s.output("echo $?"); got != "3\r\n" {
		t.Errorf("the status is %q", got)
	}
}

func TestTerminalRestoredAfterCrash(t *testing.T) {
	s := newShell(t)
	before := s.output("stty -g")
	s.Write("repo/agent", `stty raw -echo; printf '\033[?1049h\033[?25l\033[?1000;2004h\033[>1u'; kill -9 $$`)
	// On its own bash would restore the settings after a job that was killed, so a script stands between.
	got := s.output("sh -c 'oxpen run -q -- sh agent; stty -g'")
	for _, want := range []string{"\x1b[<1u\x1b[?1049l", "\x1b[?25h", "\x1b[?1000l", "\x1b[?2004l", before} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %q", want, got)
		}
	}
	if got := s.output("oxpen run -q -- echo plain"); got != "plain\r\n" {
		t.Errorf("a well-behaved command's output became %q", got)
	}
}

func TestTerminalIsTheSandboxsOwn(t *testing.T) {
	s := newShell(t)
	const device = "stat -Lc %d:%i /dev/stdin"
	if outer, inner := s.output(device), s.output("oxpen run -q -- "+device); outer == inner || !strings.Contains(inner, ":") {
		t.Errorf("the terminal is %q outside and %q inside", outer, inner)
	}
	s.Write("repo/copy", `printf '\033]52;c;aGk=\a'`)
	s.Write("clipboard.toml", "sandbox.clipboard = true")
	if got := s.output("oxpen run -q -- sh copy"); strings.Contains(got, "]52;") {
		t.Errorf("the clipboard was set: %q", got)
	}
	if got := s.output("oxpen run -q --policy ../clipboard.toml -- sh copy"); !strings.Contains(got, "]52;c;aGk=\a") {
		t.Errorf("sandbox.clipboard had no effect: %q", got)
	}
}

func TestTerminalInAPipeline(t *testing.T) {
	s := newShell(t)
	s.Write("repo/agent", `test -t 0 -a -t 2 && ! test -t 1 && stty -echo && echo ready && read word && stty echo && echo "got $word" && cat`)
	s.send("oxpen run -q -- sh agent | tr a-z A-Z\r")
	s.until("no echo", func() bool { return s.mode().Lflag&unix.ECHO == 0 })
	s.send("secret\r")
	s.until("echo", func() bool { return s.mode().Lflag&unix.ECHO != 0 })
	s.send("more\r\x04")
	if got := s.expect(prompt); !strings.Contains(got, "GOT SECRET\r\n") || !strings.Contains(got, "MORE\r\n") || strings.Contains(got, "secret") {
		t.Errorf("the pipeline printed %q", got)
	}

	s.send("echo piped | oxpen run -q -- sh -c 'tr a-z A-Z; exec sleep 600'\r", "PIPED")
	s.send("\x1a", "Stopped", prompt)
	s.send("fg\r", "sleep 600")
	s.until("the job's end", func() bool {
		s.send("\x03")
		return !strings.Contains(s.Run("oxpen", "ls"), "running")
	})
}

func TestTerminalInTheBackground(t *testing.T) {
	s := newShell(t)
	s.send("oxpen run -q -- sh -c 'echo read''y; read word; echo got $word' &\r", "ready")
	s.send("echo st''ill mine\r", "still mine")
	s.send("fg\r")
	s.awaitRaw()
	s.send("this\r", "got this", prompt)
}

func TestTerminalReview(t *testing.T) {
	s := newShell(t)
	s.Run("oxpen", "run", "--name", "s", "--", "sh", "-c", `printf 'bad\r\033[2Kgood\n' > f`)
	if got := s.output("oxpen diff"); !strings.Contains(got, "\x1b[32m"+`+bad\r\x1b[2Kgood`) {
		t.Errorf("the patch is not escaped and coloured: %q", got)
	}
	if got := s.output("NO_COLOR=1 oxpen diff"); strings.Contains(got, "\x1b") {
		t.Errorf("NO_COLOR is not honoured: %q", got)
	}
	s.send("oxpen rm s\r", "A f", "[y/N]")
	s.send("\r", "was not removed", prompt)
	s.send("oxpen rm s\r", "[y/N]")
	s.send("y\r", "removed session s")
}
