package control

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/internal/fdconn"
	"github.com/oxpen/oxpen/internal/hint"
)

// ErrNotRunning means that no supervisor listens.
var ErrNotRunning = errors.New("it is not running")

// A Client reaches the session whose folder it names.
type Client string

// patience is for the first reply, which a supervisor sends at once unless it is suspended.
const patience = 10 * time.Second

// Open sends a first message, and returns the first reply with its descriptors. The caller closes the connection.
func (c Client) Open(m Message, fds ...int) (*Conn, Message, []int, error) {
	socket, err := at(string(c), func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		err = ErrNotRunning
	}
	if err != nil {
		return nil, Message{}, nil, err
	}
	conn := fdconn.New[Message](socket)
	switch m.Op {
	case Share:
	case Watch:
		conn.SetDeadline(time.Now().Add(patience / 5)) // it is asked of every session, and one that hangs holds up the list
	default:
		conn.SetDeadline(time.Now().Add(patience))
	}
	var reply Message
	if err = conn.Send(m, fds...); err == nil {
		reply, fds, err = conn.Receive()
	}
	switch conn.SetDeadline(time.Time{}); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = hint.With(errors.New("it does not answer"), "if it was suspended with Ctrl-Z, resume it with `fg`")
	case err != nil:
		err = ErrNotRunning
	case reply.Failure != nil:
		err = reply.Failure
	default:
		return conn, reply, fds, nil
	}
	return nil, reply, nil, errors.Join(err, conn.Close())
}

// Call is Open for a request with one reply.
func (c Client) Call(m Message) (Message, error) {
	conn, reply, _, err := c.Open(m)
	if err != nil {
		return reply, err
	}
	return reply, conn.Close()
}

// Answer answers one question.
func (c Client) Answer(id string, answer approvals.Answer) error {
	_, err := c.Call(Message{Op: Answer, ID: id, Answer: answer})
	return err
}

// DenyAll denies every question, and counts them.
func (c Client) DenyAll(answer approvals.Answer) (int, error) {
	reply, err := c.Call(Message{Op: DenyAll, Answer: answer})
	return reply.Code, err
}

// Follow yields the latest list of questions. It closes the channel when ctx or the run ends.
func (c Client) Follow(ctx context.Context) <-chan []approvals.Question {
	lists := make(chan []approvals.Question, 1)
	go func() {
		defer close(lists)
		conn, m, _, err := c.Open(Message{Op: Watch})
		if err != nil {
			return
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		for ; err == nil; m, _, err = conn.Receive() {
			select {
			case <-lists: // out of date
			default:
			}
			lists <- m.Questions
		}
	}()
	return lists
}
