package recording

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/oxpen/oxpen/internal/text"
)

// A run's output is recorded whole up to these sizes, which grow back with time. Of a flood beyond them,
// the recording gets the latest lines once a second. So a pipe stays fast, and the disk does not fill.
const (
	terminalBurst = 256 << 20
	pipeBurst     = 4 << 20
	refill        = 32 << 10 // a second
	sampleTime    = time.Second
	sampleSize    = 8 << 10
)

// An allowance is spent by use, and grows back up to its burst.
type allowance struct {
	burst, perSecond float64
	spent            float64
	at               time.Time
}

func (a *allowance) take(n int, now time.Time) bool {
	a.spent, a.at = max(a.spent-max(now.Sub(a.at).Seconds(), 0)*a.perSecond, 0), now
	if a.spent+float64(n) > a.burst {
		return false
	}
	a.spent += float64(n)
	return true
}

// A stream is the terminal, or one that is piped.
type stream struct {
	concealer
	kind    kind
	holds   bool // something, and has not paused since
	written bool // since the writer last caught up

	skipped  int64 // bytes, since gapBegan
	gapBegan time.Time
	tail     []byte // the latest of them, unless those are binary
}

func (w *Writer) unsettled() bool {
	return slices.ContainsFunc(w.streams[:], func(s stream) bool { return s.skipped > 0 || s.holds })
}

func (w *Writer) take(s *stream, k kind, data []byte, now time.Time) {
	if s.kind = k; w.room.burst == 0 {
		w.room = allowance{burst: map[kind]float64{output: terminalBurst, piped: pipeBurst}[k], perSecond: refill}
	}
	binary := k == piped && bytes.IndexByte(data, 0) >= 0
	if s.skipped == 0 && !binary && w.room.take(len(data), now) {
		w.pass(s, data, now, w.emit)
		return
	}
	if s.skipped == 0 {
		s.gapBegan = now
		s.release(w.emit, maskIfUnsure)
	}
	const kept = sampleSize + maxContext
	if s.skipped += int64(len(data)); binary {
		s.tail, data = s.tail[:0], data[bytes.LastIndexByte(data, 0)+1:]
	}
	data = data[max(len(data)-kept, 0):]
	s.tail = append(slices.Delete(s.tail, 0, max(len(s.tail)+len(data)-kept, 0)), data...)
}

func (w *Writer) pass(s *stream, data []byte, now time.Time, emit func(entry)) {
	if s.kind == piped {
		data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
	}
	s.add(entry{s.kind, now.UnixMicro(), data}, emit)
	s.holds, s.written = len(s.held) > 0, true
	if w.total += int64(len(data)); w.total > maxRunBytes && !w.stopped {
		w.note(s, now, "the recording ends here, at its limit of 1 GB for a run")
		w.stopped = true
		w.store()
	}
}

// endGap says how much was left out, and records the latest lines.
func (w *Writer) endGap(s *stream, now time.Time) {
	if s.skipped == 0 {
		return
	}
	from := max(len(s.tail)-sampleSize, 0)
	if end := bytes.IndexByte(s.tail[from:], '\n'); end >= 0 && s.skipped > int64(len(s.tail)-from) {
		from += end + 1
	}
	if s.kind == piped && !isText(s.tail[from:]) {
		from = len(s.tail)
	}
	// What comes before the lines is read and not kept: a credential may begin there.
	unkept := func(e entry) {
		if !e.draws() {
			w.emit(e)
		}
	}
	s.drawing.Pass(nil, []byte{cancel}) // the gap may have cut a sequence
	w.pass(s, s.tail[:from], now, unkept)
	if left := s.skipped - int64(len(s.tail)-from); left > 0 {
		w.note(s, now, text.Size(left)+" of binary or very fast output not recorded")
	}
	w.pass(s, s.tail[from:], now, w.emit)
	s.skipped, s.tail = 0, s.tail[:0]
}

func isText(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b < '\a' })
}

func (w *Writer) note(s *stream, now time.Time, message string) {
	w.lost = true
	w.emit(entry{s.kind, now.UnixMicro(), fmt.Appendf(nil, "\r\n\x1b[0;7m[oxpen: %s]\x1b[m\r\n", message)})
}
