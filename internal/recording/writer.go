package recording

import (
	"bytes"
	"encoding/binary"
	"sync"
	"time"

	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/screen"
)

// Options say where a run's recording goes. None is called before there is output.
type Options struct {
	// Tape appends a piece, whole or not at all, and does not keep it. After a failure nothing more is recorded.
	Tape func(piece []byte) error
	// Offset returns how much earlier runs have recorded.
	Offset func() (int64, error)
	// Secrets, if set, finds those that are known, as [redact.Known] does.
	Secrets func(text []byte) []redact.Span
	// Now is [time.Now] unless it is set.
	Now func() time.Time
}

// A Writer records one run. It is safe for concurrent use, and a nil one records nothing.
type Writer struct {
	Options

	mu            sync.Mutex
	stopped       bool
	lost          bool // some output was left out
	err           error
	streams       [3]stream // a terminal's is the first
	room          allowance // in bytes
	total         int64     // bytes
	pieces        allowance
	timer         *time.Timer // set while something waits to be stored
	width, height int

	begun            bool
	offset, key      int64 // of the end of piece, and of the latest key frame
	latest           int64 // time
	piece            []byte
	canvas           *screen.Canvas // nil until a key frame is due, which most short runs never reach
	undrawn          []entry
	sinceKey, keyGap int
}

const (
	minKeyGap = 64 << 10
	maxPiece  = 256 << 10
	// Each piece costs an event. Output that is rare is stored before it is shown, and the rest after this time.
	pieceDelay  = 200 * time.Millisecond
	pieceBurst  = 20
	maxRunBytes = 1 << 30
)

// NewWriter does nothing yet.
func NewWriter(o Options) *Writer {
	if o.Now == nil {
		o.Now = time.Now
	}
	w := &Writer{Options: o, keyGap: minKeyGap, pieces: allowance{burst: pieceBurst, perSecond: float64(time.Second / pieceDelay)}}
	w.width, w.height = screen.FitCanvas(0, 0)
	for i := range w.streams {
		w.streams[i].known = o.Secrets
	}
	return w
}

// do calls f with the time, and then sees to what f has added.
func (w *Writer) do(f func(now time.Time)) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	now := w.Now()
	if f(now); len(w.piece) >= maxPiece || len(w.piece) > 0 && w.pieces.take(1, now) {
		w.store()
	}
	if w.timer == nil && (len(w.piece) > 0 || w.unsettled()) {
		w.timer = time.AfterFunc(pieceDelay, func() { w.do(w.catchUp) })
	}
}

func (w *Writer) catchUp(now time.Time) {
	for i := range w.streams {
		s := &w.streams[i]
		if now.Sub(s.gapBegan) >= sampleTime {
			w.endGap(s, now)
		}
		if s.holds && !s.written {
			s.holds = false
			s.release(w.emit, showIfShort)
		}
		s.written = false
	}
	w.timer = nil
	w.store()
}

// Terminal records what the command wrote to its terminal.
func (w *Writer) Terminal(data []byte) {
	w.do(func(now time.Time) { w.take(&w.streams[0], output, data, now) })
}

// Piped records what it wrote to another stream, from 0 to 2, where a line feed begins a line.
func (w *Writer) Piped(stream int, data []byte) {
	w.do(func(now time.Time) { w.take(&w.streams[stream], piped, data, now) })
}

// Resize records the terminal's size.
func (w *Writer) Resize(width, height int) {
	w.do(func(now time.Time) {
		w.streams[0].add(entry{resize, now.UnixMicro(), sizeData(screen.FitCanvas(width, height))}, w.emit)
	})
}

// Close stores the rest, and returns the first failure to store.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.streams {
		if s := &w.streams[i]; !w.stopped && (s.skipped > 0 || len(s.marks) > 0) {
			w.endGap(s, w.Now())
			s.release(w.emit, showIfUnsure)
		}
	}
	if w.store(); w.timer != nil {
		w.timer.Stop()
	}
	w.stopped = true
	return w.err
}

// Whole reports whether no output was left out, or failed to be stored.
func (w *Writer) Whole() bool {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.lost && w.err == nil
}

func (w *Writer) store() {
	if len(w.piece) > 0 && w.err == nil {
		w.err = w.Tape(w.piece)
	}
	w.piece, w.stopped = w.piece[:0], w.stopped || w.err != nil
}

// emit takes what is concealed.
func (w *Writer) emit(e entry) {
	if e.kind == resize {
		width, height := e.size()
		same := width == w.width && height == w.height
		if w.width, w.height = width, height; same || !w.begun {
			return
		}
	}
	if !w.begun {
		w.begun = true
		if w.offset, w.err = w.Offset(); w.err != nil {
			w.stopped = true
		}
		w.key = w.offset
		first := entry{start, e.time, sizeData(w.width, w.height)}
		w.undrawn = append(w.undrawn, first)
		w.put(first)
	}
	w.put(e)
	if n := len(w.undrawn); n > 0 && e.draws() && w.undrawn[n-1].draws() {
		w.undrawn[n-1].data = append(w.undrawn[n-1].data, e.data...) // a canvas is quicker with much at once
	} else {
		w.undrawn = append(w.undrawn, entry{e.kind, e.time, bytes.Clone(e.data)})
	}
	if w.sinceKey += entryHead + len(e.data); w.sinceKey >= w.keyGap {
		w.addKeyFrame()
	}
}

func (w *Writer) addKeyFrame() {
	for _, e := range w.undrawn {
		w.canvas = draw(w.canvas, e)
	}
	clear(w.undrawn)
	if w.undrawn = w.undrawn[:0]; w.canvas.AtEdge() && w.sinceKey < 4*w.keyGap {
		return
	}
	// Text that was drawn out of order is whole only on the screen.
	frame := concealed(w.canvas.KeyFrame(), w.Secrets)
	w.key, w.sinceKey, w.keyGap = w.offset, 0, max(minKeyGap, 2*len(frame))
	w.put(entry{keyFrame, w.latest, sizeData(w.canvas.Size())})
	w.put(entry{keyData, w.latest, frame})
}

// draw returns the canvas, which is a new one at the start of a run.
func draw(c *screen.Canvas, e entry) *screen.Canvas {
	switch e.kind {
	case start:
		return screen.NewCanvas(e.size())
	case resize:
		c.Resize(e.size())
	case output, piped:
		c.Draw(e.data)
	default:
	}
	return c
}

// put adds an entry to the piece, in parts if it meets the end of a block.
func (w *Writer) put(e entry) {
	const least = entryHead + 64
	w.latest = max(w.latest, e.time)
	for len(e.data) > 0 {
		size := len(w.piece)
		switch room := int(blockSize - w.offset%blockSize); {
		case room == blockSize:
			w.piece = entry{blockTop, w.latest, binary.BigEndian.AppendUint64([]byte(magic), uint64(w.key))}.appendTo(w.piece)
		case room < least:
			w.piece = append(w.piece, make([]byte, room)...)
		default:
			n := screen.Whole(e.data, room-entryHead)
			w.piece, e.data = entry{e.kind, w.latest, e.data[:n]}.appendTo(w.piece), e.data[n:]
		}
		w.offset += int64(len(w.piece) - size)
	}
}
