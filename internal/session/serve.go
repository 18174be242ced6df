package session

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/oxpen/oxpen/approvals"
	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/internal/disk"
	"github.com/oxpen/oxpen/internal/fdconn"
	"github.com/oxpen/oxpen/internal/hint"
	"github.com/oxpen/oxpen/sandbox"
)

// acceptAll calls serve for each connection, up to limit at once, until ctx ends.
func acceptAll(ctx context.Context, listener net.Listener, limit int, serve func(net.Conn)) {
	context.AfterFunc(ctx, func() { listener.Close() })
	var serving sync.WaitGroup
	defer serving.Wait()
	for slots := make(chan struct{}, limit); ; {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(50 * time.Millisecond) // out of descriptors, until a connection ends
		case len(slots) == limit:
			conn.Close()
		default:
			slots <- struct{}{}
			serving.Go(func() {
				defer func() { <-slots }()
				serve(conn)
			})
		}
	}
}

// serveUser handles one connection from another oxpen command.
func (r *run) serveUser(ctx context.Context, socket net.Conn) {
	conn := fdconn.New[control.Message](socket.(*net.UnixConn))
	interrupt := context.AfterFunc(ctx, func() { conn.SetDeadline(time.Now()) })
	m, fds, err := conn.Receive()
	if interrupt(); err == nil && m.Op == control.Attach && r.Attach != nil {
		go r.Attach(conn, m) // it stays for the last words, after the run
		return
	}
	defer conn.Close()
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { conn.SetDeadline(time.Now().Add(time.Second)) })()
	queue, reply := r.authority.queue, control.Message{}
	switch m.Op {
	case control.Watch:
		r.watch(ctx, conn, m.Detailed)
		return
	case control.Answer:
		err = queue.Answer(m.ID, m.Answer)
	case control.DenyAll:
		reply.Code, err = denyAll(queue, m.Answer)
	case control.Revoke:
		err = queue.Revoke(m.ID)
	case control.Reload:
		err = r.authority.reload()
	case control.Share:
		reply.Text, err = r.authority.share(ctx, resolved(m.Text))
	case control.Publish:
		reply.Text, err = r.publishTyped(m.Text)
	case control.Stop:
		r.console.Hurry()
		go r.stop(ctx)
	case control.Exec:
		reply.Code, err = r.spawn(ctx, conn, m, fds)
		_ = r.recorder.journal.Flush() // for an `oxpen log` that follows at once; the next event meets a failure
	case control.Attach:
		err = hint.With(errors.New("it has no terminal of its own, because it was started in a pipe or a script"), "start a session with --detach or on a terminal to attach to it; `oxpen exec` works with any")
	default:
		err = hint.With(errors.New("it was started by an older oxpen, which cannot do that"), "stop it and resume it")
	}
	reply.Op, reply.Failure = control.Done, control.Result(err).Failure
	_ = conn.Send(reply) // the client notices
}

func (r *run) watch(ctx context.Context, conn *control.Conn, detailed bool) {
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _, _ = conn.Receive() // a watcher says nothing more
	}()
	for {
		questions, changed := r.authority.queue.Pending()
		reply := control.Message{Op: control.Questions, Questions: questions, Attachable: r.Attach != nil}
		if detailed {
			reply.Status = r.status()
		}
		if conn.Send(reply) != nil {
			return
		}
		select {
		case <-changed:
			time.Sleep(10 * time.Millisecond) // a flood is sent in batches
		case <-gone:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (r *run) status() control.Status {
	notices := r.recorder.warnings()
	s := control.Status{Gauges: r.budget.Gauges(), Unpublished: r.unpublished(), Published: r.ports.list(), Notices: len(notices)}
	if len(notices) > 0 {
		s.Notice = notices[len(notices)-1].Reason
	}
	return s
}

func denyAll(queue *approvals.Queue, answer approvals.Answer) (denied int, err error) {
	answer.Allow = false
	questions, _ := queue.Pending()
	for _, q := range questions {
		if err := queue.Answer(q.ID, answer); err == nil {
			denied++
		} else if !errors.Is(err, approvals.ErrUnknown) {
			return denied, err
		}
	}
	return denied, nil
}

// stop asks first. An interactive shell heeds only the hang-up.
func (r *run) stop(ctx context.Context) {
	for _, step := range [][]syscall.Signal{{syscall.SIGTERM, syscall.SIGCONT}, {syscall.SIGHUP}, {syscall.SIGKILL}} {
		for _, sig := range step {
			r.signal(ctx, sig)
		}
		select {
		case <-time.After(2500 * time.Millisecond):
		case <-ctx.Done():
			return
		}
	}
	// Root in a VM can draw its end out.
	r.cutOff()
}

func (r *run) signal(ctx context.Context, sig syscall.Signal) {
	select {
	case r.signals <- sig:
	case <-ctx.Done():
	}
}

// spawn serves `oxpen exec`.
func (r *run) spawn(ctx context.Context, conn *control.Conn, m control.Message, fds []int) (int, error) {
	signals, ready := make(chan syscall.Signal, 16), make(chan struct{})
	task := sandbox.Task{Command: r.concealed(m.Command), Dir: m.Text, Signals: signals}
	if !disk.Within(task.Dir, r.root) {
		task.Dir = r.dir
	}
	task.Env = slices.DeleteFunc(r.environment(task.Dir), func(pair string) bool { return m.Term != "" && strings.HasPrefix(pair, "TERM=") })
	if m.Term != "" {
		task.Env = append(task.Env, "TERM="+m.Term)
	}
	var pipes []*os.File
	for i := range task.Stdio {
		if task.Stdio[i].Terminal = m.Terminals[i]; m.Pipes[i] && len(pipes) < len(fds) {
			task.Stdio[i].Pipe = os.NewFile(uintptr(fds[len(pipes)]), "a stream")
			pipes = append(pipes, task.Stdio[i].Pipe)
		}
	}
	release := func() {
		for _, pipe := range pipes {
			pipe.Close()
		}
	}
	defer release()
	ctx, hangUp := context.WithCancel(ctx)
	go func() {
		defer hangUp()
		for markReady := sync.OnceFunc(func() { close(ready) }); ; {
			switch next, _, err := conn.Receive(); {
			case err != nil:
				return
			case next.Op == control.Ready:
				markReady()
			case len(signals) < cap(signals):
				signals <- next.Signal
			}
		}
	}()
	task.Ready = func(terminal *os.File) error {
		release()
		var master []int
		if terminal != nil {
			defer terminal.Close()
			master = []int{int(terminal.Fd())}
		}
		if err := conn.Send(control.Message{Op: control.Terminal, Clipboard: r.policy.Clipboard.On, Prompts: r.Prompts}, master...); err != nil {
			return err
		}
		select {
		case <-ready:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return r.authority.inside.Spawn(ctx, task)
}
