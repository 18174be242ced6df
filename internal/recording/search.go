package recording

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/oxpen/oxpen/internal/screen"
)

// A Search looks for text that was drawn, in any case.
type Search struct {
	Text     string
	From     time.Time // which is left out
	Backward bool
	// Shown is the screen at From. A line of it that is drawn again is no new find.
	Shown screen.Frame
}

var errFound = errors.New("found")

// In returns the nearest moment at which the text was drawn, or the zero time.
func (q Search) In(ctx context.Context, from *io.SectionReader) (found time.Time, err error) {
	if from.Size() < int64(blockHead) || q.Text == "" {
		return found, nil
	}
	block, _, err := findBlock(from, q.From.UnixMicro())
	if err != nil {
		return found, err
	}
	// Each stretch begins a block early, for text that lies across its start.
	if !q.Backward {
		err = q.scan(ctx, scanner{from: from, offset: max(block-blockSize, 0)}, from.Size(), func(when time.Time) error {
			if !when.After(q.From) {
				return nil
			}
			found = when
			return errFound
		})
		if errors.Is(err, errFound) {
			err = nil
		}
		return found, err
	}
	const stretch = 32 * blockSize
	for end := block + blockSize; end > 0 && found.IsZero() && err == nil; end -= stretch {
		err = q.scan(ctx, scanner{from: from, offset: max(end-stretch-blockSize, 0)}, end, func(when time.Time) error {
			if when.Before(q.From) {
				found = when
			}
			return nil
		})
	}
	return found, err
}

func (q Search) scan(ctx context.Context, s scanner, end int64, hit func(time.Time) error) error {
	wanted, shown := []byte(strings.ToLower(q.Text)), ""
	if !q.Backward {
		shown = squeezed(strings.ToLower(q.Shown.String()))
	}
	var drawing screen.Drawing
	var flat flattener
	var kept []byte
	return s.each(end, func(e entry) error {
		if !e.draws() {
			return nil
		}
		kept = drawing.Pass(kept[:0], e.data)
		flat.add(kept, 0)
		text := bytes.ToLower(flat.text)
		flat.forget(max(len(flat.text)-len(wanted)+1, 0), len(kept))
		if !bytes.Contains(text, wanted) {
			return ctx.Err()
		}
		for line := range bytes.Lines(text) {
			if bytes.Contains(line, wanted) && !strings.Contains(shown, squeezed(string(line))) {
				return hit(e.when())
			}
		}
		return ctx.Err()
	})
}

func squeezed(s string) string { return strings.Join(strings.Fields(s), "") }
