package session

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/oxpen/oxpen/event"
	"github.com/oxpen/oxpen/sandbox"
)

const (
	// resultDelay lets a process's status catch up with its end, and many results share a write.
	resultDelay = 50 * time.Millisecond
	maxAwaited  = 1 << 16 // processes, since the end of some is never told
)

// results makes the result events of commands. A process that runs several programs has one, for the last.
type results struct {
	mu      sync.Mutex
	awaited map[int]*result // by pid
	ended   []*result
	timer   *time.Timer
	closed  bool

	writing sync.Mutex // keeps results ahead of the run's end
}

type result struct {
	seq          int64
	pid          int
	began, ended time.Time
	exit         *int
}

type noter func(...event.Event) error

// exited is for sandbox.Spec.
func (r *run) exited(pid int) {
	r.timeline.end(pid)
	r.recorder.results.end(pid, nil, r.recorder.note)
}

// expect takes events that have been noted.
func (rs *results) expect(events []event.Event) {
	for i := range events {
		if e := &events[i]; e.Kind == event.Exec && !e.Denied() {
			rs.mu.Lock()
			if rs.awaited == nil || len(rs.awaited) >= maxAwaited {
				rs.awaited = map[int]*result{}
			}
			rs.awaited[e.PID] = &result{seq: e.Seq, pid: e.PID, began: time.Now()}
			rs.mu.Unlock()
		}
	}
}

func (rs *results) reaped(exits []sandbox.Exit, note noter) {
	for _, exit := range exits {
		rs.end(exit.PID, &exit.Code, note)
	}
}

func (rs *results) end(pid int, exit *int, note noter) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.awaited[pid]
	if r == nil || rs.closed {
		return
	}
	if r.exit = cmp.Or(exit, r.exit); r.ended.IsZero() {
		r.ended, rs.ended = time.Now(), append(rs.ended, r)
	}
	rs.arm(note)
}

func (rs *results) arm(note noter) {
	if rs.timer == nil && len(rs.ended) > 0 {
		rs.timer = time.AfterFunc(resultDelay, func() { rs.write(note) })
	}
}

// write notes the results that are whole, or can no longer become so.
func (rs *results) write(note noter) {
	rs.writing.Lock()
	defer rs.writing.Unlock()
	var events []event.Event
	rs.mu.Lock()
	rs.ended = slices.DeleteFunc(rs.ended, func(r *result) bool {
		if !rs.closed && r.exit == nil && time.Since(r.ended) < resultDelay {
			return false
		} else if rs.awaited[r.pid] == r {
			delete(rs.awaited, r.pid)
		}
		events = append(events, event.Event{Kind: event.Result, Ref: r.seq, PID: r.pid, Exit: r.exit, Duration: r.ended.Sub(r.began).Round(time.Millisecond).Seconds()})
		return true
	})
	rs.timer = nil
	rs.arm(note)
	rs.mu.Unlock()
	if len(events) > 0 {
		_ = note(events...) // the recorder keeps a failure
	}
}

// finish notes the rest, and takes no more.
func (rs *results) finish(note noter) {
	rs.mu.Lock()
	rs.closed = true
	rs.mu.Unlock()
	rs.write(note)
}
