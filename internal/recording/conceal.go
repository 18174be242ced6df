package recording

import (
	"slices"
	"sort"

	"github.com/oxpen/oxpen/internal/redact"
	"github.com/oxpen/oxpen/internal/screen"
)

// A concealer masks the credentials in one stream. A mask is as wide as what it covers, so the screen keeps its shape.
// It holds back only from where a credential may have begun, and what it lets go keeps its time.
type concealer struct {
	known   func(text []byte) []redact.Span // may be nil
	drawing screen.Drawing
	flat    flattener // of what is held, after some text that has gone
	held    []byte
	marks   []mark
}

// A mark is an entry whose output, if it has any, ends at an offset of what is held.
type mark struct {
	entry
	end int
}

const (
	maxHeld    = 64 << 10 // beyond it, what is unsure is masked
	maxShort   = 3
	minContext = 256      // text that is kept for a label to be seen
	maxContext = 16 << 10 // and for a long credential's start
)

// add takes output or a resize, and calls emit with all that can go. An entry's data lasts only during the call.
func (c *concealer) add(e entry, emit func(entry)) {
	if from := len(c.held); e.draws() {
		if c.held, e.data = c.drawing.Pass(c.held, e.data), nil; len(c.held) == from {
			return
		}
		c.flat.add(c.held[from:], from)
	}
	c.marks = append(c.marks, mark{e, len(c.held)})
	c.release(emit, waitIfUnsure)
}

// An ending says what becomes of text that may be the start of a credential.
type ending uint8

const (
	waitIfUnsure ending = iota
	showIfShort         // the output has paused, and a letter or three that may begin one must not hold up the screen
	showIfUnsure        // nothing follows, so it is none
	maskIfUnsure        // what follows will not be seen
)

func (c *concealer) release(emit func(entry), end ending) {
	spans := redact.Shaped(c.flat.text)
	if c.known != nil {
		spans = append(spans, c.known(c.flat.text)...)
	}
	free, context := len(c.held), len(c.flat.text)-minContext
	for _, s := range spans {
		at := c.offsetOf(s.From)
		if s.To == len(c.flat.text) || s.From == s.To {
			context = min(context, s.From-minContext)
		}
		switch {
		case !s.Unsure || end == maskIfUnsure || len(c.held)-at > maxHeld || len(c.marks) > maxHeld:
			c.mask(s)
		case end == waitIfUnsure || end == showIfShort && s.To-s.From > maxShort:
			free = min(free, at)
		}
	}
	from := 0
	for len(c.marks) > 0 && from <= free {
		m := c.marks[0]
		if m.draws() {
			m.data = c.held[from:min(m.end, free)]
		}
		if len(m.data) > 0 {
			emit(m.entry)
		}
		if from = m.end; from <= free {
			c.marks = c.marks[1:]
		}
	}
	for i := range c.marks {
		c.marks[i].end -= free
	}
	if free == len(c.held) {
		context = max(context, len(c.flat.text)-maxContext)
	}
	c.held = slices.Delete(c.held, 0, free)
	c.flat.forget(max(context, 0), free)
}

// runAt returns the index of the first run that has text at or after an index.
func (c *concealer) runAt(text int) int {
	runs := c.flat.runs
	return sort.Search(len(runs), func(i int) bool { return runs[i].text+runs[i].length > text })
}

// offsetOf returns where what is held has the text from an index on.
func (c *concealer) offsetOf(text int) int {
	i := c.runAt(text)
	if i == len(c.flat.runs) {
		return len(c.held)
	}
	r := c.flat.runs[i]
	return r.drawing + max(text-r.text, 0)
}

// mask leaves the text as it is, so that a credential is still known when more of it comes.
func (c *concealer) mask(s redact.Span) {
	word := redact.Mark
	for _, r := range c.flat.runs[c.runAt(s.From):] {
		if r.text >= s.To {
			return
		}
		from, to := max(s.From-r.text, 0), min(s.To-r.text, r.length)
		covered, written := c.held[r.drawing+from:r.drawing+to], 0
		if len(covered) >= len(word) {
			written = copy(covered, word)
		}
		for word = ""; written < len(covered); written++ {
			covered[written] = '*'
		}
	}
}

// concealed masks what is whole in itself.
func concealed(drawing []byte, known func([]byte) []redact.Span) (out []byte) {
	c, emit := concealer{known: known}, func(e entry) { out = append(out, e.data...) }
	c.add(entry{kind: output, data: drawing}, emit)
	c.release(emit, showIfUnsure)
	return out
}
