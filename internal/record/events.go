package record

import (
	"iter"
	"slices"
	"strings"

	"github.com/oxpen/oxpen/event"
)

// A Filter chooses events. Its zero value chooses all but the pieces of the recording.
// A Kind or Denied is found by an index; Text is found by reading.
type Filter struct {
	Kind    event.Kind
	Denied  bool   // only refusals
	Allowed bool   // no refusals
	Text    string // in any case
	Pieces  bool   // also the events of kind recording
}

// What a reviewer jumps to.
var (
	Refusals    = Filter{Denied: true}
	Approvals   = Filter{Kind: event.Approval}
	FileChanges = Filter{Kind: event.File, Allowed: true}
)

// Match reports whether f chooses e.
func (f Filter) Match(e event.Event) bool {
	return f.admits(e.Kind, e.Denied()) && (f.Text == "" || slices.ContainsFunc([]string{e.Target, e.Program, e.Arguments, e.Reason, e.Rule}, func(field string) bool {
		return strings.Contains(strings.ToLower(field), strings.ToLower(f.Text))
	}))
}

func (f Filter) admits(kind event.Kind, denied bool) bool {
	return (f.Kind == kind || f.Kind == "" && (f.Pieces || kind != event.Recording)) && (denied && !f.Allowed || !denied && !f.Denied)
}

type direction int

const (
	forward  direction = 1
	backward direction = -1
)

// walk yields the links beyond seq. Its pages grow, so that a short look is cheap and so is a long one.
func (r *Record) walk(f Filter, seq int64, way direction) iter.Seq2[event.Link, error] {
	const longest = 1024
	return func(yield func(event.Link, error) bool) {
		seq := min(seq, r.Totals.Events+1)
		for n := 4; ; n = min(n*4, longest) {
			page, err := r.source.links(f.Kind, f.Denied, seq, n*int(way))
			if err != nil {
				yield(event.Link{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, l := range page {
				if seq = l.Seq; seq > r.Totals.Events || !yield(l, nil) {
					return
				}
			}
		}
	}
}

func (r *Record) events(f Filter, seq int64, way direction) iter.Seq2[event.Event, error] {
	return func(yield func(event.Event, error) bool) {
		for l, err := range r.walk(f, seq, way) {
			var e event.Event
			if err == nil && (!l.Pruned.IsZero() || r.Totals.Expired(l) || !f.admits(l.Kind, l.Denied)) {
				continue
			} else if err == nil {
				e, err = l.Event()
			}
			// Callers page by Seq and make keys of Session, whatever a body claims.
			if e.Seq, e.Session = l.Seq, r.ID; err != nil {
				yield(e, err)
				return
			} else if f.Match(e) && !yield(e, nil) {
				return
			}
		}
	}
}

// After yields the events after seq, oldest first. An error comes last. Pruned events are left out.
func (r *Record) After(seq int64, f Filter) iter.Seq2[event.Event, error] {
	return r.events(f, seq, forward)
}

// Before is After for the events before seq, newest first.
func (r *Record) Before(seq int64, f Filter) iter.Seq2[event.Event, error] {
	return r.events(f, seq, backward)
}

// Page returns up to n events after seq, or with a negative n, before it. Either way the oldest is first.
// It returns fewer if they are huge, and none only at the end.
func (r *Record) Page(seq int64, f Filter, n int) (page []event.Event, err error) {
	const maxPage = 32 << 20 // bytes
	way, size := forward, 0
	if n < 0 {
		way, n = backward, -n
	} else if n == 0 {
		return nil, nil
	}
	for e, err := range r.events(f, seq, way) {
		if err != nil {
			return nil, err
		}
		if page, size = append(page, e), size+weight(e); len(page) == n || size > maxPage {
			break
		}
	}
	if way == backward {
		slices.Reverse(page)
	}
	return page, nil
}

// weight is the size of an event's text.
func weight(e event.Event) (size int) {
	for _, field := range []string{
		e.Session, string(e.Kind), e.Target, e.Rule, e.Reason, e.Hint, e.Backend, e.PolicyHash, e.Policy, e.Observed, e.BaseCommit, e.Program, e.Cwd,
		string(e.Change), e.Scope, e.Via, e.Checkpoint, string(e.Secrets), e.Arguments, e.Address, e.PolicyFile, e.PathHex, string(e.Listing), string(e.SHA256),
	} {
		size += len(field)
	}
	for _, v := range []event.Version{e.Before, e.After, e.Base} {
		size += len(v.Mode) + len(v.SHA256)
	}
	return size
}

// Next returns the first event after seq that f chooses.
func (r *Record) Next(seq int64, f Filter) (e event.Event, found bool, err error) {
	return first(r.After(seq, f))
}

// Previous returns the last event before seq that f chooses.
func (r *Record) Previous(seq int64, f Filter) (e event.Event, found bool, err error) {
	return first(r.Before(seq, f))
}

func first(events iter.Seq2[event.Event, error]) (event.Event, bool, error) {
	for e, err := range events {
		return e, err == nil, err
	}
	return event.Event{}, false, nil
}
