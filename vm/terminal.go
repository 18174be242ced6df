package vm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/vm/internal/link"
)

// A terminal is a pseudo-terminal of the host that stands for one in the guest. The caller sets it
// up as any other. Its settings then move to the guest's, and this one only passes bytes.
type terminal struct {
	slave  *os.File
	stream *link.Conn
	shared bool
	end    byte // the key that ends input

	resizing sync.Mutex
	size     link.Size
	resized  func(link.Size)
}

// resizeInterval is how soon a new size is noticed. No signal tells of it, since no process has this terminal.
const resizeInterval = 100 * time.Millisecond

func newTerminal(stream *link.Conn) (_ *terminal, master *os.File, err error) {
	master, slave, err := pty.Open()
	if err == nil {
		if slave, err = link.Pollable(slave); err != nil {
			master.Close()
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("making a pseudo-terminal: %w", err)
	}
	return &terminal{slave: slave, stream: stream}, master, nil
}

func (t *terminal) start(resized func(link.Size)) (mode link.Mode, size link.Size, err error) {
	err = link.Change(t.slave, func(settings *unix.Termios) {
		mode, t.shared, t.end = link.ModeOf(settings), link.Shared(settings), settings.Cc[unix.VEOF]
		t.passThrough(settings)
	})
	if err = errors.Join(err, t.measure()); err != nil {
		return mode, size, err
	}
	size, t.resized = t.size, resized
	go t.typeIn()
	go func() {
		for t.measure() == nil {
			time.Sleep(resizeInterval)
		}
	}()
	return mode, size, nil
}

// passThrough leaves a shared terminal the flags that its owner copies. They have no effect on it.
func (t *terminal) passThrough(settings *unix.Termios) {
	settings.Oflag &^= unix.OPOST
	settings.Iflag &^= unix.ISTRIP | unix.PARMRK | unix.IXOFF
	settings.Cc[unix.VMIN], settings.Cc[unix.VTIME] = 1, 0
	if t.shared {
		settings.Lflag |= unix.EXTPROC
	} else {
		settings.Iflag, settings.Lflag = 0, 0
	}
}

func (t *terminal) measure() error {
	t.resizing.Lock()
	defer t.resizing.Unlock()
	old := t.size
	err := link.Control(t.slave, func(fd int) error {
		size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
		if err == nil {
			t.size = *size
		}
		return err
	})
	if t.size != old && t.resized != nil {
		t.resized(t.size)
	}
	return err
}

// typeIn hangs the guest's terminal up when the master has been closed.
func (t *terminal) typeIn() {
	defer t.stream.Close()
	for buf := make([]byte, 4096); ; {
		n, err := t.slave.Read(buf)
		if errors.Is(err, io.EOF) && t.shared && !t.hungUp() {
			n, buf[0], err = 1, t.end, nil
		}
		if err != nil || t.measure() != nil {
			return
		}
		if _, err := t.stream.Write(buf[:n]); err != nil {
			_, _ = io.Copy(io.Discard, t.slave) // the last output may still be on its way
			return
		}
	}
}

// hungUp tells a master that was closed from Ctrl-D. A read gives the same for both, and on macOS so does any ioctl.
func (t *terminal) hungUp() bool {
	asked := []unix.PollFd{{Events: unix.POLLIN}}
	err := link.Control(t.slave, func(fd int) error {
		asked[0].Fd = int32(fd)
		_, _ = unix.Poll(asked, 0) // then the next read asks again
		return nil
	})
	return err != nil || asked[0].Revents&unix.POLLHUP != 0
}

func (t *terminal) show() {
	defer t.close()
	for {
		out, err := link.Take[link.Output](t.stream, link.MaxOutput)
		switch {
		case err != nil:
		case len(out.Data) > 0:
			_, err = t.slave.Write(out.Data)
		case t.shared:
			err = link.Change(t.slave, func(settings *unix.Termios) {
				out.Mode.Into(settings)
				settings.Cc[unix.VEOF] = t.end
				t.passThrough(settings)
			})
		}
		if err != nil {
			link.Drain(t.slave)
			return
		}
	}
}

func (t *terminal) close() { t.slave.Close() }
