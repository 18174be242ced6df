package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/attach"
	"github.com/oxpen/oxpen/internal/console"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/session"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/workspace"
)

// An askMode says what becomes of a request that needs approval.
type askMode string

const (
	askDefault askMode = ""
	askPrompt  askMode = "prompt"
	askWait    askMode = "wait"
	askDeny    askMode = "deny"
)

func (m *askMode) String() string { return string(*m) }
func (m *askMode) Type() string   { return "string" }
func (m *askMode) Set(value string) error {
	if *m = askMode(value); *m != askPrompt && *m != askWait && *m != askDeny {
		return errors.New("use prompt, wait or deny")
	}
	return nil
}

// resolve gives a detached session prompts too. It waits, and shows them to whoever attaches.
func (m askMode) resolve(terminal bool) (askMode, error) {
	switch {
	case m == askPrompt && !terminal:
		return m, hint.With(errors.New("--ask prompt needs a terminal"), "use --ask wait, and answer with `oxpen approve`")
	case m != askDefault:
		return m, nil
	case terminal:
		return askPrompt, nil
	}
	return askDeny, nil
}

// A front is the side of a run that faces the user: this process's own streams, or a host for viewers.
type front struct {
	*app
	ctx      context.Context
	ask      askMode
	local    *console.Console
	host     *attach.Host
	session  *workspace.Session
	notified sync.Map // the time, by verb
	said     sync.Map // the warnings that were printed as they came
}

// The launcher tells its supervisor how standard error looks, since that has none of its own.
const (
	noteColours  = "colours"
	noteTerminal = "terminal"
	notePlain    = "plain"
)

func (s screen) note() string {
	if s.colours {
		return noteColours
	} else if s.terminal {
		return noteTerminal
	}
	return notePlain
}

func screenOfNote(note string) screen { return screen{note != notePlain, note == noteColours} }

func (f *front) connect(s *session.Supervisor) {
	s.OpenConsole, s.Asked, s.Warned = f.open, f.asked, f.warned
	if f.host != nil {
		s.Attach, s.Started = f.host.Attach, f.started
	}
}

func (f *front) started() { f.host.Started(f.session.Info().ID) }

func (f *front) open(s *workspace.Session, clipboard bool) (session.Console, error) {
	if f.session = s; f.host != nil {
		f.host.Introduce(s.String(), s.Dir(), clipboard, f.ask == askPrompt)
		return f.host, nil
	}
	f.local.AllowClipboard(clipboard)
	return localConsole{f.local, f}, nil
}

// A localConsole also runs the prompt.
type localConsole struct {
	*console.Console
	front *front
}

func (c localConsole) Start(master *os.File) error {
	err := c.Console.Start(master)
	if f := c.front; err == nil && f.ask == askPrompt {
		go prompt(f.ctx, c.Console, f.session.String(), clientOf(f.session), nil)
	}
	return err
}

func (f *front) asked(q approvals.Question) {
	if f.host != nil {
		f.started() // the command itself may be what waits
	} else if f.ask == askWait {
		f.messages.say("waiting for approval: "+text.Abridge(q.Label(), 200), fmt.Sprintf("answer with `oxpen approve %s` or `oxpen deny %[1]s`", q.ID))
	}
	f.notify("asks", string(q.Kind)+" "+q.Label())
}

// warned leaves the screen to the command. The summary has it all.
func (f *front) warned(e event.Event) {
	if f.host != nil {
		f.host.Alert(e.Reason)
	} else if f.local.Alert(e.Reason); !f.messages.terminal && !e.Denied() {
		f.messages.say("warning: "+e.Reason, "")
		f.said.Store(e.Reason, true)
	}
	f.notify("warns", e.Reason)
}

// notify keeps each verb to one notification in ten seconds.
func (f *front) notify(verb, message string) {
	if last, ok := f.notified.Load(verb); !ok || time.Since(last.(time.Time)) > 10*time.Second {
		f.notified.Store(verb, time.Now())
		notifyDesktop(f.session, verb, text.Abridge(text.Safe(message), 130))
	}
}

// exit is the last that a hosted supervisor does.
func (f *front) exit(code int) {
	if unseen := f.host.Exit(code); unseen != "" && f.session != nil {
		_ = os.WriteFile(lastScreen(f.session), []byte(ansi.Strip(unseen)), 0o600) // the session may have been removed
	}
}
