package session

import (
	"fmt"
	"path"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/workspace"
)

const (
	maxCommandLine = 64 << 10 // characters that are recorded
	maxRefusals    = 100      // different ones that are kept for `oxpen why`; the history has all
	maxNotices     = 1000
)

// A History stores events.
type History interface {
	// Begin returns the journal for one run.
	Begin(workspace.Info) (Journal, error)
}

// A Journal takes the events of one run.
type Journal interface {
	// Note records events so that they survive a kill. Others can read them soon, or after Flush.
	Note(...event.Event) error
	Flush() error
	// Tape appends a piece to the session's recording, and notes an event that names it.
	Tape(piece []byte) error
	// Taped returns the offset of the next piece.
	Taped() (int64, error)
	// Track gives note the events that bring the history's files up to a moment. Their contents pass through conceal.
	Track(m workspace.Moment, conceal func(string) string, note func(...event.Event) error) error
	// Head returns that of the session's chain, as far as it was flushed.
	Head() event.Digest
	// Paused calls f when this process can be suspended without locking others out.
	Paused(f func())
	Close() error
}

// A Refusal is something that was refused, or a host that was allowed and could not be reached, once or more.
type Refusal struct {
	event.Event
	Count int `json:"count"`
}

// A recorder writes the events of one run.
type recorder struct {
	journal Journal
	session string
	conceal func(string) string
	warned  func(event.Event)
	results results

	mu       sync.Mutex
	refusals []Refusal
	refused  []time.Time // since the last alert about them
	alerted  time.Time
	notices  []event.Event
	err      error
}

// Record is for the events that people wait to see. Other commands can read the events when it returns.
func (r *recorder) Record(events ...event.Event) error {
	if err := r.note(events...); err != nil {
		return err
	}
	return r.journal.Flush()
}

// note is Record for the events that come by the thousand.
func (r *recorder) note(events ...event.Event) error {
	for i := range events {
		e := &events[i]
		e.Session = r.session
		for _, field := range []*string{&e.Target, &e.Program, &e.Cwd, &e.Reason} {
			// JSON would replace the odd bytes, and two names would become one.
			if *field = r.conceal(*field); !utf8.ValidString(*field) {
				*field = text.Safe(*field)
			}
		}
	}
	err := r.journal.Note(events...)
	if err == nil {
		r.results.expect(events)
	}
	notices, alert := r.digest(events, err)
	for _, e := range notices {
		r.warned(e)
	}
	if alert {
		return r.note(event.Event{Kind: event.Alert, Target: "refusals", Reason: fmt.Sprintf("%d requests were refused within five minutes; the agent may be stuck, or probing", runOfRefusals),
			Hint: "`oxpen log --denied` lists them"})
	}
	return err
}

// tape stores a piece of the terminal's recording, which must be redacted already.
func (r *recorder) tape(piece []byte) error {
	err := r.journal.Tape(piece)
	r.digest(nil, err)
	return err
}

// So many refusals within that time raise an alert, and then no other for as long.
const (
	runOfRefusals = 20
	refusalWindow = 5 * time.Minute
)

// digest returns the warnings and alerts among events, and whether they make a run of refusals.
func (r *recorder) digest(events []event.Event, err error) (notices []event.Event, alert bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
	for _, e := range events {
		switch {
		case e.Kind == event.Limit || e.Kind == event.Alert:
			notices = append(notices, e)
		case isQuiet(Refusal{Event: e}):
			r.remember(e)
		case e.Denied() && e.Kind != event.Approval:
			r.remember(e)
			r.refused = append(r.refused[max(len(r.refused)+1-runOfRefusals, 0):], time.Now())
		case e.Kind == event.Connect && e.Reason != "", e.Kind == event.Result && e.Target != "":
			r.remember(e)
		}
	}
	r.notices = append(r.notices, notices[:min(len(notices), maxNotices-len(r.notices))]...)
	if alert = len(r.refused) == runOfRefusals && time.Since(r.refused[0]) < refusalWindow && time.Since(r.alerted) > refusalWindow; alert {
		r.alerted = time.Now()
	}
	return notices, alert
}

func (r *recorder) warnings() []event.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notices)
}

// A trafficRecorder implements gateway.Recorder. It waits for the database only at a refusal.
type trafficRecorder struct{ *recorder }

func (r trafficRecorder) Record(events ...event.Event) error {
	if slices.ContainsFunc(events, event.Event.Denied) {
		return r.recorder.Record(events...)
	}
	return r.note(events...)
}

func (r *recorder) remember(e event.Event) {
	latest := Refusal{e, 1}
	i := slices.IndexFunc(r.refusals, func(old Refusal) bool { return old.Target == e.Target && old.Reason == e.Reason })
	if i >= 0 {
		latest.Count += r.refusals[i].Count
		r.refusals = slices.Delete(r.refusals, i, i+1)
	} else if len(r.refusals) == maxRefusals {
		r.refusals = slices.Delete(r.refusals, 0, 1)
	}
	r.refusals = append(r.refusals, latest)
}

func (r *recorder) latest() []Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.refusals)
}

func (r *recorder) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func commandLine(args []string) string {
	return text.Shorten(text.Command(redact.Args(args)), maxCommandLine)
}

func (r *recorder) refusedCall(p sandbox.Process, call string) {
	e := event.Decided(event.Syscall, call, policy.Decision{
		Rule:   "built-in sandbox.nested",
		Reason: fmt.Sprintf("%s tried to start a sandbox of its own", path.Base(p.Path)),
		Hint:   "turn off that program's sandbox, or set sandbox.nested = true in the policy",
	})
	e.PID, e.Parent, e.Program = p.PID, p.Parent, p.Path
	_ = r.Record(e) // it is refused either way
}
