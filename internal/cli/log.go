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
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/store"
)

type logOptions struct {
	filter                    record.Filter
	since                     time.Time
	all, follow, tree, asJSON bool
}

func (a *app) logCommand() *cobra.Command {
	var o logOptions
	var since string
	var kinds []string
	for _, kind := range event.Kinds() {
		kinds = append(kinds, string(kind))
	}
	cmd := &cobra.Command{
		Use:   "log [SESSION|FILE] [flags]",
		Short: "Show what a session ran, reached, changed and was refused",
		Long: `Show what a session ran, reached, changed and was refused.

The results of quick commands that did not fail, and the events that name pieces of the
terminal's recording, are shown only with --json or their --kind.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRecords,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch kind := o.filter.Kind; {
			case kind != "" && !slices.Contains(event.Kinds(), kind):
				return usageError{hint.With(fmt.Errorf("there is no kind of event %q", kind), "use one of "+strings.Join(kinds, ", "))}
			case o.all && len(args) > 0:
				return usageError{errors.New("--all cannot go with a session")}
			case o.tree && (o.all || o.follow || o.asJSON || kind != "" && kind != event.Exec):
				return usageError{errors.New("--tree cannot go with --all, --follow, --json or --kind")}
			}
			if o.filter.Pieces = o.asJSON; cmd.Flag("since").Changed {
				age, err := parseAge("--since", since)
				if o.since = time.Now().Add(-age); err != nil {
					return err
				}
			}
			if o.all {
				return printResults(func(out results) error { return a.logAll(newEventPrinter(out, o)) })
			}
			r, err := a.recordArg(cmd, args)
			if err != nil {
				return err
			}
			return a.logOne(r, o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.filter.Denied, "denied", false, "show only refusals")
	flags.StringVar((*string)(&o.filter.Kind), "kind", "", "show only one `KIND`: "+strings.Join(kinds, ", "))
	flags.StringVar(&o.filter.Text, "grep", "", "show only events that hold `TEXT`, in any case")
	flags.StringVar(&since, "since", "", "show only events of the last `AGE`, such as 10m or 7d")
	flags.BoolVarP(&o.all, "all", "a", false, "show all sessions of all checkouts")
	flags.BoolVarP(&o.follow, "follow", "f", false, "keep showing events until the session ends")
	flags.BoolVar(&o.tree, "tree", false, "show the commands as a tree, each with its result")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON Lines")
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(kinds, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
	return cmd
}

const followDelay = 100 * time.Millisecond

// logOne closes r.
func (a *app) logOne(r *record.Record, o logOptions) (err error) {
	defer func() { err = errors.Join(err, r.Close()) }()
	var seq int64
	if !o.since.IsZero() {
		if seq, err = r.SeqAt(o.since); err != nil {
			return err
		}
	}
	var p *eventPrinter
	err = printResults(func(out results) error {
		if o.tree {
			width := 2000
			if out.terminal {
				width = 160
			}
			branches, err := growTree(r, seq, o.filter, width)
			writeTree(out, branches, "")
			return err
		}
		for p = newEventPrinter(out, o); ; time.Sleep(followDelay) {
			for e, err := range r.After(seq, p.needs()) {
				if err == nil {
					err = p.show(e)
				}
				if err != nil {
					return err
				}
			}
			if err := out.Flush(); err != nil || !o.follow || r.File != "" || r.State != record.Running {
				return err
			}
			later, err := a.openStored(store.Session{ID: r.ID, Name: r.Name, Root: r.Root})
			if err != nil {
				return err
			}
			_ = r.Close() // it was only read
			r, seq = later, r.Totals.Events
		}
	})
	if err == nil {
		a.noteGaps(r)
		if p != nil && p.shown == 0 && o.filter.Text != "" && !o.asJSON {
			a.messages.say("no event holds that text; the terminal's output is not searched", "in `oxpen replay`, / searches both")
		}
	}
	return err
}

func (a *app) logAll(p *eventPrinter) error {
	if err := a.history.open(a.places); err != nil {
		return err
	}
	f := p.needs()
	for cursor := (store.Cursor{}); ; {
		events, next, err := a.history.db.Events(store.Query{Kind: f.Kind, Denied: f.Denied, Pieces: f.Pieces}, cursor)
		if cursor = next; err != nil || len(events) == 0 && !p.follow {
			return err
		}
		for _, e := range events {
			if err := p.show(e); err != nil {
				return err
			}
		}
		if err := p.out.Flush(); err != nil {
			return err
		}
		if len(events) == 0 {
			time.Sleep(followDelay)
			// A supervisor that was killed leaves its last events behind.
			if err := a.history.db.Recover(); err != nil {
				return err
			}
		}
	}
}
