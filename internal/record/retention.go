package record

import (
	"cmp"
	"slices"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/policy"
)

// promised returns how long a run's policy kept each class. The first release recorded none.
func promised(start event.Event) map[event.Class]time.Duration {
	usual := policy.Merge().History
	seconds := func(s float64) time.Duration {
		const forever = 250 * 365 * 24 * time.Hour
		return time.Duration(max(min(s, forever.Seconds()), 0) * float64(time.Second))
	}
	return map[event.Class]time.Duration{event.Detail: cmp.Or(seconds(start.Keep), usual.Keep), event.Security: cmp.Or(seconds(start.KeepSecurity), usual.KeepSecurity)}
}

// Overdue is Due for a pruning that nobody asked for. It waits for the longest time of today and of any run,
// since today's may be shorter only because a file has gone, or lost its trust.
func (r *Record) Overdue(today policy.History, now time.Time) ([]event.Class, error) {
	due, err := r.Due(today, now)
	if len(due) == 0 {
		return nil, err
	}
	usual := promised(event.Event{})
	set := map[event.Class]time.Duration{event.Detail: today.Keep, event.Security: today.KeepSecurity}
	for start, err := range r.After(0, Filter{Kind: event.Start}) {
		if err != nil {
			return nil, err
		}
		due = slices.DeleteFunc(due, func(class event.Class) bool {
			keep := promised(start)[class]
			if start.PolicyFile == "" || keep == usual[class] {
				keep = max(keep, set[class])
			}
			return now.Sub(r.Totals.Last) <= keep
		})
	}
	return due, nil
}

// Due lists the classes of events that have had their time, counted from the session's last event.
//
// today is the policy of the session's checkout. It governs where it departs from the default, unless the last run
// had a --policy of its own. Otherwise that run's policy does.
func (r *Record) Due(today policy.History, now time.Time) (due []event.Class, err error) {
	t := r.Totals
	pruned := map[event.Class]int64{event.Detail: t.DetailPruned, event.Security: t.SecurityPruned}
	if min(t.DetailPruned, t.SecurityPruned) >= t.Active {
		return nil, nil
	}
	start, _, err := r.Previous(t.Events+1, Filter{Kind: event.Start})
	if err != nil {
		return nil, err
	}
	usual, then := promised(event.Event{}), promised(start)
	set := map[event.Class]time.Duration{event.Detail: today.Keep, event.Security: today.KeepSecurity}
	for _, class := range []event.Class{event.Detail, event.Security} {
		keep := then[class]
		// A --policy that is silent on retention leaves the default.
		if own := start.PolicyFile != "" && keep != usual[class]; !own && set[class] != usual[class] {
			keep = set[class]
		}
		if pruned[class] < t.Active && now.Sub(t.Last) > keep {
			due = append(due, class)
		}
	}
	return due, nil
}
