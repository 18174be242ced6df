package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/record"
	"github.com/oxpen/oxpen/policy"
	"github.com/oxpen/oxpen/store"
)

// An expiry is a class of one session's events that has had its time.
type expiry struct {
	record.Description
	class event.Class
	files int64 // the bytes that go with it
}

// A dueRule is [record.Record.Due] or [record.Record.Overdue].
type dueRule func(*record.Record, policy.History, time.Time) ([]event.Class, error)

// retain applies retention to all sessions, the oldest first. It touches nothing but the history.
func (h *history) retain(ctx context.Context, rule dueRule, dryRun bool) (expired []expiry, err error) {
	sessions, err := h.db.Sessions()
	// A checkout whose policy cannot be read may well ask for longer, so its sessions stay.
	policies := map[string]*policy.Policy{}
	for _, s := range slices.Backward(sessions) {
		if ctx.Err() != nil {
			break
		}
		p, known := policies[s.Root]
		if !known {
			places, loadErr := h.places, error(nil)
			places.Root, places.Dir = cmp.Or(s.Root, places.Root), cmp.Or(s.Root, places.Dir)
			if p, loadErr = places.Policy(); loadErr != nil {
				p, err = nil, cmp.Or(err, fmt.Errorf("retention was not applied to %s: %w", s.Root, loadErr))
			}
			policies[s.Root] = p
		}
		if p != nil {
			due, sessionErr := h.expire(s, p.History, rule, dryRun)
			expired, err = append(expired, due...), errors.Join(err, sessionErr)
		}
	}
	if dryRun {
		return expired, err
	}
	// Files that have lost their events get the longest time that is in force.
	longest := policy.Merge().History.Keep
	for _, p := range policies {
		if p != nil {
			longest = max(longest, p.History.Keep)
		}
	}
	return expired, errors.Join(err, h.db.Sweep(ctx), h.db.RemoveOrphans(time.Now().Add(-longest)))
}

func (h *history) expire(s store.Session, today policy.History, rule dueRule, dryRun bool) (expired []expiry, err error) {
	r, err := record.FromStore(h.db, s, false)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	classes, err := rule(r, today, time.Now())
	for _, class := range classes {
		e, done := expiry{Description: r.Description, class: class}, !h.db.Busy(s.ID)
		if class == event.Detail {
			e.files = h.db.SizeOfFiles(s.ID)
		}
		if !dryRun {
			if done, err = h.db.Expire(s.ID, class, r.Totals.Active); err != nil {
				return expired, err
			}
		}
		if done {
			expired = append(expired, e)
		}
	}
	return expired, err
}

// tidyLater applies retention if no run has for an hour: once this run is well under way, or else for a moment at its end.
func (h *history) tidyLater() {
	const interval, underWay, moment = time.Hour, 5 * time.Second, 100 * time.Millisecond
	ctx, cancel := context.WithCancel(context.Background())
	tidy := sync.OnceFunc(func() {
		stamp := h.places.History() + ".tidied"
		if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < interval {
			return
		}
		// `oxpen gc` tells of failures.
		if _, _ = h.retain(ctx, (*record.Record).Overdue, false); ctx.Err() == nil {
			_ = os.WriteFile(stamp, []byte("\n"), 0o600)
		}
	})
	timer := time.AfterFunc(underWay, tidy)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tidied = func() {
		timer.Stop()
		defer time.AfterFunc(moment, cancel).Stop()
		tidy()
		cancel()
	}
}
