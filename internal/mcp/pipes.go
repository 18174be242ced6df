package mcp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/oxpen/oxpen/policy"
)

// maxMessage leaves room for what surrounds the largest result.
const maxMessage = policy.LargestResult + 1<<16

var errTooLarge = errors.New("it sent a message of over 64 MB")

type pipes struct {
	life   context.Context
	cancel context.CancelCauseFunc
	lines  chan []byte

	mu      sync.Mutex
	waiting map[string]chan message
}

// Pipes connects to a server's standard input and output. stop is called once, when the connection
// ends. It ends the server, closes both pipes, and says what became of the server.
func Pipes(stdin io.Writer, stdout io.Reader, stop func() error) Connection {
	p := &pipes{lines: make(chan []byte, maxRequests), waiting: map[string]chan message{}}
	p.life, p.cancel = context.WithCancelCause(context.Background())
	stop = sync.OnceValue(stop)
	context.AfterFunc(p.life, func() { _ = stop() }) // the cause is known by then
	go p.write(stdin)
	go func() {
		if p.read(stdout) {
			p.cancel(errTooLarge)
		}
		p.cancel(stop())
	}()
	return p
}

func (p *pipes) write(stdin io.Writer) {
	for {
		select {
		case line := <-p.lines:
			_, _ = stdin.Write(line) // a server that has gone also ends its output
		case <-p.life.Done():
			return
		}
	}
}

func (p *pipes) read(stdout io.Reader) (tooLarge bool) {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		var m message
		switch {
		case json.Unmarshal(lines.Bytes(), &m) != nil, m.ID == nil: // some servers log here
		case m.Method != "":
			select {
			case p.lines <- answerServer(m).line():
			default: // it asks faster than it reads
			}
		default:
			if inbox := p.take(string(m.ID)); inbox != nil {
				inbox <- m
			}
		}
	}
	return errors.Is(lines.Err(), bufio.ErrTooLong)
}

func (p *pipes) take(id string) chan message {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.waiting, id)
	return p.waiting[id]
}

func (p *pipes) exchange(ctx context.Context, m message) (message, error) {
	inbox := make(chan message, 1)
	if m.ID != nil {
		p.mu.Lock()
		p.waiting[string(m.ID)] = inbox
		p.mu.Unlock()
		defer p.take(string(m.ID))
	}
	for lines, line := p.lines, m.line(); ; {
		select {
		case lines <- line:
			if lines = nil; m.ID == nil {
				return message{}, nil
			}
		case reply := <-inbox:
			return reply, nil
		case <-p.life.Done():
			if len(inbox) > 0 {
				return <-inbox, nil
			}
			return message{}, context.Cause(p.life)
		case <-ctx.Done():
			return message{}, ctx.Err()
		}
	}
}

func (*pipes) agree(string)  {}
func (p *pipes) ended() bool { return p.life.Err() != nil }
func (p *pipes) end()        { p.cancel(errors.New("it was stopped")) }
