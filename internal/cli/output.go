package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/internal/text"
)

// A colour is a parameter of the terminal's SGR sequence.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	dim    colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// A screen is where text goes, and knows whether a person reads it there.
type screen struct{ terminal, colours bool }

func screenOf(f *os.File) screen {
	terminal := term.IsTerminal(int(f.Fd()))
	return screen{terminal, terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (s screen) paint(c colour, words string) string {
	if !s.colours || c == plain {
		return words
	}
	return "\x1b[" + string(c) + "m" + words + "\x1b[m"
}

// results is standard output. Its Flush returns the first error of any write.
type results struct {
	*bufio.Writer
	screen
}

func printResults(write func(out results) error) error { return printTo(os.Stdout, write) }

// printTo writes for standard output, which w leads to.
func printTo(w io.Writer, write func(out results) error) error {
	out := results{bufio.NewWriter(w), screenOf(os.Stdout)}
	err := write(out)
	if flushErr := out.Flush(); !errors.Is(err, flushErr) {
		err = errors.Join(err, flushErr)
	}
	return err
}

// writeJSON writes one line. It escapes the controls that encoding/json lets through and a terminal acts on.
func writeJSON[T any](w io.Writer, value T) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	var line []byte
	for _, r := range encoded.String() {
		if r >= 0x7f && r <= 0xffff && text.Safe(string(r)) != string(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = append(line, string(r)...)
		}
	}
	_, err := w.Write(line)
	return err
}

// messages is standard error. It escapes all that it is given.
type messages struct {
	screen
	w     io.Writer
	quiet bool // only failures are shown

	mu       sync.Mutex
	began    time.Time // of the copy
	drawn    time.Time // when its progress was last shown
	unclosed bool      // the line of progress is still on the terminal
}

func newMessages(f *os.File) *messages { return &messages{screen: screenOf(f), w: f} }

func (m *messages) line(c colour, label, message string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clearProgress()
	fmt.Fprintln(m.w, m.paint(c, label), text.Safe(message))
}

func (m *messages) say(message, remedy string) {
	if !m.quiet {
		m.line(cyan, "oxpen:", message)
	}
	m.suggest("hint:", remedy)
}

func (m *messages) suggest(label, remedy string) {
	if !m.quiet && remedy != "" {
		m.line(dim, label, remedy)
	}
}

// list shows items beneath a message, up to limit of them.
func (m *messages) list(items []string, limit int) {
	for i, item := range items {
		if m.quiet {
			return
		} else if i == limit {
			m.line(plain, " ", fmt.Sprintf("and %d more", len(items)-limit))
			return
		}
		m.line(plain, " ", item)
	}
}

// A listedError has details, which are shown one to a line between it and its remedy.
type listedError struct {
	error
	items []string
}

func (e listedError) Unwrap() error { return e.error }

func (m *messages) fail(err error) {
	m.quiet = false
	for _, cause := range causes(err) {
		m.line(red, "oxpen:", cause.Error())
		if listed, ok := errors.AsType[listedError](cause); ok {
			m.list(listed.items, len(listed.items))
		}
		m.suggest("hint:", hint.Of(cause))
	}
}

// causes takes apart what errors.Join has put together.
func causes(err error) (list []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || len(joined.Unwrap()) > 1 && !strings.Contains(err.Error(), "\n") {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		list = append(list, causes(part)...)
	}
	return list
}

// progress shows how far a copy has come, once it has taken long enough to be noticed.
func (m *messages) progress(done, total int) {
	const noticed = 300 * time.Millisecond
	interval := 5 * time.Second
	if m.terminal {
		interval = 100 * time.Millisecond
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.began.IsZero() {
		m.began = now
	}
	if done >= total {
		m.clearProgress()
	} else if !m.quiet && now.Sub(m.began) >= noticed && now.Sub(m.drawn) >= interval {
		m.drawn, m.unclosed = now, m.terminal
		line := fmt.Sprintf("%s copying the checkout: %d of %d files", m.paint(cyan, "oxpen:"), done, total)
		if m.terminal {
			fmt.Fprint(m.w, "\r", line, "\x1b[K")
		} else {
			fmt.Fprintln(m.w, line)
		}
	}
}

func (m *messages) clearProgress() {
	if m.unclosed {
		fmt.Fprint(m.w, "\r\x1b[K")
	}
	m.began, m.unclosed = time.Time{}, false
}
