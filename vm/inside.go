package vm

import (
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
)

var errEnded = errors.New("the session has ended")

func (r *running) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// ask returns the reply to a call, and the stream that it came on.
func (r *running) ask(call link.Call) (reply link.Reply, conn *link.Conn, err error) {
	if r.hasEnded() {
		return reply, nil, errEnded
	} else if conn, err = r.link.Open(link.Header{Purpose: link.ForCall, Job: r.id}); err != nil {
		return reply, nil, errEnded
	}
	defer time.AfterFunc(grace, conn.Reset).Stop()
	if err = link.Write(conn, call); err == nil {
		reply, err = link.Take[link.Reply](conn, link.MaxReport)
	}
	if err == nil && reply.Failure.Text != "" {
		err = errors.New(text.Safe(reply.Failure.Text))
	}
	if err != nil {
		conn.Reset()
		return link.Reply{}, nil, err
	}
	return reply, conn, nil
}

// call gives an empty reply if there is none, as for a sandbox that has ended.
func (r *running) call(call link.Call) link.Reply {
	reply, conn, err := r.ask(call)
	if err == nil {
		conn.Reset()
	}
	return reply
}

func (r *running) Lineage(pid int) []sandbox.Process {
	return r.call(link.Call{Method: link.Lineage, Number: int64(pid)}).Processes
}

func (r *running) Owner(conn net.Conn) int {
	return r.call(link.Call{Method: link.Owner, Local: conn.LocalAddr().String(), Remote: conn.RemoteAddr().String()}).PID
}

// Usage gives all of the machine's memory once the guest's kernel has ended a process for want of it, also after Run.
func (r *running) Usage(roughly int64) sandbox.Usage {
	if last := r.last.Load(); last != nil {
		return *last
	}
	return r.call(link.Call{Method: link.Usage, Number: roughly}).Usage
}

func (r *running) Listening() []uint16 { return r.call(link.Call{Method: link.Listening}).Ports }

func (r *running) Dial(port uint16) (net.Conn, error) {
	_, conn, err := r.ask(link.Call{Method: link.Dial, Number: int64(port)})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (r *running) Refresh(ctx context.Context) error { return r.carry(ctx, r.files.Flush) }

func (r *running) Spawn(ctx context.Context, task sandbox.Task) (int, error) {
	if len(task.Command) == 0 || task.Ready == nil {
		return 0, errors.New("a task needs a command and a Ready function")
	} else if r.hasEnded() {
		return 0, errEnded
	}
	setup := link.Setup{Within: r.id, Command: task.Command, Env: task.Env, Dir: task.Dir}
	j, err := r.startJob(setup, task.Stdio)
	if err != nil {
		return 0, err
	}
	defer j.close()
	defer context.AfterFunc(ctx, func() { j.order(link.Order{Type: link.Cancel}) })()
	go j.forward(task.Signals, nil)
	go func() {
		select {
		case <-r.ended:
			j.within(j.ended)
		case <-j.ended:
		}
	}()
	end, err := j.follow(func(report link.Report) error {
		if report.Type != link.Sealed || j.phase != preparing {
			return outOfTurn(report)
		}
		j.release(task.Ready)
		return nil
	})
	if err != nil && j.phase != preparing {
		return 128 + int(unix.SIGKILL), nil // Run tells why
	} else if err != nil {
		return 0, errEnded
	}
	code, err := j.result(ctx, end, setup)
	if err != nil {
		return 0, err
	}
	// What the command wrote is there for a `diff` that follows.
	_ = r.Refresh(ctx) // Run's own meets a failure
	return code, j.stdio.drain(ctx)
}
