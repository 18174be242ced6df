package record

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/store"
)

// FromStore opens a session in the database. running says whether it was so just before.
func FromStore(db *store.DB, s store.Session, running bool) (*Record, error) {
	totals, err := db.Totals(s.ID)
	if err != nil {
		return nil, err
	}
	d := Description{ID: s.ID, Name: s.Name, Root: s.Root, State: Ended, Totals: totals}
	if running {
		d.State = Running
	} else if totals.Unfinished {
		d.State = Interrupted
	}
	return &Record{Description: d, source: &stored{db: db, session: s.ID}}, nil
}

// stored is a session in the database.
type stored struct {
	db      *store.DB
	session string

	mu        sync.Mutex
	recording *os.File // nil until it is read
}

func (s *stored) links(kind event.Kind, denied bool, seq int64, n int) ([]event.Link, error) {
	return s.db.Links(store.Query{Session: s.session, Kind: kind, Denied: denied}, seq, n)
}

func (s *stored) around(time.Time) (low, high int64, err error) { return 0, math.MaxInt64, nil }

func (s *stored) content(digest event.Digest) ([]byte, error) {
	f, err := s.db.OpenContent(s.session, digest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the content %s %w", digest, errMissing)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxContent+1))
}

func (s *stored) ReadAt(p []byte, offset int64) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recording == nil {
		if s.recording, err = s.db.OpenRecording(s.session); errors.Is(err, fs.ErrNotExist) {
			return 0, fmt.Errorf("the recording %w", errMissing)
		} else if err != nil {
			return 0, err
		}
	}
	return s.recording.ReadAt(p, offset)
}

func (s *stored) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recording == nil {
		return nil
	}
	return s.recording.Close()
}

func (s *stored) check(r *Record, walked searches) error {
	d := r.Description
	if err := walked.check(r); err != nil {
		return err
	}
	// A run writes each piece before its event.
	if n, _ := s.ReadAt(make([]byte, 1), d.Totals.Recorded); n == 0 || d.State != Ended || d.Totals.Interrupted > 0 || d.Totals.DetailPruned > 0 || s.db.Busy(s.session) {
		return nil
	} else if now, err := s.db.Totals(s.session); err != nil || now.Events > d.Totals.Events {
		return err // it was resumed meanwhile
	}
	return errors.New("the recording goes on after the last piece that an event names")
}
