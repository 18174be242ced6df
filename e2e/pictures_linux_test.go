package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/oxpen/oxpen/internal/harness"
	"github.com/oxpen/oxpen/internal/screen"
)

var picturesDir = flag.String("pictures", "", "write the README's pictures into this folder")

const clientBefore = `// Fetches JSON from the service.
export async function get(url) {
  const response = await fetch(url);
  if (!response.ok) {
    throw new Error("failed");
  }
  return response.json();
}
`

const clientAfter = `import { pause } from "./pause.js";

// Fetches JSON from the service.
export async function get(url, tries = 3) {
  const response = await fetch(url);
  if (response.status === 429 && tries > 1) {
    await pause(1000);
    return get(url, tries - 1);
  }
  if (!response.ok) {
    throw new Error("failed");
  }
  return response.json();
}
`

// pictureAgent is the agent of the pictures.
const pictureAgent = `#!/bin/sh
say() { printf '\033[36m●\033[m %s\n' "$*"; }
printf '\033[1m> %s\033[m\n\n' "$*"
say Reading src/client.js
grep -n fetch src/client.js
say Looking for settings
cat .env
say Editing src/client.js and src/pause.js
echo 'export RETRIES=3' >.envrc
echo 'Requests are tried three times.' >>README
printf %s '` + clientAfter + `' >src/client.js
echo 'export const pause = (ms) => new Promise((go) => setTimeout(go, ms));' >src/pause.js
sleep 0.5
say Reading the documentation of the service
curl -so /dev/null http://docs.test/rate-limits
say Done: a request that gets a 429 is tried again.
`

// shoot saves the screen once it shows all that is wanted and has come to rest.
func (s *shell) shoot(name string, wanted ...string) {
	s.t.Helper()
	for _, want := range wanted {
		s.see(want)
	}
	time.Sleep(200 * time.Millisecond)
	s.mu.Lock()
	canvas := screen.NewCanvas(s.screen.Width(), s.screen.Height())
	canvas.Draw([]byte(strings.ReplaceAll(s.screen.Render(), "\n", "\r\n")))
	s.mu.Unlock()
	frame := canvas.Frame()
	if strings.Contains(frame.String(), "/tmp") || strings.Contains(frame.String(), filepath.Base(s.Dir)) {
		s.t.Fatalf("the %s shows a path of this machine:\n%s", name, frame)
	}
	if *picturesDir != "" {
		if err := os.WriteFile(filepath.Join(*picturesDir, name+".svg"), []byte(svgOf(frame)), 0o644); err != nil {
			s.t.Fatal(err)
		}
	}
}

// atHome opens a terminal of that size, in which the user's home is /home/you.
func (s *shell) atHome(width, height uint16) *shell {
	s.t.Helper()
	s = s.another()
	s.mu.Lock()
	s.screen.Resize(int(width), int(height))
	s.mu.Unlock()
	if err := pty.Setsize(s.master, &pty.Winsize{Rows: height, Cols: width}); err != nil {
		s.t.Fatal(err)
	}
	s.send(`export TERM=xterm-256color COLORTERM=truecolor PATH=/home/you/bin:$PATH; PS1='$ ' exec bwrap --dev-bind / / --tmpfs /home --bind ~ /home/you `+
		`--setenv HOME /home/you --chdir /home/you/my-project bash --norc --noprofile --noediting -i`+"\r", "\r\n")
	s.send(`printf '\033[H\033[2J'`+"\r", "\x1b[2J", "$ ")
	return s
}

// TestPictures runs without -pictures too, so that docs/pictures/make.sh keeps working.
func TestPictures(t *testing.T) {
	s := newAsking(t, "")
	harness.Need(t, "bwrap")
	s.Write("home/bin/my-agent", pictureAgent)
	s.Write("home/my-project/src/client.js", clientBefore)
	s.Write("home/my-project/README", "A client for the service.\n")
	s.Shell("cd ~/my-project; chmod +x ../bin/my-agent; git init -q; git add .; git commit -qm 'Add the client'; echo TOKEN=made-up >.env")

	agent, other := s.atHome(100, 19), s.atHome(110, 26)
	other.send("oxpen run -q --name check -- grep -c fetch src/client.js\r", "\n1\r\n", "$ ")
	agent.send("oxpen run --name retry -- my-agent retry after a 429\r")
	agent.shoot("prompt", "docs.test:80", armed)

	other.send("oxpen\r")
	other.shoot("dashboard", "check", "docs.test", "src/client.js")

	agent.send("y", offer)
	agent.send("r")
	agent.see("during ")
	agent.send("/client\r")
	agent.see("await pause(1000)")
	agent.send("\x1b") // all the files again
	agent.shoot("review", "await pause(1000)", ".envrc")

	reviewer := s.atHome(120, 32)
	reviewer.send("oxpen replay retry\r")
	reviewer.see("Refusals")
	reviewer.send("G")
	reviewer.see("file 4 of 4")
	reviewer.send("[")
	reviewer.shoot("replay", "is tried again", "Events", "import { pause }")
}
