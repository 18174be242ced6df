package recording

import (
	"context"
	"errors"
	"io"
	"math"
	"time"

	"github.com/oxpen/oxpen/internal/screen"
)

// A Reader shows a recording at any moment. It is not safe for concurrent use.
type Reader struct {
	scanner
	first, last   time.Time
	width, height int // at first

	canvas  *screen.Canvas // nil until an entry is played
	played  int64          // the latest time among the entries that were
	partial int            // how much of the next entry was
	inKey   bool           // the key frame that it began at is not yet drawn
}

// Open reads only the ends of a recording, which may be empty.
func Open(from *io.SectionReader) (*Reader, error) {
	r := &Reader{scanner: scanner{from: from}}
	e, err := r.peek()
	if errors.Is(err, io.EOF) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	if e.kind != start {
		return nil, damaged(r.offset)
	}
	r.first, r.last = e.when(), e.when()
	r.width, r.height = screen.FitCanvas(e.size())
	end := scanner{from: from}
	if end.offset, _, err = findBlock(from, math.MaxInt64); err != nil {
		return nil, err
	}
	end.offset = max(end.offset-blockSize, 0) // the last block may have no whole entry
	return r, end.each(from.Size(), func(e entry) error {
		if e.when().After(r.last) {
			r.last = e.when()
		}
		return nil
	})
}

// Empty reports whether there is nothing to show.
func (r *Reader) Empty() bool { return r.first.IsZero() }

// Span returns the times of the first output and the last.
func (r *Reader) Span() (first, last time.Time) { return r.first, r.last }

// FirstSize returns the size that the screen begins with.
func (r *Reader) FirstSize() (width, height int) { return r.width, r.height }

// Seek plays all up to a time, from the nearest key frame. If ctx ends first, another call goes on from there.
func (r *Reader) Seek(ctx context.Context, to time.Time) error {
	if r.Empty() {
		return nil
	}
	micros := to.UnixMicro()
	if afresh := r.canvas == nil || micros < r.played; afresh || r.isFar(micros) {
		_, key, err := findBlock(r.from, micros)
		if err != nil {
			return err
		} else if afresh || key > r.offset {
			r.offset, r.canvas, r.played, r.partial = key, nil, 0, 0
			if e, err := r.peek(); err == nil && key > 0 && e.time > micros {
				return damaged(key) // whoever steps on by Next might never get to the end
			}
		}
	}
	for {
		e, err := r.peek()
		if errors.Is(err, io.EOF) || err == nil && e.time > micros {
			return nil
		} else if err != nil {
			return err
		} else if err := r.play(ctx, e); err != nil {
			return err
		}
	}
}

// isFar reports whether a later key frame may lie before a time. It spares playback a search at each step.
func (r *Reader) isFar(micros int64) bool {
	ahead := r.offset - r.offset%blockSize + minKeyGap
	if next, err := r.peek(); err != nil || next.time > micros || ahead+int64(blockHead) > r.from.Size() {
		return false
	}
	top, err := readTop(r.from, ahead)
	return err == nil && top.time <= micros
}

// play takes a long entry in portions, because a few bytes can wipe the screen many times.
func (r *Reader) play(ctx context.Context, e entry) error {
	const portion = 1024
	r.played = max(r.played, e.time)
	switch {
	case r.canvas == nil && e.kind == keyFrame:
		r.canvas, r.inKey = screen.NewCanvas(e.size()), true
	case r.canvas == nil && e.kind != start:
		return damaged(r.offset)
	case e.draws() || e.kind == keyData && r.inKey:
		for r.inKey = e.kind == keyData; r.partial < len(e.data); {
			n := screen.Whole(e.data[r.partial:], portion)
			r.canvas.Draw(e.data[r.partial : r.partial+n])
			if r.partial += n; ctx.Err() != nil {
				return ctx.Err()
			}
		}
	default:
		r.canvas, r.inKey = draw(r.canvas, e), false
	}
	r.partial = 0
	r.skip(e)
	return ctx.Err()
}

// Next returns when the screen changes next.
func (r *Reader) Next() (when time.Time, ok bool) {
	e, err := r.peek()
	return time.UnixMicro(max(e.time, r.played)), err == nil
}

// Progress returns how much of the recording lies before the moment, from 0 to 1.
func (r *Reader) Progress() float64 {
	return min(float64(r.offset)/float64(max(r.from.Size(), 1)), 1)
}

// Frame returns the screen as it is, which has no lines before the first output.
func (r *Reader) Frame() screen.Frame {
	if r.canvas == nil {
		return screen.Frame{}
	}
	return r.canvas.Frame()
}
