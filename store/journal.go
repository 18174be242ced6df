package store

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/event"
)

// A Journal takes the events of a running session. A transaction for each would slow a build by a
// half, so it appends them to a file and moves them into the database in groups. If its process
// is killed, the next to open the history moves the rest.
//
// Nothing else may add to the session meanwhile.
type Journal struct {
	db   *DB
	file *os.File // locked

	mu      sync.Mutex
	seq     int64
	pending []event.Event
	size    int64
	timer   *time.Timer
	err     error        // of the last flush
	head    event.Digest // after the last that succeeded

	flushing sync.Mutex

	session string
	tape    tape
	shelf   shelf
}

const (
	flushDelay = 100 * time.Millisecond
	maxPending = 4096
	maxJournal = 1 << 20 // bytes, before it is emptied at the next lull
)

func (db *DB) journals() string { return db.path + ".pending" }

// Journal opens one for a session that has been saved.
func (db *DB) Journal(session string) (*Journal, error) {
	j := &Journal{db: db, session: session}
	err := os.MkdirAll(db.journals(), 0o700)
	if err == nil {
		j.file, err = claim(filepath.Join(db.journals(), session), os.O_CREATE, unix.LOCK_EX)
	}
	if err != nil {
		return nil, db.explain(err)
	}
	if err = db.replay(j.file); err == nil {
		j.seq, err = lastSeq(db.sql, session)
	}
	if err != nil {
		return nil, db.explain(errors.Join(err, j.file.Close()))
	}
	// The first encoding of a type is slow. A run has time for it now, and none at its first event or its last.
	_, _ = json.Marshal(struct { // the text is not wanted
		Event  event.Event
		Totals event.Totals
	}{})
	return j, nil
}

// claim locks the file that is at name when the lock is won.
func claim(name string, create, how int) (*os.File, error) {
	for {
		f, err := os.OpenFile(name, os.O_RDWR|os.O_APPEND|create, 0o600)
		if err != nil {
			return nil, err
		}
		var st unix.Stat_t
		if err = unix.Flock(int(f.Fd()), how); err == nil {
			err = unix.Fstat(int(f.Fd()), &st)
		}
		if err == nil && st.Nlink > 0 {
			return f, nil
		}
		if f.Close(); err != nil && !errors.Is(err, unix.EINTR) {
			return nil, err
		}
	}
}

type querier interface {
	QueryRow(query string, args ...any) *sql.Row
	Query(query string, args ...any) (*sql.Rows, error)
}

func lastSeq(q querier, session string) (seq int64, err error) {
	totals, _, err := totalsOf(q, session)
	return totals.Events, err
}

// replay moves into the database what a journal has and that lacks, and empties the journal.
func (db *DB) replay(file *os.File) error {
	data, err := io.ReadAll(file)
	if err != nil || len(data) == 0 {
		return err
	}
	err = db.transact(func(tx *sql.Tx) error {
		session := filepath.Base(file.Name())
		seq, err := lastSeq(tx, session)
		var missing []event.Event
		for line := range bytes.Lines(data) {
			// Half a line was never acted on.
			if e := (event.Event{}); json.Unmarshal(line, &e) == nil && e.Session == session && e.Seq > seq {
				missing = append(missing, e)
			}
		}
		if err == nil {
			// The database may have been replaced since.
			_, err = tx.Exec("INSERT OR IGNORE INTO sessions (id, name, root, started) VALUES (?, '', '', 0)", session)
		}
		if err != nil {
			return err
		}
		return insert(tx, missing)
	})
	if err != nil {
		return err
	}
	return file.Truncate(0)
}

// Recover takes in the events of sessions that were killed. Open does so too.
func (db *DB) Recover() error {
	entries, _ := os.ReadDir(db.journals()) // there is none before the first run
	for _, entry := range entries {
		file, err := claim(filepath.Join(db.journals(), entry.Name()), 0, unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return db.explain(err)
		}
		if err = db.replay(file); err == nil {
			err = os.Remove(file.Name())
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return db.explain(err)
		}
	}
	return nil
}

// Note records events. They survive the death of the process at once, and others can read them within 0.1 s.
func (j *Journal) Note(events ...event.Event) error {
	j.mu.Lock()
	behind := j.err != nil || len(j.pending) >= maxPending
	j.mu.Unlock()
	if behind {
		if err := j.Flush(); err != nil {
			return err
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	var lines bytes.Buffer
	for i := range events {
		events[i].Seq, events[i].Time = j.seq+int64(i)+1, time.Now().UTC()
		if err := json.NewEncoder(&lines).Encode(events[i]); err != nil {
			return err
		}
	}
	if _, err := j.file.Write(lines.Bytes()); err != nil {
		return j.db.explain(errors.Join(err, j.file.Truncate(j.size)))
	}
	j.seq, j.size, j.pending = j.seq+int64(len(events)), j.size+int64(lines.Len()), append(j.pending, events...)
	if j.timer == nil {
		j.timer = time.AfterFunc(flushDelay, func() { _ = j.Flush() }) // the next Note meets the failure
	}
	return nil
}

// Flush moves all that was noted into the database.
func (j *Journal) Flush() error {
	j.flushing.Lock()
	defer j.flushing.Unlock()
	j.mu.Lock()
	batch := j.pending
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
	j.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	var head event.Digest
	err := j.db.explain(j.db.transact(func(tx *sql.Tx) (err error) {
		head, err = extend(tx, batch)
		return err
	}))
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err = err; err != nil {
		return err
	}
	if j.head, j.pending = head, j.pending[len(batch):]; len(j.pending) == 0 && j.size > maxJournal && j.file.Truncate(0) == nil {
		j.size = 0
	}
	return nil
}

// Head returns the chain's after the events that this journal has flushed.
func (j *Journal) Head() event.Digest {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head
}

// Paused calls f between two transactions. A process that is suspended in one locks out all others.
func (j *Journal) Paused(f func()) {
	_ = j.Flush() // the next Note meets the failure
	j.flushing.Lock()
	defer j.flushing.Unlock()
	j.db.writing.Lock()
	defer j.db.writing.Unlock()
	f()
}

// Close flushes. If that fails, the file stays for a later recovery.
func (j *Journal) Close() error {
	err := j.Flush()
	if err == nil {
		err = os.Remove(j.file.Name())
	}
	return errors.Join(err, j.tape.close(), j.file.Close())
}

// Busy reports whether a session has a journal, as one does that runs.
func (db *DB) Busy(session string) bool {
	_, err := os.Lstat(filepath.Join(db.journals(), session))
	return err == nil
}
