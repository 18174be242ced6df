package recording

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/oxpen/oxpen/internal/screen"
	"github.com/oxpen/oxpen/internal/text"
)

// castHeader is the first line of an asciicast, version 2.
type castHeader struct {
	Version   int     `json:"version"`
	Width     int     `json:"width"`
	Height    int     `json:"height"`
	Timestamp int64   `json:"timestamp"`
	Duration  float64 `json:"duration"`
	IdleLimit float64 `json:"idle_time_limit"`
	Title     string  `json:"title,omitempty"`
}

// WriteCast writes a recording as an asciicast, version 2. A player sends that to a real terminal, so it holds
// only what draws, and leaves the terminal's modes as they usually are. A later run begins with a marker.
func WriteCast(ctx context.Context, to io.Writer, from *io.SectionReader, title string) error {
	const idleLimit, second = 2, 1e6
	r, err := Open(from)
	if err != nil {
		return err
	}
	first, err := r.peek()
	if r.Empty() {
		return ErrEmpty
	} else if err != nil {
		return err
	}
	header := castHeader{Version: 2, Timestamp: r.first.Unix(), Duration: r.last.Sub(r.first).Seconds(), IdleLimit: idleLimit, Title: text.Safe(title)}
	header.Width, header.Height = r.FirstSize()
	r.skip(first)
	w := bufio.NewWriter(to)
	line, _ := json.Marshal(header) // its types cannot fail
	fmt.Fprintf(w, "%s\n", line)
	elapsed := 0.0
	put := func(code, data string) {
		if data != "" {
			quoted, _ := json.Marshal(data) // likewise
			fmt.Fprintf(w, "[%.6f, %q, %s]\n", elapsed, code, quoted)
		}
	}
	var drawing screen.Drawing
	err = r.each(from.Size(), func(e entry) error {
		elapsed = math.Max(elapsed, float64(e.time-first.time)/second)
		if e.kind == start {
			drawing = screen.Drawing{}
			put("m", "resumed")
			put("o", screen.Blank)
		}
		if e.kind == start || e.kind == resize {
			width, height := screen.FitCanvas(e.size())
			put("r", fmt.Sprintf("%dx%d", width, height))
		} else if e.draws() {
			put("o", string(drawing.Pass(nil, e.data)))
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	put("o", string(drawing.Undo()))
	return w.Flush()
}
