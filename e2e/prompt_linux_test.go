package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/internal/harness"
)

// fullScreen draws as an agent does. On Enter it fetches a page in the background; it logs all other keys in `keys`.
const fullScreen = `printf '\033[?1049h\033[?1002;1006;2004h\033[>1u\033]0;✳ title\a\033[H\033[1;44m the agent \033[m\033[9;30H日本 ✓\033[3;20r\033[12;7H\033[31m'
stty -echo; touch ready
while read -r line; do
	case $line in
	'') (curl -s http://docs.test/ > page.tmp; mv page.tmp page) & ;;
	*) echo "$line" >> keys ;;
	esac
done`

// newAsking returns a shell whose user has a mock at docs.test that is not allowed yet.
func newAsking(t *testing.T, policy string) *shell {
	t.Helper()
	s, address := newShell(t), harness.Address()
	harness.Need(t, "curl")
	listener, err := net.Listen("tcp", address+":80")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") })}}
	server.Start()
	t.Cleanup(server.Close)
	s.Write("home/.config/oxpen/policy.toml", fmt.Sprintf("%s\nnetwork.hosts = { 'docs.test' = %q }\n", policy, address))
	s.Write("repo/agent", fullScreen)
	return s
}

// file waits for a file in the session to hold want.
func (s *shell) file(name, want string) {
	s.t.Helper()
	s.until(name+" to hold "+want, func() bool {
		out, err := s.Command("oxpen", "exec", "s", "cat", name).Output()
		return err == nil && strings.Contains(string(out), want)
	})
}

func (s *shell) questions() (list []approvals.Question) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.Run("oxpen", "approvals", "--json")), &list); err != nil {
		s.t.Fatal(err)
	}
	return list
}

// startAgent returns the agent's screen.
func (s *shell) startAgent() string {
	s.t.Helper()
	s.send("oxpen run --name s -- sh agent\r")
	s.file("ready", "")
	s.see("日本")
	return s.picture()
}

func (s *shell) seeAgain(picture string) {
	s.t.Helper()
	s.until(picture, func() bool { return s.picture() == picture })
}

// armed is on the screen once keys count.
const armed = "held, for"

func TestPromptOneKeyLetsAHeldRequestThrough(t *testing.T) {
	s := newAsking(t, "")
	before := s.startAgent()
	s.send("\r", "\a\x1b]9;oxpen: ")
	for _, want := range []string{"docs.test:80", "curl -s http://docs.test/", "└ sh agent", "built-in network.default", armed} {
		s.see(want)
	}
	s.send("y")
	s.file("page", "served")
	s.seeAgain(before)
	s.send("mine\r")
	s.file("keys", "mine")
	if keys := s.Run("oxpen", "exec", "s", "cat", "keys"); keys != "mine\n" {
		t.Errorf("the agent read %q", keys)
	}
	if log := s.Run("oxpen", "log", "--kind", "approval", "--json"); !strings.Contains(log, `"verdict":"allow"`) || !strings.Contains(log, `"scope":"once","via":"prompt"`) {
		t.Errorf("the history has %s", log)
	}
}

func TestPromptGoesWhenAnsweredFromOutside(t *testing.T) {
	s := newAsking(t, "")
	before := s.startAgent()
	s.send("\r")
	s.see(armed)
	s.Run("oxpen", "approve", s.questions()[0].ID)
	s.file("page", "served")
	s.seeAgain(before)
}

func TestPromptDenialGivesItsReason(t *testing.T) {
	s := newAsking(t, "")
	before := s.startAgent()
	s.send("\r")
	s.see(armed)
	s.send("r")
	s.see("reason, then Enter")
	s.send("use the mirror\r")
	s.file("page", "the user denied docs.test:80: use the mirror")
	s.seeAgain(before)
}

func TestPromptTimesOutAndCanBeCalledBack(t *testing.T) {
	s := newAsking(t, "approvals.timeout = '1s'")
	before := s.startAgent()
	s.send("\r", "May the sandbox")
	s.file("page", "nobody answered within 1s")
	s.seeAgain(before)
	s.send("\x1da")
	s.see("serves the next try")
	s.send("y")
	s.seeAgain(before)
	s.send("\r")
	s.file("page", "served")
}

func TestPromptIgnoresKeysThatWereTypedAhead(t *testing.T) {
	s := newAsking(t, "")
	s.startAgent()
	// The user types on, from before the prompt until well after it is there.
	s.send("\r")
	for seen := 0; seen < 40; time.Sleep(20 * time.Millisecond) {
		if s.send("ysa"[seen%3:][:1]); s.shows("May the sandbox") {
			seen++
		}
	}
	s.see(armed)
	s.send("\x1b[200~y\x1b[201~\x1b[?2026;2$y\x1b[<0;5;5M") // a paste, a terminal's report and a click
	s.send("r")
	s.see("reason, then Enter")
	if list := s.questions(); len(list) != 1 || list[0].Waiting != 1 {
		t.Fatalf("the questions are %+v", list)
	}
	s.send("\r")
	s.file("page", "the user denied")
}

func TestPromptLosesNoOutput(t *testing.T) {
	s := newAsking(t, "")
	// The prompt comes in the middle of a sequence, and the command goes on writing behind it.
	s.Write("repo/agent", `printf 'first\n\033[3'; curl -s http://docs.test/ > page &
		until test -e go; do sleep 0.05; done; printf '2mgreen\n'; seq 50000; touch written; wait; cat page`)
	s.send("oxpen run -q --name s -- sh agent\r")
	s.see(armed)
	s.Run("oxpen", "exec", "s", "touch", "go")
	s.file("written", "")
	s.send("s")
	var want strings.Builder
	for i := range 50000 {
		fmt.Fprint(&want, i+1, "\r\n")
	}
	s.expect("\x1b[32mgreen\r\n" + want.String() + "served\r\n")
}

func TestPromptInAPipeline(t *testing.T) {
	s := newAsking(t, "")
	before := s.mode()
	s.send("oxpen run -q -- curl -s http://docs.test/ | tr a-z A-Z\r", armed)
	s.send("a", "SERVED", prompt)
	if s.mode() != before {
		t.Error("the terminal's settings are not restored")
	}
	if got := s.Run("oxpen", "run", "--", "curl", "-s", "http://docs.test/"); got != "served\n" {
		t.Errorf("after an answer of always, the next session gets %q", got)
	}
}

func TestPromptCtrlCReachesACommandThatIsHeld(t *testing.T) {
	s := newAsking(t, "commands.ask = ['sleep']")
	s.send("oxpen run -q -- sleep 600\r")
	s.see("May the sandbox run")
	s.send("\x03", prompt)
	if got := s.output("echo $?"); got != "130\r\n" {
		t.Errorf("the status is %q", got)
	}
}

func TestPromptPutOffAndThenCtrlZ(t *testing.T) {
	s := newAsking(t, "commands.ask = ['id']")
	s.send("oxpen run -q -- sh -c 'id; echo do''ne'\r")
	s.see(armed)
	s.send("\x1b")
	s.until("the prompt to go", func() bool { return !s.shows("May the sandbox") })
	s.send("\x1a", "^Z")
	s.Run("oxpen", "approve", s.questions()[0].ID)
	s.expect("Stopped")
	s.send("fg\r", "done", prompt)
}

func TestDetachAndAttach(t *testing.T) {
	s := newAsking(t, "")
	atShell := s.modes()
	before := s.startAgent()
	s.send("\x1b[93;5ud", "runs in the background", prompt) // Ctrl-] as kitty's protocol sends it
	if got := s.modes(); got != atShell {
		t.Errorf("after the detach the modes are %s, want %s", got, atShell)
	}
	s.send("oxpen attach\r")
	s.seeAgain(before)

	// A second terminal takes over, and gets the question that waits.
	s.send("\r")
	s.see(armed)
	other := s.another()
	other.send("oxpen attach s\r")
	s.expect("runs in the background")
	other.see(armed)
	other.send("y")
	other.seeAgain(before)
	s.file("page", "served")
	other.send("\x04", "session s changed", "iscard? ")
	other.send("k", prompt)
}

func TestSessionOutlivesItsTerminal(t *testing.T) {
	s := newAsking(t, "")
	before := s.startAgent()
	other := s.another()
	s.hangUp()
	other.send("oxpen attach\r")
	other.seeAgain(before)
	other.send("still here\r")
	other.file("keys", "still here")
}

func TestKillingTheRunEndsItsSession(t *testing.T) {
	s := newShell(t)
	s.send("sh -c 'echo $$ > ../pid; exec oxpen run -- sh -c \"echo read\"\"y; sleep 600\"'\r", "ready")
	var pid int
	data, err := os.ReadFile(s.Dir + "/pid")
	if _, scanErr := fmt.Sscan(string(data), &pid); err != nil || scanErr != nil || unix.Kill(pid, unix.SIGKILL) != nil {
		t.Fatal(err, scanErr)
	}
	s.until("the session's end", func() bool { return strings.Contains(s.Run("oxpen", "ls", "--json"), `"exit":137`) })
}

func TestExecOnATerminal(t *testing.T) {
	s := newShell(t)
	s.Run("oxpen", "run", "--detach", "--name", "s", "--", "sleep", "600")
	s.send("oxpen exec s -- env 'PS1=in''ner> ' bash --norc\r", "inner> ")
	s.send("stty size; setsid sleep 600 &\r", "24 80")
	s.send("oxpen request /etc/hostname\r")
	s.see(armed)
	s.send("y", "/run/oxpen/shared/")
	s.send("exit 4\r", prompt)
	if got := s.output("echo $?"); got != "4\r\n" {
		t.Errorf("the status is %q", got)
	}
}

func TestDashboard(t *testing.T) {
	s := newAsking(t, "")
	s.Run("oxpen", "run", "--detach", "--name", "s", "--", "sh", "-c", "echo on its screen; curl -s http://docs.test/ > page; sleep 600")
	s.send("oxpen\r")
	s.see("s wants to connect to docs.test:80")
	s.send("p")
	s.see(armed)
	s.send("y")
	s.see("✓ docs.test:80")
	s.Run("oxpen", "exec", "s", "--", "sh", "-c", "mkdir -p new/deep; seq 7 > new/deep/file")
	s.see("A new/deep/file")
	s.send("a")
	s.until("the attach", func() bool { return !s.shows("Sessions") && s.shows("on its screen") })
	s.send("\x1dd")
	s.see("Sessions")
	s.send("x")
	s.see("Stop s?")
	s.send("y")
	s.see("exit 143")
	s.send("q", prompt)
}
