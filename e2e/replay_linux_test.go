package e2e

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/oxpen/oxpen/internal/harness"
)

var blanksAtEnds = regexp.MustCompile(`(?m)\pZ+$`)

func trimmed(screen string) string {
	return strings.TrimRight(blanksAtEnds.ReplaceAllString(screen, ""), "\n")
}

func (s *shell) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return trimmed(s.screen.String())
}

// asStranger is for a user with another id and an empty home, in no repository.
const asStranger = `mkdir -p ../stranger && cd ../stranger && unshare --map-user 77 --map-group 77 env -i HOME="$PWD" PATH="$PATH" TERM=xterm `

func TestAgentSessionReplaysToTheSameScreen(t *testing.T) {
	// One draws on the main screen, and one takes all of the other.
	for _, a := range []int{0, len(realAgents) - 1} {
		a := realAgents[a]
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			w := harness.NewWorld(t, "bash", "unshare", a.name)
			m := newMakers(t, w, "echo from the agent >> README")
			w.Env = append(w.Env, a.variable+"="+madeUpKey)
			s := (&shell{World: w, t: t}).another()
			s.send(`printf '\033[H\033[2J'; oxpen run -q --name first ` + a.name + "\r")
			s.see(a.prompt)
			s.until("the prompt to take keys", func() bool {
				s.send("first-words")
				time.Sleep(time.Second)
				return s.shows("first-words")
			})
			s.until("the turn", func() bool {
				if keys, _ := m.seen(); len(keys) == 0 && w.Run("sleep", "0.5") == "" {
					s.send("\r")
				}
				return s.shows("The task is done.")
			})
			// The agent may still redraw, so the bundle is taken between two looks that agree.
			var seen, replayed string
			defer func() { t.Logf("it replays to\n%s", replayed) }()
			s.until("the same screen", func() bool {
				seen = s.text()
				replayed = trimmed(w.Shell("oxpen export first -o ../first.oxpen; oxpen replay --screen ../first.oxpen"))
				return replayed == seen && trimmed(w.Shell("oxpen replay first --screen")) == seen && s.text() == seen
			})
			w.Shell("oxpen stop first; chmod 0 ~")
			defer w.Shell("chmod 700 ~")
			if got := w.Shell(asStranger + "oxpen replay --screen ../first.oxpen"); trimmed(got) != seen || !strings.Contains(got, "The task is done.") {
				t.Errorf("the bundle shows\n%s\nand the terminal showed\n%s", got, seen)
			}
			if got := w.Shell(asStranger + "oxpen replay ../first.oxpen"); !strings.Contains(got, "first-words") || !strings.Contains(got, "M README") {
				t.Errorf("the transcript is\n%s", got)
			}
			reviewer := s.another()
			reviewer.send("(" + asStranger + "oxpen replay ../first.oxpen)\r")
			reviewer.see("Refusals")
			reviewer.send("G\t\tz")
			reviewer.see("The task is done.")
			reviewer.send("q", prompt)
		})
	}
}

func TestReplayFromTheDashboard(t *testing.T) {
	s := newShell(t)
	s.Write("repo/agent", `stty -echo; echo ready; read word; stty size; printf '\033]52;c;aGk=\a\033]0;a title\a\033[6nthe last words\n'; echo new > file`)
	s.send("oxpen run -q --name s -- sh agent\r", "ready")
	if err := pty.Setsize(s.master, &pty.Winsize{Rows: 20, Cols: 70}); err != nil {
		t.Fatal(err)
	}
	time.Sleep(300 * time.Millisecond) // for the viewer to pass it on
	s.send("unseen-keys\r", "20 70", prompt)
	s.Shell("! grep -rsa unseen-keys ~/.local/state; oxpen export s -o - --format cast | grep '\"r\", \"70x20\"'")

	s = s.another()
	s.send("oxpen\r")
	s.see("v replay")
	s.send("v")
	s.see("A file  +1 -0")
	s.send(" ")
	s.see("the last words")
	s.see("■")
	s.send("F")
	s.see("+ new")
	s.send("q")
	s.see("Sessions")
	s.send("q")
	if got := s.expect(prompt); strings.Contains(got, "aGk=") || strings.Contains(got, "]0;a title") {
		t.Errorf("the recording reached the terminal: %q", got)
	}
}
