package recording

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/oxpen/oxpen/internal/screen"
	"github.com/oxpen/oxpen/internal/text"
)

// A Transcript tells a recording as lines of plain text, each once, as it appeared.
//
// Piped output is told as it was written. Of a terminal it tells what scrolled off, and what was new on
// the screen at each pause and each call of Until. What came and went between those is not told.
type Transcript struct {
	scanner
	tell func(line string)

	canvas  *screen.Canvas
	told    map[string]int // the lines on the screen that were, by their text
	covered map[string]int // likewise on the other screen
	fresh   bool           // something was drawn since
	blank   bool           // the last line that was told
	wrapped string         // the start of a line that goes on
	latest  int64

	drawing screen.Drawing
	flat    flattener // of piped output
}

// NewTranscript calls tell with each line, which holds no control character.
func NewTranscript(from *io.SectionReader, tell func(line string)) *Transcript {
	return &Transcript{scanner: scanner{from: from}, tell: tell, told: map[string]int{}}
}

// Until tells the whole lines up to a time. With all, it also tells the one that is being written.
func (t *Transcript) Until(ctx context.Context, when time.Time, all bool) error {
	const pause = 2e6 // microseconds
	for {
		e, err := t.peek()
		if errors.Is(err, io.EOF) || err == nil && e.when().After(when) {
			t.flush(all)
			return nil
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		} else if t.canvas == nil && e.kind != start {
			return damaged(t.offset)
		}
		if e.kind == start || e.time-t.latest > pause {
			t.flush(e.kind == start)
		}
		t.take(e)
		t.skip(e)
	}
}

func (t *Transcript) take(e entry) {
	switch t.latest = e.time; e.kind {
	case start:
		t.canvas, t.drawing = screen.NewCanvas(e.size()), screen.Drawing{}
		t.canvas.Scrolled = t.scrolled
		t.canvas.Switching = func() {
			t.flush(true)
			t.told, t.covered, t.fresh = t.covered, t.told, true
		}
		t.told, t.covered = map[string]int{}, map[string]int{}
	case piped:
		t.flat.add(t.drawing.Pass(nil, e.data), 0)
		t.flushPiped(false)
	case output, resize:
		t.fresh = true
		draw(t.canvas, e)
	default:
	}
}

func (t *Transcript) scrolled(line string) {
	if t.told[line] > 0 {
		t.told[line]--
	} else {
		t.say(line)
	}
}

// say leaves out the second of two empty lines: a screen is mostly those.
func (t *Transcript) say(line string) {
	// The emulator does not know which lines have wrapped. One that text fills most likely has.
	width, _ := t.canvas.Size()
	if !t.canvas.Alternate() && len(line) == width && line[width-1] <= '~' && len(t.wrapped) < 1<<16 {
		t.wrapped += line
		return
	}
	if line, t.wrapped = t.wrapped+line, ""; line != "" || !t.blank {
		t.tell(line)
	}
	t.blank = line == ""
}

func (t *Transcript) flushPiped(all bool) {
	const longest = 1 << 20
	rest := string(t.flat.text)
	for rest != "" {
		line, after, whole := strings.Cut(rest, "\n")
		if !whole && !all && len(line) < longest {
			break
		}
		t.tell(text.Safe(line))
		rest = after
	}
	t.flat.forget(len(t.flat.text)-len(rest), 1<<30)
}

func (t *Transcript) flush(all bool) {
	if all {
		t.flushPiped(true)
	}
	if t.canvas == nil || !t.fresh && !all {
		return
	}
	frame, now := t.canvas.Frame(), map[string]int{}
	lines := strings.Split(frame.String(), "\n")
	if !all && !t.canvas.Alternate() {
		lines = lines[:min(len(lines), frame.Cursor.Y)]
	}
	for _, line := range lines {
		if len(lines) > 1 || line != "" {
			t.scrolled(line)
			now[line]++
		}
	}
	if t.told, t.fresh = now, false; t.wrapped != "" && (all || frame.Cursor.X == 0) {
		t.say("")
	}
}
