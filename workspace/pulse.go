package workspace

import (
	"context"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"
)

// pulse stands in for a watcher on macOS, where kqueue would hold a descriptor for each file and open
// what the session's links lead to. Only a VM writes to a session there, and its mirror then touches the upper folder.
func (s *Session) pulse(ctx context.Context) <-chan fsnotify.Event {
	events, upper := make(chan fsnotify.Event, 1), s.upper()
	stamp := func() int64 {
		info, err := os.Lstat(upper)
		if err != nil {
			return 0
		}
		return changeTime(info)
	}
	last := stamp()
	go func() {
		ticker := time.NewTicker(settleTime / 4)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if now := stamp(); now != last && len(events) == 0 {
				last = now
				events <- fsnotify.Event{Name: upper, Op: fsnotify.Write}
			}
		}
	}()
	return events
}
