package store

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/oxpen/oxpen/event"
)

// Append records events, all or none, and gives each its Seq and Time. A running session has a [Journal] instead.
func (db *DB) Append(events ...event.Event) error {
	events = slices.Clone(events)
	for i := range events {
		events[i].Time = time.Now().UTC()
	}
	return db.explain(db.transact(func(tx *sql.Tx) error { return insert(tx, events) }))
}

func insert(tx *sql.Tx, events []event.Event) error {
	_, err := extend(tx, events)
	return err
}

// extend is insert that returns the head after the last event.
func extend(tx *sql.Tx, events []event.Event) (head event.Digest, err error) {
	add, err := tx.Prepare("INSERT INTO events (session, seq, kind, denied, body, hash) VALUES (?, ?, ?, ?, ?, ?)")
	if err != nil {
		return "", err
	}
	defer add.Close() //nolint:errcheck // it holds no data
	for len(events) > 0 {
		session := events[0].Session
		totals, _, err := totalsOf(tx, session)
		if err != nil {
			return "", err
		}
		for ; len(events) > 0 && events[0].Session == session; events = events[1:] {
			link, err := totals.Append(events[0])
			if err != nil {
				return "", err
			}
			if _, err := add.Exec(session, link.Seq, string(link.Kind), link.Denied, string(link.Body), link.Hash); err != nil {
				return "", err
			}
		}
		if err := saveTotals(tx, session, totals); err != nil {
			return "", err
		}
		head = totals.Head
	}
	return head, nil
}

// A Cursor is a place in the history. The zero value is its start.
type Cursor struct{ id, seq int64 }

// A Query chooses events. Its zero value chooses all that retention has left, but for the pieces of recordings.
type Query struct {
	Session string
	Kind    event.Kind
	Denied  bool // only refusals
	Pieces  bool // also the events of kind recording
}

// pageSize keeps reads short: a long one, held up by a pager, would let the write-ahead log grow.
const pageSize = 1000

// Events returns the next events after a place, oldest first, and the place
// after them. It returns none when there are no more for now.
func (db *DB) Events(q Query, after Cursor) (events []event.Event, next Cursor, err error) {
	where, from := "id > ?2 AND ?1 = '' ORDER BY id", after.id
	if q.Session != "" {
		where, from = "session = ?1 AND seq > ?2 ORDER BY seq", after.seq
	}
	rows, err := db.sql.Query("SELECT id, seq, body FROM events WHERE (kind = ?3 OR ?3 = '' AND (?6 OR kind != 'recording')) AND denied >= ?4 AND pruned IS NULL AND "+where+" LIMIT ?5",
		q.Session, from, string(q.Kind), q.Denied, pageSize, q.Pieces)
	if err != nil {
		return nil, after, db.explain(err)
	}
	defer rows.Close()
	for next = after; rows.Next(); {
		var body []byte
		var e event.Event
		if err := rows.Scan(&next.id, &next.seq, &body); err != nil {
			return nil, after, db.explain(err)
		}
		if err := json.Unmarshal(body, &e); err != nil {
			return nil, after, db.explain(fmt.Errorf("event %d is damaged: %w", next.id, err))
		}
		events = append(events, e)
	}
	return events, next, db.explain(rows.Err())
}
