package seccomp

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Listener receives the calls that wait for the supervisor. Once it is
// closed, they all fail with ENOSYS.
type Listener struct {
	mu sync.RWMutex // keeps fd from being closed during an answer
	fd int
}

// A Request is one waiting call.
type Request struct {
	ID   uint64
	TID  int // as the supervisor sees it
	Call Call
	Args [6]uint64
}

// NewListener takes over the descriptor that [Install] returned.
func NewListener(fd int) *Listener {
	// Handing over on one CPU is faster. Kernels before 6.6 lack it, and work without.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return &Listener{fd: fd}
}

// Next waits for a call. It gives io.EOF once stop is readable or hung up.
// Do not call Close while it waits.
func (l *Listener) Next(stop int) (Request, error) {
	for {
		fds := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}, {Fd: int32(stop), Events: unix.POLLIN}}
		if err := poll(fds); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return Request{}, err
		}
		if fds[1].Revents != 0 || fds[0].Revents&unix.POLLHUP != 0 {
			return Request{}, io.EOF
		}
		var n struct { // struct seccomp_notif
			id           uint64
			pid, flags   uint32
			number, arch uint32
			ip           uint64
			args         [6]uint64
		}
		err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n))
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINTR) {
			continue // the caller was interrupted or killed
		}
		return Request{ID: n.id, TID: int(n.pid), Call: callOf(n.number), Args: n.args}, err
	}
}

// poll first waits a moment without telling Go's scheduler. In a build the next call comes by then,
// and to give up the processor and get it back would wake two other threads each time.
func poll(fds []unix.PollFd) error {
	moment := unix.NsecToTimespec(int64(2 * time.Millisecond))
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&moment)), 0, 0, 0)
	if errno == 0 && n > 0 {
		return nil
	}
	_, err := unix.Poll(fds, -1)
	return err
}

func callOf(number uint32) Call {
	for _, list := range [][]watch{watched, opens, namespaceCalls, limitCalls} {
		if i := slices.IndexFunc(list, func(w watch) bool { return w.number == number }); i >= 0 {
			return list[i].call
		}
	}
	return Unknown
}

// Waiting reports whether the call still waits, and so whether its TID still named the caller.
func (l *Listener) Waiting(id uint64) bool {
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id)) == nil
}

// Continue lets the kernel carry out the call.
func (l *Listener) Continue(id uint64) { l.answer(id, 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE) }

// Return ends the call with errno, or with success if that is zero, without carrying it out.
func (l *Listener) Return(id uint64, errno unix.Errno) { l.answer(id, errno, 0) }

func (l *Listener) answer(id uint64, errno unix.Errno, flags uint32) {
	response := struct { // struct seccomp_notif_resp
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: id, errno: -int32(errno), flags: flags}
	for errors.Is(l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)), unix.EINTR) {
		// Any other error means that the caller has died.
	}
}

func (l *Listener) ioctl(request uintptr, arg unsafe.Pointer) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

// Close releases the descriptor.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	fd := l.fd
	l.fd = -1
	return unix.Close(fd)
}
