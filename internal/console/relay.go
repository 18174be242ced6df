package console

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oxpen/oxpen/internal/recording"
)

var streamNames = [3]string{"standard input", "standard output", "standard error"}

func isNull(f *os.File) bool {
	info, err := f.Stat()
	if err != nil {
		return true // closed
	}
	null, err := os.Stat(os.DevNull)
	return err == nil && os.SameFile(info, null)
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// A relay stands between the sandbox and a stream that is a file, a socket or a device, or is recorded.
type relay struct {
	fd           int
	outer        *os.File
	ours, theirs *os.File // the ends of the pipe
	seekable     bool
	tape         *recording.Writer
	passed       chan struct{} // closed when the copying has ended
	result       chan error    // nil until the relay starts
	unsent       int           // input that was read but is not in the pipe
}

func newRelay(fd int) (*relay, error) {
	// On descriptors 1 and 2 a broken pipe would end this process; on a copy it is an error.
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	r := &relay{fd: fd, outer: os.NewFile(uintptr(dup), streamNames[fd])}
	if r.ours, r.theirs, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, r.outer.Close())
	}
	if fd == 0 {
		r.ours, r.theirs = r.theirs, r.ours
		info, err := r.outer.Stat()
		r.seekable = err == nil && info.Mode().IsRegular()
	}
	return r, nil
}

func (r *relay) start() {
	r.result, r.passed = make(chan error, 1), make(chan struct{})
	if r.tape != nil && isAnonymousPipe(r.outer) {
		go r.followReader()
	}
	from, to := r.ours, r.outer
	if r.fd == 0 {
		from, to = to, from
	}
	go func() {
		err := r.copy(to, from)
		// The command sees the end of its input, or a broken pipe.
		r.ours.Close()
		close(r.passed)
		r.result <- err
	}()
}

// followReader breaks the command's pipe when the outer one breaks, as `tail -f | head` needs, without waiting for a write.
func (r *relay) followReader() {
	for !readerGone(r.fd, pollInterval) {
		select {
		case <-r.passed:
			return
		default:
		}
	}
	r.leave()
}

func (r *relay) copy(to, from *os.File) error {
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return r.copyRest(to, from)
		case err != nil:
			return err
		}
		r.tape.Piped(r.fd, buf[:n])
		if sent, err := to.Write(buf[:n]); err != nil {
			r.unsent = n - sent
			return err
		}
	}
}

func (r *relay) leave() {
	if r.fd != 0 {
		_ = r.ours.SetReadDeadline(time.Now()) // it may be closed already
	}
}

// copyRest copies what a pipe holds now.
func (r *relay) copyRest(to, pipe *os.File) error {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	buf, n := make([]byte, 1<<20), 0 // the most that a pipe can hold
	if err := raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buf) }); err != nil || n <= 0 {
		return err
	}
	r.tape.Piped(r.fd, buf[:n])
	_, err = to.Write(buf[:n])
	return err
}

func (r *relay) close() error {
	defer r.outer.Close()
	if r.fd == 0 {
		return r.closeInput()
	}
	r.theirs.Close()
	if r.result == nil {
		return r.ours.Close()
	}
	if err := <-r.result; err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		return fmt.Errorf("some of the command's output was lost: %w", err)
	}
	return nil
}

// closeInput gives back to a file what the command left unread, for the next reader in `while read; do ...; done <file`.
func (r *relay) closeInput() error {
	defer r.theirs.Close()
	r.ours.Close()
	if r.result == nil || !r.seekable {
		return nil // the read of a socket may never return
	}
	if err := <-r.result; err != nil && !errors.Is(err, fs.ErrClosed) {
		return fmt.Errorf("the command got only part of its input: %w", err)
	}
	unread, _ := io.Copy(io.Discard, r.theirs)
	if _, err := r.outer.Seek(-unread-int64(r.unsent), io.SeekCurrent); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
}
