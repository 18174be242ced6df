package store

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/oxpen/oxpen/event"
)

func TestJournalSurvivesAKill(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	j, err := open(t, path, "s").Journal("s")
	must(t, err)
	must(t, j.Note(event.Event{Session: "s", Target: "flushed"}))
	must(t, j.Flush())
	j.Paused(func() {
		must(t, j.Note(event.Event{Session: "s", Target: "noted"}))
		if got := all(t, open(t, path), Query{}); len(got) != 1 {
			t.Errorf("a live journal was taken over: %+v", got)
		}
		// As the death of its process would leave it, in the middle of a write.
		_, err = j.file.WriteString(`{"session":"s","se`)
		must(t, err)
		j.mu.Lock()
		j.pending = nil
		j.mu.Unlock()
		must(t, j.file.Close())
	})
	got := all(t, open(t, path), Query{})
	if len(got) != 2 || got[1].Target != "noted" || got[1].Seq != 2 || got[1].Time.IsZero() {
		t.Errorf("the history has %+v", got)
	}
	if left, _ := os.ReadDir(path + ".pending"); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestJournalTakesManyWriters(t *testing.T) {
	const writers, each = 4, maxPending / 2
	db := open(t, filepath.Join(t.TempDir(), "db"), "s")
	j, err := db.Journal("s")
	must(t, err)
	var g errgroup.Group
	for range writers {
		g.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = j.Note(event.Event{Session: "s"})
			}
			return err
		})
	}
	must(t, g.Wait())
	must(t, j.Close())
	if got := all(t, db, Query{}); len(got) != writers*each || got[len(got)-1].Seq != writers*each {
		t.Errorf("%d events are there", len(got))
	}
}
