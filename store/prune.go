package store

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/event"
)

// SizeOfFiles returns the room that a session's recording and contents take.
func (db *DB) SizeOfFiles(session string) int64 { return sizeOf(db.filesOf(session), "") }

// Expire gives up one class of a session's events, up to seq, and says so in its chain. With the detail
// go the recording and the contents. It does nothing if the session runs, or has gone on since seq.
// [DB.Sweep] then removes the bodies.
func (db *DB) Expire(session string, class event.Class, seq int64) (done bool, err error) {
	if err := os.MkdirAll(db.journals(), 0o700); err != nil {
		return false, db.explain(err)
	}
	file, err := claim(filepath.Join(db.journals(), filepath.Base(session)), os.O_CREATE, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	} else if err != nil {
		return false, db.explain(err)
	}
	defer file.Close()
	if err := db.replay(file); err != nil {
		return false, db.explain(err)
	}
	err = db.transact(func(tx *sql.Tx) error {
		totals, _, err := totalsOf(tx, session)
		if done = totals.Active == seq && !totals.Expired(sample(class, seq)); err != nil || !done {
			return err
		}
		if _, err := tx.Exec("UPDATE sessions SET sweeping = 1 WHERE id = ?", session); err != nil {
			return err
		}
		return insert(tx, []event.Event{{Session: session, Time: time.Now().UTC(), Kind: event.Prune, Target: string(class), Ref: seq}})
	})
	if done = done && err == nil; done && class == event.Detail {
		err = os.RemoveAll(db.filesOf(session))
	}
	return done, db.explain(errors.Join(err, os.Remove(file.Name())))
}

func sample(class event.Class, seq int64) event.Link {
	return event.Link{Seq: seq, Denied: class == event.Security}
}

// Sweep removes the bodies of expired events, a few at a time. If ctx ends first, the next Sweep goes on.
func (db *DB) Sweep(ctx context.Context) error {
	for ctx.Err() == nil {
		var session string
		err := db.sql.QueryRow("SELECT id FROM sessions WHERE sweeping LIMIT 1").Scan(&session)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err == nil {
			err = db.transact(func(tx *sql.Tx) error { return db.sweepSome(tx, session) })
		}
		if err != nil {
			return db.explain(err)
		}
		// SQLite has no queue, so those who wait for its lock need a gap.
		time.Sleep(2 * time.Millisecond)
	}
	return ctx.Err()
}

func (db *DB) sweepSome(tx *sql.Tx, session string) error {
	var next int64
	if err := tx.QueryRow("SELECT sweeping FROM sessions WHERE id = ?", session).Scan(&next); err != nil || next == 0 {
		return err
	}
	totals, _, err := totalsOf(tx, session)
	if err != nil {
		return err
	}
	page, err := links(tx, Query{Session: session}, next-1, pageSize)
	if err != nil {
		return err
	} else if _, err := tx.Exec("PRAGMA secure_delete = ON"); err != nil {
		return err
	}
	empty, err := tx.Prepare("UPDATE events SET body = '', pruned = ? WHERE session = ? AND seq = ?")
	if err != nil {
		return err
	}
	defer empty.Close() //nolint:errcheck // it holds no data
	next = 0
	for _, l := range page {
		if next = l.Seq + 1; !l.Pruned.IsZero() || !totals.Expired(l) {
			continue
		}
		// A damaged one stays, for verify to find.
		if e, err := l.Event(); err == nil {
			if _, err := empty.Exec(e.Time.UnixNano(), session, l.Seq); err != nil {
				return err
			}
		}
	}
	// A kill may have come between Expire's event and its removal of the files.
	if next == 0 && totals.DetailPruned == totals.Active && !db.Busy(session) {
		if err := os.RemoveAll(db.filesOf(session)); err != nil {
			return err
		}
	}
	_, err = tx.Exec("UPDATE sessions SET sweeping = ? WHERE id = ?", next, session)
	return err
}

// Compact gives the room of removed bodies back, with all traces of them. It locks others out for
// as long as a copy of the database takes, so it does nothing while a session runs.
func (db *DB) Compact() (freed int64, err error) {
	size := func() (total int64) {
		for _, name := range []string{db.path, db.path + "-wal"} {
			if info, err := os.Stat(name); err == nil {
				total += info.Size()
			}
		}
		return total
	}
	if running, _ := os.ReadDir(db.journals()); len(running) > 0 {
		return 0, nil
	}
	before := size()
	db.writing.Lock()
	defer db.writing.Unlock()
	_, err = db.sql.Exec("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
	return max(before-size(), 0), db.explain(err)
}

// RemoveOrphans removes the recordings and contents that a lost database has left, if they are older than before.
func (db *DB) RemoveOrphans(before time.Time) error {
	entries, _ := os.ReadDir(db.path + ".files") // there may be none
	sessions, err := db.Sessions()
	if err != nil {
		return err
	}
	known := make(map[string]bool, len(sessions))
	for _, s := range sessions {
		known[filepath.Base(db.filesOf(s.ID))] = true
	}
	for _, entry := range entries {
		if known[entry.Name()] {
			continue
		} else if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(before) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(db.path+".files", entry.Name())))
		}
	}
	return db.explain(err)
}
