// Package attach lets a session outlive the terminal that it was started in.
//
// Its supervisor is a process of its own, with no terminal. There a Host reads the sandbox's
// terminal and keeps the screen. One viewer at a time shows that on a real terminal.
package attach

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/control"
	"github.com/oxpen/oxpen/internal/recording"
	"github.com/oxpen/oxpen/internal/screen"
	"github.com/oxpen/oxpen/sandbox"
)

// A Host is the supervisor's side. It stands in for a console, and for standard error.
type Host struct {
	hello    control.Message // for each viewer
	detached bool            // from the start
	signals  chan syscall.Signal
	viewer   atomic.Pointer[viewer]
	started  atomic.Bool
	replies  chan []byte
	tape     *recording.Writer
	ended    chan struct{} // the terminal has no more output

	mu      sync.Mutex // guards the screen, and keeps output in order with a viewer's snapshot
	master  *os.File
	screen  *screen.Screen
	closing []byte // what was said after the start
}

// A viewer is a connection from one.
type viewer struct {
	*control.Conn
	output atomic.Pointer[os.File]
	ready  chan struct{}
	gone   chan struct{}
}

// NewHost takes the connection from the process that started this one. That is the
// first viewer, or with detached it waits only until the command runs.
func NewHost(launcher *control.Conn, detached bool) *Host {
	h := &Host{detached: detached, signals: make(chan syscall.Signal, 16), replies: make(chan []byte, 64)}
	v := newViewer(launcher)
	h.viewer.Store(v)
	go func() {
		if h.listen(v) || h.detached && h.started.Load() {
			return
		}
		// The launcher was killed. As without oxpen, that ends the command.
		if !h.started.Load() {
			_ = unix.Kill(os.Getpid(), unix.SIGKILL)
		}
		h.signals <- unix.SIGKILL
	}()
	return h
}

func newViewer(conn *control.Conn) *viewer {
	return &viewer{Conn: conn, ready: make(chan struct{}, 1), gone: make(chan struct{})}
}

// pipe returns where v takes the output. It is nil without a viewer, and before one has been greeted.
func (v *viewer) pipe() *os.File {
	if v == nil {
		return nil
	}
	return v.output.Load()
}

// listen reports whether the viewer left in an orderly way.
func (h *Host) listen(v *viewer) bool {
	defer close(v.gone)
	for {
		m, _, err := v.Receive()
		switch {
		case err != nil:
			return !h.drop(v) // or it was replaced
		case m.Op == control.Detach:
			h.drop(v)
			return true
		case m.Op == control.Signal:
			offer(h.signals, m.Signal)
		case m.Op == control.Ready:
			offer(v.ready, struct{}{})
		case m.Op == control.Resize:
			h.mu.Lock()
			h.screen.Resize(m.Width, m.Height)
			h.tape.Resize(m.Width, m.Height)
			h.mu.Unlock()
		}
	}
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// drop reports whether v was the viewer until now.
func (h *Host) drop(v *viewer) bool {
	was := h.viewer.CompareAndSwap(v, nil)
	v.dismiss()
	return was
}

// dismiss also ends a write to a viewer that has stalled.
func (v *viewer) dismiss() {
	if output := v.pipe(); output != nil {
		output.Close()
	}
	v.SetDeadline(time.Now().Add(time.Second))
	_ = v.Send(control.Message{Op: control.Detach}) // it may be gone
	v.Close()
}

func (h *Host) send(m control.Message) {
	if v := h.viewer.Load(); v != nil {
		_ = v.Send(m) // listen notices
	}
}

// Alert rings the bell of the terminal that is attached, if one is.
func (h *Host) Alert(message string) { h.send(control.Message{Op: control.Ring, Text: message}) }

// Introduce says what viewers need to know of the session. It comes before Start.
func (h *Host) Introduce(name, dir string, clipboard, prompts bool) {
	h.hello = control.Message{Op: control.Terminal, ID: name, Text: dir, Clipboard: clipboard, Prompts: prompts}
}

// Record copies the command's output to w. It comes before Start.
func (h *Host) Record(w *recording.Writer) error {
	h.tape = w
	return nil
}

// Stdio is for [sandbox.Spec].
func (h *Host) Stdio() [3]sandbox.Stream {
	return [3]sandbox.Stream{{Terminal: true}, {Terminal: true}, {Terminal: true}}
}

// Signals is for [sandbox.Spec].
func (h *Host) Signals() <-chan syscall.Signal { return h.signals }

// Start takes over the sandbox's terminal, and returns when the first viewer has set it up.
func (h *Host) Start(master *os.File) error {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	go func() {
		for sig := range caught {
			offer(h.signals, sig.(syscall.Signal))
		}
	}()
	h.mu.Lock()
	h.master, h.ended = master, make(chan struct{})
	// With no terminal to answer the command's queries, the emulator does.
	h.screen = screen.New(0, 0, h.hello.Clipboard, func(reply []byte) {
		if h.viewer.Load().pipe() == nil {
			offer(h.replies, reply)
		}
	})
	h.resize(h.screen.Size())
	h.mu.Unlock()
	go h.copyOutput()
	go func() {
		for reply := range h.replies {
			_, _ = master.Write(reply) // the command may have ended
		}
	}()
	v := h.viewer.Load()
	if v == nil || h.detached {
		return nil
	}
	if err := h.greet(v); err != nil {
		return err
	}
	select {
	case <-v.ready:
		h.started.Store(true)
		return nil
	case <-v.gone:
		return errors.New("the terminal went away")
	}
}

// Started lets a launcher that only waited for that go.
func (h *Host) Started(id string) {
	if !h.started.Swap(true) {
		h.send(control.Message{Op: control.Started, ID: id, Text: h.hello.ID})
	}
}

func (h *Host) resize(width, height int) {
	h.screen.Resize(width, height)
	width, height = h.screen.Size()
	h.tape.Resize(width, height)
	_ = unix.IoctlSetWinsize(int(h.master.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(width), Row: uint16(height)}) // the old size stays
}

func (h *Host) greet(v *viewer) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirs.Close()
	v.output.Store(ours)
	return v.Send(h.hello, int(h.master.Fd()), int(theirs.Fd()))
}

func (h *Host) copyOutput() {
	defer close(h.ended)
	var shown []byte
	for buf := make([]byte, 32<<10); ; {
		n, err := h.master.Read(buf)
		if err != nil {
			return
		}
		h.mu.Lock()
		h.tape.Terminal(buf[:n])
		shown = h.screen.Feed(shown[:0], buf[:n])
		v := h.viewer.Load()
		h.mu.Unlock()
		v.show(shown)
	}
}

func (v *viewer) show(data []byte) {
	if output := v.pipe(); output != nil {
		_, _ = output.Write(data) // listen notices
	}
}

// Attach serves a new viewer, in the place of any other, until it leaves.
func (h *Host) Attach(conn *control.Conn, request control.Message) {
	v := newViewer(conn)
	if old := h.viewer.Load(); old != nil && h.started.Load() {
		h.drop(old)
	}
	h.mu.Lock()
	err := errors.New("it is still starting")
	if h.started.Load() {
		err = h.greet(v)
	}
	if err != nil {
		h.mu.Unlock()
		_ = conn.Send(control.Result(err)) // it may be gone
		return
	}
	h.resize(request.Width, request.Height)
	if rival := h.viewer.Swap(v); rival != nil {
		rival.dismiss()
	}
	_ = v.pipe().SetWriteDeadline(time.Now().Add(10 * time.Second)) // a viewer that stalls now must not hold up the command
	v.show(h.screen.Snapshot())
	_ = v.pipe().SetWriteDeadline(time.Time{})
	h.mu.Unlock()
	h.listen(v)
}

// Suspend stops the viewer as the command was stopped, and returns when that goes on or leaves.
func (h *Host) Suspend() {
	if v := h.viewer.Load(); v.pipe() != nil && v.Send(control.Message{Op: control.Suspend}) == nil {
		select {
		case <-v.ready:
		case <-v.gone:
		}
	}
}

// Hurry gives a viewer a few seconds more to take the output. One on a frozen connection never would.
func (h *Host) Hurry() {
	if output := h.viewer.Load().pipe(); output != nil {
		_ = output.SetWriteDeadline(time.Now().Add(6 * time.Second)) // it may be closed already
	}
}

// Close waits for the last output. The command must have ended.
func (h *Host) Close() error {
	if h.ended == nil {
		return nil
	}
	<-h.ended
	if output := h.viewer.Load().pipe(); output != nil {
		output.Close()
	}
	h.send(control.Message{Op: control.Closed})
	return nil
}

// Write passes oxpen's own messages to the viewer.
func (h *Host) Write(message []byte) (int, error) {
	if h.started.Load() {
		h.mu.Lock()
		h.closing = append(h.closing, message...)
		h.mu.Unlock()
	}
	h.send(control.Message{Op: control.Say, Text: string(message)})
	return len(message), nil
}

// Exit ends the viewer with oxpen's exit code. If there is none, it returns the last screen and messages, which nobody has seen.
func (h *Host) Exit(code int) (unseen string) {
	h.send(control.Message{Op: control.Exit, Code: code})
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.screen == nil || h.viewer.Load().pipe() != nil {
		return ""
	}
	return h.screen.Transcript() + "\n" + string(h.closing)
}
