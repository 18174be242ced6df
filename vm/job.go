package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/text"
	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
)

// A phase is how far a job has come, by the host's own account.
type phase uint8

const (
	preparing phase = iota
	released        // the command may start
	started
)

// A job is a sandbox with its first command, or a further command in one.
type job struct {
	*machine
	id      uint64
	conn    *link.Conn
	stdio   *stdio
	phase   phase
	refusal error         // of Ready
	ended   chan struct{} // closed when the guest has said so, or is gone
	closed  chan struct{}
}

func (m *machine) startJob(setup link.Setup, streams [3]sandbox.Stream) (_ *job, err error) {
	m.mu.Lock()
	m.lastJob++
	j := &job{machine: m, id: m.lastJob, ended: make(chan struct{}), closed: make(chan struct{})}
	m.mu.Unlock()
	if j.stdio, err = openStdio(streams); err != nil {
		return nil, err
	}
	setup.Stdio, setup.Env = j.stdio.sources, m.environ(setup.Env)
	if err = j.stdio.connect(m.link, j.id); err == nil {
		j.conn, err = m.link.Open(link.Header{Purpose: link.ForJob, Job: j.id})
	}
	if err == nil {
		err = link.Write(j.conn, setup)
	}
	if err != nil {
		j.stdio.close()
		return nil, m.lost(err)
	}
	return j, nil
}

func (j *job) close() {
	close(j.closed)
	j.conn.Close()
	j.stdio.close()
}

func (j *job) order(o link.Order) { _ = link.Write(j.conn, o) } // if this fails, so does follow

// follow gives handle each report but the last, which it returns. An error means that the machine is lost.
func (j *job) follow(handle func(link.Report) error) (link.Report, error) {
	defer close(j.ended)
	for {
		r, err := link.Take[link.Report](j.conn, link.MaxReport)
		if err == nil && r.Type == link.Ended {
			return r, nil
		} else if err == nil {
			err = handle(r)
		}
		if err != nil {
			return r, j.lost(err)
		}
	}
}

func outOfTurn(r link.Report) error {
	return fmt.Errorf("%w: a report of type %d came out of turn", link.ErrMalformed, r.Type)
}

// release calls ready, and lets the command start unless that fails.
func (j *job) release(ready func(terminal *os.File) error) {
	start := link.Order{Type: link.Start}
	master, err := j.stdio.openTerminal()
	if err == nil {
		err = ready(master)
	}
	if err == nil {
		start.Mode, start.Size, err = j.stdio.start(func(size link.Size) { j.order(link.Order{Type: link.Resize, Size: size}) })
	}
	if j.phase, j.refusal = released, err; err != nil {
		go j.within(j.ended)
		start = link.Order{Type: link.CallOff}
	}
	j.order(start)
}

var endingSignals = []syscall.Signal{unix.SIGTERM, unix.SIGKILL, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT}

// forward passes signals on until the job is closed. It calls killed before it passes on the first SIGKILL.
func (j *job) forward(signals <-chan syscall.Signal, killed func()) {
	// A guest that does not read must not keep a SIGKILL from being seen here.
	queue := make(chan syscall.Signal, 64)
	defer close(queue)
	go func() {
		for sig := range queue {
			j.order(link.Order{Type: link.Signal, Text: unix.SignalName(sig)})
		}
	}()
	for {
		select {
		case sig, ok := <-signals:
			if !ok {
				return
			} else if slices.Contains(endingSignals, sig) {
				j.stdio.hurry()
			}
			if sig == unix.SIGKILL && killed != nil {
				go killed()
				killed = nil
			}
			j.stdio.suspending.Store(sig == unix.SIGTSTP || j.stdio.suspending.Load())
			select {
			case queue <- sig:
			default:
			}
		case <-j.closed:
			return
		}
	}
}

// result reads the last report. A caller throws a session's files away when a mount fails or its
// command never ran, so the guest's word counts for those only while nothing can have run.
func (j *job) result(ctx context.Context, end link.Report, setup link.Setup) (int, error) {
	switch f := end.Failure; {
	case j.refusal != nil:
		return 0, j.refusal
	case f.Text == "" && j.phase != preparing:
		return end.Code, nil
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case f.Mount != nil && j.phase == preparing:
		return 0, f.Mount
	case f.Command != nil && j.phase == released:
		return 0, &sandbox.CommandError{Name: setup.Command[0], Cause: f.Command.Cause, ExitCode: f.Command.ExitCode}
	}
	return 0, errors.New("in the VM: " + text.Safe(text.Abridge(end.Failure.Text, 2000)))
}
