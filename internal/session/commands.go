package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
)

// exec is for sandbox.Spec. Most commands pass at once.
func (a *authority) exec(p sandbox.Process) error {
	command := policy.Command{Paths: append([]string{p.Path}, p.Links...), Args: p.Args[min(len(p.Args), 1):]}
	d, covers := a.Policy().DecideCommand(command)
	// Under an allow-list too, the agent can find out why.
	if p.Path == sandbox.BinDir+"/oxpen" {
		d = policy.Decision{Verdict: policy.Allow}
	}
	if d.Verdict != policy.Allow && a.refused.again(p) {
		return errors.New("it has just been refused")
	} else if d.Verdict != policy.Ask {
		return a.conclude(p, d)
	}
	// The person sees all of it, and by its true name: the agent must not choose what is left out.
	line, files := append([]string{command.Name()}, command.Args...), strings.Join(command.Paths, " → ")
	return sandbox.Hold(func(ctx context.Context, waiting func() bool) error {
		return a.conclude(p, a.ask(ctx, inquiry{
			Request: approvals.Request{
				Kind: event.Exec, Target: text.Command(line), Redacted: commandLine(line), Exact: files, Program: files, Covers: covers, Cwd: p.Dir,
			},
			decide: func(latest *policy.Policy) policy.Decision {
				d, _ := latest.DecideCommand(command)
				return d
			},
			pid: func() int { return p.Parent }, alive: waiting,
		}))
	})
}

func (a *authority) conclude(p sandbox.Process, d policy.Decision) error {
	e := event.Event{Kind: event.Exec}
	if d.Rule != "" || d.Verdict != policy.Allow {
		e = event.Decided(event.Exec, "", d)
	}
	e.Target, e.Program, e.Cwd, e.PID, e.Parent = commandLine(p.Args), p.Path, p.Dir, p.PID, p.Parent
	if d.Verdict == policy.Allow {
		return a.note(e)
	}
	a.refused.add(p)
	_ = a.Record(e) // it is refused either way
	return sandbox.Refusal(fmt.Sprintf("oxpen: refused %s: %s\nrule: %s\nhint: for the user: %s\n",
		text.Safe(text.Abridge(e.Target, 200)), text.Safe(text.Abridge(d.Reason, 2000)), text.Safe(d.Rule), text.Safe(d.Hint)))
}

// justRefused remembers refusals for a moment. Some shells try each folder on PATH whatever
// the error, and /bin is often /usr/bin, so one command would be asked about and refused twice.
type justRefused struct {
	mu   sync.Mutex
	list []sandbox.Process
}

func (j *justRefused) add(p sandbox.Process) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.list = append(j.list, p)
	time.AfterFunc(time.Second, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.list = j.list[1:]
	})
}

func (j *justRefused) again(p sandbox.Process) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.list, func(old sandbox.Process) bool {
		return old.PID == p.PID && old.Path != p.Path && slices.Equal(old.Args, p.Args)
	})
}
