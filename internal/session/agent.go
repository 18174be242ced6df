package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oxpen/oxpen/internal/agents"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

// An agent is the preset of a run's command, at work.
type agent struct {
	*agents.Preset
	memory    agents.Memory
	copies    *agents.Copies
	baseURLs  map[string]string
	logins    []*agents.Login
	began     time.Time
	parting   string // for the user, once the command has left the screen
	callbacks atomic.Int32
}

func (p Places) agents() string { return filepath.Join(p.State, "agents") }

func newAgent(preset *agents.Preset, places Places, root string) *agent {
	return &agent{Preset: preset, memory: preset.MemoryIn(places.agents(), root), baseURLs: map[string]string{}}
}

// findAgent also reopens the workspace of a conversation that the command goes on with.
func (r *run) findAgent() error {
	preset, err := agents.Find(filepath.Join(r.Places.Config, "presets"), r.Command[0])
	if preset == nil {
		return err
	}
	r.agent = newAgent(preset, r.Places, r.root)
	conversation, resumes := preset.Resumes(r.Command)
	ids := r.agent.memory.Sessions(conversation)
	if r.Resume != nil {
		if resumes && len(ids) > 0 && !slices.Contains(ids, r.Resume.Info().ID) {
			r.Notice(fmt.Sprintf("the latest conversation, or the one that you name, was not in session %s, so it may recall edits that are not here", r.Resume),
				"leave out oxpen's --resume, or pick this session's own conversation")
		}
		return nil
	}
	sessions, _ := r.Places.Sessions().List(r.root) // one that cannot be read cannot be reopened
	if !resumes || len(ids) == 0 {
		r.mentionUnapplied(sessions)
		return nil
	}
	switch sessions = slices.DeleteFunc(sessions, func(s *workspace.Session) bool { return !slices.Contains(ids, s.Info().ID) }); {
	case len(sessions) == 0:
		r.Notice("the workspace of that conversation was removed, so any edits that you did not apply are not here", "")
	case len(sessions) > 1:
		return hint.With(fmt.Errorf("that conversation may belong to any of the sessions %s", sessions), "name one, as in `oxpen run --resume SESSION "+preset.Command+" ...`")
	case r.Remove || r.Name != "":
		return hint.With(fmt.Errorf("that conversation belongs to session %s", sessions[0]), "leave out --name and --rm, or name a session with --resume")
	default:
		r.Resume = sessions[0]
		r.Notice(fmt.Sprintf("going on in session %s, which has that conversation's edits", r.Resume), "")
	}
	return nil
}

func (r *run) mentionUnapplied(sessions []*workspace.Session) {
	var names []string
	for _, s := range sessions {
		if s.State() == workspace.Running {
			continue
		} else if changes, err := s.Changes(); err == nil {
			if len(changes.Files) > 0 {
				names = append(names, s.String())
			}
			_ = changes.Close() // it was only read
		}
	}
	if len(names) > 0 {
		r.Notice("this new session does not have the unapplied work of "+text.List(names, 3), "`oxpen apply` takes that home, and `oxpen run --resume SESSION` goes on with it")
	}
}

// loadAgent adds the preset's layers. p is the policy without them.
func (r *run) loadAgent(p *policy.Policy) error {
	a := r.agent
	if a == nil {
		return nil
	}
	if !strings.HasPrefix(a.Name, "builtin:") {
		if err := r.layers.organisation.Permits(a.Layer); err != nil {
			return err
		}
	}
	a.copies = a.Read(agents.Host{Home: r.Places.Home, Root: r.root, Own: r.Places.own()})
	variable := func(name string) string { return cmp.Or(a.copies.Variable(name), os.Getenv(name)) }
	r.layers.agent = []*policy.Layer{a.Layer}
	for _, name := range slices.Sorted(maps.Keys(a.BaseURLs)) {
		moved := cmp.Or(p.Env.Set[name], variable(name))
		if a.baseURLs[name] = cmp.Or(moved, a.BaseURLs[name]); moved != "" {
			layer, err := a.Moved(name, moved)
			if err != nil {
				return err
			}
			r.layers.agent = append(r.layers.agent, layer)
		}
	}
	var absent []string
	for _, s := range policy.Merge(a.Layer).Secrets {
		if s.Source != policy.FromEnv {
			continue
		} else if value := variable(s.Argument); value == "" || p.Env.Set[s.Name] != "" {
			absent = append(absent, s.Name)
		} else {
			r.sources = append(r.sources, s.Argument+"="+value)
		}
	}
	r.layers.absent = func(s *policy.Secret) bool { return a.Owns(s.Rule) && slices.Contains(absent, s.Name) }
	return nil
}

func (r *run) commandLine() []string {
	if r.agent == nil {
		return r.concealed(r.Command)
	}
	return r.agent.CommandLine(r.concealed(r.Command), r.AgentPrompts)
}

// furnish fills the session's home for the agent, and returns the mounts of what is kept.
func (r *run) furnish() (mounts []sandbox.Mount, err error) {
	a, home := r.agent, filepath.Join(r.session.Dir(), "home")
	if a == nil {
		return nil, nil
	}
	facts := agents.Facts{Prompts: r.AgentPrompts, Placeholders: r.brokered.placeholders, BaseURLs: a.baseURLs, Servers: map[string]string{}}
	facts.Conceal = r.conceal
	for _, server := range r.policy.Servers {
		facts.Servers[server.Name] = server.Address()
	}
	// A file's time comes from a clock that lags by a tick.
	a.began, a.logins = time.Now().Add(-10*time.Millisecond), nil
	// This leaves no link on the way to the folders below.
	if err := a.copies.Write(home, facts); err != nil {
		return nil, err
	}
	for _, name := range a.Keep {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Writable, Path: filepath.Join(r.Places.Home, name), Source: a.memory.Folder(name)})
		err = errors.Join(err, a.memory.Adopt(home, name))
	}
	for _, name := range a.Login {
		login := &agents.Login{Kept: agents.Place{Dir: filepath.Join(r.Places.agents(), a.Command, "login"), Name: name}, Inside: agents.Place{Dir: home, Name: name}}
		if i := slices.IndexFunc(a.Keep, func(kept string) bool { return disk.Within("/"+name, "/"+kept) }); i >= 0 {
			login.Inside = agents.Place{Dir: a.memory.Folder(a.Keep[i]), Name: strings.TrimPrefix(name, a.Keep[i]+"/")}
		}
		a.logins, err = append(a.logins, login), errors.Join(err, login.Start(r.Resume != nil && !a.memory.Knows(r.session.Info().ID)))
	}
	own := policy.Merge(a.Layer).Secrets
	r.secrets.AcceptLogins(func(secret, token string) bool {
		held := func() bool {
			return slices.ContainsFunc(a.logins, func(l *agents.Login) bool { return l.Holds(token) })
		}
		// In a VM, a login that was just made may still be on its way here.
		return slices.ContainsFunc(own, func(s *policy.Secret) bool { return s.Name == secret }) &&
			(held() || r.inVM() && refresh(context.Background(), r.authority.inside) == nil && held())
	})
	return mounts, err
}

// keepLogins returns when ctx ends.
func (r *run) keepLogins(ctx context.Context) {
	a := r.agent
	if a == nil {
		return
	}
	loggedIn := func() bool { return slices.ContainsFunc(a.logins, (*agents.Login).Exists) }
	id, had := r.session.Info().ID, loggedIn()
	sync := func() (err error) {
		for _, login := range a.logins {
			err = errors.Join(err, login.Sync())
		}
		if !had && loggedIn() {
			r.noteLogin()
		}
		return err
	}
	err := a.memory.Begin(id)
	poll(ctx, 200*time.Millisecond, func() bool {
		_ = sync() // the last one tells
		return true
	})
	if err := errors.Join(err, sync(), a.memory.End(id, a.began)); err != nil {
		a.parting = fmt.Sprintf("%s's login or conversation may not be kept: %s", a.Command, err)
	} else if !had && loggedIn() {
		a.parting = fmt.Sprintf("the login is kept for all sessions of %s, and all that runs in them can read it", a.Command)
	}
}

// openCallback publishes the port on which the agent waits for a browser, when it tries to start one.
func (r *run) openCallback(p sandbox.Process) {
	const most = 3
	if r.agent == nil || len(p.Args) < 2 || !strings.HasPrefix(p.Args[len(p.Args)-1], "https://") {
		return
	}
	number, ok := r.agent.Callback(p.Args[len(p.Args)-1])
	if port := (policy.Port{Host: number, Inside: number, Rule: r.agent.Name + " login"}); ok && checkPort(r.policy, port) == nil && r.agent.callbacks.Add(1) <= most {
		_, _ = r.publish(port) // if it is taken, the agent's own time runs out
	}
}

// A quietAuthority refuses an agent's background traffic, where there would be a question.
type quietAuthority struct {
	*authority
	agent *agent
}

const quietRule = " quiet"

// isQuiet tells a refusal that only the log and `oxpen why` show.
func isQuiet(r Refusal) bool { return strings.HasSuffix(r.Rule, quietRule) }

func (q quietAuthority) AskHost(ctx context.Context, conn net.Conn, host policy.Host, port uint16) policy.Decision {
	if q.agent != nil && slices.Contains(q.agent.Quiet, host.String()) {
		return policy.Decision{Rule: q.agent.Name + quietRule, Reason: host.String() + " is refused unasked, since the agent calls it in the background", Hint: "run again with --allow " + host.String()}
	}
	return q.authority.AskHost(ctx, conn, host, port)
}
