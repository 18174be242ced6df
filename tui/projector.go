package tui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/screen"
	"github.com/oxpen/oxpen/internal/story"
	"github.com/oxpen/oxpen/workspace"
)

// A scene is all that the player shows of one moment. It is not changed once it is shown.
type scene struct {
	when time.Time
	seq  int64 // of the last event that has happened

	frame      screen.Frame
	unfinished bool  // the frame is still on its way to the moment
	tapeErr    error // why there is no frame, or an old one
	lines      []story.Line
	files      []workspace.Change
	redacted   map[string]bool // by path
	file       int
	diff       *fileDiff // of files[file]
}

// current returns the index of the last line that has happened, or -1.
func (s *scene) current() int {
	if i := slices.IndexFunc(s.lines, func(l story.Line) bool { return l.Seq > s.seq }); i >= 0 {
		return i - 1
	}
	return len(s.lines) - 1
}

// A projector does the player's reading. One command at a time has it.
type projector struct {
	story.Session
	scene
	clock story.Clock
	tape  *recording.Reader // nil if there is none

	from, to int64 // lines are good for a seq between these
	changed  int64 // the last file change, which files are as of
	diffOf   int
}

// A move takes the projector to another moment. If it fails, the user is told and nothing moves.
type move func(ctx context.Context, p *projector) error

// So many events are read on each side of the moment.
const eventWindow = 400

// develop reads what is missing of the scene.
func (p *projector) develop(ctx context.Context) error {
	if p.tape != nil {
		// The keys must answer, whatever a recording makes the emulator do.
		limited, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		p.tapeErr = p.tape.Seek(limited, p.when)
		if p.unfinished = p.tapeErr != nil && errors.Is(p.tapeErr, limited.Err()); p.unfinished {
			p.tapeErr = nil
		} else {
			p.frame = p.tape.Frame()
		}
	}
	return errors.Join(p.readLines(), p.readFiles())
}

func (p *projector) readLines() error {
	if p.lines != nil && p.seq >= p.from && p.seq <= p.to {
		return nil
	}
	before, errBefore := p.Events(p.seq+1, -eventWindow, "", false, "")
	after, errAfter := p.Events(p.seq, eventWindow, "", false, "")
	var teller story.Teller
	for _, e := range slices.Concat(before, after) {
		teller.Add(e)
	}
	if p.lines, p.from, p.to = teller.Lines, 0, p.Totals.Events; len(before) > 0 && before[0].Seq > 1 {
		p.from = before[len(before)*3/4].Seq
	}
	if len(after) > 0 && after[len(after)-1].Seq < p.to {
		p.to = after[len(after)/4].Seq
	}
	return errors.Join(errBefore, errAfter)
}

func (p *projector) readFiles() error {
	last, err := p.Find(story.FileChange, p.seq+1, -1)
	if len(last) == 0 {
		p.files, p.diff, p.changed = nil, nil, 0
		return err
	}
	if last[0].Seq != p.changed {
		p.files, p.redacted, err = p.Changes(last[0].Seq)
		p.file = max(slices.IndexFunc(p.files, func(c workspace.Change) bool { return c.Path == last[0].Target }), 0)
		p.changed, p.diff = last[0].Seq, nil
	}
	if len(p.files) > 0 && (p.diff == nil || p.diffOf != p.file) {
		p.diff, p.diffOf = readDiff(p.files[p.file]), p.file
	}
	return err
}

func (p *projector) goToTime(when time.Time) error {
	seq, err := p.SeqAt(when)
	if err == nil {
		p.when, p.seq = when, seq
	}
	return err
}

// toElapsed goes beyond the end to what came after the last run, such as an apply.
func toElapsed(elapsed time.Duration) move {
	return func(_ context.Context, p *projector) error {
		if elapsed >= p.clock.Length() {
			p.when, p.seq = p.end(), p.Totals.Events
			return nil
		}
		return p.goToTime(p.clock.At(elapsed))
	}
}

func (p *projector) end() time.Time {
	if p.tape != nil {
		if _, last := p.tape.Span(); last.After(p.Totals.Last) {
			return last
		}
	}
	return p.Totals.Last
}

func skip(by time.Duration) move {
	return func(ctx context.Context, p *projector) error { return toElapsed(p.clock.Elapsed(p.when)+by)(ctx, p) }
}

// maxIdle is how long the player waits for something to happen, if it skips idle time.
const maxIdle = time.Second

func advance(by time.Duration, skipIdle bool) move {
	return func(ctx context.Context, p *projector) error {
		if !skipIdle {
			return skip(by)(ctx, p)
		}
		next := p.clock.End()
		if i := p.current() + 1; i < len(p.lines) {
			next = p.lines[i].Time
		} else if p.to < p.Totals.Events {
			next = p.when
		}
		if p.tape != nil {
			if output, ok := p.tape.Next(); ok && output.Before(next) {
				next = output
			}
		}
		return skip(max(by, p.clock.Elapsed(next)-p.clock.Elapsed(p.when)-maxIdle))(ctx, p)
	}
}

// goTo takes the first of events, or else says what there is none of.
func (p *projector) goTo(events []event.Event, err error, what string, way int) error {
	if err != nil {
		return err
	} else if len(events) == 0 {
		return nothing(what, way)
	}
	p.when, p.seq = events[0].Time, events[0].Seq
	return nil
}

// A nothingError is no failure: there is only nowhere to go.
type nothingError string

func (e nothingError) Error() string { return string(e) }

func nothing(what string, way int) error {
	return nothingError(fmt.Sprintf("no %s %s", map[bool]string{true: "later", false: "earlier"}[way > 0], what))
}

func toEvent(seq int64) move {
	return func(_ context.Context, p *projector) error {
		events, err := p.Events(seq-1, 1, "", false, "")
		return p.goTo(events, err, "event", 1)
	}
}

// origin is the event to go on from. Going back, that is the one that is marked.
func (p *projector) origin(way int) int64 {
	if i := p.current(); way < 0 && i >= 0 && p.when.After(p.lines[i].Time) {
		return p.lines[i].Seq + 1
	}
	return p.seq
}

func toLandmark(l story.Landmark, way int) move {
	return func(_ context.Context, p *projector) error {
		events, err := p.Find(l, p.origin(way), way)
		return p.goTo(events, err, string(l), way)
	}
}

func byLines(n int) move {
	return func(_ context.Context, p *projector) error {
		if err := p.readLines(); err != nil || len(p.lines) == 0 {
			return err
		}
		i := p.current()
		if to := max(min(i+n, len(p.lines)-1), 0); to != i {
			p.when, p.seq = p.lines[to].Time, p.lines[to].Seq
			return nil
		}
		// All that is near may be too dull for a line.
		way := max(min(n, 1), -1)
		events, err := p.Events(p.seq, way, "", false, "")
		return p.goTo(events, err, "event", way)
	}
}

func byFiles(n int) move {
	return func(_ context.Context, p *projector) error {
		if len(p.files) > 0 {
			p.file = (p.file + n + len(p.files)) % len(p.files)
		}
		return nil
	}
}

// toMatch goes to the nearest event that holds a text, or output that does.
func toMatch(wanted string, way int) move {
	return func(ctx context.Context, p *projector) error {
		var drawn time.Time
		var err error
		if p.tape != nil {
			drawn, err = recording.Search{Text: wanted, From: p.when, Backward: way < 0, Shown: p.frame}.In(ctx, p.Recording)
		}
		if err != nil {
			return err
		}
		events, err := p.Events(p.origin(way), way, "", false, wanted)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err == nil && !drawn.IsZero() && (len(events) == 0 || events[0].Time.Compare(drawn) == way) {
			return p.goToTime(drawn)
		}
		return p.goTo(events, err, "match for "+wanted, way)
	}
}

// toNearestMatch looks back only if there is none ahead.
func toNearestMatch(wanted string) move {
	return func(ctx context.Context, p *projector) (err error) {
		for _, way := range []int{1, -1} {
			err = toMatch(wanted, way)(ctx, p)
			if _, none := errors.AsType[nothingError](err); !none {
				return err
			}
		}
		return nothingError("no match for " + wanted)
	}
}
