// Package store keeps the history of sessions in one SQLite database.
//
// Many processes may use it at once. An event that has been accepted
// survives the death of the process; a power cut can lose the latest ones.
// Each event carries a hash of its session's history so far, and names the recorded
// output and file contents that lie beside the database. Whoever can write these
// files can write another history, but not one with the same [event.Totals.Head].
package store

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/hint"
)

// migrations only ever grow. A database's user_version counts those it has had.
var migrations = []string{`
CREATE TABLE sessions (
	id      TEXT PRIMARY KEY,
	name    TEXT NOT NULL,
	root    TEXT NOT NULL,
	started INTEGER NOT NULL -- of the last run, in nanoseconds since 1970
) WITHOUT ROWID;
CREATE TABLE events (
	id      INTEGER PRIMARY KEY AUTOINCREMENT,
	session TEXT NOT NULL REFERENCES sessions,
	seq     INTEGER NOT NULL,
	kind    TEXT NOT NULL,
	denied  INTEGER NOT NULL,
	body    TEXT NOT NULL, -- the event as JSON
	hash    BLOB NOT NULL, -- SHA-256 of the hash before it and body
	UNIQUE (session, seq)
);`, `
ALTER TABLE sessions ADD COLUMN totals TEXT; -- an event.Totals as JSON, which lags if an older oxpen adds events
ALTER TABLE sessions ADD COLUMN sweeping INTEGER NOT NULL DEFAULT 0; -- the seq from which expired bodies may be left, or 0
ALTER TABLE events ADD COLUMN pruned INTEGER; -- the event's time in nanoseconds, once retention has emptied its body
CREATE INDEX refusals ON events (session, seq) WHERE denied;
CREATE INDEX landmarks ON events (session, kind, seq) WHERE ` + landmark + `;`}

// landmark is true of the kinds that have an index. The others come by the thousand, and are soon found without.
const landmark = "kind NOT IN ('exec', 'result', 'dns', 'connect', 'http')"

// A DB is an open history. It is safe for concurrent use.
type DB struct {
	path    string
	sql     *sql.DB
	writing sync.Mutex // spares this process's writers the wait for SQLite's lock
}

// Open opens the history at path, and makes or upgrades it if need be.
func Open(path string) (*DB, error) {
	db := &DB{path: path}
	// SQLite would make the file readable by all. It gives its other files this one's mode.
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		f.Close()
	} else if !errors.Is(err, os.ErrExist) {
		return nil, db.explain(err)
	}
	options := url.Values{"_txlock": {"immediate"}, "_pragma": {"busy_timeout(15000)", "synchronous(NORMAL)", "foreign_keys(1)"}}
	var err error
	if db.sql, err = sql.Open("sqlite", (&url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: options.Encode()}).String()); err != nil {
		return nil, db.explain(err)
	}
	if err := db.migrate(migrations); err != nil {
		_ = db.sql.Close() // err says more
		return nil, db.explain(err)
	}
	if err := db.Recover(); err != nil {
		return nil, errors.Join(err, db.sql.Close())
	}
	return db, nil
}

// Close closes the history.
func (db *DB) Close() error { return db.explain(db.sql.Close()) }

// Leave stands in for Close in a process that is about to exit. While the write-ahead log is short, it
// leaves that for the next process to fold in, which spares this one three waits for the disk.
func (db *DB) Leave() error {
	const short = 512 << 10
	if info, err := os.Stat(db.path + "-wal"); err == nil && info.Size() < short {
		return nil
	}
	return db.Close()
}

func (db *DB) pending(steps []string) ([]string, error) {
	var version int
	if err := db.sql.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return nil, err
	}
	if version < 0 || version > len(steps) {
		return nil, hint.With(errors.New("it was written by a newer oxpen"), "upgrade oxpen")
	}
	return steps[version:], nil
}

func (db *DB) migrate(steps []string) error {
	if todo, err := db.pending(steps); err != nil || len(todo) == 0 {
		return err
	}
	// SQLite does not wait for a rival when it changes the journal mode.
	lock, err := disk.Lock(filepath.Dir(db.path), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	todo, err := db.pending(steps)
	if err != nil {
		return err
	}
	if _, err := db.sql.Exec("PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return db.transact(func(tx *sql.Tx) error {
		for _, step := range todo {
			if _, err := tx.Exec(step); err != nil {
				return err
			}
		}
		_, err := tx.Exec(fmt.Sprintf("PRAGMA user_version = %d", len(steps)))
		return err
	})
}

func (db *DB) transact(do func(*sql.Tx) error) error {
	db.writing.Lock()
	defer db.writing.Unlock()
	tx, err := db.sql.Begin()
	if err != nil {
		return err
	}
	if err := do(tx); err != nil {
		_ = tx.Rollback() // err says more
		return err
	}
	return tx.Commit()
}

func (db *DB) explain(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("cannot use the history in %s: %w", db.path, err)
	if hint.Of(err) != "" {
		return err
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		switch failure.Code() & 0xff {
		case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
			return hint.With(err, "move that file away, with its -wal and -shm; the sessions' changes are kept elsewhere and stay usable")
		case codes.SQLITE_BUSY:
			return hint.With(err, "another program holds it locked; end that one and try again")
		}
	}
	return hint.With(err, "check that you may write there and that the disk has room")
}

// A Session is what the history knows of one. It stays when the session's files are removed.
type Session struct {
	ID, Name string
	Root     string    // of the checkout
	Started  time.Time // of the last run
}

// Save adds a session, or updates it. Its events can be appended from then on.
func (db *DB) Save(s Session) error {
	_, err := db.sql.Exec(`INSERT INTO sessions (id, name, root, started) VALUES (?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET name = excluded.name, root = excluded.root, started = excluded.started`, s.ID, s.Name, s.Root, s.Started.UnixNano())
	return db.explain(err)
}

// Sessions lists all sessions, the last to start first.
func (db *DB) Sessions() (sessions []Session, err error) {
	rows, err := db.sql.Query("SELECT id, name, root, started FROM sessions ORDER BY started DESC")
	if err != nil {
		return nil, db.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		var s Session
		var started int64
		if err := rows.Scan(&s.ID, &s.Name, &s.Root, &started); err != nil {
			return nil, db.explain(err)
		}
		s.Started = time.Unix(0, started)
		sessions = append(sessions, s)
	}
	return sessions, db.explain(rows.Err())
}
