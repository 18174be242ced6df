package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/sandbox"
	"github.com/oxpen/oxpen/vm/internal/link"
)

// stdio joins a caller's pipes and a terminal of the host to a job's streams.
type stdio struct {
	sources  [3]link.Source
	pipes    [3]*os.File // copies, since the caller may close its own
	streams  [link.TerminalIndex + 1]*link.Conn
	terminal *terminal // nil until the job is sealed

	started    bool
	output     sync.WaitGroup
	closed     atomic.Bool
	hurried    atomic.Pointer[time.Time] // when the command was last told to end
	suspending atomic.Bool               // it was sent a SIGTSTP
}

func samePipe(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return a == b || errA == nil && errB == nil && os.SameFile(infoA, infoB) && infoA.Mode().Type() == os.ModeNamedPipe
}

func openStdio(streams [3]sandbox.Stream) (*stdio, error) {
	s := &stdio{}
	for i, stream := range streams {
		switch {
		case stream.Terminal:
			s.sources[i] = link.Terminal
		case stream.Pipe == nil:
		case i == 2 && s.sources[1] == link.Pipe && samePipe(stream.Pipe, streams[1].Pipe):
			s.sources[i] = link.Stdout
		default:
			s.sources[i] = link.Pipe
			err := link.Control(stream.Pipe, func(fd int) (err error) {
				if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3); err == nil {
					s.pipes[i] = os.NewFile(uintptr(fd), "a stream")
				}
				return err
			})
			if err != nil {
				s.close()
				return nil, fmt.Errorf("passing a stream to the VM: %w", err)
			}
		}
	}
	return s, nil
}

func (s *stdio) connect(l *link.Link, job uint64) (err error) {
	for i := range s.streams {
		if i < link.TerminalIndex && s.sources[i] == link.Pipe || i == link.TerminalIndex && slices.Contains(s.sources[:], link.Terminal) {
			if s.streams[i], err = l.Open(link.Header{Purpose: link.ForStdio, Job: job, Index: i}); err != nil {
				return err
			}
		}
	}
	return nil
}

// openTerminal returns the master of a pseudo-terminal, if a stream asks for one.
func (s *stdio) openTerminal() (master *os.File, err error) {
	if stream := s.streams[link.TerminalIndex]; stream != nil {
		s.terminal, master, err = newTerminal(stream)
	}
	return master, err
}

// start returns how the caller has set the terminal up.
func (s *stdio) start(resized func(link.Size)) (mode link.Mode, size link.Size, err error) {
	if t := s.terminal; t != nil {
		if mode, size, err = t.start(resized); err != nil {
			return mode, size, fmt.Errorf("setting up the VM's terminal: %w", err)
		}
		s.output.Go(t.show)
	}
	s.started = true
	for i, pipe := range s.pipes {
		if pipe != nil && i == 0 {
			go s.feed()
		} else if pipe != nil {
			s.output.Go(func() {
				defer pipe.Close()
				defer s.streams[i].Close() // if nobody reads any more, the command gets a broken pipe
				_, _ = io.Copy(pipe, s.streams[i])
			})
		}
	}
	return mode, size, nil
}

// feed reads only what is there, so that it takes nothing once the command has ended. Other
// processes share the pipe, which therefore cannot be made non-blocking.
func (s *stdio) feed() {
	const interval = 200 // milliseconds
	defer s.pipes[0].Close()
	defer s.streams[0].Close()
	_ = link.Control(s.pipes[0], func(fd int) error { // the command sees the end of its input
		for buf := make([]byte, 32<<10); ; {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, interval)
			if s.closed.Load() || s.streams[0].HungUp() {
				return nil
			} else if ready <= 0 {
				continue
			}
			n, err := unix.Read(fd, buf)
			if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
				continue
			} else if err != nil || n == 0 {
				return err
			} else if _, err := s.streams[0].Write(buf[:n]); err != nil {
				return err
			}
		}
	})
}

func (s *stdio) hurry() { s.hurried.Store(new(time.Now())) }

// drain waits for the output of a command that has ended. On the host the command would have waited for its reader
// instead, and a signal could have ended that. So if one came lately, or ctx ends, a slow reader loses the rest.
func (s *stdio) drain(ctx context.Context) error {
	const lately, tick, ticks = 10 * time.Second, 100 * time.Millisecond, 30
	drained, since := make(chan struct{}), time.Now().Add(-lately)
	go func() {
		defer close(drained)
		s.output.Wait()
	}()
	for left := ticks; left > 0; {
		select {
		case <-drained:
			return nil
		case <-time.After(tick):
		}
		if hurried := s.hurried.Load(); ctx.Err() != nil || hurried != nil && hurried.After(since) {
			left--
		}
	}
	return errors.New("some of the command's output was lost: it was told to end, and nothing reads it")
}

func (s *stdio) close() {
	s.closed.Store(true)
	for _, stream := range s.streams {
		if stream != nil {
			stream.Close()
		}
	}
	if s.terminal != nil {
		s.terminal.close()
	}
	for _, pipe := range s.pipes {
		if !s.started {
			pipe.Close()
		}
	}
}
