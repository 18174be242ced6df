package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/store"
	"github.com/oxpen/oxpen/workspace"
)

type logOptions struct {
	query               store.Query
	grep                string
	all, follow, asJSON bool
}

func (a *app) logCommand() *cobra.Command {
	var o logOptions
	var kinds []string
	for _, kind := range event.Kinds() {
		kinds = append(kinds, string(kind))
	}
	cmd := &cobra.Command{
		Use:               "log [SESSION] [flags]",
		Short:             "Show what a session ran, reached, changed and was refused",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeSessions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, _, err := splitArgs(cmd, args)
			switch kind := o.query.Kind; {
			case err != nil:
				return err
			case kind != "" && !slices.Contains(event.Kinds(), kind):
				return usageError{hint.With(fmt.Errorf("there is no kind of event %q", kind), "use one of "+strings.Join(kinds, ", "))}
			case o.all && name != "":
				return usageError{errors.New("--all cannot go with a session")}
			}
			if err := a.history.open(a.places); err != nil {
				return err
			}
			goesOn := func() bool { return o.follow }
			if !o.all {
				s, err := a.findRecorded(name)
				if err != nil {
					return err
				}
				o.query.Session, goesOn = s.ID, func() bool { return o.follow && a.running(s) }
			}
			return printResults(func(out results) error { return a.writeLog(out, o, goesOn) })
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.query.Denied, "denied", false, "show only refusals")
	flags.StringVar((*string)(&o.query.Kind), "kind", "", "show only one `KIND`: "+strings.Join(kinds, ", "))
	flags.StringVar(&o.grep, "grep", "", "show only events that hold `TEXT`, in any case")
	flags.BoolVarP(&o.all, "all", "a", false, "show all sessions of all checkouts")
	flags.BoolVarP(&o.follow, "follow", "f", false, "keep showing events until the session ends")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON Lines")
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(kinds, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
	return cmd
}

// findRecorded also finds a session that was removed.
func (a *app) findRecorded(name string) (store.Session, error) {
	all, err := a.history.db.Sessions()
	if err != nil {
		return store.Session{}, err
	}
	i, err := pick(all, a.places.Root, name)
	if err != nil {
		return store.Session{}, err
	}
	return all[i], nil
}

func (a *app) running(recorded store.Session) bool {
	list, _ := a.places.Sessions().List(recorded.Root) // one that cannot be read is not running
	return slices.ContainsFunc(list, func(s *workspace.Session) bool { return s.Info().ID == recorded.ID && s.State() == workspace.Running })
}

func (a *app) writeLog(out results, o logOptions, goesOn func() bool) error {
	printer := eventPrinter{out: out, withSession: o.all, depths: map[process]int{}}
	var cursor store.Cursor
	for {
		// Asking first leaves no gap in which the last events could be missed.
		more := goesOn()
		if o.follow {
			// A supervisor that was killed leaves its last events behind.
			if err := a.history.db.Recover(); err != nil {
				return err
			}
		}
		events, next, err := a.history.db.Events(o.query, cursor)
		if cursor = next; err != nil || len(events) == 0 && !more {
			return err
		}
		for _, e := range events {
			if printer.note(e); !holds(e, o.grep) {
				continue
			} else if !o.asJSON {
				printer.print(e)
			} else if err := writeJSON(out, e); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
		if len(events) == 0 {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func holds(e event.Event, wanted string) bool {
	return wanted == "" || strings.Contains(strings.ToLower(strings.Join([]string{e.Target, e.Program, e.Arguments, e.Reason, e.Rule}, "\n")), strings.ToLower(wanted))
}

type process struct {
	session string
	pid     int
}

// An eventPrinter writes an event to a line, and indents each command beneath its parent.
type eventPrinter struct {
	out         results
	withSession bool
	depths      map[process]int
}

func (p *eventPrinter) note(e event.Event) {
	const deepest = 10
	if e.Kind == event.Exec {
		p.depths[process{e.Session, e.PID}] = min(p.depths[process{e.Session, e.Parent}]+1, deepest)
	}
}

func describeResult(e event.Event) string {
	what := text.Safe(e.Address)
	if e.Status != 0 {
		what = fmt.Sprint("status ", e.Status)
	} else if what == "" {
		return "failed"
	}
	return fmt.Sprintf("%s, %s up, %s down, %s", what, text.Size(e.BytesUp), text.Size(e.BytesDown), time.Duration(e.Duration*float64(time.Second)).Round(time.Millisecond))
}

func (p *eventPrinter) print(e event.Event) {
	when, c, what, detail := e.Time.Local().Format(time.TimeOnly), plain, text.Safe(e.Target), ""
	if p.withSession {
		when = e.Session[:shortID] + " " + e.Time.Local().Format(time.DateTime)
	}
	switch e.Kind {
	case event.Start:
		c, detail = bold, fmt.Sprintf("session %s, %s", e.Session[:shortID], e.Time.Local().Format(time.DateOnly))
	case event.End:
		if c = bold; e.Exit != nil {
			detail = fmt.Sprintf("exit %d after %s", *e.Exit, time.Duration(e.Duration*float64(time.Second)).Round(time.Millisecond))
		}
	case event.Exec:
		if p.out.terminal {
			what = text.Abridge(what, 240)
		}
		what = strings.Repeat("  ", p.depths[process{e.Session, e.PID}]-1) + what
	case event.File:
		what = string(e.Change) + " " + what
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
		c, what = dim, describeResult(e)
	case event.Usage:
		what = fmt.Sprintf("%s: %d tokens in, %d out", what, e.InputTokens, e.OutputTokens)
	case event.Limit, event.Alert:
		c = yellow
	case event.DNS, event.Connect, event.Syscall, event.Share, event.Publish, event.Boundary, event.Recording, event.Prune:
	}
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
