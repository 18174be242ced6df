package page

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/screen"
	"github.com/oxpen/oxpen/internal/story"
)

const (
	maxFilm   = 6 << 20 // bytes; a longer recording gets fewer frames
	frameTime = 60 * time.Millisecond
)

// A film is a recording as the script plays it. Each different line is in it once.
type film struct {
	Length int64                      `json:"length"` // all times are in milliseconds of the session's clock
	Marks  map[story.Landmark][]int64 `json:"marks"`
	Lines  []json.RawMessage          `json:"lines"`  // each a list of spans
	Frames [][]int64                  `json:"frames"` // each the time, the width, the cursor's column and row or -1, and then its lines

	known   map[string]int64
	size    int
	thinned bool
}

// A span is a [screen.Span], in few bytes.
type span struct {
	Text       string            `json:"t"`
	Width      int               `json:"w,omitempty"` // if the text is not ASCII
	Foreground screen.Colour     `json:"f,omitempty"`
	Background screen.Colour     `json:"b,omitempty"`
	Attributes screen.Attributes `json:"a,omitempty"`
}

func (f *film) add(at time.Duration, frame screen.Frame) {
	numbers := []int64{at.Milliseconds(), int64(frame.Width), int64(frame.Cursor.X), int64(frame.Cursor.Y)}
	if frame.CursorHidden {
		numbers[3] = -1
	}
	for _, line := range frame.Lines {
		spans := make([]span, len(line))
		for i, s := range line {
			if spans[i] = (span{s.Text, s.Width, s.Style.Foreground, s.Style.Background, s.Style.Attributes}); s.Width == len(s.Text) {
				spans[i].Width = 0
			}
		}
		encoded, _ := json.Marshal(spans) // its types cannot fail
		id, ok := f.known[string(encoded)]
		if !ok {
			id, f.Lines, f.size = int64(len(f.Lines)), append(f.Lines, encoded), f.size+len(encoded)
			f.known[string(encoded)] = id
		}
		numbers = append(numbers, id)
	}
	f.Frames, f.size = append(f.Frames, numbers), f.size+6*len(numbers)
}

// shoot spends its bytes as it gets on in the recording, so that the end has as many frames as the start. It returns the last.
func (f *film) shoot(ctx context.Context, s story.Session, clock story.Clock) (screen.Frame, error) {
	const headStart = 0.25
	tape, err := recording.Open(s.Recording)
	if err != nil {
		return screen.Frame{}, err
	}
	for next, more := tape.Next(); more; {
		// A frame is taken once its burst of output is drawn.
		began, shown := next, next
		for ; more && err == nil && next.Sub(began) < frameTime; next, more = tape.Next() {
			shown, err = next, tape.Seek(ctx, next)
		}
		if more = more && err == nil; more && float64(f.size) > maxFilm*(headStart+(1-headStart)*tape.Progress()) {
			f.thinned = true
		} else {
			f.add(clock.Elapsed(shown), tape.Frame())
		}
	}
	return tape.Frame(), err
}

func (p *page) player(ctx context.Context, s story.Session, clock story.Clock, summary story.Summary) error {
	f := &film{Length: clock.Length().Milliseconds(), Marks: map[story.Landmark][]int64{}, known: map[string]int64{}}
	for l, times := range summary.Marks {
		for _, when := range times {
			f.Marks[l] = append(f.Marks[l], clock.Elapsed(when).Milliseconds())
		}
	}
	last, err := f.shoot(ctx, s, clock)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	p.put(`<div class="player"><div class="terminal"><div id="screen">`)
	for _, line := range last.Lines {
		p.put("<div>%s</div>", line.String()) // for a viewer that runs no script
	}
	if len(f.Frames) == 0 && err == nil {
		p.put("<p>%s</p>", s.WhyNoRecording())
	}
	p.put(`</div></div><div class="tools scripted"><button id="play">Play</button><output id="clock"></output><div class="track"><div id="marks"></div>`+
		`<input id="seek" type="range" min="0" max="%s" aria-label="Position"></div>`+
		`<select id="speed" aria-label="Speed"><option value="0.5">0.5×</option><option value="1" selected>1×</option><option value="2">2×</option>`+
		`<option value="4">4×</option><option value="16">16×</option></select><label><input id="idle" type="checkbox" checked> Skip idle</label></div>`+
		`<div class="tools scripted"><span class="minor">Next</span><button data-next="refusals">refusal</button>`+
		`<button data-next="approvals">approval</button><button data-next="files">file change</button></div>`, fmt.Sprint(f.Length))
	if err != nil {
		p.put(`<p class="notice refused">%s</p>`, brief(err.Error()))
	} else if f.thinned {
		p.put(`<p class="notice">The recording is long, so the page has only some of its frames. A bundle has all.</p>`)
	}
	// The encoder escapes each <, so no text can end the element.
	p.put(`<script id="film" type="application/json">`)
	err = json.NewEncoder(p.out).Encode(f)
	p.put("</script></div>\n")
	return err
}
