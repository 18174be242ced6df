package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/oxpen/oxpen/event"
)

// Totals returns the sums of a session's events, without reading them.
func (db *DB) Totals(session string) (event.Totals, error) {
	totals, lagged, err := totalsOf(db.sql, session)
	if err == nil && lagged {
		// This only spares the next reader the counting.
		_ = db.transact(func(tx *sql.Tx) error {
			latest, _, err := totalsOf(tx, session)
			if err != nil {
				return err
			}
			return saveTotals(tx, session, latest)
		})
	}
	return totals, db.explain(err)
}

// totalsOf also counts the events that an older oxpen has added.
func totalsOf(q querier, session string) (totals event.Totals, lagged bool, err error) {
	var stored []byte
	var last int64
	err = q.QueryRow("SELECT totals, (SELECT coalesce(max(seq), 0) FROM events WHERE session = ?1) FROM sessions WHERE id = ?1", session).Scan(&stored, &last)
	if errors.Is(err, sql.ErrNoRows) {
		return totals, false, nil
	} else if err != nil {
		return totals, false, err
	}
	if stored != nil {
		if err := json.Unmarshal(stored, &totals); err != nil {
			return totals, false, fmt.Errorf("the totals of session %s are damaged: %w", session, err)
		}
	}
	for totals.Events < last {
		page, err := links(q, Query{Session: session}, totals.Events, pageSize)
		if err != nil || len(page) == 0 {
			return totals, lagged, err
		}
		for _, l := range page {
			e, _ := l.Event() // a damaged one must not keep the session from going on
			totals.Add(l, e)
		}
		lagged = true
	}
	return totals, lagged, nil
}

func saveTotals(tx *sql.Tx, session string, totals event.Totals) error {
	data, err := json.Marshal(totals)
	if err == nil {
		_, err = tx.Exec("UPDATE sessions SET totals = ? WHERE id = ?", string(data), session)
	}
	return err
}

// Links returns up to n of a session's links after seq, or with a negative n, before it. The nearest
// comes first. Pruned events and the pieces of recordings are among them.
func (db *DB) Links(q Query, seq int64, n int) ([]event.Link, error) {
	page, err := links(db.sql, q, seq, n)
	return page, db.explain(err)
}

// soundKind gives no known kind to a row that would read as it was written, but that a search would pass over.
const soundKind = "iif(typeof(kind) = 'text' AND typeof(denied) = 'integer' AND denied IN (0, 1), kind, '?')"

func links(from querier, q Query, seq int64, n int) (page []event.Link, err error) {
	// Without statistics, SQLite would take the index of all events.
	index, where := "", "?4 IN ('', kind)"
	switch k := q.Kind; {
	case q.Denied:
		index, where = "INDEXED BY refusals", where+" AND denied"
	case k != "" && k != event.Exec && k != event.Result && k != event.DNS && k != event.Connect && k != event.HTTP:
		index, where = "INDEXED BY landmarks", "kind = ?4 AND "+landmark
	}
	order := "seq > ?2 ORDER BY seq"
	if n < 0 {
		order, n = "seq < ?2 ORDER BY seq DESC", -n
	}
	rows, err := from.Query("SELECT seq, "+soundKind+", denied != 0, hash, body, pruned FROM events "+index+" WHERE session = ?1 AND "+where+" AND "+order+" LIMIT ?3",
		q.Session, seq, n, string(q.Kind))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	const maxPage = 8 << 20 // bytes
	for size := 0; size < maxPage && rows.Next(); {
		var l event.Link
		var pruned sql.Null[int64]
		if err := rows.Scan(&l.Seq, &l.Kind, &l.Denied, &l.Hash, &l.Body, &pruned); err != nil {
			return nil, err
		}
		if pruned.Valid {
			l.Pruned = time.Unix(0, pruned.V).UTC()
		}
		page, size = append(page, l), size+len(l.Body)
	}
	return page, rows.Err()
}
