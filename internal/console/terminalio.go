package console

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// ready waits until fd can be read or written, as events says, or has failed.
func ready(fd int, events int16, timeout time.Duration) bool {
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
	buf := make([]byte, 32<<10)
	var shown []byte
	for {
		if !ready(t.inner, unix.POLLIN, pollInterval) {
			t.idle()
			continue
		}
		n, err := unix.Read(t.inner, buf)
		switch {
		case transient(err):
		case err != nil || n == 0:
			_ = writeAll(t.out, t.filter.undo())
			return
		case buf[0] != unix.TIOCPKT_DATA:
			t.adjust()
		default:
			shown = t.filter.pass(shown[:0], buf[1:n])
			_ = writeAll(t.out, shown)
		}
	}
}

func (t *terminal) idle() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.flush {
		t.flush = false
		select {
		case t.flushed <- struct{}{}:
		default:
		}
	}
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
	buf := make([]byte, 4096)
	for t.in >= 0 && !t.hasEnded() {
		if !t.adjust() {
			time.Sleep(pollInterval)
			continue
		}
		// The terminal may have changed hands during the wait.
		if !ready(t.in, unix.POLLIN, pollInterval) || !t.adjust() {
			continue
		}
		n, err := unix.Read(t.in, buf)
		switch {
		case transient(err):
			continue
		case err != nil || n == 0 && !t.shared:
			return
		case n == 0:
			// The outer took Ctrl-D for itself, and the inner needs it too. There it counts only if it is read alone.
			for hasUnreadInput(t.inner) && !t.hasEnded() {
				time.Sleep(pollInterval / 10)
			}
			buf[0], n = t.initial.Cc[unix.VEOF], 1
		}
		if writeAll(t.inner, buf[:n]) != nil {
			return
		}
	}
}
