package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/internal/text"
)

type process struct {
	session string
	pid     int
}

type request struct {
	session string
	seq     int64
}

// A started is a command that the printer has seen.
type started struct {
	depth int
	line  string
	main  bool // the run's end gives its result
}

// An eventPrinter writes an event to a line, and indents each command beneath its parent.
type eventPrinter struct {
	logOptions
	out      results
	commands map[process]started
	requests map[request]string // that have no result yet
	shown    int
	starting string // the session whose next command is its main one
}

func newEventPrinter(out results, o logOptions) *eventPrinter {
	return &eventPrinter{logOptions: o, out: out, commands: map[process]started{}, requests: map[request]string{}}
}

// needs is wider than the filter: a command's depth comes from its parent, and a result's name from its command.
func (p *eventPrinter) needs() record.Filter {
	f := p.filter
	if f.Text = ""; f.Kind == event.Result && !p.asJSON {
		f.Kind = ""
	}
	return f
}

func (p *eventPrinter) show(e event.Event) error {
	const deepest, remembered = 10, 100_000
	key := process{e.Session, e.PID}
	switch {
	case e.Kind == event.Start:
		p.starting = e.Session
	case e.Kind == event.Exec && !p.asJSON:
		if len(p.commands) == remembered {
			clear(p.commands)
		}
		c := p.commands[key]
		c.depth, c.main, p.starting = min(p.commands[process{e.Session, e.Parent}].depth+1, deepest), c.main || p.starting == e.Session, ""
		if !e.Denied() {
			c.line = strings.Clone(text.Abridge(e.Target, 80))
		}
		p.commands[key] = c
	case (e.Kind == event.Connect || e.Kind == event.HTTP || e.Kind == event.MCP) && !e.Denied() && !p.asJSON:
		if len(p.requests) == remembered {
			clear(p.requests)
		}
		p.requests[request{e.Session, e.Seq}] = strings.Clone(text.Abridge(e.Target, 80))
	case e.Kind == event.Result:
		defer delete(p.requests, request{e.Session, e.Ref})
	}
	switch {
	case !p.filter.Match(e) || e.Time.Before(p.since):
	case p.asJSON:
		return writeJSON(p.out, e)
	case e.Kind != event.Result || p.filter.Kind == event.Result || !story.Routine(e) && !p.commands[key].main:
		p.shown++
		p.print(e)
	}
	return nil
}

func seconds(s float64) time.Duration {
	return time.Duration(s * float64(time.Second)).Round(time.Millisecond)
}

func commandResult(e event.Event) string {
	if e.Exit == nil {
		return fmt.Sprint("ended after ", seconds(e.Duration))
	}
	return fmt.Sprintf("exit %d after %s", *e.Exit, seconds(e.Duration))
}

func describeResult(e event.Event) string {
	what := text.Safe(e.Address)
	if e.Status != 0 {
		what = fmt.Sprint("status ", e.Status)
	} else if what == "" {
		return "failed"
	}
	return fmt.Sprintf("%s, %s up, %s down, %s", what, text.Size(e.BytesUp), text.Size(e.BytesDown), seconds(e.Duration))
}

// describe returns what is safe for a terminal, and a detail that is not.
func (p *eventPrinter) describe(e event.Event) (c colour, what, detail string) {
	what = text.Safe(e.Target)
	switch e.Kind {
	case event.Start:
		c, detail = bold, fmt.Sprintf("session %.*s, %s", shortID, e.Session, e.Time.Local().Format(time.DateOnly))
	case event.End:
		if c = bold; e.Exit != nil {
			detail = commandResult(e)
		}
	case event.Exec:
		if p.out.terminal {
			what = text.Abridge(what, 240)
		}
		what = strings.Repeat("  ", p.commands[process{e.Session, e.PID}].depth-1) + what
	case event.File:
		if what = strings.TrimLeft(text.Safe(string(e.Change))+" ", " ") + what; e.Reverted {
			detail = "as it was at the start"
		}
	case event.Apply:
		if what = amount(e.Files, e.Commits) + " to " + what; e.Undone {
			what = "undone: " + what
		}
	case event.Restore:
		detail = "from checkpoint " + e.Checkpoint
	case event.Approval:
		detail = strings.Join(slices.DeleteFunc([]string{e.Scope, "by " + e.Via}, func(s string) bool { return s == "" }), ", ")
	case event.HTTP:
		if e.Secrets != "" {
			detail = "with " + string(e.Secrets)
		}
	case event.MCP:
		if what += " " + text.Safe(e.Arguments); p.out.terminal {
			what = text.Abridge(what, 240)
		}
	case event.Result:
		if c, what, detail = dim, describeResult(e), p.requests[request{e.Session, e.Ref}]; e.PID != 0 {
			what, detail = commandResult(e), p.commands[process{e.Session, e.PID}].line
		}
	case event.Recording:
		c, what = dim, fmt.Sprintf("%s at offset %d", text.Size(e.Length), e.Offset)
	case event.Prune:
		what = fmt.Sprintf("retention removed the %s up to event %d", classNames[event.Class(e.Target)], e.Ref)
	case event.Usage:
		what = fmt.Sprintf("%s: %d tokens in, %d out", what, e.InputTokens, e.OutputTokens)
	case event.Limit, event.Alert:
		c = yellow
	case event.DNS, event.Connect, event.Syscall, event.Share, event.Publish, event.Boundary:
	}
	return c, what, detail
}

func (p *eventPrinter) print(e event.Event) {
	when := e.Time.Local().Format(time.TimeOnly)
	if p.all {
		when = fmt.Sprintf("%.*s %s", shortID, text.Safe(e.Session), e.Time.Local().Format(time.DateTime))
	}
	c, what, detail := p.describe(e)
	detail = strings.Join(slices.DeleteFunc([]string{detail, e.Reason, e.Rule}, func(s string) bool { return s == "" }), "; ")
	if e.Verdict != nil {
		indent := len(what) - len(strings.TrimLeft(what, " "))
		if what = what[:indent] + e.Verdict.String() + " " + what[indent:]; e.Denied() {
			c = red
		}
	}
	if detail != "" {
		detail = p.out.paint(dim, "  ("+text.Safe(detail)+")")
	}
	fmt.Fprintf(p.out, "%s %-7s %s%s\n", p.out.paint(dim, when), text.Safe(string(e.Kind)), p.out.paint(c, what), detail)
}
