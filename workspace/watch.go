package workspace

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	maxWatched = 2000 // folders, of the few thousand watches that a user may have
	settleTime = 200 * time.Millisecond
	// recheckTime catches what no watch sees: an apply, or a change in a folder beyond the limit.
	recheckTime = 5 * time.Second
)

// Watch calls changed at once, and then whenever the session's Changes may differ, until ctx ends.
// changed returns the ignored paths that it found, which are not watched.
func (s *Session) Watch(ctx context.Context, changed func() (ignored []string)) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		defer watcher.Close() //nolint:errcheck // it holds no data
		events, failures = watcher.Events, watcher.Errors
	}
	for ctx.Err() == nil {
		began := time.Now()
		ignored := changed()
		took := time.Since(began)
		// What was written in a folder before its watch began is found by looking again.
		if watcher == nil || !s.addWatches(watcher, ignored) {
			select {
			case <-events:
			case <-failures: //nolint:errcheck // events were lost, so it is time to look
			case <-time.After(recheckTime):
			case <-ctx.Done():
			}
		}
		// A large session is looked at less often.
		for settled, waiting := time.After(settleTime+3*took), true; waiting; {
			select {
			case <-events:
			case <-settled:
				waiting = false
			case <-ctx.Done():
				return
			}
		}
	}
}

func (s *Session) addWatches(watcher *fsnotify.Watcher, ignored []string) (added bool) {
	watched, skipped := map[string]bool{}, map[string]bool{}
	for _, dir := range watcher.WatchList() {
		watched[dir] = true
	}
	for _, name := range ignored {
		skipped[filepath.Join(s.upper(), name)] = true
	}
	count := 0
	_ = filepath.WalkDir(s.upper(), func(name string, entry fs.DirEntry, _ error) error { // folders come and go
		switch {
		case entry == nil || !entry.IsDir():
		case entry.Name() == ".git" || skipped[name]:
			return fs.SkipDir
		case count == maxWatched:
			return fs.SkipAll
		default:
			count++
			added = !watched[name] && watcher.Add(name) == nil || added
		}
		return nil
	})
	return added
}
