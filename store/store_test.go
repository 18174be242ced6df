package store

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/policy"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, sessions ...string) *DB {
	t.Helper()
	db, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	for _, id := range sessions {
		must(t, db.Save(Session{ID: id, Started: time.Now()}))
	}
	return db
}

func all(t *testing.T, db *DB, q Query) (events []event.Event) {
	t.Helper()
	for cursor := (Cursor{}); ; {
		page, next, err := db.Events(q, cursor)
		if must(t, err); len(page) == 0 {
			return events
		}
		events, cursor = append(events, page...), next
	}
}

func TestWritersShareAHistory(t *testing.T) {
	const writers, each = 8, 150 // more than a page
	path := filepath.Join(t.TempDir(), "odd?name #%.db")
	dbs := []*DB{open(t, path, "s"), open(t, path)}
	var g errgroup.Group
	for i := range writers * each {
		g.Go(func() error { return dbs[i%2].Append(event.Event{Session: "s", Kind: event.Exec, PID: i}) })
	}
	must(t, g.Wait())
	seen := map[int]bool{}
	for i, e := range all(t, dbs[0], Query{Session: "s"}) {
		if seen[e.PID] = true; e.Seq != int64(i+1) {
			t.Fatalf("event %d has seq %d", i+1, e.Seq)
		}
	}
	if len(seen) != writers*each {
		t.Errorf("%d events are there", len(seen))
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
}

func TestQuery(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "db"), "a", "b")
	denied := event.Decided(event.Connect, "2'; --", policy.Decision{})
	denied.Session = "a"
	must(t, db.Append(event.Event{Session: "a", Kind: event.Exec, Target: "1"}, denied, event.Event{Session: "b", Kind: event.Exec, Target: "3"}))
	if db.Append(event.Event{Session: "a", Target: "lost"}, event.Event{Session: "unknown"}) == nil {
		t.Error("an event of an unknown session was accepted")
	}
	for q, want := range map[Query]string{
		{}: "1 2'; -- 3", {Session: "b"}: "3", {Kind: event.Exec}: "1 3", {Session: "a", Denied: true}: "2'; --",
	} {
		var targets []string
		for _, e := range all(t, db, q) {
			targets = append(targets, e.Target)
		}
		if got := strings.Join(targets, " "); got != want {
			t.Errorf("%+v gives %q, want %q", q, got, want)
		}
	}
}

func TestEachHashCoversTheEventsBefore(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "db"), "a")
	var previous []byte
	for seq := 1; seq <= 3; seq++ {
		must(t, db.Append(event.Event{Session: "a", Target: fmt.Sprint(seq)}))
		var body, hash []byte
		must(t, db.sql.QueryRow("SELECT body, hash FROM events WHERE seq = ?", seq).Scan(&body, &hash))
		if want := sha256.Sum256(slices.Concat(previous, body)); !bytes.Equal(hash, want[:]) {
			t.Errorf("event %d has another hash", seq)
		}
		previous = hash
	}
}

func TestMigrate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db := open(t, path, "a")
	must(t, db.Append(event.Event{Session: "a"}))
	const step = "ALTER TABLE sessions ADD COLUMN later TEXT"
	if db.migrate(slices.Concat(migrations, []string{step, "nonsense"})) == nil {
		t.Fatal("a bad step passed")
	}
	// The step could not be made again if the failure had left it in place.
	must(t, db.migrate(slices.Concat(migrations, []string{step})))
	if got := all(t, db, Query{}); len(got) != 1 {
		t.Errorf("%d events are left", len(got))
	}
	if _, err := Open(path); hint.Of(err) != "upgrade oxpen" {
		t.Errorf("a newer history gives %v", err)
	}
}

func TestLeaveLosesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	db := open(t, path, "a")
	must(t, db.Append(event.Event{Session: "a"}))
	must(t, db.Leave())
	// The files as a process that exits now would leave them.
	copied := t.TempDir()
	must(t, os.CopyFS(copied, os.DirFS(filepath.Dir(path))))
	if got := all(t, open(t, filepath.Join(copied, "db")), Query{}); len(got) != 1 {
		t.Errorf("%d events are left", len(got))
	}
}
