package console

import (
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// polled waits until fd can be read or written, as events says, or has failed.
func polled(fd int, events int16, timeout time.Duration) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, int(timeout.Milliseconds()))
	return err == nil && n > 0
}

func transient(err error) bool { return errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) }

// writeAll copes with a terminal that another program has made non-blocking.
func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		switch n, err := unix.Write(fd, data); {
		case transient(err):
			ready(fd, unix.POLLOUT, pollInterval)
		case err != nil:
			return err
		default:
			data = data[n:]
		}
	}
	return nil
}

// copyOutput goes on reading after a hang-up, or the command would block and never see its SIGHUP.
func (t *terminal) copyOutput() {
	defer close(t.ended)
	defer t.finish()
	from := t.inner
	if t.remote != nil {
		from = int(t.remote.Output.Fd())
	}
	buf := make([]byte, 32<<10)
	var shown []byte
	// A process that was left behind may write for ever, and a terminal holds little.
	for afterLeaving := 0; afterLeaving < 1<<20; {
		if !ready(from, unix.POLLIN, pollInterval) {
			if t.leaving.Load() {
				return
			}
			offer(t.flushed, struct{}{})
			continue
		}
		n, err := unix.Read(from, buf)
		switch {
		case transient(err):
		case err != nil || n == 0:
			return
		case !t.shared:
			t.tape.Terminal(buf[:n])
			shown = t.show(shown, buf[:n])
		case buf[0] == unix.TIOCPKT_DATA:
			t.tape.Piped(0, buf[1:n])
			shown = t.show(shown, buf[1:n])
		default:
			t.adjust()
		}
		if t.leaving.Load() {
			afterLeaving += 4096
		}
	}
}

// show returns its scratch, to be used again.
func (t *terminal) show(scratch, output []byte) []byte {
	t.showing.Lock()
	l := t.loan.Load()
	if l == nil {
		defer t.showing.Unlock()
		scratch = t.screen.Feed(scratch[:0], output)
		_ = writeAll(t.out, scratch)
		return scratch
	}
	l.held = append(l.held, output...)
	full := len(l.held) >= maxHeld
	if t.showing.Unlock(); full {
		<-l.returned
	}
	return scratch
}

func (t *terminal) finish() {
	t.showing.Lock()
	t.finished = true
	t.showing.Unlock()
	t.takeBack()
	t.showing.Lock()
	defer t.showing.Unlock()
	_ = writeAll(t.out, t.screen.Undo())
}

func (t *terminal) hasEnded() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

func (t *terminal) copyInput() {
	var chords chordReader
	for buf := make([]byte, 4096); t.in >= 0 && !t.hasEnded(); {
		keys, err := t.readKeys(buf)
		if err != nil {
			offer(t.chords, Detach)
			return
		}
		if t.remote != nil {
			var chord Chord
			if keys, chord = chords.read(keys, time.Now()); chord != 0 {
				offer(t.chords, chord)
			}
		}
		switch l := t.loan.Load(); {
		case len(keys) == 0:
		case l != nil:
			offer(l.keys, slices.Clone(keys))
		default:
			t.typeIn(keys)
		}
	}
}

// readKeys returns none after a short wait. An error means that the terminal is gone.
func (t *terminal) readKeys(buf []byte) ([]byte, error) {
	if !t.adjust() {
		time.Sleep(pollInterval)
		return nil, nil
	}
	// The terminal may have changed hands during the wait.
	if !ready(t.in, unix.POLLIN, pollInterval) || !t.adjust() {
		return nil, nil
	}
	switch n, err := unix.Read(t.in, buf); {
	case transient(err):
		return nil, nil
	case err != nil || n > 0:
		return buf[:max(n, 0)], err
	case !t.shared:
		return nil, io.EOF
	}
	// The outer took Ctrl-D for itself, and the inner needs it too. There it counts only if it is read alone.
	for hasUnreadInput(t.inner) && !t.hasEnded() && t.loan.Load() == nil {
		time.Sleep(pollInterval / 10)
	}
	return append(buf[:0], t.initial.Cc[unix.VEOF]), nil
}

// typeIn waits for a command that does not read, unless a prompt needs the keyboard. It then drops the rest.
func (t *terminal) typeIn(keys []byte) {
	for piece := range slices.Chunk(keys, 256) {
		for !ready(t.inner, unix.POLLOUT, pollInterval) {
			if t.hasEnded() || t.loan.Load() != nil {
				return
			}
		}
		if writeAll(t.inner, piece) != nil {
			return
		}
	}
}
