package story

import (
	"fmt"
	"time"

	"github.com/oxpen/oxpen/event"
)

// A Clock counts only the time in which a session ran. Its runs are in order, and it has at least one.
type Clock []run

type run struct{ from, to time.Time }

// Clock tells apart the first hundred runs, and takes any others for one.
func (s Session) Clock() (Clock, error) {
	const most = 100
	starts, err := s.Events(0, most, event.Start, false, "")
	if err != nil {
		return nil, err
	}
	c := Clock{{s.Totals.First, s.Totals.First}}
	for i := range max(len(starts), 1) {
		next := event.Event{Seq: s.Totals.Events + 1, Time: s.Totals.Last}
		if i+1 < len(starts) {
			next = starts[i+1]
		}
		if c[i].to, err = s.endBefore(next, c[i].from); err != nil {
			return nil, err
		} else if i+1 < len(starts) {
			c = append(c, run{from: latest(next.Time, c[i].to)})
		}
	}
	return c, nil
}

// endBefore gives the time of a run's end, or else that of the last that it did.
func (s Session) endBefore(next event.Event, began time.Time) (time.Time, error) {
	last := began
	for _, kind := range []event.Kind{event.End, event.Recording, ""} {
		found, err := s.Events(next.Seq, -1, kind, false, "")
		if err != nil {
			return last, err
		} else if len(found) == 0 || found[0].Kind == event.Prune {
			continue
		}
		if last = latest(last, found[0].Time); kind == event.End && last.After(began) {
			break
		}
	}
	return last, nil
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Start is when the first run began.
func (c Clock) Start() time.Time { return c[0].from }

// End is when the last run ended.
func (c Clock) End() time.Time { return c[len(c)-1].to }

// Length is how long the session ran.
func (c Clock) Length() time.Duration { return c.Elapsed(c.End()) }

// Elapsed is how long it had run by a time.
func (c Clock) Elapsed(when time.Time) (elapsed time.Duration) {
	for _, r := range c {
		elapsed += max(min(when.Sub(r.from), r.to.Sub(r.from)), 0)
	}
	return elapsed
}

// At is when it had run for so long.
func (c Clock) At(elapsed time.Duration) time.Time {
	for _, r := range c {
		if elapsed <= r.to.Sub(r.from) {
			return r.from.Add(max(elapsed, 0))
		}
		elapsed -= r.to.Sub(r.from)
	}
	return c.End()
}

// Stopwatch gives a duration as 2:05 or 1:02:05.
func Stopwatch(d time.Duration) string {
	if d >= time.Hour {
		return fmt.Sprintf("%d:%02d:%02d", d/time.Hour, d/time.Minute%60, d/time.Second%60)
	}
	return fmt.Sprintf("%d:%02d", d/time.Minute, d/time.Second%60)
}
