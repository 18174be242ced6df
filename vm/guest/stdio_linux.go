package guest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
)

// stdio joins a command's standard descriptors to the host's streams.
type stdio struct {
	theirs  [3]sandbox.Stream
	ours    [3]*os.File // the other ends of the pipes
	streams [link.TerminalIndex + 1]*link.Conn
	master  atomic.Pointer[os.File]
	started bool
}

// openStdio returns a stdio even with an error.
func (j *job) openStdio() (s *stdio, err error) {
	s = &stdio{}
	claim := func(i int) { s.streams[i] = <-j.stream(link.Header{Purpose: link.ForStdio, Job: j.id, Index: i}) }
	for i, source := range j.setup.Stdio {
		switch source {
		case link.Pipe:
			claim(i)
			from, to, failure := os.Pipe()
			if err = errors.Join(err, failure); i == 0 {
				from, to = to, from
			}
			s.ours[i], s.theirs[i].Pipe = from, to
		case link.Stdout:
			s.theirs[i] = s.theirs[1]
		case link.Terminal:
			s.theirs[i].Terminal = true
		case link.Null:
		}
	}
	if slices.Contains(j.setup.Stdio[:], link.Terminal) {
		claim(link.TerminalIndex)
	}
	return s, err
}

func (s *stdio) adopt(master *os.File) (err error) {
	if master != nil {
		master, err = link.Pollable(master)
		s.master.Store(master)
	}
	return err
}

// release is called once the command has its ends of the pipes.
func (s *stdio) release() {
	for _, stream := range s.theirs {
		stream.Pipe.Close()
	}
}

func (s *stdio) start(mode link.Mode, size link.Size) error {
	if master := s.master.Load(); master != nil {
		shared := false
		err := link.Change(master, func(t *unix.Termios) {
			mode.Into(t)
			shared = link.Shared(t)
		})
		if s.resize(size); err == nil && shared {
			err = link.Control(master, func(fd int) error { return unix.IoctlSetPointerInt(fd, unix.TIOCPKT, 1) })
		}
		if err != nil {
			return err
		}
		go typeIn(master, s.streams[link.TerminalIndex], shared)
		go show(s.streams[link.TerminalIndex], master, shared)
	}
	s.started = true
	for i, pipe := range s.ours {
		if pipe == nil {
			continue
		}
		go func() {
			// The command sees the end of its input, or a broken pipe.
			defer pipe.Close()
			defer s.streams[i].Close()
			if i == 0 {
				_, _ = io.Copy(pipe, s.streams[i])
			} else {
				_, _ = io.Copy(s.streams[i], &output{file: pipe})
			}
		}()
	}
	return nil
}

func (s *stdio) resize(size link.Size) {
	if master := s.master.Load(); master != nil {
		_ = link.Control(master, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size) }) // the old size stays
	}
}

// leave has the output so far sent, and no more: other processes may hold the descriptors open.
func (s *stdio) leave() {
	s.release()
	for i, f := range append(s.ours[:], s.master.Load()) {
		if s.started && i > 0 {
			_ = f.SetReadDeadline(time.Now()) // it may be closed already
			continue
		}
		if f.Close(); s.streams[i] != nil {
			s.streams[i].Close()
		}
	}
}

// An output reads what a command writes. After its deadline, it reads what is there and then ends.
type output struct {
	file *os.File
	late int // bytes since then
}

func (o *output) Read(p []byte) (n int, err error) {
	const most = 1 << 20 // that a pipe can hold
	if n, err = o.file.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	err = link.Control(o.file, func(fd int) (err error) {
		n, err = unix.Read(fd, p)
		return err
	})
	if err != nil || n == 0 || o.late >= most {
		return 0, io.EOF
	}
	o.late += n
	return n, nil
}

// show sends a terminal's output. A shared one is in packet mode, and tells of changes to its settings.
func show(to *link.Conn, master *os.File, shared bool) {
	defer master.Close()
	defer to.Close()
	from := &output{file: master}
	for buf := make([]byte, link.MaxOutput/2); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		out := link.Output{Data: buf[:n]}
		if shared && buf[0] == unix.TIOCPKT_DATA {
			if out.Data = buf[1:n]; n == 1 {
				continue
			}
		} else if shared {
			t, err := link.Settings(master)
			if err != nil {
				return
			}
			out = link.Output{Mode: link.ModeOf(t)}
		}
		if link.Write(to, out) != nil {
			return
		}
	}
}

// typeIn hangs the terminal up when the host's has gone.
func typeIn(master *os.File, from *link.Conn, shared bool) {
	defer master.Close()
	for buf := make([]byte, 4096); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		for keys := buf[:n]; len(keys) > 0; keys = keys[n:] {
			if n = len(keys); shared {
				n = upToEnd(master, keys)
			}
			_, _ = master.Write(keys[:n]) // the command may have ended
		}
	}
}

// upToEnd says how many keys may be typed at once. On a shared terminal, Ctrl-D counts only if it is read alone.
func upToEnd(master *os.File, keys []byte) int {
	t, err := link.Settings(master)
	if err != nil || t.Lflag&unix.ICANON == 0 {
		return len(keys)
	}
	switch i := bytes.IndexByte(keys, t.Cc[unix.VEOF]); {
	case i < 0:
		return len(keys)
	case i > 0:
		return i
	}
	for unread := true; unread; time.Sleep(10 * time.Millisecond) {
		unread = false
		_ = link.Control(master, func(fd int) error { // then there is nobody to wait for
			peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDONLY|unix.O_NOCTTY|unix.O_CLOEXEC)
			if errno != 0 {
				return errno
			}
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(peer), Events: unix.POLLIN}}, 0)
			unread = n > 0
			return unix.Close(int(peer))
		})
	}
	return 1
}
