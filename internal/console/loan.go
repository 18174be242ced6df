package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/oxpen/oxpen/internal/text"
)

// maxHeld is how much output is kept while the terminal is lent out. Then the command has to wait.
const maxHeld = 64 << 20

// A Loan is the user's terminal, taken from the command for a while. The command gets no keys, and
// its output is held back. Only one goroutine may draw.
type Loan struct {
	terminal *terminal
	ctx      context.Context
	recall   func()
	keys     chan []byte
	returned chan struct{}
	held     []byte

	drawn []string
	size  [2]int // of the screen, when that was drawn
}

// Borrow waits until oxpen is in the foreground and no other program has the terminal.
func (c *Console) Borrow(ctx context.Context) (*Loan, error) {
	t := c.terminal
	if !c.Interactive() {
		return nil, errors.New("there is no terminal")
	}
	l := &Loan{terminal: t, keys: make(chan []byte, 64), returned: make(chan struct{})}
	l.ctx, l.recall = context.WithCancel(ctx)
	for !t.lend(l) {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-t.ended:
			l.recall()
			return nil, io.EOF
		case <-time.After(pollInterval):
		}
	}
	t.adjust()
	return l, nil
}

func (t *terminal) lend(l *Loan) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	outer, err := settings(t.control)
	if ours := err == nil && (!t.shared || cooked(outer) || t.saved != nil && *outer == t.applied); !ours || t.flush || !t.foreground() {
		return false
	}
	t.showing.Lock()
	defer t.showing.Unlock()
	if t.finished {
		return false
	}
	if t.loan.Store(l); !t.shared {
		_ = writeAll(t.out, t.screen.Cover())
	}
	return true
}

// Return gives the command its screen back, and then all that it has written since.
func (l *Loan) Return() {
	t := l.terminal
	t.showing.Lock()
	var out []byte
	if !t.shared {
		out = t.screen.Uncover()
	} else if l.drawn != nil {
		out = []byte("\r\n")
	}
	_ = writeAll(t.out, t.screen.Feed(out, l.held))
	t.loan.Store(nil)
	t.showing.Unlock()
	l.recall()
	t.adjust()
	close(l.returned)
}

// takeBack waits for the loan to be returned, if there is one.
func (t *terminal) takeBack() {
	if l := t.loan.Load(); l != nil {
		l.recall()
		<-l.returned
	}
}

// Context ends when the terminal is wanted back.
func (l *Loan) Context() context.Context { return l.ctx }

// Read gives the keys, as the terminal sends them. p must hold 4 KB.
func (l *Loan) Read(p []byte) (int, error) {
	select {
	case keys := <-l.keys:
		return copy(p, keys), nil
	case <-l.ctx.Done():
		return 0, io.EOF
	}
}

// Size is the terminal's, in cells.
func (l *Loan) Size() (width, height int) {
	l.terminal.showing.Lock()
	defer l.terminal.showing.Unlock()
	return l.terminal.screen.Size()
}

// Interrupt types Ctrl-C at the command.
func (l *Loan) Interrupt() { _ = writeAll(l.terminal.inner, []byte{3}) } // it may have ended

// Draw shows a box in the middle of the command's screen. In a pipeline, whose output cannot be held back,
// it prints the box below instead, and redraws only its last line.
func (l *Loan) Draw(box []string, width int) {
	t := l.terminal
	t.showing.Lock()
	defer t.showing.Unlock()
	var out []byte
	if last := len(box) - 1; t.shared {
		if out = []byte("\r\x1b[K"); !slices.Equal(box[:last], l.drawn[:max(len(l.drawn)-1, 0)]) {
			out = append(out, strings.Join(box[:last], "\r\n")+"\r\n"...)
		}
		out = append(out, box[last]...)
	} else {
		out = l.overlay(box, width)
	}
	l.drawn = box
	_ = writeAll(t.out, out)
}

func (l *Loan) overlay(box []string, width int) (out []byte) {
	columns, rows := l.terminal.screen.Size()
	if size := [2]int{columns, rows}; size != l.size || len(box) != len(l.drawn) {
		out, l.size, l.drawn = append(out, "\x1b[m\x1b[H\x1b[J\x1b[2m"...), size, nil
		for y, line := range l.terminal.screen.Lines() {
			out = fmt.Appendf(out, "\x1b[%dH%s", y+1, strings.Map(text.OrSpace, line))
		}
	}
	for i, line := range box {
		if l.drawn == nil || l.drawn[i] != line {
			out = fmt.Appendf(out, "\x1b[%d;%dH\x1b[m%s", max(rows-len(box), 0)/2+i+1, max(columns-width, 0)/2+1, line)
		}
	}
	return out
}

// Alert rings the bell, and asks the terminal for a desktop notification. Terminals know OSC 9 or OSC 777, or neither.
func (c *Console) Alert(message string) {
	if t := c.terminal; t != nil {
		message = strings.ReplaceAll(text.Shorten(text.Safe(message), 200), ";", ",")
		t.showing.Lock()
		defer t.showing.Unlock()
		_ = writeAll(t.out, fmt.Appendf(nil, "\a\x1b]9;oxpen: %s\x1b\\\x1b]777;notify;oxpen;%[1]s\x1b\\", message))
	}
}
